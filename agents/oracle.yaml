# Greedy under the world's hidden click model: a ceiling, not a policy that a site could run.
type: oracle
