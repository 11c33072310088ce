# A linear bandit that shows the highest upper bounds.
type: linucb
