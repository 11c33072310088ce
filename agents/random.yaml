# Candidates in random order.
type: random
