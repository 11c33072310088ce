"""Logistic regression, and the factorisation machines built on it."""

from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from recgym.config import Config
from recgym.zoo.layers import (
    Dropout,
    Fields,
    FieldSet,
    Linear,
    add,
    masked_softmax,
    mlp,
    side_by_side,
    with_dropout,
)
from recgym.zoo.ranking import (
    Batch,
    DropoutSettings,
    EmbeddingSettings,
    Inputs,
    ModelSettings,
    RankingModel,
)


class InteractionModel(RankingModel):
    """Reads the reader's fields and the candidate's. Each group of floats is one field, and so is
    the history, as the mean of its items."""

    predicts_ratings = True
    is_costly = True


class FirstOrder(Fields):
    """w0 + the sum of w_i x_i. Where there are floats, their maps hold w0."""

    def __init__(self, inputs: Inputs) -> None:
        super().__init__(inputs, 1)
        self.bias = None if self.maps else nn.Parameter(torch.zeros(1))

    def start(self, batch: Batch) -> Tensor:
        """The terms that need no candidate, (B, 1, 1)."""
        terms = [term[:, None] for term in self.reader(batch)]
        return add(terms if self.bias is None else [self.bias, *terms])

    def forward(self, reader_term: Tensor, batch: Batch) -> Tensor:
        """(B, N)"""
        return (reader_term + self.items(batch).total())[..., 0]


def bi_interaction(reader: tuple[Tensor, Tensor], items: FieldSet) -> Tensor:
    """(B, N, k): the sum of all pairs' element-wise products, given the reader's `pairs()`."""
    item_total, item_pairs = items.pairs()
    return torch.addcmul(item_pairs + reader[1], item_total, reader[0])


def second_order(reader: tuple[Tensor, Tensor], items: FieldSet) -> Tensor:
    """(B, N): `bi_interaction` summed over k, without building it for every candidate."""
    (total, pairs), (item_total, item_pairs) = reader, items.pairs()
    if not total.dim():
        return item_pairs.sum(-1)
    if item_total.shape[0] == 1:
        return pairs.sum(-1) + item_pairs.sum(-1) + total[:, 0] @ item_total[0].T
    # Torch sums a short last axis far more slowly than it multiplies by ones.
    return torch.addcmul(item_pairs, item_total, total) @ total.new_ones(
        total.shape[-1]
    ) + pairs.sum(-1)


def all_fields(reader: FieldSet, items: FieldSet) -> Tensor:
    """(B, N, F, k)"""
    return side_by_side([reader.stacked(), items.stacked()], 2) if reader else items.stacked()


class LR(InteractionModel):
    Settings = Config
    is_costly = False

    def __init__(self, inputs: Inputs, settings: Config) -> None:
        super().__init__(inputs, settings)
        self.first_order = FirstOrder(inputs)

    def encode(self, batch: Batch) -> Tensor:
        return self.first_order.start(batch)

    def score(self, reader: Tensor, batch: Batch) -> Tensor:
        return self.first_order(reader, batch)


class FM(InteractionModel):
    """LR plus the dot product of every pair of fields."""

    Settings: ClassVar[type[Config]] = EmbeddingSettings
    is_costly = False

    def __init__(self, inputs: Inputs, settings: EmbeddingSettings) -> None:
        super().__init__(inputs, settings)
        self.fields, self.first_order = Fields(inputs, settings.embedding_size), FirstOrder(inputs)

    def encode(self, batch: Batch) -> tuple:
        return self.first_order.start(batch), self.fields.profile(batch).pairs()

    def score(self, reader: tuple, batch: Batch) -> Tensor:
        return self.first_order(reader[0], batch) + second_order(
            reader[1], self.fields.items(batch)
        )


