"""Convolutional models of texts and images. Word 0 is padding."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from recgym.zoo.layers import Dropout, Linear, Table, look_up
from recgym.zoo.models.autoencoders import Decoder
from recgym.zoo.ranking import Batch, DropoutSettings, Inputs, RankingModel
from recgym.zoo.training import Training

_WORD_STD = 0.1


class Words(Table):
    def forward(self, indices: Tensor) -> Tensor:
        return super().forward(indices) * (indices > 0)[..., None]


class TextFilters(nn.Module):
    """Rectified convolutions over words (B, W, k), and the maximum of each over the real ones."""

    def __init__(self, size: int, filters: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.widths = widths
        self.layers = nn.ModuleList(Linear(width * size, filters) for width in widths)

    def forward(self, vectors: Tensor, is_real: Tensor) -> Tensor:
        pairs = zip(self.layers, self.widths, strict=True)
        responses = [layer(_windows(vectors, width)) for layer, width in pairs]
        return (torch.cat(responses, -1).relu() * is_real[..., None]).max(1).values


def _windows(vectors: Tensor, width: int) -> Tensor:
    """(B, W, width x k): the words around each word."""
    padded, length = functional.pad(vectors, (0, 0, (width - 1) // 2, width // 2)), vectors.shape[1]
    return torch.cat([padded[:, start : start + length] for start in range(width)], -1)


class FilterSettings(DropoutSettings):
    filters: int = Field(32, ge=1, le=4096)
    hidden_size: int = Field(64, ge=1, le=8192)


class TagModel(RankingModel):
    """Ranks all the tags for a post."""

    decoder: Decoder

    def score(self, reader: Tensor, batch: Batch) -> Tensor:
        return self.decoder(reader, batch["candidates"])


class HashtagSettings(FilterSettings):
    threshold: float = Field(0.8, ge=0, le=1)
    """The paper's delta. The higher it is, the more words count as triggers."""


class HashtagCNN(TagModel):
    """A channel for the few trigger words, and a convolutional one for the whole text."""

    Settings = HashtagSettings
    needs = ("tagged texts",)

    def __init__(self, inputs: Inputs, settings: HashtagSettings) -> None:
        super().__init__(inputs, settings)
        size, filters, hidden = settings.embedding_size, settings.filters, settings.hidden_size
        self.words = Words(inputs.sizes["words"], size, _WORD_STD)
        self.scorer, self.folded = Linear(5 * size, 1), Linear(size, filters)
        self.filters = TextFilters(size, filters, (1, 2, 3))
        self.dropout, self.merge = Dropout(settings.dropout), Linear(4 * filters, hidden)
        self.decoder = Decoder(inputs.item_ids["candidates"], hidden)

    def triggers(self, vectors: Tensor, is_real: Tensor) -> tuple[Tensor, Tensor]:
        """Each word's score (B, W), and whether it is kept."""
        scores = self.scorer(_windows(vectors, 5))[..., 0].sigmoid()
        low = scores.masked_fill(~is_real, 1).amin(1, keepdim=True)
        high = scores.masked_fill(~is_real, 0).amax(1, keepdim=True)
        return scores, is_real & (high - scores <= self.settings.threshold * (high - low))

    def encode(self, batch: Batch) -> Tensor:
        vectors, is_real = self.words(batch["words"]), batch["words"] > 0
        scores, is_kept = self.triggers(vectors, is_real)
        # Kept words are weighted by their scores, or the scorer would get no gradient.
        local = self.folded((vectors * (scores * is_kept)[..., None]).sum(1)).tanh()
        return self.merge(
            self.dropout(torch.cat([local, self.filters(vectors, is_real)], -1))
        ).tanh()

    def loss(self, batch: Batch, training: Training) -> Tensor:
        return -(self(batch).log_softmax(1) * batch["labels"]).sum(1).mean()


class ImageTagCNN(TagModel):
    """A CNN, then a layer that the user enters before its non-linearity, trained by BPR."""

    Settings = FilterSettings
    needs = ("tagged images",)

    def __init__(self, inputs: Inputs, settings: FilterSettings) -> None:
        super().__init__(inputs, settings)
        filters, hidden = settings.filters, settings.hidden_size
        self.patches = nn.Sequential(
            *(nn.Conv2d(3, filters, 5, 2, 2), nn.MaxPool2d(2), nn.ReLU()),
            *(nn.Conv2d(filters, filters, 3, padding=1), nn.AdaptiveMaxPool2d(2), nn.ReLU()),
            nn.Flatten(),
        )
        self.from_image = Linear(4 * filters, hidden)
        self.users = Table(inputs.reader_ids["user"], hidden, 0.5)
        self.dropout, self.top = Dropout(settings.dropout), Linear(hidden, settings.embedding_size)
        self.decoder = Decoder(inputs.item_ids["candidates"], settings.embedding_size)

    def encode(self, batch: Batch) -> Tensor:
        seen = self.from_image(self.patches(batch["image"].permute(0, 3, 1, 2) / 127.5 - 1))
        user = self.users(batch["user"]) * (batch["user"] > 0)[:, None]
        return self.top(self.dropout((seen + user).relu())).relu()

    def loss(self, batch: Batch, training: Training) -> Tensor:
        scores, is_given = self(batch), batch["labels"] > 0
        posts, tags = is_given.nonzero().unbind(1)
        wins = functional.logsigmoid(scores[posts, tags][:, None] - scores[posts])
        return -(wins * ~is_given[posts]).mean()


