# The paper's DDQN+U: activeness is in the reward, and nothing explores.
extends: ddqn-u-dbgd
minor_update: off
