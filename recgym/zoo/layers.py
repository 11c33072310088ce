"""Layers that the models share. k is the embedding size."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from recgym.zoo.ranking import Batch, Inputs

EMBEDDING_STD = 0.01


class Fields(nn.Module):
    """One k-vector per field: a table row for an index, a linear map of a group of floats."""

    def __init__(self, inputs: Inputs, size: int) -> None:
        super().__init__()
        self.inputs = inputs
        dense, ids = inputs.reader_dense | inputs.item_dense, inputs.reader_ids | inputs.item_ids
        self.maps = nn.ModuleDict({key: nn.Linear(dense[key], size) for key in dense})
        self.tables = nn.ModuleDict({key: nn.Embedding(ids[key], size) for key in ids})
        for table in self.tables.parameters():
            nn.init.normal_(table, std=EMBEDDING_STD)
        self.num_reader = len(inputs.reader_dense) + len(inputs.reader_ids)
        self.num_item = len(inputs.item_dense) + len(inputs.item_ids)

    def reader(self, batch: Batch) -> list[Tensor]:
        """Each (B, k)."""
        ids = [self._look_up(key, batch[key]) for key in self.inputs.reader_ids]
        return [*ids, *(self.maps[key](batch[key]) for key in self.inputs.reader_dense)]

    def item_ids(self, batch: Batch) -> list[Tensor]:
        """Each (B, N, k)."""
        return [self._look_up(key, batch[key]) for key in self.inputs.item_ids]

    def item_dense(self, batch: Batch) -> list[Tensor]:
        """Each (B, N, k)."""
        return [self.maps[key](batch[key]) for key in self.inputs.item_dense]

    def history(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Each past item as the sum of its ids' vectors (B, H, k), zero for padding; and (B, H)
        whether it is real."""
        keys = self.inputs.history
        is_real = batch[next(iter(keys))] > 0
        return add([self._look_up(keys[key], batch[key]) for key in keys]) * is_real[
            ..., None
        ], is_real

    def _look_up(self, table: str, indices: Tensor) -> Tensor:
        weight = self.tables[table].get_parameter("weight")
        return functional.embedding(indices.long() % len(weight), weight)


class JointMLP(nn.Module):
    """An MLP on [reader; candidate] whose reader half of the first layer runs once per request."""

    def __init__(
        self,
        reader_width: int,
        item_width: int,
        hidden_sizes: Sequence[int],
        activation: Callable[[], nn.Module] = nn.ReLU,
    ) -> None:
        super().__init__()
        self.reader = nn.Linear(reader_width, hidden_sizes[0])
        self.item = nn.Linear(item_width, hidden_sizes[0], bias=False)
        self.rest = nn.Sequential(activation(), *mlp([*hidden_sizes, 1], activation))

    def forward(self, reader_term: Tensor, items: Tensor) -> Tensor:
        """(B, N), from `self.reader`'s output (B, hidden) and `items` (B, N, item_width)."""
        return self.rest(self.item(items).add_(reader_term[:, None]))[..., 0]


def mlp(sizes: Sequence[int], activation: Callable[[], nn.Module] = nn.ReLU) -> nn.Sequential:
    """Linear layers, with an activation after all but the last."""
    layers = [layer for shape in pairwise(sizes) for layer in (nn.Linear(*shape), activation())]
    return nn.Sequential(*layers[:-1])


def add(vectors: Sequence[Tensor]) -> Tensor:
    return sum(vectors[1:], vectors[0])


def pair_sum(vectors: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """The fields' sum, and the sum of the dot products of all their pairs, in linear time."""
    total, products = vectors[0], torch.zeros_like(vectors[0])
    for vector in vectors[1:]:
        total, products = total + vector, torch.addcmul(products, total, vector)
    return total, products.sum(-1)
