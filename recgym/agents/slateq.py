"""SlateQ (Ie et al. 2019): a slate's value is each article's, weighted by its chance of a click."""

from typing import Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from recgym import zoo
from recgym.agents.base import Observation
from recgym.agents.choice import ChoiceNetwork, Worth, slate_scores
from recgym.agents.drn import QAgent, QSettings, StateValue
from recgym.agents.memory import ReplayMemory, Requests

_ROUNDS = {"top-k": 1, "optimal": 20}
_WORTH_SCALE = 0.1  # so that a new network's noise is small beside a click


class SlateQSettings(QSettings):
    backbone: str = "lr"
    discount: float = Field(0.9, ge=0, lt=1)
    slate: Literal["top-k", "optimal"] = "optimal"


class SlateQNetwork(ChoiceNetwork):
    """Beside the choice model, the long-term value of each choice."""

    def __init__(self, backbone: zoo.RankingModel, worth: zoo.RankingModel) -> None:
        super().__init__(backbone)
        self.worth, self.value = worth, StateValue(backbone.inputs)

    def click_worth(self, batch: Observation) -> Tensor:
        """What a click on each article adds to the value of no click."""
        return 1 + _WORTH_SCALE * self.worth(batch)

    def values(self, requests: Requests) -> Tensor:
        """(requests, 1 + slate_size), as the chances are laid out."""
        no_click = self.value(self.backbone.tensors(requests.shown))
        return no_click + nn.functional.pad(self.click_worth(requests.shown), (1, 0))


class SlateQAgent(QAgent):
    Settings = SlateQSettings
    settings: SlateQSettings
    network: SlateQNetwork

    def loss(self, memory: ReplayMemory, slots: np.ndarray) -> Tensor:
        """Only what was chosen is updated, towards the value of the next slate shown (SARSA)."""
        requests, (following, returned) = memory.fetch(slots), memory.next_of(slots)
        chosen, after = self.network.choices(requests), memory.fetch(following)
        with torch.no_grad():
            chances = self.network(after, memory.has_every_request).exp()
            future = (chances * self.target.values(after)).sum(1)
            future *= torch.as_tensor(returned, device=self.device)
            targets = chosen[:, 1:].sum(1) + self.settings.discount * future
        errors = (self.network.values(requests) - targets[:, None]).square()
        return (errors * chosen).sum(1).mean() + self.network.loss(
            requests, memory.has_every_request
        )

    def _build(self) -> SlateQNetwork:
        return SlateQNetwork(self._new_backbone(), self._new_backbone())

    def _score(self, batch: Observation) -> np.ndarray:
        with torch.inference_mode():
            worth = self.network.click_worth(batch).cpu().numpy()
        return slate_scores(
            super()._score(batch),
            self.network.attention(self.feed.slate_size),
            Worth(worth, np.zeros(worth.shape)),
            batch["topics"],
            batch["mask"],
            _ROUNDS[self.settings.slate],
        )
