"""An agent of your own: a bandit over topics, which prefers fresh and unseen articles.

    recgym train agents/own_agent.py:TopicBandit --out runs/bandit

In a scenario: `{name: bandit, type: own_agent.py:TopicBandit, staleness: 0.5}`.
"""

import numpy as np

from recgym.features.columns import COLUMNS, NUM_TOPICS

AGE = COLUMNS["article"].index("age")
TIMES_SEEN = COLUMNS["pair"].index("times_seen")


class TopicBandit:
    def __init__(self, rng, staleness=1.0):
        self.rng, self.staleness = rng, staleness
        self.clicks, self.skips = np.ones(NUM_TOPICS), np.full(NUM_TOPICS, 30.0)

    def score(self, observation, explore):
        """(requests, candidates): the highest are shown."""
        rates = self.clicks / (self.clicks + self.skips)
        if explore:  # Thompson sampling
            rates = self.rng.beta(self.clicks, self.skips)
        age, seen = observation["article"][..., AGE], observation["pair"][..., TIMES_SEEN]
        return np.log(rates[observation["topics"]]) - self.staleness * age - seen

    def learn(self, observation, info):
        rows, positions = np.nonzero(info["slate"] >= 0)
        topics = observation["topics"][rows, info["slate"][rows, positions]]
        clicked = info["slate_clicks"][rows, positions]
        np.add.at(self.clicks, topics, clicked)
        np.add.at(self.skips, topics, 1 - clicked)
