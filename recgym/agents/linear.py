"""Linear bandits with one set of parameters for all articles: LinUCB and Thompson sampling."""

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from recgym.agents.base import Observation
from recgym.agents.learning import ReplayAgent, ReplaySettings
from recgym.agents.memory import ReplayMemory
from recgym.agents.orders import best_first
from recgym.envs.feed import Feed
from recgym.features.columns import COLUMNS, NUM_TOPICS
from recgym.features.events import Events
from recgym.threads import one_torch_thread

_CHUNK = 4096  # requests


class LinearSettings(ReplaySettings):
    width: float = Field(0.03, ge=0)
    """The factor on the estimate's standard deviation, for unit noise."""
    ridge: float = Field(100.0, gt=0)


class LinUCBAgent(ReplayAgent):
    """Li et al. 2010. It shows the highest x . theta + width x sqrt(x' A^-1 x)."""

    Settings = LinearSettings
    settings: LinearSettings
    groups: tuple[str, ...] = tuple(COLUMNS)
    """The features, after a topic's indicator. The position comes last, and is 0 in scoring."""

    def __init__(self, settings: LinearSettings, feed: Feed, seed: int) -> None:
        super().__init__(settings, feed, seed)
        self.size = NUM_TOPICS + sum(len(COLUMNS[group]) for group in self.groups)
        self.gram = settings.ridge * torch.eye(self.size + 1, dtype=torch.float64)
        self.moments = torch.zeros(self.size + 1, dtype=torch.float64)
        self._solve()
        self._forget_site()

    def weights(self) -> dict[str, np.ndarray]:
        return {"gram": self.gram.numpy(), "moments": self.moments.numpy()}

    def load_weights(self, weights: dict[str, np.ndarray]) -> None:
        self.gram.copy_(torch.tensor(weights["gram"]))
        self.moments.copy_(torch.tensor(weights["moments"]))
        self._solve()

    def features(self, batch: Observation) -> Tensor:
        """(requests, candidates, size)"""
        out = np.zeros((*batch["mask"].shape, self.size), np.float32)
        np.put_along_axis(out, batch["topics"][..., None], 1, 2)
        start = NUM_TOPICS
        for group in self.groups:
            values = batch[group] if batch[group].ndim == 3 else batch[group][:, None]
            out[..., start : start + values.shape[-1]] = values
            start += values.shape[-1]
        return torch.from_numpy(out)

    def _score(self, batch: Observation) -> np.ndarray:
        return (self.features(batch) @ self._theta).numpy()

    def _rank(self, batch: Observation, explore: bool) -> np.ndarray:
        if not explore:
            return super()._rank(batch, explore)
        return best_first(self._hopes(batch), batch["mask"])

    def _hopes(self, batch: Observation) -> np.ndarray:
        """The scores while exploring."""
        features = self.features(batch)
        spread = torch.linalg.vector_norm(features @ self._root, dim=-1)
        return (features @ self._theta + self.settings.width * spread).numpy()

    def _pretrain(self, log: Events) -> None:
        if not log.clicked.all():  # clicks alone teach nothing
            memory = self._memory_of(log)
            self._learn_from(memory, len(memory))

    @one_torch_thread()
    def _learn_from(self, memory: ReplayMemory, requests: int) -> None:
        slots = memory.latest(requests)
        for start in range(0, len(slots), _CHUNK):
            self._absorb(memory, slots[start : start + _CHUNK])
        self._solve()

    def _absorb(self, memory: ReplayMemory, slots: np.ndarray) -> None:
        shown, clicked, position = memory.fetch(slots)
        depth = torch.from_numpy(self._depth(position))
        rows = torch.cat([self.features(shown), depth[..., None]], -1)
        rows = rows[torch.from_numpy(shown["mask"] > 0)].double()
        self.gram += rows.T @ rows
        self.moments += rows.T @ torch.from_numpy(clicked[shown["mask"] > 0]).double()

    def _depth(self, position: np.ndarray) -> np.ndarray:
        """The log position less a slate's mean, so that the top does not pass for appeal."""
        middle = np.log(np.arange(1, position.shape[1] + 1)).mean()
        return ((np.log(position.clip(1)) - middle) * (position > 0)).astype(np.float32)

    def _solve(self) -> None:
        covariance = torch.cholesky_inverse(torch.linalg.cholesky(self.gram))
        estimate = covariance @ self.moments
        self._theta, self._depth_effect = estimate[:-1].float(), estimate[-1].item()
        self._root = torch.linalg.cholesky(covariance[:-1, :-1]).float()


class LinTSAgent(LinUCBAgent):
    """Agrawal and Goyal 2013. Each request draws its own theta from N(theta, width^2 A^-1)."""

    _has_drawn = False

    def _rank(self, batch: Observation, explore: bool) -> np.ndarray:
        self._has_drawn = explore
        return super()._rank(batch, explore)

    def _hopes(self, batch: Observation) -> np.ndarray:
        noise = torch.from_numpy(self.rng.standard_normal((len(batch["mask"]), self.size), "f4"))
        draws = self._theta + self.settings.width * noise @ self._root.T
        return (self.features(batch) @ draws[..., None])[..., 0].numpy()

    def _propensities(self, batch: Observation, slate: np.ndarray) -> np.ndarray | None:
        return None if self._has_drawn else super()._propensities(batch, slate)
