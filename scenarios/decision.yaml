about: Should a learning ranker replace the policy that runs the site today?
simulator: demo
env: {readers: 1000}
duration: 3d
seeds: 5
agents: [logged, trending, fm]
decision:
  baseline: logged
  metric: clicks_per_reader
  least_lift: 2%
  guardrails: {retention: 3%}
