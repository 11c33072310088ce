"""Feature-interaction models with an MLP over the fields' embeddings."""

from typing import Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from recgym.zoo.layers import Dropout, Fields, FieldSet, JointMLP, Linear, Table, side_by_side
from recgym.zoo.models.factorisation import FM, FirstOrder, InteractionModel, second_order
from recgym.zoo.ranking import Batch, EmbeddingSettings, Inputs, ModelSettings
from recgym.zoo.training import Training, pretrain


def mlp_over(fields: Fields, settings: ModelSettings, more: int = 0) -> JointMLP:
    """For all the fields' embeddings, and `more` numbers per candidate."""
    size = settings.embedding_size
    widths = fields.num_profile * size, fields.num_item * size + more
    return JointMLP(*widths, settings.hidden_sizes, settings.dropout)


def joined(reader: FieldSet, items: FieldSet) -> Tensor:
    """(B, N, F x k)"""
    return side_by_side([reader.joined(), items.joined()]) if reader else items.joined()


class DeepFM(FM):
    """An FM and an MLP on the same embeddings."""

    Settings = ModelSettings
    is_costly = True

    def __init__(self, inputs: Inputs, settings: ModelSettings) -> None:
        super().__init__(inputs, settings)
        self.deep = mlp_over(self.fields, settings)

    def encode(self, batch: Batch) -> tuple:
        profile = self.fields.profile(batch)
        return self.first_order.start(batch), profile.pairs(), self.deep.start(profile)

    def score(self, reader: tuple, batch: Batch) -> Tensor:
        items = self.fields.items(batch)
        shallow = self.first_order(reader[0], batch) + second_order(reader[1], items)
        return shallow + self.deep(reader[2], items.joined())


