about: Every kind of learner, in the worlds where the next click is nearly all that matters.
simulator: [demo, breaking-news, cold-start]
env: {readers: 1000}
duration: 3d
seeds: 5
baseline: drn-plus
agents:
  [trending, lr, deepfm, linucb, lints, dbgd, mgd, pdgd, drn-deepfm, drn-din, drn-gru4rec, slateq,
   drn-plus, oracle]
