"""HLinUCB (Wang, Wu and Wang 2016): parameters per reader, and hidden features per article."""

import math

import numpy as np
import torch
from pydantic import Field

from recgym.agents.base import Observation
from recgym.agents.linear import LinearSettings, LinUCBAgent
from recgym.agents.memory import ReplayMemory
from recgym.compiled import kernel
from recgym.envs.feed import Feed
from recgym.errors import RecgymError
from recgym.features.events import Events
from recgym.zoo.ranking import MAX_TABLE_ROWS

MAX_READERS = 100_000  # each holds a matrix of 10 kB


class HLinUCBSettings(LinearSettings):
    width: float = Field(0.01, ge=0)
    ridge: float = Field(1.0, gt=0)
    hidden_size: int = Field(4, ge=1, le=32)
    reader_ridge: float = Field(3000.0, gt=0)
    article_ridge: float = Field(300.0, gt=0)


class Ridges:
    """A ridge regression for each row, which starts at `prior`. Row 0 is never updated."""

    def __init__(self, prior: np.ndarray, ridge: float) -> None:
        self._ridge, size = ridge, prior.shape[1]
        self.means, self.covariances = np.zeros((0, size), "f4"), np.zeros((0, size, size), "f4")
        self.extend(prior)

    def extend(self, prior: np.ndarray) -> None:
        identities = np.tile(np.eye(prior.shape[1], dtype="f4"), (len(prior), 1, 1))
        self.means = np.concatenate([self.means, prior], dtype="f4")
        self.covariances = np.concatenate([self.covariances, identities / np.float32(self._ridge)])

    def restart(self, rows: np.ndarray) -> None:
        self.means[rows], self.covariances[rows] = self.means[0], self.covariances[0]


