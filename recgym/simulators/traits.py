"""What kind of article each one is, from who has read it so far and from its title."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from recgym.compiled import kernel
from recgym.errors import RecgymError, import_extra
from recgym.features.articles import TICK
from recgym.features.events import Events
from recgym.simulators.taste import Walk

if TYPE_CHECKING:
    from recgym.logs import Log

DIMENSIONS = 16  # of co-reading, and of titles
CLICKS_FOR_A_TOPIC = 5
NUM_AFFINITIES = 3
_PRIOR_CLICKS = 20  # an article's traits and a reader's leaning are shrunk as by this many zeros
# Traits are renewed at these numbers of clicks, which keeps their table small.
_RENEWALS = np.unique(np.ceil(1.2 ** np.arange(40)))


@dataclass(frozen=True, eq=False)
class TraitModel:
    """Co-reading dimensions come first, then those of titles. Either may number 0."""

    reader_vectors: np.ndarray  # (readers, co-reading dimensions), from reads before `since`
    since: float
    centroids: np.ndarray  # (learned topics, co-reading dimensions)
    title_model: str
    title_axes: np.ndarray  # (embedding size + 1, title dimensions); the last row is an offset
    title_vectors: np.ndarray  # (articles of the fitted log, title dimensions)
    weights: np.ndarray  # (NUM_AFFINITIES,) utility per unit of each affinity

    @classmethod
    def blank(cls, events: Events) -> TraitModel:
        """With no dimensions at all."""

        def rows(count: int) -> np.ndarray:
            return np.zeros((count, 0), np.float32)

        readers, articles = rows(len(events.user_ids)), rows(len(events.born))
        return cls(readers, 0.0, rows(0), "", rows(1), articles, np.zeros(NUM_AFFINITIES, "f4"))

    def extended_to(self, log: Log, events: Events) -> TraitModel:
        """With a row for each reader and article that the fitted log did not have."""
        titles = _pad(self.title_vectors, len(events.item_ids))
        if self.title_model and len(titles) > len(self.title_vectors):
            new_ids = events.item_ids[len(self.title_vectors) :]
            has_title, embedded = embed_titles(log, new_ids, self.title_model)
            if has_title.any():
                projected = embedded @ self.title_axes[:-1] + self.title_axes[-1]
                titles[len(self.title_vectors) :][has_title] = projected
        readers = _pad(self.reader_vectors, len(events.user_ids))
        return replace(self, reader_vectors=readers, title_vectors=titles)


def _pad(rows: np.ndarray, length: int) -> np.ndarray:
    return np.pad(rows, ((0, length - len(rows)), (0, 0)))


def embed_titles(log: Log, item_ids: np.ndarray, model: str) -> tuple[np.ndarray, np.ndarray]:
    """Which of the articles have a title, and the unit vectors of those that do."""
    articles = log.articles.astype({"item_id": "str"}).set_index("item_id")
    titles = articles.reindex(item_ids, columns=["title"])["title"]
    has_title = titles.notna().to_numpy()
    if not has_title.any():
        return has_title, np.zeros((0, 0), np.float32)
    library = import_extra("sentence_transformers", "titles")
    try:
        encoder = library.SentenceTransformer(model)
    except (OSError, ValueError) as error:
        reason = " ".join(str(error).split())
        raise RecgymError(f"The title model '{model}' cannot be loaded: {reason:.200}") from None
    return has_title, encoder.encode(
        titles.dropna().astype("str").tolist(), normalize_embeddings=True
    )


class Traits(NamedTuple):
    """Every version of every article's traits, by article and then by the tick it holds from."""

    article: np.ndarray  # (versions,)
    tick: np.ndarray  # (versions,)
    clicks: np.ndarray  # (versions,) that it rests on
    vectors: np.ndarray  # (versions, dimensions)

    def versions(self, ticks: np.ndarray, articles: np.ndarray) -> np.ndarray:
        keys = self.article.astype(np.int64) << 32 | self.tick
        asked = articles.astype(np.int64) << 32 | ticks
        return (np.searchsorted(keys, asked, side="right") - 1).astype(np.int32)

    def for_topics(self) -> np.ndarray:
        """The versions at which an article's topic is decided."""
        return np.flatnonzero(self.clicks == CLICKS_FOR_A_TOPIC)


