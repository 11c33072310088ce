# Round figures of the size seen on real news sites: a few hundred articles a day, most exposure
# within hours of publication, two or three visits a day, a click in about 30% of requests, and four
# reads in ten over within ten seconds.
about: >-
  Articles differ in quality and go stale within hours. Readers have slowly drifting tastes for
  topics, tire of articles that they have seen, and stay longer and return sooner when they find
  something to read.
timeline: 15d
log: 4d
articles:
  per_day: 250
  topics:
    news: 20
    sport: 16
    crime: 12
    entertainment: 12
    politics: 10
    business: 7
    health: 6
    technology: 5
    culture: 4
    travel: 3
    food: 3
    motoring: 2
  lifetime: 24h
  quality_spread: 1.25
  staleness: 0.5
  editor_skill: 0.2
  editor_noise: 0.5
  exposure_half_life: 2.5h
  bounce: 0.4
readers:
  population: 5000
  visits_per_day: 2
  visits_spread: 0.7
  past_clicks: 40
parameters:
  base_utility: -2.62
  position_decay: 0.5
  extra_clicks: 0.1
  times_seen: -0.9
  seen_this_visit: -0.4
  already_read: -2.0
  topic_recently_shown: -0.5
  appetite_spread: 0.3
  taste_spread: 0.7
  taste_turnover: 120
  read_time: 48
  read_time_spread: 1.05
  leave_after_click: [0.1]
  leave_after_skip: [0.18]
  request_gap: 45
  request_gap_spread: 1.0
  daily_rhythm: [0.3, 0.15, 0.1, 0.1, 0.3, 0.9, 1.5, 1.5, 1.3, 1.2, 1.2, 1.2,
                 1.2, 1.2, 1.2, 1.3, 1.3, 1.2, 1.3, 1.4, 1.5, 1.3, 0.9, 0.5]
  churn: 0.002
  new_readers: 0.005
  disappointment: 0.4
  logged_policy: {topic_share: 1.0, already_read: -1.0}
  background_readers: 1000