class HLinUCBAgent(LinUCBAgent):
    """A click is [x; v] . theta, for an article's features x, hidden ones v and a reader's theta.

    Each theta is the shared one, which the log can teach, plus the reader's own departure from it.
    """

    Settings = HLinUCBSettings
    settings: HLinUCBSettings
    groups = ("article",)
    readers: Ridges  # row 0 is the reader of whom nothing is known

    def __init__(self, settings: HLinUCBSettings, feed: Feed, seed: int) -> None:
        super().__init__(settings, feed, seed)
        self.articles = Ridges(
            np.zeros((MAX_TABLE_ROWS, settings.hidden_size)), settings.article_ridge
        )
        self._owners = np.zeros(MAX_TABLE_ROWS, np.int64)  # the article that has each row

    def weights(self) -> dict[str, np.ndarray]:
        return super().weights() | {
            "hidden": self.articles.means,
            "hidden_covariances": self.articles.covariances,
            "owners": self._owners,
        }

    def load_weights(self, weights: dict[str, np.ndarray]) -> None:
        super().load_weights(weights)
        self.articles.means[:] = weights["hidden"]
        self.articles.covariances[:] = weights["hidden_covariances"]
        self._owners[:] = weights["owners"]

    def _score(self, batch: Observation) -> np.ndarray:
        return self._bounds(batch, 0)

    def _hopes(self, batch: Observation) -> np.ndarray:
        return self._bounds(batch, self.settings.width)

    def _bounds(self, batch: Observation, width: float) -> np.ndarray:
        readers = batch.get("readers", np.full(len(batch["mask"]), -1)) + 1
        readers = np.where(readers < len(self.readers.means), readers, 0)
        rows = batch["candidates"] % MAX_TABLE_ROWS
        rows = rows * (self._owners[rows] == batch["candidates"])
        features = self.features(batch)
        joined = torch.cat([features, torch.from_numpy(self.articles.means[rows])], -1)
        theta = torch.from_numpy(self.readers.means[readers])
        scores = features @ self._theta + (joined @ theta[..., None])[..., 0]
        if width:
            of_reader = (joined @ torch.from_numpy(self.readers.covariances[readers])) * joined
            tastes = theta[:, self.size :]
            outer = (tastes[:, :, None] * tastes[:, None]).flatten(1)[..., None]
            of_article = torch.from_numpy(self.articles.covariances[rows]).flatten(2) @ outer
            scores += width * sum(
                part.sum(-1).clamp(min=0).sqrt() for part in (of_reader, of_article)
            )
        return scores.numpy()

    def _pretrain(self, log: Events) -> None:
        self._is_on_log = True  # whose readers are not the site's
        super()._pretrain(log)
        self._is_on_log = False

    def _absorb(self, memory: ReplayMemory, slots: np.ndarray) -> None:
        super()._absorb(memory, slots)
        if self._is_on_log:
            return
        self._solve()
        (shown, clicked, position), readers = memory.fetch(slots), memory.reader[slots] + 1
        self._enrol(readers.max() + 1)
        articles, rows = shown["candidates"], shown["candidates"] % MAX_TABLE_ROWS
        self.articles.restart(rows[self._owners[rows] != articles])
        self._owners[rows] = articles * (rows > 0)
        features = self.features(shown)
        expected = (features @ self._theta).numpy() + self._depth_effect * self._depth(position)
        _alternate(
            features.numpy(),
            clicked - expected,
            shown["mask"],
            readers,
            rows,
            (self.readers.means, self.readers.covariances),
            (self.articles.means, self.articles.covariances),
            np.empty((2, self.readers.means.shape[1]), np.float32),
        )

    def _enrol(self, rows: int) -> None:
        if rows > MAX_READERS:
            raise RecgymError(f"hlinucb keeps a matrix per reader, for at most {MAX_READERS:,}.")
        if (missing := rows - len(self.readers.means)) > 0:
            prior = np.tile(self.readers.means[0], (missing + rows // 4, 1))
            # With no difference between readers, the further hidden features could never move.
            prior[:, self.size + 1 :] = self.rng.normal(0, 0.3, prior[:, self.size + 1 :].shape)
            self.readers.extend(prior)

    def _forget_site(self) -> None:
        super()._forget_site()
        prior = np.zeros((1, self.size + self.settings.hidden_size))
        prior[0, self.size] = 1  # so the first hidden feature is an appeal that all share
        self.readers, self._is_on_log = Ridges(prior, self.settings.reader_ridge), False


@kernel
def _observe(
    mean: np.ndarray, covariance: np.ndarray, inputs: np.ndarray, error: float, gain: np.ndarray
) -> None:
    """A step of recursive least squares."""
    gain[:] = 0
    for index, value in enumerate(inputs):
        if value:
            for column in range(len(gain)):
                gain[column] += value * covariance[index, column]
    variance = 1.0
    for index, value in enumerate(inputs):
        variance += value * gain[index]
    scale = np.float32(1 / math.sqrt(variance))
    for index in range(len(gain)):
        mean[index] += gain[index] * error / variance
        gain[index] *= scale
    for index, value in enumerate(gain):
        for column in range(len(gain)):
            covariance[index, column] -= value * gain[column]


@kernel
def _alternate(
    features: np.ndarray,
    surprises: np.ndarray,
    mask: np.ndarray,
    readers: np.ndarray,
    articles: np.ndarray,
    of_readers: tuple[np.ndarray, np.ndarray],
    of_articles: tuple[np.ndarray, np.ndarray],
    scratch: np.ndarray,
) -> None:
    """For each article shown, update the reader given the article, and then the reverse."""
    size, joined, gain = features.shape[2], scratch[0], scratch[1]
    for request, reader in enumerate(readers):
        theta = of_readers[0][reader]
        for position, article in enumerate(articles[request]):
            if not mask[request, position]:
                continue
            hidden = of_articles[0][article]
            for index in range(len(joined)):
                is_known = index < size
                joined[index] = (
                    features[request, position, index] if is_known else hidden[index - size]
                )
            for side in range(2 if article else 1):
                error = surprises[request, position]
                for index, value in enumerate(joined):
                    error -= value * theta[index]
                if side == 0:
                    _observe(theta, of_readers[1][reader], joined, error, gain)
                else:
                    _observe(hidden, of_articles[1][article], theta[size:], error, gain[size:])