class FFM(InteractionModel):
    """An FM in which a feature has another vector for each field that it meets."""

    Settings = EmbeddingSettings

    def __init__(self, inputs: Inputs, settings: EmbeddingSettings) -> None:
        super().__init__(inputs, settings)
        self.first_order = FirstOrder(inputs)
        self.split = self.first_order.num_profile
        self.count = self.split + self.first_order.num_item
        self.fields = Fields(inputs, self.count * settings.embedding_size)

    def encode(self, batch: Batch) -> tuple[Tensor, Tensor | None]:
        bias, profile = self.first_order.start(batch), self.fields.profile(batch)
        if not profile:
            return bias, None
        vectors = profile.stacked().unflatten(-1, (self.count, -1))  # (B, 1, own, met, k)
        among_own = _field_aware_pairs(vectors[:, :, :, : self.split])
        return bias + among_own[..., None], vectors[:, :, :, self.split :].transpose(2, 3)

    def score(self, reader: tuple[Tensor, Tensor | None], batch: Batch) -> Tensor:
        bias, facing = reader
        vectors = self.fields.items(batch).stacked().unflatten(-1, (self.count, -1))
        scores = self.first_order(bias, batch) + _field_aware_pairs(vectors[:, :, :, self.split :])
        if facing is None:
            return scores
        return scores + torch.einsum("bnijk,bijk->bn", vectors[:, :, :, : self.split], facing[:, 0])


def _field_aware_pairs(vectors: Tensor) -> Tensor:
    """The sum over i < j of v[i, j] . v[j, i], from (B, N, F, F, k)."""
    return (vectors * vectors.transpose(2, 3)).sum(-1).triu(1).sum((2, 3))


class NFM(FM):
    """An FM whose pairs are pooled into a k-vector, and read by an MLP."""

    Settings = ModelSettings
    is_costly = True

    def __init__(self, inputs: Inputs, settings: ModelSettings) -> None:
        super().__init__(inputs, settings)
        sizes = [settings.embedding_size, *settings.hidden_sizes, 1]
        self.dropout = Dropout(settings.dropout)
        self.deep = mlp(sizes, with_dropout(nn.ReLU, settings.dropout))

    def score(self, reader: tuple, batch: Batch) -> Tensor:
        pooled = self.dropout(bi_interaction(reader[1], self.fields.items(batch)))
        return self.first_order(reader[0], batch) + self.deep(pooled)[..., 0]


class AFMSettings(DropoutSettings):
    attention_size: int = Field(8, ge=1, le=1024)


class AFM(FM):
    """An FM that weighs its pairs by attention."""

    Settings = AFMSettings
    is_costly = True
    pairs: Tensor

    def __init__(self, inputs: Inputs, settings: AFMSettings) -> None:
        super().__init__(inputs, settings)
        size, count = settings.embedding_size, self.fields.num_profile + self.fields.num_item
        self.register_buffer("pairs", torch.triu_indices(count, count, 1), persistent=False)
        self.attention = mlp([size, settings.attention_size, 1])
        self.dropout, self.output = Dropout(settings.dropout), Linear(size, 1, bias=False)
        # The weights sum to 1, so this starts the model as an FM.
        nn.init.constant_(self.output.weight, self.pairs.shape[1])

    def encode(self, batch: Batch) -> tuple:
        return self.first_order.start(batch), self.fields.profile(batch)

    def attend(self, reader: tuple, batch: Batch) -> tuple[Tensor, Tensor]:
        """The pairs' products (pairs, B, N, k) and weights (B, N, pairs)."""
        fields = all_fields(reader[1], self.fields.items(batch)).movedim(2, 0).contiguous()
        left, right = self.pairs
        products = fields.index_select(0, left) * fields.index_select(0, right)
        logits = self.attention(products)[..., 0].movedim(0, 2)
        if "values" not in batch:
            return products, logits.softmax(-1)
        is_present = batch["values"] != 0
        return products, masked_softmax(logits, is_present[..., left] & is_present[..., right])

    def score(self, reader: tuple, batch: Batch) -> Tensor:
        products, weights = self.attend(reader, batch)
        terms = self.dropout(self.output(products)[..., 0].movedim(0, 2))
        return self.first_order(reader[0], batch) + (weights * terms).sum(-1)
