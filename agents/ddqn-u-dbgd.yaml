# The paper's DDQN+U+DBGD, which is DRN in full.
extends: drn-deepfm
