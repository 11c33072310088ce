"""Write down what the logged policy's simulated readers do, as a site would log it."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from recgym.compiled import kernel
from recgym.features.columns import allocate
from recgym.features.events import Events, offsets_of, to_datetimes
from recgym.simulators import engine
from recgym.simulators.background import REFERENCE_CANDIDATES, logged_scores
from recgym.simulators.parameters import REFERENCE_SLATE_SIZE
from recgym.simulators.randomness import derive, seed_key
from recgym.simulators.site import Site

if TYPE_CHECKING:
    import pandas as pd

    from recgym.simulators.world import Simulator

_BATCH_SIZE = 256


@kernel
def score_like_the_log(
    weights: np.ndarray, article: np.ndarray, pair: np.ndarray, key: int, out: np.ndarray
) -> None:
    for row in range(len(out)):
        logged_scores(weights, article[row], pair[row], derive(key, row), out[row])


def record_traffic(world: Simulator, readers: int, end: float, seed: int) -> Events:
    """The requests from the world's start until `end`, with the world's own article indices."""
    site = Site(
        world,
        readers=readers,
        num_candidates=REFERENCE_CANDIDATES,
        batch_size=_BATCH_SIZE,
        start=world.start,
        end=end,
        seed=seed,
    )
    weights, observed = (
        site.crowd.laws["logged_policy"][0],
        allocate(_BATCH_SIZE, REFERENCE_CANDIDATES),
    )
    batches = [(np.zeros(0), site.waiting[:0], *engine.new_slates(0, REFERENCE_SLATE_SIZE))]
    while len(waiting := site.waiting):
        site.present(observed)
        times, scores = site.request_times(), np.empty((len(waiting), REFERENCE_CANDIDATES))
        key = derive(seed_key(seed), -len(batches))
        score_like_the_log(weights, observed.article, observed.pair, key, scores)
        slates = engine.new_slates(len(waiting), REFERENCE_SLATE_SIZE)
        site.serve(scores, True, slates)
        batches.append((times, waiting, *slates))
    columns = [np.concatenate(column) for column in zip(*batches, strict=True)]
    order = np.argsort(columns[0], kind="stable")
    time, reader, _, articles, clicked = (column[order] for column in columns)
    is_shown = articles > 0
    return Events(
        time=time,
        reader=reader.astype(np.int32),
        offsets=offsets_of(is_shown.sum(axis=1)),
        article=articles[is_shown],
        clicked=clicked[is_shown],
        position=(np.nonzero(is_shown)[1] + 1).astype(np.int16),
        born=site.timeline.born,
        topic=site.timeline.topic,
        user_ids=site.first_member + np.arange(readers),
        item_ids=np.arange(len(site.timeline.born)),
    )


def to_plain_table(events: Events, topics: list[str]) -> pd.DataFrame:
    import pandas as pd

    request = np.repeat(np.arange(len(events.time)), events.sizes)
    table = pd.DataFrame(
        {
            "request_id": request,
            "user_id": events.user_ids[events.reader[request]],
            "item_id": events.item_ids[events.article],
            "time": to_datetimes(events.time[request]),
            "clicked": events.clicked,
            "position": events.position,
            "published": to_datetimes(events.born[events.article]),
        }
    )
    if topics:
        table["topic"] = pd.Categorical.from_codes(events.topic[events.article] - 1, topics)
    return table
