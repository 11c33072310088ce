# The paper's DDQN: future clicks count, but activeness does not.
extends: ddqn-u
activeness_weight: 0
