"""What the agents share that train heads of their own on a zoo backbone."""

import math
from abc import abstractmethod
from contextlib import nullcontext
from typing import Any, Self

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from recgym import zoo
from recgym.agents.base import Info, Observation, as_fault
from recgym.agents.duels import Duels, DuelSettings, belongs_to_articles
from recgym.agents.interleaving import Merged
from recgym.agents.learning import ReplayAgent, ReplaySettings
from recgym.agents.memory import ReplayMemory
from recgym.envs.feed import Feed
from recgym.errors import RecgymError
from recgym.features.events import Events
from recgym.threads import one_torch_thread
from recgym.zoo.training import check_device, seeded, without_denormals

_HIDDEN_SIZES = (16,)  # a second layer earned no more clicks


class GradientSettings(ReplaySettings):
    device: str = "cpu"
    replay_ratio: float = Field(2.0, gt=0, le=1000)
    """Requests replayed for each one served."""
    pretrain_epochs: float = Field(2.0, ge=0, le=1000)


class NetworkSettings(GradientSettings):
    backbone: str = "deepfm"
    model: dict[str, Any] = Field(default_factory=dict)
    """The backbone's own settings."""
    learning_rate: float = Field(0.003, gt=0)
    weight_decay: float = Field(0.5, ge=0)
    article_decay: float = Field(0.1, ge=0, le=1)
    """The share by which article embeddings shrink each step: few clicks support any one."""
    batch_size: int = Field(256, ge=1, le=65_536)

    @model_validator(mode="after")
    def _check_backbone(self) -> Self:
        with as_fault():
            zoo.find_backbone(self.backbone).model.Settings.parse(self.model, "model")
        return self


class NetworkAgent(ReplayAgent):
    """Major updates replay the memory. If the settings are those of duels, minor updates hold them
    on the backbone that ranks."""

    settings: Any
    network: Any
    """With a `backbone`, whose scores order the candidates."""
    duels: Duels | None = None
    _merged: Merged | None = None  # the slates last chosen, if they were interleaved

    def __init__(self, settings: NetworkSettings, feed: Feed, seed: int) -> None:
        super().__init__(settings, feed, seed)
        self.device = check_device(settings.device)
        with seeded(self.rng):
            self.network = self._build().to(self.device).eval()
        self._optimizer = self._make_optimizer()
        self._forget_site()

    @abstractmethod
    def _build(self) -> nn.Module: ...

    @abstractmethod
    def loss(self, memory: ReplayMemory, slots: np.ndarray) -> Tensor: ...

    def minor_update(self) -> None:
        """End the period's duels, if they have begun."""
        if self.duels and self.duels.requests:
            self._count("duels_won", self.duels.settle(self.network.backbone, self.rng))
            self._count("duels", len(self.duels.challengers))
            self._count("minor_updates")

    def weights(self) -> dict[str, np.ndarray]:
        return {name: weight.cpu().numpy() for name, weight in self.network.state_dict().items()}

    def load_weights(self, weights: dict[str, np.ndarray]) -> None:
        names = self.network.state_dict()
        self.network.load_state_dict({name: torch.tensor(weights[name]) for name in names})
        self._after_replay()

    def _new_backbone(self) -> zoo.RankingModel:
        name, own = self.settings.backbone, self.settings.model
        if "hidden_sizes" in zoo.find(name).model.Settings.model_fields:
            own = {"hidden_sizes": _HIDDEN_SIZES} | own
        return zoo.build(name, self.feed.observation_space(), **own)

    def _score(self, batch: Observation) -> np.ndarray:
        return self.network.backbone.infer(batch)

    def _rank(self, batch: Observation, explore: bool) -> np.ndarray:
        self._merged = None
        if not (explore and self.duels):
            return super()._rank(batch, explore)
        self._merged = self.duels.rank(self.network.backbone, batch, self.feed.slate_size, self.rng)
        return self._merged.order

    def _propensities(self, batch: Observation, slate: np.ndarray) -> np.ndarray | None:
        if self._merged is None:
            return super()._propensities(batch, slate)
        is_known = self._merged.method == "probabilistic"
        return self._merged.chances(slate).mean(axis=0) if is_known else None

    def _remember(self, observation: Observation, info: Info) -> None:
        super()._remember(observation, info)
        self._record_duel(info)

    def _record_duel(self, info: Info) -> None:
        if self.duels and self._merged is not None:
            served = min(info["requests"], len(self._merged.order))
            self.duels.record(self._merged, info["slate"][:served], info["slate_clicks"])
        self._merged = None

    def _pretrain(self, log: Events) -> None:
        if self.settings.pretrain_epochs and not log.clicked.all():  # clicks alone teach nothing
            self._study(self._memory_of(log))

    def _study(self, log: ReplayMemory) -> None:
        self._replay(log, len(log) * self.settings.pretrain_epochs)

    def _learn_from(self, memory: ReplayMemory, requests: int) -> None:
        self._replay(memory, requests * self.settings.replay_ratio)

    def _usable(self, memory: ReplayMemory) -> np.ndarray:
        """The slots to replay."""
        return np.arange(len(memory))

    def _replay(self, memory: ReplayMemory, requests: float) -> None:
        slots, size = self._usable(memory), self.settings.batch_size
        has_dropout = getattr(self.network.backbone.settings, "dropout", 0)
        self.network.train()
        with one_torch_thread(), without_denormals():
            for _ in range(math.ceil(requests / size) if len(slots) else 0):
                with seeded(self.rng, self.device) if has_dropout else nullcontext():
                    loss = self.loss(memory, slots[self.rng.integers(len(slots), size=size)])
                self._descend(loss, self._optimizer)
        self.network.eval()
        self._after_replay()

    def _descend(self, loss: Tensor, optimizer: torch.optim.Optimizer) -> None:
        self.totals["loss"] = loss.item()
        if not math.isfinite(self.totals["loss"]):
            name = self.settings.name
            rate = "learning_rate" if optimizer is self._optimizer else "step_size"
            raise RecgymError(f"The loss of agent '{name}' diverged: lower its {rate}.")
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        self._count("gradient_steps")

    def _after_replay(self) -> None:
        if self.duels:
            self.duels.follow(self.network.backbone)

    def _make_optimizer(self) -> torch.optim.Optimizer:
        weights, rate = dict(self.network.named_parameters()), self.settings.learning_rate
        decays = {False: self.settings.weight_decay, True: self.settings.article_decay / rate}
        groups = [
            {
                "params": [
                    weight
                    for name, weight in weights.items()
                    if weight.requires_grad and belongs_to_articles(name) == are_articles
                ],
                "weight_decay": decay,
            }
            for are_articles, decay in decays.items()
        ]
        return torch.optim.AdamW(groups, rate, fused=True)

    def _forget_site(self) -> None:
        super()._forget_site()
        self._merged = None
        if isinstance(self.settings, DuelSettings) and self.settings.minor_update:
            self.duels = Duels(self.network.backbone, self.settings, self.rng)
