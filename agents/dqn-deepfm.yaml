type: sb3
algorithm: dqn
backbone: deepfm
