"""Models that count or solve, and need no gradient steps."""

from typing import Any, ClassVar

import numpy as np
import scipy.linalg
import scipy.sparse
import torch
from pydantic import Field
from scipy.sparse import csr_array
from torch import Tensor

from recgym.config import Config
from recgym.zoo import sparse
from recgym.zoo.ranking import Batch, Inputs, RankingModel
from recgym.zoo.training import Training

_RATING_SHRINKAGE = 10  # ratings at the mean that are added to a user's or an item's own


class CatalogueModel(RankingModel):
    """Scores every item at once, in `encode`."""

    needs: ClassVar[tuple[str, ...]] = ("pairs",)

    def score(self, reader: Tensor, batch: Batch) -> Tensor:
        return reader.gather(1, batch["candidates"].long().expand(len(reader), -1))

    def rows(self, batch: Batch, values: Tensor | None = None) -> csr_array:
        return sparse.history_matrix(batch["history"], self.inputs.item_ids["candidates"], values)

    def dense(self, scores: Any) -> Tensor:
        scores = scores.toarray() if scipy.sparse.issparse(scores) else scores
        return torch.as_tensor(scores, dtype=torch.float32, device=self.device)


class Popularity(RankingModel):
    """The number of an item's events or, for ratings, their shrunken mean."""

    Settings = Config
    needs = ("counts",)
    predicts_ratings = True
    scores: Tensor

    def __init__(self, inputs: Inputs, settings: Config) -> None:
        super().__init__(inputs, settings)
        self.register_buffer("scores", torch.zeros(inputs.item_ids["candidates"]))

    def prepare(self, data: Any, training: Training, rng: np.random.Generator) -> None:
        scores: np.ndarray = np.bincount(data.item, minlength=len(self.scores))
        if self.inputs.rated:
            scores = np.bincount(data.item, data.rating, len(scores)) / (scores + _RATING_SHRINKAGE)
        self.scores.copy_(torch.as_tensor(scores))

    def encode(self, batch: Batch) -> int:
        return len(batch["user"])

    def score(self, reader: int, batch: Batch) -> Tensor:
        return self.scores[batch["candidates"].long()].expand(reader, -1).clone()


class NeighbourSettings(Config):
    neighbours: int = Field(100, ge=1, le=100_000)
    shrink: float = Field(0.0, ge=0)
    """Added to a cosine's denominator, so that a few shared events count for less."""


class NeighbourModel(CatalogueModel):
    """Cosine neighbours. Ratings are first centred on each user's mean, and a prediction is that
    mean plus the neighbours' weighted mean deviation."""

    Settings = NeighbourSettings
    predicts_ratings = True
    extras = ("ratings",)

    def centred(self, rows: csr_array) -> tuple[csr_array, np.ndarray]:
        """Rows of ratings less their means, and those means (B, 1). Clicks stay as they are."""
        if not self.inputs.rated:
            return rows, np.zeros(1)
        counts = np.diff(rows.indptr)
        means = (rows.sum(1) / counts.clip(1)).astype(np.float32)
        cells = rows.data - np.repeat(means, counts)
        return csr_array((cells, rows.indices, rows.indptr), rows.shape), means[:, None]

    def own_rows(self, batch: Batch) -> tuple[csr_array, np.ndarray]:
        return self.centred(
            self.rows(batch, batch["history_ratings"] if self.inputs.rated else None)
        )

    def cosines(self, rows: csr_array, others: csr_array) -> np.ndarray:
        """Dense (rows, others' columns), between the rows of one and the columns of the other."""
        squares = np.bincount(others.indices, others.data**2, others.shape[1]).astype(np.float32)
        norms = np.outer(np.sqrt(rows.power(2).sum(1)), np.sqrt(squares))
        return (rows @ others).toarray() / (norms + np.float32(self.settings.shrink + 1e-6))

    def predict(self, left: csr_array, right: csr_array, ratings_are_left: bool) -> np.ndarray:
        """The product of ratings and weights. For ratings, it is divided by the weights used."""
        sums = (left @ right).toarray()
        if not self.inputs.rated:
            return sums
        left, right = (_ones(left), right) if ratings_are_left else (left, _ones(right))
        return sums / ((left @ right).toarray() + 0.1)  # the 0.1 tames a lone, faint neighbour


