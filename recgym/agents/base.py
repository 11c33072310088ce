"""What every agent can do."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import gymnasium as gym
import numpy as np
from pydantic import Field

from recgym import storage
from recgym.agents.catalogue import Catalogue
from recgym.agents.orders import best_first
from recgym.compiled import kernel
from recgym.config import Config
from recgym.envs.feed import Feed
from recgym.envs.live import Edition
from recgym.errors import RecgymError, check_seed
from recgym.features.columns import COLUMNS, Observations, allocate
from recgym.features.events import Events
from recgym.simulators import SimulatorLike

if TYPE_CHECKING:
    from recgym.agents.serving import Server
    from recgym.logs import LogLike

KIND = "agent"
Observation = Mapping[str, np.ndarray]
Info = Mapping[str, Any]
_ARTICLE_KEYS = {"candidates", "history", "slate_articles"}


class _Renumbered(dict[str, Any]):
    """Marks what has an agent's own indices, since its methods may call each other."""


class AgentSettings(Config):
    type: str
    name: str = Field(min_length=1, max_length=100)


@contextmanager
def as_fault() -> Iterator[None]:
    """Report an error as a validator of settings does."""
    try:
        yield
    except RecgymError as error:
        raise ValueError(str(error)) from None


class Agent(ABC):
    """Ranks candidates. It takes one observation or a batch, from any face of any world."""

    Settings: ClassVar[type[AgentSettings]] = AgentSettings
    learns: ClassVar[bool] = False
    reads_article_indices: ClassVar[bool] = True
    catalogue: Catalogue | None = None
    """Of the world that it was last attached to."""
    any_world = False
    """Let an agent that learns go to a world where its indices mean something else."""
    _edition = Edition()

    def __init__(self, settings: Any, feed: Feed, seed: int) -> None:
        self.settings, self.feed = settings, feed
        self.rng = np.random.default_rng(check_seed(seed))
        self.totals: dict[str, float] = {}

    def attach(self, env: gym.Env | gym.vector.VectorEnv) -> None:
        """Act in this environment from now on: in its action mode, and with its sizes."""
        feed = feed_of(env)
        site: Any = env.unwrapped
        catalogue = Catalogue.of(site.simulator)
        if self.catalogue and self.learns and not self.any_world:
            name = self.settings.name
            catalogue = self.catalogue.moved_to(catalogue, name, self.reads_article_indices)
        self.feed, self.catalogue = feed, catalogue
        self._edition = getattr(site, "edition", Edition())

    def leave_site(self) -> None:
        """From now on, meet the made-up articles of every seed as unseen, the latest one's too."""
        self._edition = Edition()
        self.catalogue = self.catalogue and replace(self.catalogue, edition=None)

    def serve(self, log: "LogLike | None" = None, simulator: SimulatorLike = None) -> "Server":
        """A ranker of real requests, by the site's own ids.

        Args:
            log: The site's recent events. Articles need a day of them, and readers gain from more.
            simulator: The agent's world. It is needed only if its topics were learned.
        """
        from recgym.agents.serving import Server

        server = Server(self, self._own_catalogue(), simulator)
        if log is not None:
            server.update(log)
        return server

    def score(self, observation: Observation, info: Info | None = None) -> np.ndarray:
        """A score for each candidate, -inf where masked."""
        batch, is_single = self._read(observation, info)
        scores = np.where(batch["mask"], self._score(batch), -np.inf)
        return scores[0] if is_single else scores

    def act(self, observation: Observation, explore: bool = False, info: Info | None = None) -> Any:
        """The action that shows the best candidates.

        Args:
            explore: Only if `learn` will follow.
            info: The one that came with the live site's observation, which says who is `waiting`.
        """
        batch, is_single = self._read(observation, info)
        rows, candidates = batch["mask"].shape
        if candidates != self.feed.num_candidates:
            raise RecgymError(
                f"The agent acts on {self.feed.num_candidates} candidates, but the observation has "
                f"{candidates}. Call agent.attach(env) first."
            )
        real = _count_real(batch["mask"])
        chosen = self.feed.to_actions(
            self._rank({key: batch[key][:real] for key in batch}, explore)
        )
        actions = np.zeros((rows, *chosen.shape[1:]), chosen.dtype)
        actions[:real] = chosen
        return actions[0] if is_single else actions

    def propensities(self, observation: Observation, slate: np.ndarray) -> np.ndarray | None:
        """The chance that the last `act` had of putting each place of `slate` where it is, given
        those above it; or None if that is unknown. `slate` is (requests, slate_size), with -1 for
        an empty position, whose chance means nothing."""
        batch, _ = self._read(observation, None)
        slate = np.atleast_2d(np.asarray(slate, np.int32))
        size, candidates = self.feed.slate_size, self.feed.num_candidates
        is_legal = slate.shape[1] <= size and slate.max(initial=0) < candidates
        if not is_legal or batch["mask"].shape[1] != candidates:
            raise RecgymError(
                f"A slate of this agent holds up to {size} places among {candidates} candidates, "
                "as info['slate'] does. For other sizes, call agent.attach(env) first."
            )
        real = min(len(slate), _count_real(batch["mask"]))
        known = self._propensities({key: batch[key][:real] for key in batch}, slate[:real])
        return known if known is None else np.pad(known, ((0, len(slate) - real), (0, 0)))

    def diagnostics(self) -> dict[str, float]:
        """The latest `loss`, and the totals so far of `minor_updates`, `major_updates`, `duels`,
        `duels_won` and `gradient_steps`, as far as the agent has them."""
        return dict(self.totals)

    def __call__(self, observation: Observation) -> Any:
        return self.act(observation)

    def pretrain(self, log: Events) -> None:  # noqa: B027 (most agents do not learn)
        """Learn from a world's own log, as `simulator.log_before(simulator.today)` gives it."""

    def learn(self, observation: Observation, info: Info) -> None:  # noqa: B027
        """Learn from a step of `RecNewsLive-v0`: the observation acted on, and the step's info."""

    def save(self, folder: str | Path) -> None:
        """Write the settings as JSON and the weights as safetensors."""
        if self.learns and type(self).weights is Agent.weights:
            raise RecgymError(
                f"Agent '{self.settings.name}' would lose what it has learned: give its class "
                "weights() and load_weights(), or let it subclass nothing."
            )
        catalogue, arrays = self._own_catalogue().export()
        # A built-in agent loads on any device, but a user's own class may need its argument.
        unsaved = type(self.settings).model_fields.keys() & {"device"}
        settings = {
            "settings": self.settings.model_dump(mode="json", exclude=unsaved),
            "feed": {name: getattr(self.feed, name) for name in Feed.model_fields},
            "columns": COLUMNS,
            "catalogue": catalogue,
        }
        storage.save(Path(folder).expanduser(), KIND, settings, self.weights() | arrays)

    def weights(self) -> dict[str, np.ndarray]:
        return {}

    def load_weights(self, weights: dict[str, np.ndarray]) -> None:  # noqa: B027
        pass

    @property
    def article_shift(self) -> int:
        """What the agent adds to the indices of made-up articles, so that nothing that it learned
        under one seed is applied to the articles of another."""
        if self.catalogue is None or not (self.learns and self.reads_article_indices):
            return 0
        return self.catalogue.shift_in(self._edition.name)

    def _renumber(self, values: Mapping[str, Any]) -> Any:
        """An observation or an info, with the agent's own indices."""
        if isinstance(values, _Renumbered):
            return values
        own = _Renumbered(values)
        if shift := self.article_shift:
            for key in own.keys() & _ARTICLE_KEYS:
                indices = np.asarray(own[key])
                is_made_up = indices >= len(self._own_catalogue().born)
                own[key] = np.where(is_made_up, indices + shift, indices)
        return own

    def _read(self, observation: Observation, info: Info | None) -> tuple[Observation, bool]:
        batch, is_single = _as_batch(observation, info)
        is_done = isinstance(observation, _Renumbered)
        return _Renumbered(batch) if is_done else self._renumber(batch), is_single

    def _meet_step(self, observation: Observation, info: Info) -> tuple[Observation, Info]:
        """Both with the agent's own indices, which from now on stand for these articles."""
        observation, info = self._renumber(observation), self._renumber(info)
        if self.catalogue and self.learns and self.reads_article_indices:
            highest = int(np.max(observation["candidates"]))
            self.catalogue = self.catalogue.having_met(
                self._edition.name, self.article_shift, highest
            )
        return observation, info

    def _meet_log(self, log: Events) -> None:
        """A log's articles keep their indices."""
        if self.catalogue and isinstance(log, Events):
            highest = int(log.article.max(initial=0))
            self.catalogue = self.catalogue.having_met(Edition().name, 0, highest)

    def _own_catalogue(self) -> Catalogue:
        if self.catalogue is None:
            raise RecgymError(f"Agent '{self.settings.name}' has no world yet: attach(env) first.")
        return self.catalogue

    @abstractmethod
    def _score(self, batch: Observation) -> np.ndarray:
        """(requests, candidates)"""

    def _rank(self, batch: Observation, explore: bool) -> np.ndarray:
        """(requests, candidates) places, best first."""
        return best_first(self._score(batch), batch["mask"])

    def _propensities(self, batch: Observation, slate: np.ndarray) -> np.ndarray | None:
        return np.ones(slate.shape)


