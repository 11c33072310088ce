about: A DRN beside two simple policies and an oracle.
simulator: demo
env: {readers: 1000, slate_size: 10, num_candidates: 50}
duration: 3d
seeds: 5
workers: 2  # each takes about 0.8 GB
agents:
  - random
  - trending
  - drn-deepfm
  - oracle