def trace_traits(model: TraitModel, events: Events) -> Traits:
    """An article's co-reading traits are the shrunk mean vector of those who clicked it earlier."""
    import pandas as pd

    reader, article, time = events.each_click().values()
    is_telling = model.reader_vectors[reader].any(axis=1) & (time >= model.since)
    article, count = article[is_telling], len(events.born)
    by_article = pd.DataFrame(model.reader_vectors[reader[is_telling]]).groupby(article)
    so_far = by_article.cumcount().to_numpy() + 1
    renews = np.isin(so_far, _RENEWALS)
    means = np.zeros((count + renews.sum(), model.reader_vectors.shape[1]), np.float32)
    if renews.any():
        sums = by_article.cumsum().to_numpy()[renews]
        means[count:] = sums / (so_far[renews, None] + _PRIOR_CLICKS)
    article = np.append(np.arange(count), article[renews])
    order, blanks = np.argsort(article, kind="stable"), np.zeros(count, np.int64)
    return Traits(
        article[order],
        np.append(blanks, time[is_telling][renews].astype(np.int64) // TICK + 1)[order],
        np.append(blanks, so_far[renews])[order],
        np.hstack([means[order], model.title_vectors[article[order]]]),
    )


def with_learned_topics(model: TraitModel, traits: Traits, events: Events) -> Events:
    """Give each article the nearest centroid's topic, from the tick after its first few clicks."""
    if not len(model.centroids):
        return events
    versions, dimensions = traits.for_topics(), model.centroids.shape[1]
    closeness = (traits.vectors[versions, None, :dimensions] * model.centroids).sum(axis=-1)
    topic, topic_from = np.zeros_like(events.topic), np.zeros_like(events.topic_from)
    topic[traits.article[versions]] = closeness.argmax(axis=1) + 1
    topic_from[traits.article[versions]] = traits.tick[versions] * float(TICK)
    return replace(events, topic=topic, topic_from=topic_from)


class Affinities(NamedTuple):
    values: np.ndarray  # (rows, NUM_AFFINITIES)
    fixed: np.ndarray  # (the walk's readers, co-reading dimensions)
    leaning: np.ndarray  # (the walk's readers, dimensions), at the end

    def per_trait(self, weights: np.ndarray) -> np.ndarray:
        """(readers, dimensions): each reader's utility per unit of each trait, at the end."""
        split = self.fixed.shape[1]
        co_reading = weights[0] * self.fixed + weights[1] * self.leaning[:, :split]
        return np.hstack([co_reading, weights[2] * self.leaning[:, split:]])


def measure_affinities(
    walk: Walk, fixed: np.ndarray, traits: Traits, versions: np.ndarray
) -> Affinities:
    """Each row's traits against the reader's own vector, and against their leaning so far.

    A leaning is the shrunk mean, over a reader's clicks, of how the article differed from its
    slate. It is taken against the co-reading traits and the title's apart.
    """
    values = np.zeros((len(versions), NUM_AFFINITIES), np.float32)
    sums = np.zeros((len(fixed), traits.vectors.shape[1] + 1), np.float32)  # clicks come last
    _measure(walk, fixed, traits.vectors, versions, sums, np.empty(sums.shape[1]), values)
    return Affinities(values, fixed, sums[:, :-1] / (sums[:, -1:] + _PRIOR_CLICKS))


@kernel
def _measure(
    walk: Walk,
    fixed: np.ndarray,
    vectors: np.ndarray,
    versions: np.ndarray,
    sums: np.ndarray,
    leaning: np.ndarray,
    out: np.ndarray,
) -> None:
    split, dimensions, reader, time = fixed.shape[1], vectors.shape[1], -1, 0.0
    for slate in walk.order:
        own = sums[walk.reader[slate]]
        if walk.reader[slate] != reader or walk.time[slate] != time:
            reader, time = walk.reader[slate], walk.time[slate]
            for trait in range(dimensions):
                leaning[trait] = own[trait] / (own[-1] + _PRIOR_CLICKS)
        start, stop, clicks = walk.offsets[slate], walk.offsets[slate + 1], 0
        for row in range(start, stop):
            clicks += walk.clicked[row]
        own[-1] += clicks
        for row in range(start, stop):
            surprise = walk.clicked[row] - clicks / (stop - start)
            for trait, value in enumerate(vectors[versions[row]]):
                if trait < split:
                    out[row, 0] += value * fixed[reader, trait]
                out[row, 1 if trait < split else 2] += value * leaning[trait]
                own[trait] += surprise * value
