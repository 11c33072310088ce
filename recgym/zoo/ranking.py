"""The one interface that offline training and every agent use."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import torch
from gymnasium import spaces
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from recgym.config import Config
from recgym.errors import RecgymError

Batch = Mapping[str, Tensor]
MAX_TABLE_ROWS = 8192  # about a month of a news site's articles


@dataclass(frozen=True)
class Inputs:
    """The keys of a batch, by role. B is requests, N candidates and H the history's length."""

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


class ModelSettings(Config):
    embedding_size: int = Field(8, ge=1, le=1024)
    hidden_sizes: tuple[PositiveInt, ...] = Field((32, 16), min_length=1)


class RankingModel(nn.Module, ABC):
    """Encodes the reader once per request, and then scores all the candidates.

    A candidate's score depends on neither the other candidates nor the other requests.
    """

    Settings: ClassVar[type[Config]] = ModelSettings

    def __init__(self, inputs: Inputs, settings: Any) -> None:
        super().__init__()
        self.inputs, self.settings = inputs, settings

    @abstractmethod
    def encode(self, batch: Batch) -> Any:
        """All that can be computed without the candidates, in any form that `score` reads."""

    @abstractmethod
    def score(self, reader: Any, batch: Batch) -> Tensor:
        """(B, N) logits. Those of masked candidates mean nothing."""

    def forward(self, batch: Mapping[str, Any]) -> Tensor:
        """Scores for a batch of tensors or arrays, or for one observation with no batch axis."""
        tensors = {key: torch.as_tensor(values) for key, values in batch.items()}
        if tensors[next(iter(self.inputs.item_ids))].dim() == 1:
            return self.forward({key: values[None] for key, values in tensors.items()})[0]
        return self.score(self.encode(tensors), tensors)
