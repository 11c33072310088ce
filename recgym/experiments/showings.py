"""What an agent's showings were like. The gap between two agents' is a *departure*."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from recgym.compiled import kernel
from recgym.experiments.metrics import RARE_EXPOSURE
from recgym.features.columns import COLUMNS

_ARTICLE = {"age": "age", "track_record": "lift_6h"}
_READER = {"bounces": "bounce_rate", "monotony": "monotony"}
_AGE_SCALE = 2  # the feature is half of log(1 + hours)
_SHOWN, _RARE, _REQUESTS, _SKIPPED, _CLICKS, _LOG_POSITION = range(6)


class Showings:
    """Means over thousands of showings, which hold far less noise than the clicks on them."""

    def __init__(self, logged_showings: np.ndarray) -> None:
        """`logged_showings` (articles,) counts how often the logged policy shows each."""
        self._is_rare = mark_rare(logged_showings)
        self._sums = {
            group: np.zeros(len(COLUMNS[group])) for group in ("article", "pair", "reader")
        }
        self._counts = np.zeros(_LOG_POSITION + 1)

    def record(self, observation: Mapping[str, np.ndarray], info: Mapping[str, Any]) -> None:
        """Add a step of `RecNewsLive-v0`, with the observation that was acted on."""
        slates = info["slate"][: info["requests"]], info["slate_articles"], info["slate_clicks"]
        features = observation["article"], observation["pair"], observation["reader"]
        sums = self._sums["article"], self._sums["pair"], self._sums["reader"]
        _record(*slates, *features, self._is_rare, *sums, self._counts)

    def means(self) -> dict[str, float]:
        """Empty if nothing was shown."""
        shown, rare, requests, skipped, clicks, log_position = self._counts.tolist()
        if not shown:
            return {}
        article, pair, reader = (
            dict(zip(COLUMNS[group], sums.tolist(), strict=True))
            for group, sums in self._sums.items()
        )
        article["age"] *= _AGE_SCALE
        return {
            **{name: article[column] / shown for name, column in _ARTICLE.items()},
            "rarity": rare / shown,
            **{name: total / shown for name, total in pair.items()},
            **{name: reader[column] / requests for name, column in _READER.items()},
            "skips": skipped / requests,
            "click_position": log_position / max(clicks, 1),
        }


def mark_rare(exposure: np.ndarray) -> np.ndarray:
    """Whether each is among the least exposed, which between them have `RARE_EXPOSURE` of it."""
    rising = np.sort(exposure)
    total = rising.cumsum()
    place = min(total.searchsorted(RARE_EXPOSURE * total[-1], "right"), len(rising) - 1)
    return exposure < rising[place]


@kernel
def _record(
    slates: np.ndarray,
    articles: np.ndarray,
    clicked: np.ndarray,
    article: np.ndarray,
    pair: np.ndarray,
    reader: np.ndarray,
    is_rare: np.ndarray,
    article_sums: np.ndarray,
    pair_sums: np.ndarray,
    reader_sums: np.ndarray,
    counts: np.ndarray,
) -> None:
    for row in range(len(slates)):
        clicks = 0
        for position, place in enumerate(slates[row]):
            if place < 0:
                continue
            for column in range(len(article_sums)):
                article_sums[column] += article[row, place, column]
            for column in range(len(pair_sums)):
                pair_sums[column] += pair[row, place, column]
            counts[_SHOWN] += 1
            counts[_RARE] += is_rare[articles[row, position]]
            if clicked[row, position]:
                clicks += 1
                counts[_LOG_POSITION] += math.log(1 + position)
        for column in range(len(reader_sums)):
            reader_sums[column] += reader[row, column]
        counts[_REQUESTS] += 1
        counts[_SKIPPED] += clicks == 0
        counts[_CLICKS] += clicks
