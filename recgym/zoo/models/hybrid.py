"""Collaborative models with one more source: content and a second domain, neighbours, or rules."""

from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from recgym.errors import RecgymError, suggest
from recgym.zoo import losses, sparse
from recgym.zoo.layers import FieldSet, JointMLP, Linear, Table, masked_softmax
from recgym.zoo.models.factors import FactorModel, Users, pretrained_factors
from recgym.zoo.products import dot
from recgym.zoo.ranking import Arrays, Batch, EmbeddingSettings, Inputs, ModelSettings
from recgym.zoo.training import Training


class Domain(nn.Module):
    """One domain's items, each [collaborative factors; content factors]."""

    def __init__(self, items: int, attributes: int, size: int) -> None:
        super().__init__()
        self.factors, self.bias = Table(items, size), Table(items, 1, std=0)
        self.content, self.attributes = Table(attributes, size), sparse.SparseBuffer()

    def forward(self, users: Tensor, items: Tensor) -> Tensor:
        rows = self.attributes.matrix[items.flatten().cpu().numpy()]
        content = sparse.multiply(rows, self.content.weight).unflatten(0, items.shape)
        return dot(users, torch.cat([self.factors(items), content], -1)) + self.bias(items)[..., 0]


class CCCFNetSettings(EmbeddingSettings):
    auxiliary_weight: float = Field(0.5, ge=0)


class CCCFNet(FactorModel):
    """Factorisation with content factors. A second domain has its own items and the same users."""

    Settings = CCCFNetSettings
    needs = ("pairs", "content")

    def __init__(self, inputs: Inputs, settings: CCCFNetSettings) -> None:
        super().__init__(inputs, settings)
        size, sizes = settings.embedding_size, inputs.sizes
        self.users = Users(inputs, 2 * size)
        self.target = Domain(inputs.item_ids["candidates"], sizes.get("attributes", 1), size)
        self.auxiliary = Domain(
            sizes.get("auxiliary_items", 0), sizes.get("auxiliary_attributes", 1), size
        )

    def prepare(self, data: Any, training: Training, rng: np.random.Generator) -> None:
        for domain, own in ((self.target, data), (self.auxiliary, data.auxiliary)):
            if own is not None:
                domain.attributes.set(sparse.row_means(own.attributes))

    def encode(self, batch: Batch) -> Tensor:
        return self.users.of(batch)

    def score(self, reader: Tensor, batch: Batch) -> Tensor:
        return self.target(reader, batch["candidates"])

    def batches(self, data: Any, training: Training, rng: np.random.Generator) -> Iterator[Arrays]:
        others = () if data.auxiliary is None else data.auxiliary.batches(self, training, rng)
        marked = (batch | {"is_auxiliary": True} for batch in others)
        for pair in zip_longest(marked, data.batches(self, training, rng)):
            yield from filter(None, pair)

    def loss(self, batch: Batch, training: Training) -> Tensor:
        if "is_auxiliary" not in batch:
            return super().loss(batch, training)
        scores = self.auxiliary(self.encode(batch), batch["candidates"])
        return self.settings.auxiliary_weight * self.loss_of(scores, batch, training)


class CMNSettings(EmbeddingSettings):
    hops: int = Field(2, ge=1, le=8)
    neighbours: int = Field(8, ge=1, le=1024)
    """How many of an item's users, drawn at random, its memory holds."""
    pretrain_epochs: int = Field(5, ge=0, le=1000)


