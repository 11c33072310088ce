"""A zoo network that predicts clicks, and ranks by them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, model_validator
from scipy.special import expit
from torch import nn

from recgym import zoo
from recgym.agents.base import AgentSettings, Observation, as_fault
from recgym.agents.learning import ReplayAgent
from recgym.agents.memory import ReplayMemory
from recgym.agents.networks import GradientSettings
from recgym.config import Config
from recgym.envs.feed import Feed
from recgym.errors import RecgymError, suggest
from recgym.features.columns import NUM_TOPICS
from recgym.features.events import Events
from recgym.simulators.parameters import MAX_SLATE_SIZE
from recgym.threads import one_torch_thread
from recgym.zoo.layers import look_up
from recgym.zoo.settings import resolve
from recgym.zoo.training import Learner, Training, check_device, seeded, without_denormals


class ZooSettings(AgentSettings):
    task: ClassVar[str]
    ranker: str
    """A zoo model's name."""
    model: dict[str, Any] = Field(default_factory=dict)
    """Its own settings, and its trainer's."""

    def resolved(self) -> tuple[Config, Training]:
        return resolve(zoo.find(self.ranker), self.task, self.model)

    @model_validator(mode="after")
    def _check_ranker(self) -> Self:
        with as_fault():
            entry = zoo.find(self.ranker)
            if not entry.runs_in_feed:
                raise RecgymError(f"'{entry.name}' recommends tags, and runs only offline.")
            if entry.is_backbone != (self.task == "feed"):
                raise RecgymError(
                    f"'{entry.name}' needs another type: use 'extends: {entry.name}'."
                )
            self.resolved()
        return self


class Values(Config):
    """What a click is worth: the article's value if it is listed, else its topic's, else 1."""

    articles: dict[str, NonNegativeFloat] = Field(default_factory=dict)
    topics: dict[str, NonNegativeFloat] = Field(default_factory=dict)


class RankingSettings(ZooSettings, GradientSettings):
    task = "feed"
    values: Values = Values()


@dataclass(frozen=True)
class _Replay:
    """So many requests from a memory, as data for the zoo's trainer."""

    memory: ReplayMemory
    requests: float
    position_logits: torch.Tensor

    def batches(self, model: Any, training: Training, rng: np.random.Generator) -> Iterator[dict]:
        for _ in range(math.ceil(self.requests / training.batch_size)):
            batch = self.memory.fetch(rng.integers(len(self.memory), size=training.batch_size))
            positions = torch.as_tensor(batch.position, device=model.device).long()
            yield {
                **batch.shown,
                "labels": batch.clicked,
                "offsets": look_up(self.position_logits, positions.clamp(max=MAX_SLATE_SIZE)),
            }


class RankingAgent(ReplayAgent):
    """Learns the click of every article shown, beside a logit per position, so that a top position
    does not pass for appeal. It is greedy, and looks no further than the next slate."""

    Settings = RankingSettings
    settings: RankingSettings

    def __init__(self, settings: RankingSettings, feed: Feed, seed: int) -> None:
        super().__init__(settings, feed, seed)
        own, self.training = settings.resolved()
        device = check_device(settings.device)
        with seeded(self.rng):
            inputs = zoo.Inputs.from_space(feed.observation_space())
            self.network = zoo.find(settings.ranker).model(inputs, own).to(device).eval()
        # From about the log odds of a click, so that the network need not travel there first.
        self.position_logits = nn.Parameter(torch.full((MAX_SLATE_SIZE + 1,), -3.0, device=device))
        self._topic_values, self._article_values = np.ones(NUM_TOPICS), np.full(1, np.nan)
        self._learner: Learner | None = None
        self._forget_site()

    def attach(self, env: Any) -> None:
        super().attach(env)
        world, values = env.unwrapped.simulator, self.settings.values
        self._topic_values = np.ones(NUM_TOPICS)
        for name, value in values.topics.items():
            if name not in world.topics:
                raise RecgymError(
                    f"values: there is no topic '{name}'. {suggest(name, world.topics)}"
                )
            self._topic_values[1 + world.topics.index(name)] = value
        if values.articles:
            ids = world.events.item_ids if world.events else range(len(world.timeline.born))
            for name in values.articles.keys() - set(map(str, ids[1:])):
                raise RecgymError(f"values: the world has no article '{name}'.")
            # The last entry serves every article that comes later.
            listed = [values.articles.get(str(name), np.nan) for name in ids]
            self._article_values = np.array([*listed, np.nan])

    def _pretrain(self, log: Events) -> None:
        if self.settings.pretrain_epochs and not log.clicked.all():  # clicks alone teach nothing
            memory = self._memory_of(log)
            with one_torch_thread(), without_denormals(), seeded(self.rng, self.network.device):
                frozen = _Replay(memory, len(memory), self.position_logits.detach())
                self.network.prepare(frozen, self.training, self.rng)
            self._replay(memory, len(memory) * self.settings.pretrain_epochs)

    def _learn_from(self, memory: ReplayMemory, requests: int) -> None:
        self._replay(memory, requests * self.settings.replay_ratio)

    def weights(self) -> dict[str, np.ndarray]:
        tensors = self.network.state_dict() | {"position_logits": self.position_logits.detach()}
        return {name: weight.cpu().numpy() for name, weight in tensors.items()} | {
            "topic_values": self._topic_values,
            "article_values": self._article_values,
        }

    def load_weights(self, weights: dict[str, np.ndarray]) -> None:
        names = self.network.state_dict()
        self.network.load_state_dict({name: torch.tensor(weights[name]) for name in names})
        self.position_logits.data.copy_(torch.tensor(weights["position_logits"]))
        self._topic_values = np.array(weights["topic_values"])
        self._article_values = np.array(weights["article_values"])

    def _score(self, batch: Observation) -> np.ndarray:
        """The value of a click times its probability, at an average position."""
        average = self.position_logits.numpy(force=True)[1 : self.feed.slate_size + 1].mean()
        own = self._article_values.take(batch["candidates"], mode="clip")
        values = np.where(np.isnan(own), self._topic_values[batch["topics"]], own)
        return values * expit(self.network.infer(batch).astype(float) + average)

    def _replay(self, memory: ReplayMemory, requests: float) -> None:
        self._learner = self._learner or Learner(
            self.network, self.training, [self.position_logits]
        )
        data = _Replay(memory, requests, self.position_logits)
        with one_torch_thread(), without_denormals(), seeded(self.rng, self.network.device):
            batches = self.network.batches(data, self.training, self.rng)
            self.totals["loss"] = self._learner.learn(batches)
        self._count("gradient_steps", math.ceil(requests / self.training.batch_size))
