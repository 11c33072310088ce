# Under the logged policy, traffic and CTR are close to the demo's.
extends: demo
about: >-
  About twice a day, at no set time, a story breaks. Eight articles on one topic appear within an
  hour, with twenty times the usual draw at first, and half of that lead in utility is gone every two
  hours. Editors give them no more exposure than others, so a policy has to notice them quickly.
timeline: 19d
articles:
  per_day: 234
  bursts: {per_day: 2, articles: 8, lure: 3.0, half_life: 2h}
parameters:
  base_utility: -2.8
