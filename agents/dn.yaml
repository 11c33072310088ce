# The paper's DN: the dueling network, with no future reward.
extends: ddqn
discount: 0
