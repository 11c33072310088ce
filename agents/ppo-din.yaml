type: sb3
algorithm: ppo
backbone: din
