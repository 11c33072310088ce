# Of the size seen on a large portal, where a quarter of a day's readers are new and most are light.
extends: demo
about: >-
  Every day brings a quarter as many newcomers as the site began with, of whom nothing is known, and
  readers leave about as fast. The rest have few clicks on record. Articles are four times as many as
  in the demo and last a third as long, so most have few clicks to be judged by.
timeline: 19d
articles:
  per_day: 1000
  lifetime: 8h
  exposure_half_life: 1.5h
readers:
  visits_per_day: 1
  past_clicks: 4
parameters:
  base_utility: -3.2
  new_readers: 0.25
  churn: 0.2
  disappointment: 0.2