class ResidualUnit(nn.Module):
    def __init__(self, width: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.inner, self.outer = Linear(width, hidden), Linear(hidden, width)
        self.dropout = Dropout(dropout)

    def forward(self, values: Tensor) -> Tensor:
        return (values + self.outer(self.dropout(self.inner(values).relu()))).relu()


class DeepCrossing(InteractionModel):
    """Rectified embeddings, then one residual unit for each of `hidden_sizes`."""

    def __init__(self, inputs: Inputs, settings: ModelSettings) -> None:
        super().__init__(inputs, settings)
        self.fields = Fields(inputs, settings.embedding_size, std=0.1)
        width = (self.fields.num_profile + self.fields.num_item) * settings.embedding_size
        self.bias = nn.Parameter(torch.full((width,), 0.3))  # so that no embedding starts dead
        units = [ResidualUnit(width, hidden, settings.dropout) for hidden in settings.hidden_sizes]
        self.units = nn.Sequential(*units, Linear(width, 1))

    def encode(self, batch: Batch) -> FieldSet:
        return self.fields.profile(batch)

    def score(self, reader: FieldSet, batch: Batch) -> Tensor:
        return self.units((joined(reader, self.fields.items(batch)) + self.bias).relu())[..., 0]


class FNNSettings(ModelSettings):
    pretrain_epochs: int = Field(2, ge=0, le=1000)


class FNN(InteractionModel):
    """A tanh MLP on each field's [w; v], which start as those of a trained FM."""

    Settings = FNNSettings

    def __init__(self, inputs: Inputs, settings: FNNSettings) -> None:
        super().__init__(inputs, settings)
        size = settings.embedding_size + 1
        self.fields = Fields(inputs, size)
        widths = self.fields.num_profile * size, self.fields.num_item * size
        self.deep = JointMLP(*widths, settings.hidden_sizes, settings.dropout, nn.Tanh)

    def prepare(self, data: Any, training: Training, rng: np.random.Generator) -> None:
        if self.settings.pretrain_epochs:
            settings = EmbeddingSettings(embedding_size=self.settings.embedding_size)
            machine = FM(self.inputs, settings).to(self.device)
            pretrain(machine, data, training, rng, epochs=self.settings.pretrain_epochs)
            self.start_from(machine)

    def start_from(self, machine: FM) -> None:
        for name, weight in self.fields.named_parameters():
            parts = [
                part.get_parameter(name).data for part in (machine.first_order, machine.fields)
            ]
            weight.data.copy_(torch.cat(parts, 1 if name.startswith("tables") else 0))

    def encode(self, batch: Batch) -> Tensor:
        return self.deep.start(self.fields.profile(batch))

    def score(self, reader: Tensor, batch: Batch) -> Tensor:
        return self.deep(reader, self.fields.items(batch).joined())


class IPNN(InteractionModel):
    """An MLP on the embeddings and on the inner products of their pairs."""

    pairs: Tensor

    def __init__(self, inputs: Inputs, settings: ModelSettings) -> None:
        super().__init__(inputs, settings)
        self.fields = Fields(inputs, settings.embedding_size)
        count = self.fields.num_profile + self.fields.num_item
        self.register_buffer("pairs", self.kept_cells(count), persistent=False)
        self.deep = mlp_over(self.fields, settings, len(self.pairs))

    def kept_cells(self, fields: int) -> Tensor:
        """Which cells of the flattened matrix of `products` the MLP reads."""
        return torch.ones(fields, fields).triu(1).flatten().nonzero()[:, 0]

    def products(self, reader: FieldSet, items: FieldSet) -> Tensor:
        """(B, N, F, F)"""
        fields = joined(reader, items).unflatten(-1, (-1, self.settings.embedding_size))
        return fields @ fields.mT

    def encode(self, batch: Batch) -> tuple[FieldSet, Tensor]:
        profile = self.fields.profile(batch)
        return profile, self.deep.start(profile)

    def score(self, reader: tuple[FieldSet, Tensor], batch: Batch) -> Tensor:
        items = self.fields.items(batch)
        cells = self.products(reader[0], items).flatten(-2)
        products = cells.gather(-1, self.pairs.expand(*cells.shape[:2], -1))
        return self.deep(reader[1], side_by_side([items.joined(), products]))


class OPNN(IPNN):
    """An MLP on the embeddings and on the outer product of their sum with itself."""

    def kept_cells(self, fields: int) -> Tensor:
        size = self.settings.embedding_size
        return torch.ones(size, size).triu().flatten().nonzero()[:, 0]

    def products(self, reader: FieldSet, items: FieldSet) -> Tensor:
        """(B, N, k, k)"""
        total = reader.total() + items.total()
        return total[..., None] * total[..., None, :]


class WideDeepSettings(ModelSettings):
    cross_rows: int = Field(2**14, ge=0, le=2**26)
    """The crosses are hashed into this many weights; 0 leaves them out."""


class WideDeep(InteractionModel):
    """An MLP, plus a linear model on the features and their crosses.

    Every pair of id fields is crossed, and each past item's ids with the candidate's.
    """

    Settings = WideDeepSettings

    def __init__(self, inputs: Inputs, settings: WideDeepSettings) -> None:
        super().__init__(inputs, settings)
        self.fields, self.first_order = Fields(inputs, settings.embedding_size), FirstOrder(inputs)
        self.crosses = Table(settings.cross_rows, 1, std=0)
        self.deep = mlp_over(self.fields, settings)

    def encode(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return self.first_order.start(batch), self.deep.start(self.fields.profile(batch))

    def score(self, reader: tuple[Tensor, Tensor], batch: Batch) -> Tensor:
        deep = self.deep(reader[1], self.fields.items(batch).joined())
        return deep + self.wide(reader[0], batch)

    def wide(self, reader_term: Tensor, batch: Batch) -> Tensor:
        scores, inputs = self.first_order(reader_term, batch), self.inputs
        if not self.settings.cross_rows:
            return scores
        columns = [batch[key][:, None, None] for key in inputs.reader_ids]
        columns += [batch[key].reshape(*batch[key].shape[:2], -1) for key in inputs.item_ids]
        ids = side_by_side([column.long() for column in columns])
        left, right = torch.triu_indices(ids.shape[-1], ids.shape[-1], 1, device=ids.device)
        weights = self._cross(ids[..., left], ids[..., right], left * ids.shape[-1] + right)
        if "values" in batch:
            weights = weights * batch["values"][..., left] * batch["values"][..., right]
        scores = scores + weights.sum(-1)
        for place, (past, key) in enumerate(inputs.history.items()):
            is_real = batch[next(iter(inputs.history))][:, None] > 0
            weights = self._cross(batch[past][:, None].long(), batch[key][..., None].long(), -place)
            scores = scores + (weights * is_real).sum(-1) / is_real.sum(-1).clamp(min=1)
        return scores

    def _cross(self, left: Tensor, right: Tensor, kind: Tensor | int) -> Tensor:
        mixed = (
            left * 1_000_003 + kind * 7919 + right
        ) * 0x2545F4914F6CDD1D  # wraps, as a hash may
        return self.crosses(mixed >> 32)[..., 0]


class DCNSettings(ModelSettings):
    cross_layers: int = Field(2, ge=1, le=32)


class DCN(InteractionModel):
    """An MLP beside layers x <- x0 (x . w) + b + x."""

    Settings = DCNSettings

    def __init__(self, inputs: Inputs, settings: DCNSettings) -> None:
        super().__init__(inputs, settings)
        self.fields = Fields(inputs, settings.embedding_size)
        width = (self.fields.num_profile + self.fields.num_item) * settings.embedding_size
        self.cross_weights = nn.Parameter(torch.randn(settings.cross_layers, width) / width**0.5)
        self.cross_biases = nn.Parameter(torch.zeros(settings.cross_layers, width))
        self.output = nn.Parameter(torch.randn(1, width) / width**0.5)
        self.deep = mlp_over(self.fields, settings)

    def encode(self, batch: Batch) -> tuple[FieldSet, Tensor]:
        profile = self.fields.profile(batch)
        return profile, self.deep.start(profile)

    def cross(self, first: Tensor) -> Tensor:
        """The output's dot product with the last layer, (B, N).

        Every layer is a multiple of x0 plus the earlier biases, so only that multiple is computed.
        """
        weights = torch.cat([self.cross_weights, self.output])
        earlier = nn.functional.pad(self.cross_biases.cumsum(0), (0, 0, 1, 0))
        dots, shifts = (first @ weights.T).unbind(-1), (earlier * weights).sum(-1).unbind()
        multiple = torch.ones_like(dots[0])
        for dot, shift in zip(dots[:-1], shifts[:-1], strict=True):
            multiple = multiple + multiple * dot + shift
        return multiple * dots[-1] + shifts[-1]

    def score(self, reader: tuple[FieldSet, Tensor], batch: Batch) -> Tensor:
        items = self.fields.items(batch)
        return self.cross(joined(reader[0], items)) + self.deep(reader[1], items.joined())
