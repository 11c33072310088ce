"""Layers that the models share. k is the embedding size."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from recgym.zoo.products import linear
from recgym.zoo.ranking import Batch, Inputs

EMBEDDING_STD = 0.01
Activation = Callable[[], nn.Module]


class Table(nn.Module):
    """An embedding table. An index past its end wraps around."""

    def __init__(self, rows: int, size: int, std: float = EMBEDDING_STD) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(rows, size) * std)

    def forward(self, indices: Tensor) -> Tensor:
        weight, is_training = self.weight, torch.is_grad_enabled()
        if is_training or indices.dtype is not torch.int32:
            indices = indices.long()
        count = weight.shape[0]
        rows = indices % count if count & (count - 1) else indices & (count - 1)  # 6 times as quick
        if is_training or weight.shape[1] == 1:
            return look_up(weight, rows)
        return torch.embedding(weight, rows)


def look_up(rows: Tensor, indices: Tensor) -> Tensor:
    """`rows[indices]`, with a backward pass three times as quick as `nn.Embedding`'s."""
    table = rows[:, 0] if rows.shape[1:] == (1,) else rows  # single numbers are copied faster
    return table.index_select(0, indices.reshape(-1)).view(*indices.shape, *rows.shape[1:])


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


class Dropout(nn.Module):
    """Draws 16 bits per number, which makes it five times as quick as `nn.Dropout` on a CPU."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, values: Tensor) -> Tensor:
        if not (self.training and self.rate):
            return values
        words = values.new_empty(values.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None)
        draws = words.view(torch.int16)[: values.numel()].view(values.shape)
        threshold = int((self.rate - 0.5) * 2**16)
        return values * draws.ge_(threshold).to(values.dtype).mul_(1 / (1 - self.rate))


class Fields(nn.Module):
    """One k-vector per field: a table row for an index, a linear map of a group of floats."""

    def __init__(self, inputs: Inputs, size: int, std: float = EMBEDDING_STD) -> None:
        super().__init__()
        self.inputs = inputs
        dense, ids = inputs.reader_dense | inputs.item_dense, inputs.reader_ids | inputs.item_ids
        self.maps = nn.ModuleDict({key: Linear(dense[key], size) for key in dense})
        self.tables = nn.ModuleDict({key: Table(ids[key], size, std) for key in ids})
        # On a small batch, finding and calling a module through torch costs as much as its work.
        self._layers: dict[str, nn.Module] = {**self.maps, **self.tables}
        self.num_reader = len(inputs.reader_dense) + len(inputs.reader_ids)
        self.num_item = len(inputs.item_dense) + (inputs.row_fields or len(inputs.item_ids))

    def reader(self, batch: Batch) -> list[Tensor]:
        """Each (B, k)."""
        keys = *self.inputs.reader_ids, *self.inputs.reader_dense
        return [self._layers[key].forward(batch[key]) for key in keys]

    def item_ids(self, batch: Batch) -> list[Tensor]:
        """Each (B, N, k). Not for libFM rows."""
        return [self._layers[key].forward(batch[key]) for key in self.inputs.item_ids]

    def item_dense(self, batch: Batch) -> list[Tensor]:
        """Each (B, N, k)."""
        return [self._layers[key].forward(batch[key]) for key in self.inputs.item_dense]

    def items(self, batch: Batch) -> "FieldSet":
        """All the candidates' fields."""
        vectors = self.item_ids(batch)
        if not self.inputs.row_fields:
            return FieldSet(vectors + self.item_dense(batch))
        return FieldSet(
            vectors[0] * batch["values"][..., None] if "values" in batch else vectors[0]
        )

    def history(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Each past item as the sum of its ids' vectors (B, H, k), zero for padding; and (B, H)
        whether it is real."""
        keys = self.inputs.history
        is_real = batch[next(iter(keys))].bool()
        vectors = add([self._layers[keys[key]].forward(batch[key]) for key in keys])
        return vectors * is_real[..., None].float(), is_real

    def profile(self, batch: Batch) -> "FieldSet":
        """The reader's fields, each (B, 1, k). The history is one more: the mean of its items."""
        vectors = self.reader(batch)
        if self.inputs.history:
            history, is_real = self.history(batch)
            vectors.append(history.sum(1) / is_real.sum(1, keepdim=True).clamp(min=1))
        return FieldSet([vector[:, None] for vector in vectors])

    @property
    def num_profile(self) -> int:
        return self.num_reader + bool(self.inputs.history)


class FieldSet:
    """F fields of shape (..., k), as a list or as one tensor (..., F, k).

    A feed has a few fields from separate tables, and stacking them would cost more than it saves.
    A libFM row has many from one table. The sums of an empty set are 0.
    """

    def __init__(self, vectors: list[Tensor] | Tensor) -> None:
        self._vectors = vectors

    def __bool__(self) -> bool:
        return isinstance(self._vectors, Tensor) or bool(self._vectors)

    def stacked(self) -> Tensor:
        """(..., F, k)"""
        vectors = self._vectors
        return vectors if isinstance(vectors, Tensor) else torch.stack(vectors, -2)

    def joined(self) -> Tensor:
        """(..., F x k)"""
        vectors = self._vectors
        return vectors.flatten(-2) if isinstance(vectors, Tensor) else torch.cat(vectors, -1)

    def total(self) -> Tensor:
        """(..., k)"""
        vectors = self._vectors
        return vectors.sum(-2) if isinstance(vectors, Tensor) else add(vectors or [torch.zeros(())])

    def pairs(self) -> tuple[Tensor, Tensor]:
        """The total, and the sum of the element-wise products of all pairs, in linear time."""
        vectors = self._vectors
        if isinstance(vectors, Tensor):
            total = vectors.sum(-2)
            return total, (total * total - (vectors * vectors).sum(-2)) / 2
        if len(vectors) < 2:
            return (total := self.total()), torch.zeros_like(total)
        total, products = vectors[0] + vectors[1], vectors[0] * vectors[1]
        for vector in vectors[2:]:
            total, products = total + vector, torch.addcmul(products, total, vector)
        return total, products


class JointMLP(nn.Module):
    """An MLP on [reader; candidate] whose reader half of the first layer runs once per request."""

    def __init__(
        self,
        reader_width: int,
        item_width: int,
        hidden_sizes: Sequence[int],
        dropout: float = 0.0,
        activation: Activation = nn.ReLU,
    ) -> None:
        super().__init__()
        self.reader = Linear(reader_width, hidden_sizes[0]) if reader_width else None
        self.item = Linear(item_width, hidden_sizes[0], bias=not reader_width)
        activation = with_dropout(activation, dropout)
        self.rest = nn.Sequential(activation(), *mlp([*hidden_sizes, 1], activation))

    def start(self, reader: FieldSet) -> Tensor:
        """The reader's term of the first layer, (B, 1, hidden)."""
        return torch.zeros(()) if self.reader is None else self.reader(reader.joined())

    def forward(self, reader_term: Tensor, items: Tensor) -> Tensor:
        """(B, N), from `start`'s output and `items` (B or 1, N, item_width)."""
        hidden = self.item(items)
        if self.reader is not None:
            is_shared = hidden.shape[0] < reader_term.shape[0]
            hidden = hidden + reader_term if is_shared else hidden.add_(reader_term)
        return self.rest(hidden)[..., 0]


def relu() -> nn.Module:
    return nn.ReLU(inplace=True)


def with_dropout(activation: Activation, rate: float) -> Activation:
    activation = relu if activation is nn.ReLU else activation
    return (lambda: nn.Sequential(activation(), Dropout(rate))) if rate else activation


def mlp(sizes: Sequence[int], activation: Activation = nn.ReLU) -> nn.Sequential:
    """Linear layers, with an activation after all but the last."""
    layers = [layer for shape in pairwise(sizes) for layer in (Linear(*shape), activation())]
    return nn.Sequential(*layers[:-1])


def add(vectors: Sequence[Tensor]) -> Tensor:
    return sum(vectors[1:], vectors[0])


def side_by_side(parts: Sequence[Tensor], axis: int = -1) -> Tensor:
    """Concatenate tensors (B or 1, N or 1, ...), repeating each to the full B and N."""
    if len(shapes := {part.shape[:2] for part in parts}) > 1:
        full = torch.broadcast_shapes(*shapes)
        parts = [part.expand(*full, *part.shape[2:]) for part in parts]
    return torch.cat(list(parts), axis)


def masked_softmax(scores: Tensor, is_real: Tensor) -> Tensor:
    """Over the last axis. Where nothing is real, every weight is 0."""
    return (scores + (is_real.to(scores.dtype) - 1) * 1e9).softmax(-1) * is_real


def delay(steps: Tensor, lag: int) -> Tensor:
    """`steps` (B, T, k) as they were `lag` steps earlier, and zero before the first."""
    return functional.pad(steps, (0, 0, lag, 0))[:, : steps.shape[1]] if lag else steps
