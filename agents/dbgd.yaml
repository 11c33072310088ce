# Dueling-bandit gradient descent: one challenger at a time.
type: dbgd
