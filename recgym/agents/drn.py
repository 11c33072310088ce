"""DRN (Zheng et al. 2018): a dueling double Q-network that explores by duels.

docs/agents.md lists where the paper is silent or inconsistent, and what is done here instead.
"""

from typing import Self

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from recgym import zoo
from recgym.agents.base import Observation
from recgym.agents.duels import DuelSettings
from recgym.agents.memory import ReplayMemory
from recgym.agents.networks import NetworkAgent, NetworkSettings
from recgym.agents.orders import epsilon_greedy, epsilon_greedy_chances
from recgym.config import DAY, Period
from recgym.envs.feed import Feed
from recgym.features.columns import ACTIVENESS_COLUMN, PER_CANDIDATE
from recgym.simulators.parameters import MAX_SLATE_SIZE
from recgym.zoo.layers import look_up, mlp
from recgym.zoo.training import frozen_copy


class QSettings(NetworkSettings):
    discount: float = Field(0.4, ge=0, lt=1)
    target_update: int = Field(20, ge=1)
    """Gradient steps between copies to the target network."""
    give_up_after: Period = 3.0 * DAY
    """A reader away for this long counts as gone, unless they do come back."""


class QAgent(NetworkAgent):
    """It bootstraps from the reader's next request, through a lagging copy of its network."""

    def __init__(self, settings: QSettings, feed: Feed, seed: int) -> None:
        super().__init__(settings, feed, seed)
        self.target = frozen_copy(self.network)

    def load_weights(self, weights: dict[str, np.ndarray]) -> None:
        super().load_weights(weights)
        self.target.load_state_dict(self.network.state_dict())

    def _usable(self, memory: ReplayMemory) -> np.ndarray:
        return memory.settled(self.settings.give_up_after)

    def _descend(self, loss: Tensor, optimizer: torch.optim.Optimizer) -> None:
        super()._descend(loss, optimizer)
        if self.totals["gradient_steps"] % self.settings.target_update == 0:
            self.target.load_state_dict(self.network.state_dict())


class StateValue(nn.Module):
    """(requests, 1), from the reader and the context alone. It starts at 0."""

    def __init__(self, inputs: zoo.Inputs) -> None:
        super().__init__()
        self._keys = list(inputs.reader_dense)
        self.layers = mlp([sum(inputs.reader_dense.values()), 32, 16, 1])
        for parameter in self.layers[-1].parameters():
            nn.init.zeros_(parameter)

    def forward(self, batch: dict[str, Tensor]) -> Tensor:
        return self.layers(torch.cat([batch[key] for key in self._keys], -1))


class DRNSettings(QSettings, DuelSettings):
    replay_ratio: float = Field(1.0, gt=0, le=1000)
    batch_size: int = Field(512, ge=1, le=65_536)
    activeness_weight: float | None = None
    """By default the environment's, which by default is the paper's 0.05."""
    epsilon: float = Field(0.0, ge=0, le=1)
    """The chance that a position shows a random candidate."""

    @model_validator(mode="after")
    def _check_exploration(self) -> Self:
        if self.epsilon and self.minor_update:
            raise ValueError("epsilon replaces the duels, so it needs minor_update: off")
        return self


class QNetwork(nn.Module):
    """Q(s, a) = V(reader, context) + A(all features), from two separate towers."""

    def __init__(self, backbone: zoo.RankingModel) -> None:
        super().__init__()
        self.backbone, self.value = backbone, StateValue(backbone.inputs)
        self.log_attention = nn.Parameter(torch.zeros(MAX_SLATE_SIZE + 1))

    def forward(self, batch: Observation, position: Tensor | None = None) -> Tensor:
        """(requests, candidates), at the given positions or else at an average one."""
        tensors = self.backbone.tensors(batch)
        # Backbones give logits, and clicks are rare: the softplus puts them on the reward's scale.
        advantage = nn.functional.softplus(self.backbone(tensors) - 3)
        if position is not None:
            attention = look_up(self.log_attention.exp(), position.long().clamp(max=MAX_SLATE_SIZE))
            advantage = advantage * attention
        return self.value(tensors) + advantage


class DRNAgent(QAgent):
    """Its score is the advantage tower's logit, which ranks as Q does."""

    Settings = DRNSettings
    settings: DRNSettings
    _greedy: np.ndarray | None = None  # the last order, if random candidates were mixed into it

    def loss(self, memory: ReplayMemory, slots: np.ndarray) -> Tensor:
        """The mean squared error of Q over the articles shown."""
        shown, clicked, position = memory.fetch(slots)
        mask, clicks, positions = (
            torch.as_tensor(part, device=self.device) for part in (shown["mask"], clicked, position)
        )
        errors = self.network(shown, positions) - (clicks + self.future(memory, slots))
        return (errors.square() * mask).sum() / max(1, np.count_nonzero(shown["mask"]))

    @torch.no_grad()
    def future(self, memory: ReplayMemory, slots: np.ndarray) -> Tensor:
        """(requests, 1): the target less the click, by the paper's equations 2 and 6. The online
        network selects the next action, and the target one evaluates it."""
        following, returned = memory.next_of(slots)
        beta = self.settings.activeness_weight
        beta = self.feed.activeness_weight if beta is None else beta
        activeness = memory.shown["reader"][following, ACTIVENESS_COLUMN]
        future = torch.as_tensor(beta * activeness[:, None], device=self.device)
        if self.settings.discount:
            state = memory.fetch(following).shown
            best = np.where(state["mask"], self._score(state), -np.inf).argmax(1)
            chosen = np.arange(len(best))[:, None], best[:, None]
            action = {key: state[key][chosen if key in PER_CANDIDATE else ...] for key in state}
            future = future + self.settings.discount * self.target(action)
        return future * torch.as_tensor(returned[:, None], device=self.device)

    def _build(self) -> QNetwork:
        backbone = self._new_backbone()
        # At full size, the products of the feature maps now and then make a start that is never
        # unlearned, and which costs several percent of the clicks.
        for name, weight in backbone.named_parameters():
            if ".maps." in name:
                weight.data /= 2
        return QNetwork(backbone)

    def _rank(self, batch: Observation, explore: bool) -> np.ndarray:
        order, epsilon = super()._rank(batch, explore), explore * self.settings.epsilon
        self._greedy = order if epsilon else None
        if epsilon:
            return epsilon_greedy(order, batch["mask"], self.feed.slate_size, epsilon, self.rng)
        return order

    def _propensities(self, batch: Observation, slate: np.ndarray) -> np.ndarray | None:
        if self._greedy is None:
            return super()._propensities(batch, slate)
        greedy = self._greedy[: len(slate)]
        return epsilon_greedy_chances(greedy, batch["mask"], slate, self.settings.epsilon)
