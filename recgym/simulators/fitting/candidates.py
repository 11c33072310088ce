"""What a log says of the articles that its requests could have shown."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from recgym.features.events import Events, encode
from recgym.logs import Log
from recgym.simulators.fitting.arms import Arms
from recgym.simulators.fitting.cloning import Exposure
from recgym.simulators.fitting.exposure import find_live
from recgym.simulators.fitting.pool import find_possible
from recgym.simulators.fitting.ranking import has_order
from recgym.simulators.news import Timeline
from recgym.simulators.parameters import REFERENCE_CANDIDATES

_LEAST_COVER = 0.9  # of the log's hours, for a table of candidates to be used
_ALIKE = 1.25  # the ratio within which a table's candidates are as many as the world's


class Candidates(NamedTuple):
    timeline: Timeline
    exposure: Exposure
    note: str = ""


def encode_offers(log: Log, topics: list[str]) -> Events | None:
    """The log's table of candidates, as if they had all been shown."""
    if log.candidates is None or log.candidates.empty:
        return None
    requests = log.impressions.drop_duplicates("request_id")[["request_id", "user_id", "time"]]
    place = pd.Index(requests["request_id"]).get_indexer(log.candidates["request_id"])
    rows = np.flatnonzero(place >= 0)
    rows = rows[np.argsort(place[rows], kind="stable")]
    hours = [
        own.dt.floor("h").nunique()
        for own in (requests["time"].iloc[place[rows]], requests["time"])
    ]
    if hours[0] < _LEAST_COVER * hours[1]:
        return None
    offers = requests.iloc[place[rows]].assign(
        item_id=log.candidates["item_id"].array[rows], clicked=0
    )
    listed = log.candidates.filter(["item_id", "topic", "published"]).drop_duplicates("item_id")
    tables = (own.astype({"item_id": "str"}) for own in (log.articles, listed))
    articles = pd.concat(tables).drop_duplicates("item_id")
    return encode(replace(log, impressions=offers, articles=articles), topics)


def find_candidates(
    events: Events,
    offers: Events | None,
    available: np.ndarray | None,
    arms: Arms,
    rng: np.random.Generator,
) -> Candidates:
    """From the best that the log has: a table, propensities, order or random traffic."""
    can_infer = not events.clicked.all() and (
        has_order(events, np.flatnonzero(arms.is_incumbent)) or arms.has_random_traffic
    )
    if offers is not None:
        catalogue = {name: getattr(events, name) for name in ("born", "topic", "topic_from")}
        timeline = find_live(replace(offers, **catalogue), None, rng, events)
        count = float(offers.sizes.mean())
        is_whole = np.diff(timeline.offsets).mean() <= min(_ALIKE * count, REFERENCE_CANDIDATES)
        if is_whole or not can_infer or 1 / _ALIKE < count / REFERENCE_CANDIDATES < _ALIKE:
            return Candidates(timeline, "candidates")
        note = (
            f"The log's requests had about {count:.0f} candidates. The world's have "
            f"{REFERENCE_CANDIDATES}, among which the old policy finds as many of its favourites."
        )
        return Candidates(timeline, "a guess", note)
    if available is not None:
        return Candidates(find_live(events, available, rng), "candidates")
    if can_infer:
        return Candidates(find_possible(events, rng), "a guess")
    return Candidates(find_live(events, None, rng), "showings")
