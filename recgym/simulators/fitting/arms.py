"""Which of a log's requests the incumbent served, where a column `agent` names several policies."""

from typing import NamedTuple

import numpy as np

from recgym.features.events import Events
from recgym.logs import Log

RANDOM = "random"
"""The name of an agent that picks candidates evenly, in any letter case."""
MIN_RANDOM_REQUESTS = 500


class Arms(NamedTuple):
    is_incumbent: np.ndarray  # (requests,)
    is_random: np.ndarray  # (requests,)
    note: str = ""

    @property
    def has_random_traffic(self) -> bool:
        return bool(self.is_random.sum() >= MIN_RANDOM_REQUESTS)


def find_arms(log: Log, events: Events) -> Arms:
    """The incumbent is the agent with the most requests, other than the random one."""
    everyone = np.ones(len(events.time), bool)
    if "agent" not in log.impressions:
        return Arms(everyone, ~everyone)
    agent = log.impressions["agent"].iloc[events.offsets[:-1]].astype("str")
    is_random = (agent.str.strip().str.lower() == RANDOM).to_numpy()
    if is_random.all():
        return Arms(everyone, everyone)
    counts = agent[~is_random].value_counts().sort_index()
    is_incumbent = (agent == counts.idxmax()).to_numpy()
    if is_incumbent.all():
        return Arms(everyone, ~everyone)
    note = (
        f"`logged` is a clone of the agent '{counts.idxmax():.60}', which served "
        f"{is_incumbent.mean():.0%} of the requests. All agents' requests tell what readers like."
    )
    return Arms(is_incumbent, is_random, note)