def _ones(matrix: csr_array) -> csr_array:
    return csr_array((np.ones_like(matrix.data), matrix.indices, matrix.indptr), matrix.shape)


class UserCF(NeighbourModel):
    """What the most similar users took. They are found when asked for, so any history will do."""

    def __init__(self, inputs: Inputs, settings: NeighbourSettings) -> None:
        super().__init__(inputs, settings)
        self.by_user, self.by_item = sparse.SparseBuffer(), sparse.SparseBuffer()

    def prepare(self, data: Any, training: Training, rng: np.random.Generator) -> None:
        rows, _ = self.centred(data.matrix(self.inputs.rated))
        self.by_user.set(rows)
        self.by_item.set(rows.T)

    def encode(self, batch: Batch) -> Tensor:
        (rows, means), users = self.own_rows(batch), batch["user"].cpu().numpy()
        by_item, blocks = self.by_item.matrix, []
        for part in _blocks(len(users), by_item.shape[1]):
            similarity = self.cosines(rows[part], by_item)
            similarity[np.arange(len(similarity)), users[part]] = 0
            blocks.append(sparse.keep_largest(similarity, self.settings.neighbours))
        weights = scipy.sparse.vstack(blocks, "csr")
        return self.dense(means + self.predict(weights, self.by_user.matrix, False))


class ItemCF(NeighbourModel):
    """The summed similarity of an item to those of its neighbours that the user took."""

    def __init__(self, inputs: Inputs, settings: NeighbourSettings) -> None:
        super().__init__(inputs, settings)
        self.weights = sparse.SparseBuffer()  # (past item, candidate)

    def prepare(self, data: Any, training: Training, rng: np.random.Generator) -> None:
        by_user, _ = self.centred(data.matrix(self.inputs.rated))
        by_item, blocks = by_user.T.tocsr(), []
        for part in _blocks(by_item.shape[0], by_item.shape[0]):
            similarity = self.cosines(by_item[part], by_user)
            np.fill_diagonal(similarity[:, part], 0)
            blocks.append(sparse.keep_largest(similarity, self.settings.neighbours))
        self.weights.set(scipy.sparse.vstack(blocks).T)

    def encode(self, batch: Batch) -> Tensor:
        rows, means = self.own_rows(batch)
        scores = self.predict(rows, self.weights.matrix, True)
        return self.dense(means + scores if self.inputs.rated else scores)


def _blocks(rows: int, columns: int) -> list[slice]:
    step = max(1, sparse.MAX_DENSE_CELLS // columns)
    return [slice(start, start + step) for start in range(0, rows, step)]


class EASESettings(Config):
    l2: float = Field(250.0, gt=0)
    max_items: int = Field(10_000, ge=1, le=50_000)
    """Its weights are dense, so only this many of the most taken items have any."""


class EASE(CatalogueModel):
    """A ridge regression of each item on all the others, in closed form."""

    Settings = EASESettings
    kept: Tensor
    weights: Tensor

    def __init__(self, inputs: Inputs, settings: EASESettings) -> None:
        super().__init__(inputs, settings)
        self.register_buffer("kept", torch.zeros(0))
        self.register_buffer("weights", torch.zeros(0))

    def prepare(self, data: Any, training: Training, rng: np.random.Generator) -> None:
        kept = np.argsort(-np.bincount(data.item), kind="stable")[: self.settings.max_items]
        rows = data.matrix(False)[:, kept]
        gram = (rows.T @ rows).toarray()
        gram[np.diag_indices_from(gram)] += self.settings.l2
        weights = scipy.linalg.inv(gram, overwrite_a=True)
        weights /= -weights.diagonal().copy()
        np.fill_diagonal(weights, 0)
        self.kept = torch.as_tensor(kept, device=self.device)
        self.weights = self.dense(weights).contiguous()

    def encode(self, batch: Batch) -> Tensor:
        rows = self.rows(batch)
        scores = torch.full(rows.shape, -1.0, device=self.device)
        scores[:, self.kept] = sparse.multiply(rows[:, self.kept.cpu().numpy()], self.weights)
        return scores