class Tower(nn.Module):
    """Reads a document: a sample of the reviews by one user, or of one item."""

    reviews: Tensor  # (members, reviews) rows of the training data, from 1
    vectors: Tensor  # (members, hidden)

    def __init__(self, words: int, settings: FilterSettings) -> None:
        super().__init__()
        self.words = Words(words, settings.embedding_size, _WORD_STD)
        self.filters = TextFilters(settings.embedding_size, settings.filters, (3,))
        self.dropout = Dropout(settings.dropout)
        self.dense = Linear(settings.filters, settings.hidden_size)
        self.register_buffer("reviews", torch.zeros(0), persistent=False)
        self.register_buffer("vectors", torch.zeros(0))

    def features(self, reviews: Tensor, texts: Tensor) -> Tensor:
        """(..., filters), for `reviews` (..., R). Each distinct review is read once."""
        distinct, places = reviews.unique(return_inverse=True)
        words = texts[distinct]
        return look_up(self.filters(self.words(words), words > 0), places).max(-2).values

    def forward(self, features: Tensor) -> Tensor:
        return self.dense(self.dropout(features))


class DeepCoNNSettings(FilterSettings):
    reviews: int = Field(8, ge=1, le=1024)
    """How many, drawn at random, make up a document."""
    factors: int = Field(8, ge=1, le=1024)


class DeepCoNN(RankingModel):
    """An FM on two CNNs' readings of the user's reviews and the item's. There are no id vectors.

    In training, the review of the pair that is being predicted is left out of both documents.
    """

    Settings = DeepCoNNSettings
    needs = ("pairs", "reviews")
    predicts_ratings = True
    texts: Tensor  # (training rows + 1, words)
    as_read: Tensor  # (items, filters) what an item's reviews add to a user's document

    def __init__(self, inputs: Inputs, settings: DeepCoNNSettings) -> None:
        super().__init__(inputs, settings)
        self.users, self.items = (Tower(inputs.sizes["words"], settings) for _ in range(2))
        self.linear = Linear(2 * settings.hidden_size, 1)
        self.factors = nn.Parameter(0.1 * torch.randn(2 * settings.hidden_size, settings.factors))
        self.register_buffer("texts", torch.zeros(0), persistent=False)
        self.register_buffer("as_read", torch.zeros(0))

    def prepare(self, data: Any, training: Training, rng: np.random.Generator) -> None:
        self.texts = torch.as_tensor(np.pad(data.words, ((1, 0), (0, 0))), device=self.device)
        rows = np.arange(1, len(data.item) + 1)
        for tower in (self.users, self.items):
            chosen = data.some_of(rows, self.settings.reviews, rng, by_item=tower is self.items)
            tower.reviews = torch.as_tensor(chosen, device=self.device)

    def refresh(self, data: Any) -> None:
        def read(tower: Tower, reviews: Tensor) -> Tensor:
            return torch.cat([tower.features(block, self.texts) for block in reviews.split(256)])

        for tower in (self.users, self.items):
            tower.vectors = tower(read(tower, tower.reviews))
        self.as_read = read(self.users, self.items.reviews[:, :1])

    def machine(self, users: Tensor, items: Tensor) -> Tensor:
        """(B, N): the FM of [user; item], for `users` (B, hidden) and `items` (B, N, hidden)."""
        terms, sums = [], []
        halves = zip(self.linear.weight[0].chunk(2), self.factors.chunk(2), strict=True)
        for values, (weights, factors) in zip((users[:, None], items), halves, strict=True):
            sums.append(values @ factors)
            pairs = sums[-1].square().sum(-1) - values.square() @ factors.square().sum(1)
            terms.append(values @ weights + pairs / 2)
        return self.linear.bias + terms[0] + terms[1] + torch.einsum("bmk,bnk->bn", *sums)

    def encode(self, batch: Batch) -> Tensor:
        vectors = self.users.vectors[batch["user"].long()]
        if batch["user"].all():
            return vectors
        read = functional.embedding_bag(batch["history"].long(), self.as_read, mode="max")
        return torch.where(batch["user"][:, None] > 0, vectors, self.users(read))

    def score(self, reader: Tensor, batch: Batch) -> Tensor:
        return self.machine(reader, self.items.vectors[batch["candidates"].long()])

    def loss(self, batch: Batch, training: Training) -> Tensor:
        own, vectors = batch["rows"][:, None, None] + 1, []
        for tower, members in (
            (self.users, batch["user"][:, None]),
            (self.items, batch["candidates"]),
        ):
            reviews = tower.reviews[members.long()]
            vectors.append(tower(tower.features(reviews * (reviews != own), self.texts)))
        return self.loss_of(self.machine(vectors[0][:, 0], vectors[1]), batch, training)
