"""The chance that each article of a served slate had of standing where it does."""

import numpy as np

from recgym.agents.base import Agent, Observation
from recgym.agents.baselines import LoggedAgent, RandomAgent
from recgym.envs import RecNewsLiveEnv


def find_propensities(
    agent: Agent,
    site: RecNewsLiveEnv,
    observation: Observation,
    slate: np.ndarray,
    rows: np.ndarray,
) -> np.ndarray | None:
    """(rows, slate_size) each given those above it, in the latest step; None unless it is exact.

    The agent's own chances hold as long as its order is shown as it stands.
    """
    observation, slate = {key: values[rows] for key, values in observation.items()}, slate[rows]
    chances, rules = agent.propensities(observation, slate), site.settings.rules
    if chances is None or not rules or not rules.rearranges:
        return chances
    if (chances[slate >= 0] == 1).all():  # the rules add no chance to an agent that takes none
        return chances
    draws_in_turn = (
        isinstance(agent, RandomAgent | LoggedAgent) and site.settings.action == "scores"
    )
    if not draws_in_turn or any(pin.topic for pin in rules.pinned):
        return None
    return _among_allowed(agent, observation, slate, site.open_topics()[rows])


def _among_allowed(
    agent: Agent, observation: Observation, slate: np.ndarray, open_topics: np.ndarray
) -> np.ndarray | None:
    """For an order drawn in proportion to fixed odds, skipping some candidates is the same as
    drawing among the others, provided that none comes back in. A pinned topic breaks that."""
    is_left, chances = observation["mask"].copy(), np.ones(slate.shape)
    rows, positions = np.nonzero((open_topics == 0) & (slate >= 0))
    is_left[rows, slate[rows, positions]] = 0  # pinned articles
    for position in range(slate.shape[1]):
        (rows,) = np.nonzero((open_topics[:, position] != 0) & (slate[:, position] >= 0))
        if len(rows):
            is_open = open_topics[:, position, None] >> observation["topics"] & 1
            masked = dict(observation) | {"mask": is_left * is_open}
            own = agent.propensities(masked, slate[:, position, None])
            if own is None:
                return None
            chances[rows, position], is_left[rows, slate[rows, position]] = own[rows, 0], 0
    return chances
