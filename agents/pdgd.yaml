# Pairwise differentiable gradient descent.
type: pdgd
