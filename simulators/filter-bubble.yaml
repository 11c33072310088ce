# Under the logged policy, traffic and CTR are close to the demo's.
extends: demo
about: >-
  Readers have strong tastes among six topics, so the likeliest clicks are all on one or two. But a
  narrow feed bores them: the more of their recent slates were on one topic, the longer they stay
  away and the likelier they are to leave for good. The signs are the reader's monotony and each
  candidate's topic_recently_shown.
timeline: 19d
articles:
  topics: {news: 1, sport: 1, crime: 1, entertainment: 1, politics: 1, business: 1}
  quality_spread: 0.8
readers:
  visits_per_day: 5
parameters:
  base_utility: -2.2
  topic_recently_shown: 0
  taste_spread: 1.2
  monotony_aversion: 4.0
  churn: 0.001
