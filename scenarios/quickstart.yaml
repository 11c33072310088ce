about: A DRN between two simple policies and the best that any could do.
simulator: demo
env: {readers: 1000, slate_size: 10, num_candidates: 50}
duration: 3d
seeds: 5
agents:
  - random
  - trending
  - drn-deepfm
  - oracle
