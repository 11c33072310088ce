"""The observation: its groups, and the name and range of every column."""

from typing import NamedTuple

import numpy as np

HISTORY_LENGTH = 10
NUM_TOPICS = 32  # topic 0 is "unknown"
MAX_ARTICLE_INDEX = 2**24  # the largest that survives a cast to float32; index 0 is padding
FEATURE_BOUND = 16.0  # no float column can leave [-bound, bound]

COLUMNS: dict[str, tuple[str, ...]] = {
    "reader": (
        "clicks_1h",
        "clicks_6h",
        "clicks_24h",
        "clicks_1w",
        "clicks_ever",
        "click_rate",
        "activeness",
        "bounce_rate",
        "monotony",
    ),
    "context": ("hour_sin", "hour_cos", "weekend", "idle", "visit_requests", "visit_clicks"),
    "article": (
        "age",
        "shown_15min",
        "shown_1h",
        "shown_6h",
        "shown_24h",
        "clicks_15min",
        "clicks_1h",
        "clicks_6h",
        "clicks_24h",
        "lift_1h",
        "lift_6h",
        "lift_24h",
        "bounce_rate",
    ),
    "pair": (
        "times_seen",
        "seen_this_visit",
        "already_read",
        "topic_share",
        "topic_lift",
        "topic_recently_shown",
    ),
}
READER_WIDTH, CONTEXT_WIDTH, ARTICLE_WIDTH, PAIR_WIDTH = map(len, COLUMNS.values())
VISIT_CLICKS_COLUMN = COLUMNS["context"].index("visit_clicks")
ACTIVENESS_COLUMN = COLUMNS["reader"].index("activeness")


class Observations(NamedTuple):
    """A batch of requests. Masked candidates and unused history are all zeros."""

    reader: np.ndarray  # (requests, READER_WIDTH)
    context: np.ndarray  # (requests, CONTEXT_WIDTH)
    article: np.ndarray  # (requests, candidates, ARTICLE_WIDTH)
    pair: np.ndarray  # (requests, candidates, PAIR_WIDTH)
    history: np.ndarray  # (requests, HISTORY_LENGTH) clicked article indices, the newest last
    history_topics: np.ndarray  # (requests, HISTORY_LENGTH)
    candidates: np.ndarray  # (requests, candidates) article indices
    topics: np.ndarray  # (requests, candidates)
    mask: np.ndarray  # (requests, candidates) 1 for a real candidate


PER_CANDIDATE = ("article", "pair", "candidates", "topics", "mask")
_FLOAT, _INDEX, _FLAG = np.dtype(np.float32), np.dtype(np.int32), np.dtype(np.int8)


def allocate(requests: int, candidates: int, zeroed: bool = True) -> Observations:
    new = np.zeros if zeroed else np.empty
    return Observations(
        new((requests, READER_WIDTH), _FLOAT),
        new((requests, CONTEXT_WIDTH), _FLOAT),
        new((requests, candidates, ARTICLE_WIDTH), _FLOAT),
        new((requests, candidates, PAIR_WIDTH), _FLOAT),
        new((requests, HISTORY_LENGTH), _INDEX),
        new((requests, HISTORY_LENGTH), _INDEX),
        new((requests, candidates), _INDEX),
        new((requests, candidates), _INDEX),
        new((requests, candidates), _FLAG),
    )
