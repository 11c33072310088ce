"""Learn the space in which readers and articles are alike: from co-reading, and from titles."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator, svds
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize

from recgym.config import HOUR
from recgym.errors import RecgymError
from recgym.features.events import Events, index_ids, to_seconds
from recgym.logs import Log
from recgym.simulators.traits import DIMENSIONS, TraitModel, embed_titles, trace_traits

LEARNED_TOPICS = 12
MIN_READS = 2000
_MIN_ARTICLES_PER_TOPIC = 10
_EARLY_SHARE = 1 / 3
_PRIOR_READS = 20


def fit_traits(
    log: Log, events: Events, titles: str | None, rng: np.random.Generator
) -> TraitModel:
    model = TraitModel.blank(events)
    since, reads = _early_reads(log, events)
    repeaters = reads[
        reads.duplicated("reader", keep=False) & reads.duplicated("article", keep=False)
    ]
    if (
        len(repeaters) >= MIN_READS
        and repeaters[["reader", "article"]].nunique().min() > 2 * DIMENSIONS
    ):
        vectors = _reader_vectors(reads, len(events.user_ids), rng)
        model = replace(model, reader_vectors=vectors, since=since)
        if not events.topic.any():
            model = replace(model, centroids=_cluster(model, events, rng))
    return _add_titles(model, log, events, titles) if titles else model


def _early_reads(log: Log, events: Events) -> tuple[float, pd.DataFrame]:
    """Reads from before the log if it has them, or else its first clicks; and when they end.

    Reader vectors are used only after that, so that no click helps to predict itself.
    """
    if log.reads is not None:
        time = to_seconds(log.reads["time"].to_numpy())
        reader, _ = index_ids(log.reads["user_id"], events.user_ids)
        reads = pd.DataFrame({"reader": reader, "article": log.reads["item_id"], "time": time})
        reads = reads[time < events.time[0]]
        if len(reads) >= _EARLY_SHARE * events.clicks.sum():
            return float(events.time[0]), reads.drop_duplicates(["reader", "article"])
    since = float(events.time[0] + _EARLY_SHARE * np.ptp(events.time))
    reads = pd.DataFrame(events.before(since).each_click())
    return since, reads.drop_duplicates(["reader", "article"])


def _reader_vectors(reads: pd.DataFrame, readers: int, rng: np.random.Generator) -> np.ndarray:
    """The main directions of who read what, beyond what the hour of each read explains.

    Without that, two readers would be alike merely for having come at the same time.
    """
    reader, article = reads["reader"].to_numpy(), pd.factorize(reads["article"])[0]
    hour = pd.factorize(reads["time"] // HOUR)[0]
    by_reader = (np.bincount(reader, minlength=readers) + _PRIOR_READS) ** -0.5
    by_article, by_hour = (np.bincount(article) + _PRIOR_READS) ** -0.5, 1 / np.bincount(hour)

    def matrix(
        values: np.ndarray, rows: np.ndarray, columns: np.ndarray, height: int
    ) -> LinearOperator:
        shape = height, columns.max() + 1
        return aslinearoperator(sparse.csr_array((values, (rows, columns)), shape))

    actual = matrix(by_reader[reader] * by_article[article], reader, article, readers)
    visits = matrix(by_reader[reader], reader, hour, readers)
    menus = matrix(by_hour[hour] * by_article[article], hour, article, len(by_hour))
    start = rng.normal(size=min(actual.shape))
    directions, strengths, _ = svds(actual - visits @ menus, DIMENSIONS, v0=start, tol=1e-4)
    vectors = directions * strengths * by_reader[:, None]
    vectors[np.bincount(reader, minlength=readers) == 0] = 0
    # A direction can belong to a handful of readers, whose tastes it would then blow up.
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    vectors /= np.maximum(1, lengths / (np.median(lengths[reader]) + 1e-12))
    return (vectors / (vectors[reader].std() + 1e-12)).astype(np.float32)


def _cluster(model: TraitModel, events: Events, rng: np.random.Generator) -> np.ndarray:
    traits = trace_traits(model, events)
    vectors = np.unique(traits.vectors[traits.for_topics()], axis=0)
    topics = min(LEARNED_TOPICS, len(vectors) // _MIN_ARTICLES_PER_TOPIC)
    if topics < 2:
        return model.centroids
    means = KMeans(topics, n_init=3, random_state=int(rng.integers(2**31))).fit(normalize(vectors))
    return normalize(means.cluster_centers_).astype(np.float32)


def _add_titles(model: TraitModel, log: Log, events: Events, name: str) -> TraitModel:
    has_title, embedded = embed_titles(log, events.item_ids, name)
    if has_title.sum() <= 2 * DIMENSIONS:
        raise RecgymError(
            f"{log.name} has titles for {has_title.sum()} of its articles, and over "
            f"{2 * DIMENSIONS} are needed to learn from them. Give them in a column 'title'."
        )
    axes = PCA(min(DIMENSIONS, embedded.shape[1]), random_state=0).fit(embedded)
    vectors = np.zeros((len(has_title), axes.n_components_), np.float32)
    vectors[has_title] = axes.transform(embedded)
    mapping = np.vstack([axes.components_.T, -axes.components_ @ axes.mean_]).astype(np.float32)
    return replace(model, title_model=name, title_axes=mapping, title_vectors=vectors)
