about: The ten methods of the DRN paper (Zheng et al. 2018), offline on the log and online.
simulator: demo
env: {readers: 1000, slate_size: 10, num_candidates: 50}
duration: 3d
seeds: 5
offline: true
baseline: ddqn-u-dbgd
agents:
  - lr
  - fm
  - wide-deep
  - linucb
  - hlinucb
  - dn
  - ddqn
  - ddqn-u
  - ddqn-u-eg
  - ddqn-u-dbgd
