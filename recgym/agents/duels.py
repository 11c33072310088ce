"""Dueling-bandit gradient descent on a network's weights (Yue and Joachims 2009)."""

from typing import Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from recgym.agents.base import Observation
from recgym.agents.interleaving import Merged, Method, interleave
from recgym.agents.orders import best_first
from recgym.agents.schedule import Interval, every
from recgym.config import Config
from recgym.zoo import RankingModel
from recgym.zoo.training import frozen_copy


class DuelSettings(Config):
    """The defaults are those of DRN's Table 3."""

    minor_update: Interval = every("30min")
    explore: float = Field(0.1, ge=0)
    exploit: float = Field(0.05, ge=0, le=1)
    noise: Literal["scaled", "sphere"] = "scaled"
    challengers: int = Field(1, ge=1, le=100)
    interleaving: Method = "probabilistic"


def belongs_to_articles(name: str) -> bool:
    """Whether the weight of this name has a row for each article."""
    return "tables.candidates." in name or "crosses." in name


class Duels:
    """Perturbed copies of a network, which share every slate with it for a period."""

    def __init__(
        self, network: RankingModel, settings: DuelSettings, rng: np.random.Generator
    ) -> None:
        self.settings = settings
        self.challengers = [frozen_copy(network) for _ in range(settings.challengers)]
        self.draw(network, rng)

    @torch.inference_mode()
    def rank(
        self, network: RankingModel, batch: Observation, slate_size: int, rng: np.random.Generator
    ) -> Merged:
        inputs, rankers = network.tensors(batch), (network, *self.challengers)
        scores = (ranker.score(ranker.encode(inputs), inputs).cpu().numpy() for ranker in rankers)
        orders = np.array([best_first(own, batch["mask"]) for own in scores])
        return interleave(orders, batch["mask"], slate_size, self.settings.interleaving, rng)

    def record(self, merged: Merged, slate: np.ndarray, clicked: np.ndarray) -> None:
        self.outcomes += merged.outcomes(slate, clicked)
        self.requests += len(slate)

    @torch.no_grad()
    def settle(self, network: RankingModel, rng: np.random.Generator) -> int:
        """Step towards the mean of the challengers that won, draw new ones, and count the wins."""
        winners = [self.challengers[index] for index in np.flatnonzero(self.outcomes > 0)]
        if winners:
            theirs = (winner.parameters() for winner in winners)
            for weight, *rivals in zip(network.parameters(), *theirs, strict=True):
                weight.lerp_(torch.stack(rivals).mean(0), self.settings.exploit)
        self.draw(network, rng)
        return len(winners)

    def draw(self, network: RankingModel, rng: np.random.Generator) -> None:
        self.outcomes, self.requests = np.zeros(len(self.challengers)), 0
        self._noises = [self._draw_noise(network, rng) for _ in self.challengers]
        self.follow(network)

    @torch.no_grad()
    def follow(self, network: RankingModel) -> None:
        """Apply the same perturbations to weights that have moved in mid-duel."""
        weights, is_scaled = list(network.parameters()), self.settings.noise == "scaled"
        for challenger, noises in zip(self.challengers, self._noises, strict=True):
            for rival, weight, noise in zip(challenger.parameters(), weights, noises, strict=True):
                step = noise * weight if is_scaled else noise
                torch.add(weight, step, alpha=self.settings.explore, out=rival)

    def _draw_noise(self, network: RankingModel, rng: np.random.Generator) -> list[Tensor]:
        weights = dict(network.named_parameters())
        if self.settings.noise == "scaled":
            noises = [2 * rng.random(weight.shape, "f4") - 1 for weight in weights.values()]
        else:
            # Articles have most of the weights, and are gone before duels could place them.
            noises = [
                rng.standard_normal(() if belongs_to_articles(name) else weight.shape, "f4")
                * np.float32(not belongs_to_articles(name))
                for name, weight in weights.items()
            ]
            length = np.sqrt(sum(np.square(noise).sum() for noise in noises))
            noises = [noise / length for noise in noises]
        return [torch.as_tensor(noise, device=network.device) for noise in noises]
