type: sb3
algorithm: a2c
backbone: deepfm
