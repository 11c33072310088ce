about: Whether a learner looks ahead, in the two worlds where that pays.
simulator: [clickbait, filter-bubble]
env: {readers: 2000}
duration: 14d
seeds: 5
baseline: drn-plus
agents: [trending, lr, deepfm, linucb, pdgd, drn-deepfm, slateq, drn-plus, oracle]
