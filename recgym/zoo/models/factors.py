"""Models with a vector for each user and each item."""

from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from recgym.zoo import sparse
from recgym.zoo.layers import FieldSet, JointMLP, Linear, Table
from recgym.zoo.products import dot
from recgym.zoo.ranking import Batch, EmbeddingSettings, Inputs, ModelSettings, RankingModel
from recgym.zoo.training import Training, pretrain


class Users(Table):
    """A table of users. User 0 is one whom training never saw, and stands in the middle of those
    who took the items in their history."""

    audiences: Tensor  # (items, k) the mean of each item's users

    def __init__(self, inputs: Inputs, size: int) -> None:
        super().__init__(inputs.reader_ids["user"], size)
        self.register_buffer("audiences", torch.zeros(inputs.item_ids["candidates"], size))

    def of(self, batch: Batch) -> Tensor:
        """(B, k)"""
        vectors = self(batch["user"])
        if self.training or "history" not in batch or batch["user"].all():
            return vectors
        is_real = batch["history"] > 0
        total = torch.nn.functional.embedding_bag(
            batch["history"].long(), self.audiences, mode="sum", padding_idx=0
        )
        stand_ins = total / is_real.sum(1, keepdim=True).clamp(min=1)
        return torch.where(batch["user"][:, None] > 0, vectors, stand_ins)


class FactorModel(RankingModel):
    needs: ClassVar[tuple[str, ...]] = ("pairs",)
    predicts_ratings = True

    def refresh(self, data: Any) -> None:
        for table in self.modules():
            if isinstance(table, Users):
                table.audiences = sparse.multiply(data.audiences, table.weight)


class MFSettings(EmbeddingSettings):
    l2: float = Field(0.0, ge=0)
    """On the vectors that each example uses."""


class BPR(FactorModel):
    """A dot product and a bias per item, trained to rank what a user took above the rest."""

    Settings = MFSettings
    predicts_ratings = False

    def __init__(self, inputs: Inputs, settings: MFSettings) -> None:
        super().__init__(inputs, settings)
        rows, size = inputs.item_ids["candidates"], settings.embedding_size
        self.users, self.items = Users(inputs, size), Table(rows, size)
        self.item_bias = Table(rows, 1, std=0)

    def encode(self, batch: Batch) -> Tensor:
        return self.users.of(batch)

    def bias(self, batch: Batch) -> Tensor:
        return self.item_bias(batch["candidates"])[..., 0]

    def score(self, reader: Tensor, batch: Batch) -> Tensor:
        return dot(reader, self.items(batch["candidates"])) + self.bias(batch)

    def loss(self, batch: Batch, training: Training) -> Tensor:
        users, items = self.encode(batch), self.items(batch["candidates"])
        loss = self.loss_of(dot(users, items) + self.bias(batch), batch, training)
        if not self.settings.l2:
            return loss
        squares = sum(torch.dot(part.flatten(), part.flatten()) for part in (users, items))
        return loss + self.settings.l2 / len(users) * squares


class MF(BPR):
    """The same with a bias per user, and squared error. The task supplies the mean rating."""

    predicts_ratings = True

    def __init__(self, inputs: Inputs, settings: MFSettings) -> None:
        super().__init__(inputs, settings)
        self.user_bias = Table(inputs.reader_ids["user"], 1, std=0)

    def bias(self, batch: Batch) -> Tensor:
        return super().bias(batch) + self.user_bias(batch["user"])


def pretrained_factors(
    model: RankingModel, data: Any, training: Training, rng: np.random.Generator
) -> BPR:
    """BPR, at a model's `embedding_size` and for its `pretrain_epochs`."""
    settings = MFSettings(embedding_size=model.settings.embedding_size)
    factors = BPR(data.inputs(with_history=False), settings).to(model.device)
    changes = {"epochs": model.settings.pretrain_epochs, "loss": "bpr", "negatives": 1}
    pretrain(factors, data, training, rng, **changes)
    return factors


class GMF(FactorModel):
    """A learned weighting of the element-wise product."""

    Settings = EmbeddingSettings

    def __init__(self, inputs: Inputs, settings: EmbeddingSettings) -> None:
        super().__init__(inputs, settings)
        size = settings.embedding_size
        self.users, self.items = Users(inputs, size), Table(inputs.item_ids["candidates"], size)
        self.output = Linear(size, 1)
        torch.nn.init.ones_(self.output.weight)

    def encode(self, batch: Batch) -> Tensor:
        return self.users.of(batch) * self.output.weight

    def score(self, reader: Tensor, batch: Batch) -> Tensor:
        return dot(reader, self.items(batch["candidates"])) + self.output.bias


class NCF(FactorModel):
    """An MLP on the user's and the item's vectors."""

    is_costly = True

    def __init__(self, inputs: Inputs, settings: ModelSettings) -> None:
        super().__init__(inputs, settings)
        size = settings.embedding_size
        self.users, self.items = Users(inputs, size), Table(inputs.item_ids["candidates"], size)
        self.tower = JointMLP(size, size, settings.hidden_sizes, settings.dropout)

    def encode(self, batch: Batch) -> Tensor:
        return self.tower.start(FieldSet([self.users.of(batch)[:, None]]))

    def score(self, reader: Tensor, batch: Batch) -> Tensor:
        return self.tower(reader, self.items(batch["candidates"]))


class NeuMFSettings(ModelSettings):
    pretrain_epochs: int = Field(0, ge=0, le=1000)


class NeuMF(FactorModel):
    """GMF and the MLP, each with its own embeddings, under one output layer."""

    Settings = NeuMFSettings
    is_costly = True

    def __init__(self, inputs: Inputs, settings: NeuMFSettings) -> None:
        super().__init__(inputs, settings)
        self.gmf, self.ncf = GMF(inputs, settings), NCF(inputs, settings)

    def prepare(self, data: Any, training: Training, rng: np.random.Generator) -> None:
        for part in (self.gmf, self.ncf) if self.settings.pretrain_epochs else ():
            pretrain(part, data, training, rng, epochs=self.settings.pretrain_epochs)

    def encode(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return self.gmf.encode(batch), self.ncf.encode(batch)

    def score(self, reader: tuple[Tensor, Tensor], batch: Batch) -> Tensor:
        return (self.gmf.score(reader[0], batch) + self.ncf.score(reader[1], batch)) / 2
