"""The engine's click probabilities for a log's impressions."""

import numpy as np
import pandas as pd

from recgym.compiled import kernel
from recgym.errors import RecgymError
from recgym.features.articles import TICK
from recgym.features.events import Events, encode, to_seconds
from recgym.features.replay import replay, shown_in
from recgym.logs import Log
from recgym.simulators.appeal import compute_appeal
from recgym.simulators.choice import click_probabilities, utility, weight
from recgym.simulators.world import Simulator


def predict(world: Simulator, log: Log, given_click: bool) -> pd.DataFrame:
    rows = log.impressions
    earlier = world.events and world.events.before(to_seconds(rows["time"][:1].to_numpy())[0])
    events = encode(log, world.topics, earlier)
    if world.appeal_network is None:
        events, appeal, taste = _look_up_truth(world, events)
    else:
        own = slice(-len(rows), None)
        appeal = compute_appeal(
            world.appeal_network, events, events.ticks[own], events.article[own]
        )
        taste = np.zeros_like(appeal)
    queries = shown_in(events, np.arange(len(earlier.time) if earlier else 0, len(events.time)))
    observed, _ = replay(events, queries)
    weights, probability = np.empty((2, len(rows)))
    terms = appeal, taste, observed.pair, events.position[-len(rows) :]
    _predict(world.parameters.to_laws(), queries.offsets, *terms, given_click, weights, probability)
    return rows[["request_id", "item_id"]].assign(probability=probability)


def _look_up_truth(world: Simulator, events: Events) -> tuple[Events, np.ndarray, np.ndarray]:
    """In a synthetic world's own log, ids are indices, so appeal and taste are known."""
    foreign = RecgymError(
        f"The synthetic world '{world.name}' can predict only for a log that it wrote. "
        "For any other log, fit a world first."
    )
    ticks = events.ticks
    if not all(
        name.isdecimal() and len(name) < 9 for name in (*events.item_ids[1:], *events.user_ids)
    ):
        raise foreign
    if not world.start <= events.time[0] <= events.time[-1] < world.last_moment:
        raise foreign
    timeline = world.timeline.until(int(events.time[-1] // TICK) + 1)
    article = np.concatenate([[0], events.item_ids[1:].astype(int)])[events.article]
    stories = pd.Index(timeline.ticks.astype(int) << 32 | timeline.article)
    rows = stories.get_indexer(ticks.astype(int) << 32 | article)
    if (rows < 0).any():
        raise foreign
    member = np.repeat(events.user_ids.astype(int)[events.reader], events.sizes)
    taste = world.population["taste"][member % len(world.population), timeline.topic[article]]
    indexed = {"article": article.astype(np.int32), "born": timeline.born, "topic": timeline.topic}
    return Events(**vars(events) | indexed), timeline.appeal[rows], taste


@kernel
def _predict(
    all_laws: np.ndarray,
    offsets: np.ndarray,
    appeal: np.ndarray,
    taste: np.ndarray,
    pair: np.ndarray,
    position: np.ndarray,
    given_click: bool,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    laws = all_laws[0]
    for row in range(len(out)):
        weights[row] = weight(
            laws, utility(laws, appeal[row], taste[row], pair[row]), position[row]
        )
    for request in range(len(offsets) - 1):
        slate = slice(offsets[request], offsets[request + 1])
        click_probabilities(laws, weights[slate], given_click, out[slate])
