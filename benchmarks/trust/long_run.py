"""Does looking ahead pay, in the worlds where it should?

    python benchmarks/trust/long_run.py

2,000 readers for 14 days. Each policy knows the true utilities, and all but the greedy one give up
clicks now. The last acts only on signs that any agent can observe.
"""

import sys

from policies import measure, named

from recgym.agents.baselines import OracleAgent
from recgym.agents.recipes import agent_settings
from recgym.envs.feed import Feed


class Planner(OracleAgent):
    """The oracle, less `cost(observation, utilities, the world's timeline)` for each candidate."""

    def __init__(self, cost):
        super().__init__(agent_settings("oracle"), Feed(), 0)
        self._cost = cost

    def _score(self, batch):
        utilities = super()._score(batch)
        return utilities - self._cost(batch, utilities, self._env.timeline)


def nothing(batch, utilities, timeline):
    return 0


def true_bounces(batch, utilities, timeline):
    return 6 * timeline.bounce[batch["candidates"]]


def observed_bounces(batch, utilities, timeline):
    return 6 * named(batch)["bounce_rate"]


def crowding(batch, utilities, timeline):
    """By how many better candidates share the topic, which is in the observation."""
    topics = batch["topics"]
    is_rival = (topics[:, :, None] == topics[:, None]) & (
        utilities[:, :, None] < utilities[:, None]
    )
    return 1.0 * is_rival.sum(axis=2)


COSTS = {
    "clickbait": {"greedy": nothing, "far-sighted": true_bounces, "by signs": observed_bounces},
    "filter-bubble": {"greedy": nothing, "far-sighted": crowding},
    "demo": {"greedy": nothing, "far-sighted": crowding},
}


def main(*seeds):
    settings = {"readers": 2000, "duration": "14d", "seeds": list(map(int, seeds)) or 5}
    for world, costs in COSTS.items():
        results = {name: measure(Planner(cost), world, **settings) for name, cost in costs.items()}
        for name, result in results.items():
            gain = result["clicks_per_reader"] / results["greedy"]["clicks_per_reader"] - 1
            print(
                f"{world:14} {name:12} CTR {result['ctr']:.2%}, "
                f"{result['clicks_per_reader']:6.1f} clicks per reader ({gain:+.0%})"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
