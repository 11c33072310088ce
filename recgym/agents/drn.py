"""DRN (Zheng et al. 2018): a dueling double Q-network that explores by duels.

docs/agents.md lists where the paper is silent or inconsistent, and what is done here instead.
"""

import copy
import math
from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any, Self

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from recgym import zoo
from recgym.agents.base import AgentSettings, Observation
from recgym.agents.interleaving import duel_outcome, interleave, rank_weights
from recgym.agents.learning import ReplayAgent
from recgym.agents.memory import ReplayMemory, Transitions
from recgym.agents.schedule import Interval, Schedule
from recgym.config import DAY, HOUR, MINUTE, Period
from recgym.envs.feed import Feed
from recgym.errors import RecgymError
from recgym.features.columns import PER_CANDIDATE
from recgym.features.events import Events
from recgym.simulators.parameters import MAX_SLATE_SIZE
from recgym.threads import one_torch_thread
from recgym.zoo.layers import mlp
from recgym.zoo.training import seeded


class DRNSettings(AgentSettings):
    backbone: str = "deepfm"
    model: dict[str, Any] = Field(default_factory=dict)
    """The backbone's own settings."""

    # The paper's Table 3.
    discount: float = Field(0.4, ge=0, lt=1)
    activeness_weight: float | None = None
    """By default the environment's, which by default is the paper's 0.05."""
    explore: float = Field(0.1, ge=0)
    exploit: float = Field(0.05, ge=0, le=1)
    minor_update: Interval = 30.0 * MINUTE
    major_update: Interval = 1.0 * HOUR

    # Not in the paper; chosen on seeds from 1000 up.
    learning_rate: float = Field(0.003, gt=0)
    weight_decay: float = Field(0.5, ge=0)
    article_decay: float = Field(0.1, ge=0, le=1)
    """The share by which article embeddings shrink each step: few clicks support any one."""
    batch_size: int = Field(256, ge=1, le=65_536)
    replay_ratio: float = Field(2.0, gt=0, le=1000)
    """Requests replayed for each one served."""
    memory: int = Field(200_000, ge=1, le=10_000_000)
    target_update: int = Field(20, ge=1)
    """Gradient steps between copies to the target network."""
    give_up_after: Period = 3.0 * DAY
    """A reader away for this long counts as gone, unless they do come back."""
    pretrain_epochs: float = Field(2.0, ge=0, le=1000)

    @model_validator(mode="after")
    def _check_backbone(self) -> Self:
        try:
            zoo.find_backbone(self.backbone).model.Settings.parse(self.model, "model")
        except RecgymError as error:
            raise ValueError(str(error).removesuffix(".")) from None
        return self


class QNetwork(nn.Module):
    """Q(s, a) = V(reader, context) + A(all features), from two separate towers."""

    def __init__(self, backbone: zoo.RankingModel) -> None:
        super().__init__()
        self.advantage = backbone
        self.value = mlp([sum(backbone.inputs.reader_dense.values()), 32, 16, 1])
        self.log_attention = nn.Parameter(torch.zeros(MAX_SLATE_SIZE + 1))
        for parameter in self.value[-1].parameters():
            nn.init.zeros_(parameter)

    def forward(self, batch: Observation, position: Tensor | None = None) -> Tensor:
        """(requests, candidates), at the given positions or else at an average one."""
        state = [torch.as_tensor(batch[key]) for key in self.advantage.inputs.reader_dense]
        # Backbones give logits, and clicks are rare: the softplus puts them on the reward's scale.
        advantage = nn.functional.softplus(self.advantage(batch) - 3)
        if position is not None:
            advantage = advantage * self.log_attention[position.clamp(max=MAX_SLATE_SIZE)].exp()
        return self.value(torch.cat(state, -1)) + advantage


