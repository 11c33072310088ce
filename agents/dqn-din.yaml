type: sb3
algorithm: dqn
backbone: din
