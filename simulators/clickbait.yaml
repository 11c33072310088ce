# Under the logged policy, traffic, CTR and the share of bounces are close to the demo's.
extends: demo
about: >-
  One article in five is clickbait: it draws over three times the clicks, and nine in ten of them are
  reads of ten seconds or less. The more of a reader's recent clicks were such bounces, the longer
  they stay away and the likelier they are to leave for good. The signs are the article's and the
  reader's bounce_rate, and the reading times in each step's info.
timeline: 19d
articles:
  bounce: 0.15
  clickbait: {share: 0.2, lure: 1.25, bounce: 0.9}
readers:
  visits_per_day: 7.5
parameters:
  base_utility: -2.95
  bounce_aversion: 3.0
  churn: 0.0006