class DRNAgent(ReplayAgent):
    Settings = DRNSettings
    settings: DRNSettings
    _credit: np.ndarray | None  # of the slates last chosen, if they were interleaved
    _outcome: float | None  # of this period's duel, if it has begun

    def __init__(self, settings: DRNSettings, feed: Feed, seed: int) -> None:
        super().__init__(settings, feed, seed)
        with seeded(self.rng):
            backbone = zoo.build(settings.backbone, feed.observation_space(), **settings.model)
            self.network = QNetwork(backbone).eval()
        self.target = copy.deepcopy(self.network).requires_grad_(False)
        self.challenger = copy.deepcopy(backbone).requires_grad_(False)
        self.gradient_steps = self.duels = 0
        self._optimizer: torch.optim.Optimizer | None = None
        self._forget_site()

    def _pretrain(self, log: Events) -> None:
        if self.settings.pretrain_epochs:
            memory = ReplayMemory.of_log(log, self.settings.memory, self.feed.slate_size, self.rng)
            requests = min(len(log.time), self.settings.memory) * self.settings.pretrain_epochs
            self._replay(memory, requests, log.time[-1])

    def _update(self, info: Mapping[str, Any]) -> None:
        served, time = info["requests"], info["time"]
        if self._credit is not None and served:
            outcome = duel_outcome(self._credit[:served], info["slate_clicks"])
            self._outcome, self._credit = (self._outcome or 0.0) + outcome, None
        if self._minor.is_due(time):
            self.minor_update()
        if self._major.is_due(time):
            self._replay(self.memory, self._unreplayed * self.settings.replay_ratio, time)
            self._unreplayed = 0

    @torch.no_grad()
    def minor_update(self) -> None:
        """End the period's duel: if the challenger won, step towards it. Then draw another."""
        if self._outcome is None:
            return
        self.duels += 1
        if self._outcome > 0:
            ours, theirs = self.network.advantage.parameters(), self.challenger.parameters()
            for weight, rival in zip(ours, theirs, strict=True):
                weight.lerp_(rival, self.settings.exploit)
        self._draw_challenger()

    def weights(self) -> dict[str, np.ndarray]:
        return {name: weight.numpy() for name, weight in self.network.state_dict().items()}

    def load_weights(self, weights: dict[str, np.ndarray]) -> None:
        for network in (self.network, self.target):
            network.load_state_dict({name: torch.tensor(weights[name]) for name in weights})
        self._refresh_challenger()

    def _score(self, batch: Observation) -> np.ndarray:
        """The advantage tower's logit, which ranks as Q does."""
        return self.network.advantage.infer(batch)

    def _rank(self, batch: Observation, explore: bool) -> np.ndarray:
        self._credit = None
        if not explore or self.settings.minor_update is None:
            return super()._rank(batch, explore)
        ours = rank_weights(self._score(batch), batch["mask"])
        theirs = rank_weights(self.challenger.infer(batch), batch["mask"])
        places, self._credit = interleave(ours, theirs, self.feed.slate_size, self.rng)
        return places

    @one_torch_thread()
    def _replay(self, memory: ReplayMemory, requests: float, now: float) -> None:
        """The major update."""
        settings = self.settings
        slots = memory.settled(now - settings.give_up_after)
        self._optimizer = self._optimizer or self._make_optimizer()
        self.network.train()
        for _ in range(math.ceil(requests / settings.batch_size) if len(slots) else 0):
            batch = memory.fetch(self.rng.choice(slots, settings.batch_size))
            with seeded(self.rng) if settings.model.get("dropout") else nullcontext():
                loss = self.loss(batch)
            if not loss.isfinite():
                raise RecgymError(
                    f"The loss of agent '{settings.name}' diverged: lower its learning_rate."
                )
            self._optimizer.zero_grad()
            loss.backward()
            self._optimizer.step()
            self.gradient_steps += 1
            if self.gradient_steps % settings.target_update == 0:
                self.target.load_state_dict(self.network.state_dict())
        self.network.eval()
        self._refresh_challenger()

    def loss(self, batch: Transitions) -> Tensor:
        """The mean squared error of Q over the articles shown."""
        position, mask = (
            torch.as_tensor(batch.position).long(),
            torch.as_tensor(batch.shown["mask"]),
        )
        errors = self.network(batch.shown, position) - self.targets(batch)
        return (errors.square() * mask).sum() / mask.sum().clamp(min=1)

    @torch.no_grad()
    def targets(self, batch: Transitions) -> Tensor:
        """The paper's equations 2 and 6: the online network selects, the target one evaluates."""
        beta = self.settings.activeness_weight
        beta = self.feed.activeness_weight if beta is None else beta
        future = beta * torch.as_tensor(batch.activeness)[:, None]
        if self.settings.discount:
            best = np.where(batch.following["mask"], self._score(batch.following), -np.inf).argmax(
                1
            )
            chosen = np.arange(len(best))[:, None], best[:, None]
            action = {
                key: values[chosen] if key in PER_CANDIDATE else values
                for key, values in batch.following.items()
            }
            returned = torch.as_tensor(batch.returned)[:, None]
            future = future + self.settings.discount * returned * self.target(action)
        return torch.as_tensor(batch.clicked) + future

    def _make_optimizer(self) -> torch.optim.Optimizer:
        others: list[nn.Parameter] = []
        articles: list[nn.Parameter] = []
        for name, weight in self.network.named_parameters():
            (articles if ".tables.candidates." in name or ".crosses." in name else others).append(
                weight
            )
        rate = self.settings.learning_rate
        groups = [
            {"params": others, "weight_decay": self.settings.weight_decay},
            {"params": articles, "weight_decay": self.settings.article_decay / rate},
        ]
        return torch.optim.AdamW(groups, rate, fused=True)

    def _forget_site(self) -> None:
        super()._forget_site()
        self._minor = Schedule(self.settings.minor_update)
        self._major = Schedule(self.settings.major_update)
        self._credit = None
        self._draw_challenger()

    def _draw_challenger(self) -> None:
        """The paper's equation 7, with one random number per weight."""
        self._outcome = None
        self._factors = [
            1
            + self.settings.explore * (2 * torch.from_numpy(self.rng.random(rival.shape, "f4")) - 1)
            for rival in self.challenger.parameters()
        ]
        self._refresh_challenger()

    @torch.no_grad()
    def _refresh_challenger(self) -> None:
        """Keep the same perturbation when a major update moves the network in mid-duel."""
        self.challenger.load_state_dict(self.network.advantage.state_dict())
        for rival, factor in zip(self.challenger.parameters(), self._factors, strict=True):
            rival.mul_(factor)