@kernel
def _count_real(mask: np.ndarray) -> int:
    """The rows before the padding, and at least one."""
    for row in range(len(mask) - 1, 0, -1):
        found = 0
        for place in range(mask.shape[1]):
            found |= mask[row, place]
        if found:
            return row + 1
    return 1


def feed_of(env: gym.Env | gym.vector.VectorEnv) -> Feed:
    feed = getattr(getattr(env, "unwrapped", None), "settings", None)
    if not isinstance(feed, Feed):
        raise RecgymError(f"An agent needs a recgym environment, not {env!r:.80}.")
    if feed.observation != "dict":
        raise RecgymError("An agent reads the Dict observation: use observation='dict'.")
    return feed


def _as_batch(observation: Observation, info: Info | None) -> tuple[Observation, bool]:
    """The observation with a batch axis, checked against its mask; and whether it had none."""
    if not isinstance(observation, Mapping) or not observation.keys() >= set(Observations._fields):
        raise RecgymError(f"An observation is a dict of {', '.join(Observations._fields)}.")
    is_single = np.ndim(observation["mask"]) == 1
    rows, candidates = np.atleast_2d(observation["mask"]).shape[:2]
    batch = {}
    for key, sample in _sample(candidates).items():
        values = np.asarray(observation[key], sample.dtype)
        batch[key] = values[None] if is_single else values
        if batch[key].shape != (rows, *sample.shape[1:]):
            raise RecgymError(f"The observation's '{key}' has the wrong shape, {values.shape}.")
    if info is not None and "waiting" in info:
        batch["readers"] = np.asarray(info["waiting"], np.int64).reshape(rows)
    return batch, is_single


@cache
def _sample(candidates: int) -> dict[str, np.ndarray]:
    return allocate(0, candidates)._asdict()
