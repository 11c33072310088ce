"""Agents that do not learn."""

from typing import Any

import gymnasium as gym
import numpy as np

from recgym.agents.base import Agent, Observation
from recgym.errors import RecgymError
from recgym.features.columns import COLUMNS
from recgym.simulators.incumbent import score_batch
from recgym.simulators.plackett_luce import draw_chances, softmax_weights

_CLICKS_1H = COLUMNS["article"].index("clicks_1h")


class RandomAgent(Agent):
    def _score(self, batch: Observation) -> np.ndarray:
        return self.rng.random(batch["mask"].shape)

    def _propensities(self, batch: Observation, slate: np.ndarray) -> np.ndarray:
        return draw_chances(batch["mask"].astype(float), slate)


class TrendingAgent(Agent):
    """The most clicked in the last hour."""

    def _score(self, batch: Observation) -> np.ndarray:
        return batch["article"][..., _CLICKS_1H]


class LoggedAgent(Agent):
    """The world's clone of the policy that produced its log.

    What it knows beyond the observation, it has only of its environment's waiting requests.
    """

    _env: Any = None
    _preferences: np.ndarray = np.zeros((0, 0))  # its latest scores, before their noise

    def attach(self, env: Any) -> None:
        super().attach(env)
        self._env = env.unwrapped
        self._weights = self._env.simulator.parameters.to_laws()["logged_policy"][0]

    def weights(self) -> dict[str, np.ndarray]:
        return {"logged_policy": self._weights}

    def load_weights(self, weights: dict[str, np.ndarray]) -> None:
        self._weights = np.array(weights["logged_policy"])

    def _score(self, batch: Observation) -> np.ndarray:
        article, pair = (
            np.ascontiguousarray(batch[key], np.float32) for key in ("article", "pair")
        )
        scores, key = np.zeros(batch["mask"].shape), int(self.rng.integers(2**62))
        self._preferences = self._private_scores(batch)
        score_batch(self._weights, article, pair, key, self._preferences, scores)
        return scores

    def _private_scores(self, batch: Observation) -> np.ndarray:
        if hasattr(self._env, "private_scores"):
            return self._env.private_scores(batch["candidates"])
        return np.zeros(batch["mask"].shape)

    def _propensities(self, batch: Observation, slate: np.ndarray) -> np.ndarray:
        mask = batch["mask"][: len(self._preferences)]
        return draw_chances(softmax_weights(self._preferences[: len(mask)], mask), slate)


class OracleAgent(Agent):
    """Greedy under the world's hidden click model. It is a ceiling for the next slate's clicks, and
    no real policy; nor does it plan ahead."""

    _env: Any = None

    def attach(self, env: gym.Env | gym.vector.VectorEnv) -> None:
        super().attach(env)
        self._env = env.unwrapped

    def _score(self, batch: Observation) -> np.ndarray:
        if self._env is None:
            raise RecgymError("The oracle reads an environment's hidden state: attach(env) first.")
        utilities = np.atleast_2d(self._env.true_utilities())[: len(batch["mask"])]
        if utilities.shape != batch["mask"].shape:
            raise RecgymError("The oracle scores only its environment's present observation.")
        return utilities
