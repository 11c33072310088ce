about: Each DRN of the speed benchmark, on a site of that size, beside its own frozen copy.
simulator: demo
env: {readers: 20000}
warm_up: 0h
duration: 1d
seeds: 5
agents:
  - {name: frozen-deepfm, extends: drn-deepfm, minor_update: off, major_update: off}
  - drn-deepfm
  - {name: frozen-din, extends: drn-din, minor_update: off, major_update: off}
  - drn-din
  - {name: frozen-gru4rec, extends: drn-gru4rec, minor_update: off, major_update: off}
  - drn-gru4rec
