about: What each part of drn-plus is worth, on tuning seeds.
simulator: [clickbait, filter-bubble]
env: {readers: 1000}
duration: 10d
seeds: [1000, 1001, 1002]
agents:
  - drn-plus
  - {name: no long run, extends: drn-plus, horizon: 1s}
  - {name: discount per request, type: variants.py:PerRequest}
  - {name: top-k, type: variants.py:TopK}
  - {name: squared error, type: variants.py:SquaredError}
  - {name: ensemble, type: variants.py:Ensemble}
  - {name: timed DRN, type: variants.py:TimedDRN, minor_update: off, backbone: lr, weight_decay: 0}
  - {name: 4-step timed DRN, type: variants.py:FourStepDRN, minor_update: off, backbone: lr, weight_decay: 0}
