"""What every agent can do."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from pydantic import Field

from recgym import storage
from recgym.config import Config
from recgym.envs.feed import Feed
from recgym.errors import RecgymError, check_seed
from recgym.features.columns import COLUMNS, Observations, allocate
from recgym.features.events import Events

KIND = "agent"
Observation = Mapping[str, np.ndarray]


class AgentSettings(Config):
    type: str
    name: str = Field(min_length=1, max_length=100)


class Agent(ABC):
    """Ranks candidates. It takes one observation or a batch, from any face of any world."""

    Settings: ClassVar[type[AgentSettings]] = AgentSettings
    learns: ClassVar[bool] = False

    def __init__(self, settings: Any, feed: Feed, seed: int) -> None:
        self.settings, self.feed = settings, feed
        self.rng = np.random.default_rng(check_seed(seed))

    def attach(self, env: gym.Env | gym.vector.VectorEnv) -> None:
        """Act in this environment from now on: in its action mode, and with its sizes."""
        self.feed = feed_of(env)

    def score(self, observation: Observation) -> np.ndarray:
        """A score for each candidate, -inf where masked."""
        batch, is_single = _as_batch(observation)
        scores = np.where(batch["mask"], self._score(batch), -np.inf)
        return scores[0] if is_single else scores

    def act(self, observation: Observation, explore: bool = False) -> Any:
        """The action that shows the best candidates. Explore only if `learn` will follow."""
        batch, is_single = _as_batch(observation)
        rows, candidates = batch["mask"].shape
        if candidates != self.feed.num_candidates:
            raise RecgymError(
                f"The agent acts on {self.feed.num_candidates} candidates, but the observation has "
                f"{candidates}. Call agent.attach(env) first."
            )
        real = np.flatnonzero(batch["mask"].any(axis=1)).max(initial=0) + 1
        order = np.zeros((rows, self.feed.slate_size), np.int64)
        order[:real] = self._rank({key: batch[key][:real] for key in batch}, explore)
        actions = self.feed.to_actions(order)
        return actions[0] if is_single else actions

    def __call__(self, observation: Observation) -> Any:
        return self.act(observation)

    def pretrain(self, log: Events) -> None:  # noqa: B027 (most agents do not learn)
        """Learn from a world's own log, as `simulator.log_before(simulator.today)` gives it."""

    def learn(self, observation: Observation, info: Mapping[str, Any]) -> None:  # noqa: B027
        """Learn from a step of `RecNewsLive-v0`: the observation acted on, and the step's info."""

    def save(self, folder: str | Path) -> None:
        """Write the settings as JSON and the weights as safetensors."""
        settings = {
            "settings": self.settings.model_dump(mode="json"),
            "feed": {name: getattr(self.feed, name) for name in Feed.model_fields},
            "columns": COLUMNS,
        }
        storage.save(Path(folder).expanduser(), KIND, settings, self.weights())

    def weights(self) -> dict[str, np.ndarray]:
        return {}

    def load_weights(self, weights: dict[str, np.ndarray]) -> None:  # noqa: B027
        pass

    @abstractmethod
    def _score(self, batch: Observation) -> np.ndarray:
        """(requests, candidates)"""

    def _rank(self, batch: Observation, explore: bool) -> np.ndarray:
        """(requests, slate_size) places, best first."""
        return best_first(self._score(batch), batch["mask"])[:, : self.feed.slate_size]


def best_first(scores: np.ndarray, mask: np.ndarray) -> np.ndarray:
    return np.argsort(np.where(mask, -scores, np.inf), kind="stable")


def feed_of(env: gym.Env | gym.vector.VectorEnv) -> Feed:
    feed = getattr(getattr(env, "unwrapped", None), "settings", None)
    if not isinstance(feed, Feed):
        raise RecgymError(f"An agent needs a recgym environment, not {env!r:.80}.")
    if feed.observation != "dict":
        raise RecgymError("An agent reads the Dict observation: use observation='dict'.")
    return feed


def _as_batch(observation: Observation) -> tuple[Observation, bool]:
    """The observation with a batch axis, checked against its mask; and whether it had none."""
    if not isinstance(observation, Mapping) or not observation.keys() >= set(Observations._fields):
        raise RecgymError(f"An observation is a dict of {', '.join(Observations._fields)}.")
    is_single = np.ndim(observation["mask"]) == 1
    rows, candidates = np.atleast_2d(observation["mask"]).shape[:2]
    batch = {}
    for key, sample in _sample(candidates)._asdict().items():
        values = np.asarray(observation[key], sample.dtype)
        batch[key] = values[None] if is_single else values
        if batch[key].shape != (rows, *sample.shape[1:]):
            raise RecgymError(f"The observation's '{key}' has the wrong shape, {values.shape}.")
    return batch, is_single


@cache
def _sample(candidates: int) -> Observations:
    return allocate(0, candidates)
