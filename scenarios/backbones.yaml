extends: quickstart
about: DRN on each backbone, with the same policies around them for scale.
agents:
  - random
  - trending
  - drn-deepfm
  - drn-din
  - drn-gru4rec
  - oracle
