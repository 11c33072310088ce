# A linear bandit that explores by Thompson sampling.
type: lints
ridge: 1
