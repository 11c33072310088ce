"""The one interface that offline training and every agent use."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

import numpy as np
import torch
from gymnasium import spaces
from pydantic import BeforeValidator, Field
from torch import Tensor, nn

from recgym.config import Config
from recgym.errors import RecgymError
from recgym.zoo import losses

if TYPE_CHECKING:
    from recgym.zoo.training import Training

Batch = Mapping[str, Tensor]
Arrays = dict[str, Any]
"""A batch as NumPy holds it."""
MAX_TABLE_ROWS = 8192  # about a month of a news site's articles


@dataclass(frozen=True)
class Inputs:
    """The keys of a batch, by role. B is requests, N candidates and H the history's length.

    Where all requests have the same candidates, those may come once, with 1 in place of B.
    """

    reader_dense: dict[str, int] = field(default_factory=dict)
    """Floats (B, width), with their widths."""
    item_dense: dict[str, int] = field(default_factory=dict)
    """Floats (B, N, width), with their widths."""
    reader_ids: dict[str, int] = field(default_factory=dict)
    """Indices (B,), with their tables' rows. Larger indices wrap around."""
    item_ids: dict[str, int] = field(default_factory=dict)
    """Indices (B, N), likewise."""
    history: dict[str, str] = field(default_factory=dict)
    """Indices (B, H), newest last, with the key in `item_ids` whose table each shares. A 0 under
    the first key is padding, which comes before any item."""
    row_fields: int = 0
    """For libFM rows: the one key in `item_ids` is (B, N, row_fields), and so is `values`."""
    sizes: dict[str, int] = field(default_factory=dict)
    """How many `words`, `attributes`, `relations` or `auxiliary_items` the data has."""
    rated: bool = False
    """Scores are ratings less their mean, and not logits."""

    @classmethod
    def from_space(cls, space: spaces.Space) -> Self:
        """For a recgym environment's observations, single or batched."""
        groups: Any = space
        if not isinstance(space, spaces.Dict) or "candidates" not in space.spaces:
            raise RecgymError(
                "A ranking model reads the Dict observation of a recgym environment: "
                "make it with observation='dict'."
            )
        return cls(
            reader_dense={key: groups[key].shape[-1] for key in ("reader", "context")},
            item_dense={key: groups[key].shape[-1] for key in ("article", "pair")},
            item_ids={
                key: min(int(groups[key].high.max()) + 1, MAX_TABLE_ROWS)
                for key in ("candidates", "topics")
            },
            history={"history": "candidates", "history_topics": "topics"},
        )


def _as_list(sizes: Any) -> Any:
    return str(sizes).split(",") if isinstance(sizes, str | int) else sizes


Sizes = Annotated[
    tuple[Annotated[int, Field(ge=1, le=8192)], ...],
    BeforeValidator(_as_list),
    Field(min_length=1, max_length=32),
]
"""Such as `[64, 32]`, `64,32` or `64`."""


class EmbeddingSettings(Config):
    embedding_size: int = Field(8, ge=1, le=1024)


class DropoutSettings(EmbeddingSettings):
    dropout: float = Field(0.0, ge=0, lt=1)


class ModelSettings(DropoutSettings):
    hidden_sizes: Sizes = (32, 16)


class RankingModel(nn.Module, ABC):
    """Encodes the reader once per request, and then scores all the candidates.

    A candidate's score depends on neither the other candidates nor the other requests.
    `encode` and `score` are all that an agent needs. The other methods tell the trainer what is
    particular about a model's training.
    """

    Settings: ClassVar[type[Config]] = ModelSettings
    needs: ClassVar[tuple[str, ...]] = ("fields",)
    """What the data must have: keys of `recgym.zoo.tasks.NEEDS`."""
    predicts_ratings: ClassVar[bool] = False
    is_costly: ClassVar[bool] = False
    """Each pair of reader and candidate goes through a network, and not just a dot product."""
    extras: ClassVar[tuple[str, ...]] = ()
    """Which of the past items' `baskets`, `times` and `ratings` it reads, if the data has them."""
    _anchor: Tensor

    def __init__(self, inputs: Inputs, settings: Any) -> None:
        super().__init__()
        self.inputs, self.settings = inputs, settings
        self.register_buffer("_anchor", torch.zeros(0), persistent=False)

    @property
    def device(self) -> torch.device:
        return self._anchor.device

    @abstractmethod
    def encode(self, batch: Batch) -> Any:
        """All that can be computed without the candidates, in any form that `score` reads."""

    @abstractmethod
    def score(self, reader: Any, batch: Batch) -> Tensor:
        """(B, N) logits. Those of masked candidates mean nothing."""

    def forward(self, batch: Mapping[str, Any]) -> Tensor:
        """Scores for a batch of tensors or arrays, or for one observation with no batch axis."""
        tensors = self.tensors(batch)
        if tensors[next(iter(self.inputs.item_ids))].dim() == 1:
            return self.forward({key: values[None] for key, values in tensors.items()})[0]
        return self.score(self.encode(tensors), tensors)

    def tensors(self, batch: Mapping[str, Any]) -> dict[str, Tensor]:
        device = self.device
        return {key: torch.as_tensor(values, device=device) for key, values in batch.items()}

    def infer(self, batch: Mapping[str, Any]) -> np.ndarray:
        with torch.inference_mode():
            return self(batch).cpu().numpy()

    def prepare(self, data: Any, training: Training, rng: np.random.Generator) -> None:
        """Before the first epoch: count, solve or pre-train."""

    def batches(self, data: Any, training: Training, rng: np.random.Generator) -> Iterator[Arrays]:
        """One epoch."""
        return data.batches(self, training, rng)

    def loss(self, batch: Batch, training: Training) -> Tensor:
        return self.loss_of(self.score(self.encode(batch), batch), batch, training)

    def refresh(self, data: Any) -> None:
        """After training and before scoring: recompute whatever is derived from the weights."""

    def loss_of(self, scores: Tensor, batch: Batch, training: Training) -> Tensor:
        """A batch with no `labels` has a positive first, and then negatives."""
        if "labels" not in batch:
            return losses.RANKING[training.loss](scores[:, 0], scores[:, 1:])
        if "offsets" in batch:
            scores = scores + batch["offsets"]
        return losses.pointwise(scores, batch["labels"], batch.get("mask"), self.inputs.rated)
