"""DRN's loop, with a value that is decomposed over the slate and discounted by time."""

import math

import numpy as np

from recgym.agents.base import Info, Observation
from recgym.agents.choice import ChoiceAgent, ChoiceSettings, slate_scores
from recgym.agents.long_run import LongRun
from recgym.agents.memory import ReplayMemory
from recgym.config import DAY, Period
from recgym.envs.feed import Feed

# The readers whose returns are followed. On a large site the replay memory holds only a few hours.
_PANEL = 2500
_PANEL_REQUESTS = 200_000, 500_000  # the fewest hold five days; the most take 0.5 GB
_ROUNDS = 3
_CHUNK = 16_384  # requests


class PlusSettings(ChoiceSettings):
    horizon: Period = 2.0 * DAY
    """A click this much later is worth 1 / e of one now."""
    give_up_after: Period = 1.0 * DAY
    """A reader away for this long counts as gone."""


class PlusAgent(ChoiceAgent):
    Settings = PlusSettings
    settings: PlusSettings
    _panel: ReplayMemory
    _absorbed_until: float

    def __init__(self, settings: PlusSettings, feed: Feed, seed: int) -> None:
        super().__init__(settings, feed, seed)
        self.long_run = LongRun()

    def weights(self) -> dict[str, np.ndarray]:
        return super().weights() | {"marks": self.long_run.marks, "waits": self.long_run.waits}

    def load_weights(self, weights: dict[str, np.ndarray]) -> None:
        super().load_weights(weights)
        self.long_run.marks[:], self.long_run.waits[:] = weights["marks"], weights["waits"]
        self.long_run.solve()

    def discounts(self, waits: np.ndarray) -> np.ndarray:
        """For a next request that comes after so many seconds."""
        return np.exp(-waits / self.settings.horizon)

    def _score(self, batch: Observation) -> np.ndarray:
        attention, worth = self.network.attention(self.feed.slate_size), self.long_run.worth(batch)
        logits = super()._score(batch)
        return slate_scores(logits, attention, worth, batch["topics"], batch["mask"], _ROUNDS)

    def _remember(self, observation: Observation, info: Info) -> None:
        super()._remember(observation, info)
        rows = np.flatnonzero(info["readers"][: info["requests"]] < _PANEL)
        self._panel.add_step(observation, info, rows)

    def _study(self, log: ReplayMemory) -> None:
        super()._study(log)
        if log.has_every_request and log.has_whole_slates:
            self._look_back(log, -math.inf)

    def _learn_from(self, memory: ReplayMemory, requests: int) -> None:
        super()._learn_from(memory, requests)
        self._absorbed_until = self._look_back(self._panel, self._absorbed_until)

    def _look_back(self, memory: ReplayMemory, since: float) -> float:
        """Learn from the requests that have become old enough, and return how far those go.

        Quick returns wait as long as the others: taken early, they would be too common.
        """
        until, times = memory.now - self.settings.give_up_after, memory.time[: len(memory)]
        ripe = np.flatnonzero((since <= times) & (times < until))
        for start in range(0, len(ripe), _CHUNK):
            following, returned = memory.next_of(slots := ripe[start : start + _CHUNK])
            waits = np.where(returned, memory.time[following] - memory.time[slots], np.inf)
            returned = waits <= self.settings.give_up_after
            later, discounts = memory.shown["reader"][following], returned * self.discounts(waits)
            self.long_run.absorb(memory.fetch(slots), later, returned, discounts)
        return until

    def _forget_site(self) -> None:
        super()._forget_site()
        capacity = int(np.clip(self.settings.memory, *_PANEL_REQUESTS))
        self._panel = ReplayMemory(capacity, self.feed.slate_size)
        self._absorbed_until = -math.inf