class CMN(FactorModel):
    """Attends over the other users who took the item, and joins what it reads to GMF's product."""

    Settings = CMNSettings
    predicts_ratings = False
    is_costly = True
    neighbours: Tensor  # (items, neighbours) users, or 0

    def __init__(self, inputs: Inputs, settings: CMNSettings) -> None:
        super().__init__(inputs, settings)
        size, rows = settings.embedding_size, inputs.item_ids["candidates"]
        self.users, self.items = Users(inputs, size), Table(rows, size)
        self.external = Table(inputs.reader_ids["user"], size)
        self.between = nn.ModuleList(Linear(size, size) for _ in range(settings.hops - 1))
        self.from_product, self.from_memory = Linear(size, size), Linear(size, size, bias=False)
        self.output = Linear(size, 1, bias=False)
        # So that the pre-trained dot product comes through from the first step.
        nn.init.eye_(self.from_product.weight)
        for weight in (self.from_product.bias, self.output.weight):
            nn.init.ones_(weight)
        self.register_buffer("neighbours", torch.zeros(rows, settings.neighbours, dtype=torch.long))

    def prepare(self, data: Any, training: Training, rng: np.random.Generator) -> None:
        self.neighbours.copy_(
            torch.as_tensor(data.some_of(data.user, self.settings.neighbours, rng, by_item=True))
        )
        if self.settings.pretrain_epochs:
            factors = pretrained_factors(self, data, training, rng)
            self.users.load_state_dict(factors.users.state_dict())
            self.items.load_state_dict(factors.items.state_dict())

    def encode(self, batch: Batch) -> Tensor:
        return self.users.of(batch)[:, None]

    def read(self, query: Tensor, batch: Batch) -> Tensor:
        """(B, N, k). A user is never their own neighbour, which would give the label away."""
        others = self.neighbours[batch["candidates"].long()]
        is_real = (others > 0) & (others != batch["user"][:, None, None])
        keys, values = self.users(others), self.external(others)
        for layer in [*self.between, None]:
            weights = masked_softmax(torch.einsum("bnk,bnvk->bnv", query, keys), is_real)
            memory = torch.einsum("bnv,bnvk->bnk", weights, values)
            if layer is not None:
                query = (layer(query) + memory).relu()
        return memory

    def score(self, reader: Tensor, batch: Batch) -> Tensor:
        items = self.items(batch["candidates"])
        hidden = self.from_product(reader * items) + self.from_memory(
            self.read(reader + items, batch)
        )
        return self.output(hidden.relu())[..., 0]


class RuleMLPSettings(ModelSettings):
    rules: dict[str, tuple[str, ...]] = {}  # noqa: RUF012 (pydantic copies defaults)
    """For users whose favourite topic is the key, the topics to recommend. By default, that one."""
    agreement: float = Field(0.1, ge=0)


class RuleMLP(FactorModel):
    """Twin MLPs: one learns the examples, the other the rules, and each is pulled to the other."""

    Settings = RuleMLPSettings
    needs = ("pairs", "topics")
    predicts_ratings = False
    is_costly = True
    favourites: Tensor  # (users,) topics
    allowed: Tensor  # (favourite topic, candidate's topic)

    def __init__(self, inputs: Inputs, settings: RuleMLPSettings) -> None:
        super().__init__(inputs, settings)
        self.examples, self.rules = _Twin(inputs, settings), _Twin(inputs, settings)
        self.register_buffer("favourites", torch.zeros(inputs.reader_ids["user"], dtype=torch.long))
        self.register_buffer("allowed", torch.eye(inputs.item_ids["topics"]))

    def prepare(self, data: Any, training: Training, rng: np.random.Generator) -> None:
        self.favourites.copy_(torch.as_tensor(data.favourite_topics()))
        names = list(data.topic_names)
        for favourite, topics in self.settings.rules.items():
            for name in {favourite, *topics} - set(names):
                raise RecgymError(f"The rules name no topic '{name}'. {suggest(name, names[1:])}")
            row = torch.tensor([name in topics for name in names])
            self.allowed[names.index(favourite)] = row

    def encode(self, batch: Batch) -> Tensor:
        return self.examples.start(batch)

    def score(self, reader: Tensor, batch: Batch) -> Tensor:
        return self.examples(reader, batch)

    def loss(self, batch: Batch, training: Training) -> Tensor:
        learned, ruled = (twin(twin.start(batch), batch) for twin in (self.examples, self.rules))
        advice = self.allowed[
            self.favourites[batch["user"].long()][:, None], batch["topics"].long()
        ]
        gap = (learned.sigmoid() - ruled.sigmoid()).square().mean()
        own = self.loss_of(learned, batch, training) + losses.pointwise(ruled, advice, None, False)
        return own + self.settings.agreement * gap


class _Twin(nn.Module):
    def __init__(self, inputs: Inputs, settings: ModelSettings) -> None:
        super().__init__()
        size = settings.embedding_size
        self.users = Users(inputs, size)
        self.items, self.topics = (Table(rows, size) for rows in inputs.item_ids.values())
        self.tower = JointMLP(size, size, settings.hidden_sizes, settings.dropout)

    def start(self, batch: Batch) -> Tensor:
        return self.tower.start(FieldSet([self.users.of(batch)[:, None]]))

    def forward(self, reader: Tensor, batch: Batch) -> Tensor:
        return self.tower(reader, self.items(batch["candidates"]) + self.topics(batch["topics"]))
