"""Write down what the logged policy's simulated readers do, as a site would log it."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from recgym.features.columns import allocate
from recgym.features.events import Events, offsets_of, to_datetimes
from recgym.simulators import engine
from recgym.simulators.draws import FIXED_SEED
from recgym.simulators.incumbent import score_batch
from recgym.simulators.parameters import REFERENCE_CANDIDATES
from recgym.simulators.plackett_luce import draw_chances, softmax_weights
from recgym.simulators.randomness import derive, seed_key
from recgym.simulators.site import Site

if TYPE_CHECKING:
    import pandas as pd

    from recgym.simulators.world import Simulator

_BATCH_SIZE = 256


class Traffic(NamedTuple):
    events: Events  # with the world's own article indices; a user id is a place among the members
    propensity: np.ndarray  # (impressions,) of that article at that position, given those above


def record_traffic(world: Simulator, readers: int, start: float, end: float, seed: int) -> Traffic:
    """In the seed's draw; but a synthetic world keeps its own news, which `predict` looks up."""
    site = Site(
        world.draw(None if world.appeal_network is None or seed == FIXED_SEED else seed),
        readers=readers,
        num_candidates=REFERENCE_CANDIDATES,
        batch_size=_BATCH_SIZE,
        start=start,
        end=end,
        seed=seed,
    )
    slate_size = world.parameters.logged_slate_size
    weights = site.crowd.laws["logged_policy"][0]
    observed, blank = (
        allocate(_BATCH_SIZE, REFERENCE_CANDIDATES),
        np.zeros((0, slate_size)),
    )
    batches: list[tuple[np.ndarray, ...]] = [
        (np.zeros(0), site.waiting[:0], blank, *engine.new_slates(*blank.shape))
    ]
    while len(waiting := site.waiting):
        site.present(observed)
        times, scores = site.request_times(), np.empty((len(waiting), REFERENCE_CANDIDATES))
        key = derive(seed_key(seed), -len(batches))
        preferences = site.private_scores(observed.candidates[: len(waiting)])
        score_batch(weights, observed.article, observed.pair, key, preferences, scores)
        slates = engine.new_slates(len(waiting), slate_size)
        site.serve(scores, True, slates)
        odds = softmax_weights(preferences, observed.mask[: len(waiting)])
        propensity = draw_chances(odds, slates.places)
        batches.append((times, waiting, propensity, *slates))
    columns = [np.concatenate(column) for column in zip(*batches, strict=True)]
    order = np.argsort(columns[0], kind="stable")
    time, reader, propensity, _, articles, clicked, read_time = (part[order] for part in columns)
    is_shown, timeline = articles > 0, site.timeline
    events = Events(
        time=time,
        reader=reader.astype(np.int32),
        offsets=offsets_of(is_shown.sum(axis=1)),
        article=articles[is_shown],
        clicked=clicked[is_shown],
        position=(np.nonzero(is_shown)[1] + 1).astype(np.int16),
        read_time=read_time[is_shown],
        born=timeline.born,
        topic=timeline.topic,
        topic_from=timeline.topic_from,
        user_ids=site.first_member + np.arange(len(site.crowd.minds)),
        item_ids=np.arange(len(timeline.born)),
    )
    return Traffic(events, propensity[is_shown])


def to_plain_table(traffic: Traffic, topics: list[str]) -> pd.DataFrame:
    import pandas as pd

    events = traffic.events
    request = np.repeat(np.arange(len(events.time)), events.sizes)
    table = pd.DataFrame(
        {
            "request_id": request,
            "user_id": events.user_ids[events.reader[request]],
            "item_id": events.item_ids[events.article],
            "time": to_datetimes(events.time[request]),
            "clicked": events.clicked,
            "position": events.position,
            "propensity": traffic.propensity,
            "read_time": np.where(events.clicked, events.read_time, np.nan),
            "published": to_datetimes(events.born[events.article]),
        }
    )
    if topics:
        table["topic"] = pd.Categorical.from_codes(events.topic[events.article] - 1, topics)
    return table
