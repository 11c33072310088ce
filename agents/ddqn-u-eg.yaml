# The paper's DDQN+U+EG, which explores at random. The paper gives no epsilon.
extends: ddqn-u
epsilon: 0.05
