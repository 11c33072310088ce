"""A model of which article of a slate gets the click, and the slate that is worth most under it."""

from typing import NamedTuple

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from recgym import zoo
from recgym.agents.memory import ReplayMemory, Requests
from recgym.agents.networks import NetworkAgent, NetworkSettings
from recgym.compiled import kernel
from recgym.simulators.parameters import MAX_SLATE_SIZE
from recgym.zoo.layers import look_up
from recgym.zoo.losses import IGNORED

_USUAL_LOGIT = -3.0  # about that of a click, so that a new network need not travel there first


class ChoiceNetwork(nn.Module):
    """A multinomial logit over the articles shown and not clicking, whose logit is 0."""

    def __init__(self, backbone: zoo.RankingModel) -> None:
        super().__init__()
        self.backbone = backbone
        self.position_logits = nn.Parameter(torch.zeros(MAX_SLATE_SIZE + 1))

    def forward(self, requests: Requests, may_skip: bool = True) -> Tensor:
        """Log chances (requests, 1 + slate_size), with that of no click first."""
        shown = self.backbone.tensors({**requests.shown, "position": requests.position})
        positions = shown["position"].long().clamp(max=MAX_SLATE_SIZE)
        logits = self.backbone(shown) + look_up(self.position_logits + _USUAL_LOGIT, positions)
        logits = logits.masked_fill(shown["mask"] == 0, IGNORED)
        return nn.functional.pad(logits, (1, 0), value=0 if may_skip else IGNORED).log_softmax(1)

    def choices(self, requests: Requests) -> Tensor:
        """What was chosen, in the same layout. Each of several clicks counts as one choice."""
        chosen = np.column_stack([~requests.clicked.any(axis=1), requests.clicked])
        return torch.as_tensor(chosen.astype(np.float32), device=self.backbone.device)

    def loss(self, requests: Requests, has_every_request: bool) -> Tensor:
        """A log of only the requests with a click says which article won, but not whether any."""
        chosen = self.choices(requests)
        if not has_every_request:
            chosen[:, 0] = 0  # the click was among the rows that a long slate lost
        return (self(requests, has_every_request) * chosen).sum() / -len(chosen)

    def attention(self, slate_size: int) -> np.ndarray:
        """The factor on exp(the backbone's score) at each position."""
        return np.exp(self.position_logits.numpy(force=True)[1 : slate_size + 1] + _USUAL_LOGIT)


class ChoiceSettings(NetworkSettings):
    backbone: str = "lr"
    learning_rate: float = Field(0.006, gt=0)
    weight_decay: float = Field(0.3, ge=0)


class ChoiceAgent(NetworkAgent):
    """Its major updates fit a choice model."""

    network: ChoiceNetwork

    def loss(self, memory: ReplayMemory, slots: np.ndarray) -> Tensor:
        return self.network.loss(memory.fetch(slots), memory.has_every_request)

    def _build(self) -> ChoiceNetwork:
        return ChoiceNetwork(self._new_backbone())


class Worth(NamedTuple):
    """What a slate is worth, beyond one that gets no click."""

    click: np.ndarray  # (requests, candidates) of a click on each
    showing: np.ndarray  # (requests, candidates) of showing each, clicked or not
    overlap: float = 0.0  # of each pair of articles on one topic


def slate_scores(
    logits: np.ndarray,
    attention: np.ndarray,
    worth: Worth,
    topics: np.ndarray,
    mask: np.ndarray,
    rounds: int,
) -> np.ndarray:
    """Scores whose best make the slate of the most worth, in its order.

    An article takes clicks from the others, so it gains only its worth less the slate's. Each round
    fills the slate by that gain, and then updates the slate's worth (Dinkelbach's method). The
    first is top-k by weight x worth. With clicks alone to value, further rounds reach the optimum.
    """
    weights, scores = np.exp(logits.clip(-30, 30), dtype=float), np.empty(logits.shape)
    worth = Worth(worth.click.astype(float), worth.showing.astype(float), float(worth.overlap))
    scratch = np.empty((2, logits.shape[1])), np.empty(len(attention), np.int64)
    _fill_slates(weights, attention.astype(float), worth, topics, mask, rounds, *scratch, scores)
    return scores


@kernel
def _fill_slates(
    weights: np.ndarray,
    attention: np.ndarray,
    worth: Worth,
    topics: np.ndarray,
    mask: np.ndarray,
    rounds: int,
    scratch: np.ndarray,
    slate: np.ndarray,
    out: np.ndarray,
) -> None:
    from_clicks, from_showing = scratch[0], scratch[1]
    for row in range(len(out)):
        value, total, filled = 0.0, 1.0, 0
        for _ in range(rounds):
            for place in range(out.shape[1]):
                from_clicks[place] = weights[row, place] * (worth.click[row, place] - value) / total
                from_showing[place] = worth.showing[row, place] if mask[row, place] else -np.inf
            earned, total, filled = 0.0, 1.0, 0
            for share in attention:
                best, chosen = -np.inf, -1
                for place in range(out.shape[1]):
                    gain = share * from_clicks[place] + from_showing[place]
                    if gain > best:
                        best, chosen = gain, place
                if chosen < 0:
                    break
                slate[filled], from_showing[chosen], filled = chosen, -np.inf, filled + 1
                earned += share * weights[row, chosen] * worth.click[row, chosen]
                total += share * weights[row, chosen]
                topic = topics[row, chosen]
                if topic > 0:
                    for place in range(out.shape[1]):
                        from_showing[place] += worth.overlap * (topics[row, place] == topic)
            earlier, value = value, earned / total
            if value == earlier:
                break
        highest = 0.0
        for place in range(out.shape[1]):
            out[row, place] = attention[-1] * from_clicks[place] + from_showing[place]
            highest = max(highest, out[row, place])
        for position in range(filled):
            out[row, slate[position]] = highest + filled - position
