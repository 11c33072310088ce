"""Online learning to rank: DBGD, its multileaved form, and PDGD.

Each starts as a choice model of the log and of the traffic that it watches. From the slates that it
serves itself, it learns by its own rule alone.
"""

import math
from typing import Literal

import numpy as np
import torch
from pydantic import Field

from recgym.agents.base import Info, Observation
from recgym.agents.choice import ChoiceAgent, ChoiceSettings
from recgym.agents.duels import DuelSettings
from recgym.agents.orders import best_first
from recgym.agents.schedule import Interval, every
from recgym.compiled import kernel
from recgym.envs.feed import Feed
from recgym.simulators.plackett_luce import draw_chances, softmax_weights
from recgym.threads import one_torch_thread
from recgym.zoo.training import differentiable


class DBGDSettings(ChoiceSettings, DuelSettings):
    noise: Literal["scaled", "sphere"] = "sphere"
    explore: float = Field(0.3, ge=0)
    exploit: float = Field(0.01, ge=0, le=1)


class DBGDAgent(ChoiceAgent):
    Settings = DBGDSettings

    def _remember(self, observation: Observation, info: Info) -> None:
        if self._merged is None:
            super()._remember(observation, info)
        self._record_duel(info)


class PDGDSettings(ChoiceSettings):
    minor_update: Interval = every("30min")
    step_size: float = Field(3.0, gt=0)
    """Of gradient ascent, on the mean over a period's requests."""
    sharpness: float = Field(10.0, gt=0)
    """Slates are drawn from the Plackett-Luce distribution of the scores times this."""


class PDGDAgent(ChoiceAgent):
    """Pairwise differentiable gradient descent (Oosterhuis and de Rijke 2018)."""

    Settings = PDGDSettings
    settings: PDGDSettings
    _weights: np.ndarray | None = None  # from which the last slates were drawn
    _slopes: list[np.ndarray]  # (requests, slate_size) for each step since the last update

    def __init__(self, settings: PDGDSettings, feed: Feed, seed: int) -> None:
        super().__init__(settings, feed, seed)
        self._ascent = torch.optim.SGD(self.network.backbone.parameters(), settings.step_size)

    def minor_update(self) -> None:
        if not self._slopes:
            return
        slots = self.memory.latest(sum(map(len, self._slopes)))
        slopes, self._slopes = np.concatenate(self._slopes)[-len(slots) :], []
        with one_torch_thread(), differentiable(self.network):
            scores = self.network.backbone(self.memory.fetch(slots).shown)
            gain = (scores * torch.as_tensor(slopes, device=self.device)).sum(1).mean()
            self._descend(-gain, self._ascent)
        self._count("minor_updates")

    def _rank(self, batch: Observation, explore: bool) -> np.ndarray:
        self._weights = None
        if not (explore and self.settings.minor_update):
            return super()._rank(batch, explore)
        scores = self.settings.sharpness * self._score(batch)
        self._weights = softmax_weights(scores, batch["mask"])
        return best_first(scores + self.rng.gumbel(size=scores.shape), batch["mask"])

    def _propensities(self, batch: Observation, slate: np.ndarray) -> np.ndarray | None:
        if self._weights is None:
            return super()._propensities(batch, slate)
        return draw_chances(self._weights, slate)

    def _remember(self, observation: Observation, info: Info) -> None:
        if self._weights is None:
            self.minor_update()  # its slopes belong to the memory's latest slates
            super()._remember(observation, info)
        elif served := min(info["requests"], len(self._weights)):  # any others had no candidates
            self.memory.add_step(observation, info, np.arange(served))
            slate, clicked = info["slate"][:served], info["slate_clicks"]
            self._slopes.append(pairwise_slopes(self._weights, slate, clicked))
        self._weights = None

    def _forget_site(self) -> None:
        super()._forget_site()
        self._weights, self._slopes = None, []


def pairwise_slopes(weights: np.ndarray, slate: np.ndarray, clicked: np.ndarray) -> np.ndarray:
    """PDGD's gradient with respect to the score at each position of the slates."""
    slopes = np.zeros(slate.shape, np.float32)
    _add_slopes(weights, slate, clicked, draw_chances(weights, slate), slopes)
    return slopes


@kernel
def _add_slopes(
    weights: np.ndarray,
    slate: np.ndarray,
    clicked: np.ndarray,
    chances: np.ndarray,
    out: np.ndarray,
) -> None:
    """A click is preferred to each unclicked article down to the one after the last click."""
    for row in range(len(slate)):
        examined = 0
        for position in range(slate.shape[1]):
            examined = min(position + 2, slate.shape[1]) if clicked[row, position] else examined
        for upper in range(examined):
            for lower in range(upper + 1, examined):
                direction = clicked[row, upper] - clicked[row, lower]
                if direction == 0 or chances[row, upper] * chances[row, lower] == 0:
                    continue
                first, second = weights[row, slate[row, upper]], weights[row, slate[row, lower]]
                # Swapping the two changes only the totals that the draws between them share out.
                log_odds = 0.0
                for position in range(upper + 1, lower + 1):
                    if chances[row, position] > 0:
                        total = weights[row, slate[row, position]] / chances[row, position]
                        log_odds += math.log((max(total - second, 0.0) + first) / total)
                preference = first / (first + second)
                slope = direction * preference * (1 - preference) / (1 + math.exp(log_odds))
                out[row, upper] += slope
                out[row, lower] -= slope
