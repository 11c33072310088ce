"""The engine's click probabilities for a log's impressions."""

import numpy as np
import pandas as pd

from recgym.compiled import kernel
from recgym.errors import RecgymError
from recgym.features.articles import TICK
from recgym.features.events import Events, encode
from recgym.features.replay import replay, shown_in
from recgym.logs import Log
from recgym.simulators.appeal import compute_appeal
from recgym.simulators.choice import click_probabilities, utility, weight
from recgym.simulators.traffic import to_plain_table
from recgym.simulators.world import Simulator


def predict(world: Simulator, log: Log, given_click: bool) -> pd.DataFrame:
    whole, is_asked = _with_fitted_requests(world, log)
    events = encode(whole, world.topics)
    if world.appeal_network is None:
        events, appeal, taste = _look_up_truth(world, events)
    else:
        pairs = events.ticks[is_asked], events.article[is_asked]
        appeal = compute_appeal(world.appeal_network, events, *pairs)
        taste = np.zeros_like(appeal)
    queries = shown_in(events, np.flatnonzero(is_asked[events.offsets[:-1]]))
    observed, _ = replay(events, queries)
    weights, probability = np.empty((2, len(appeal)))
    terms = appeal, taste, observed.pair, events.position[is_asked]
    _predict(world.parameters.to_laws(), queries.offsets, *terms, given_click, weights, probability)
    return log.impressions[["request_id", "item_id"]].assign(probability=probability)


def _with_fitted_requests(world: Simulator, log: Log) -> tuple[Log, np.ndarray]:
    """The log plus the world's own requests that it lacks, and which rows are the log's."""
    if world.events is None:
        return log, np.ones(len(log.impressions), bool)
    as_text = {"user_id": "str", "item_id": "str"}
    asked = log.impressions.astype(as_text).assign(is_asked=True)
    asked["request_id"] = -1 - pd.factorize(asked["request_id"])[0]
    known = to_plain_table(world.events, world.topics).astype(as_text).assign(is_asked=False)
    articles = pd.concat(
        [known.drop_duplicates("item_id"), log.articles.astype({"item_id": "str"})]
    )
    articles = articles.filter(["item_id", "topic", "published"]).groupby("item_id").first()
    moments = [pd.MultiIndex.from_frame(table[["user_id", "time"]]) for table in (known, asked)]
    lacking = known[~moments[0].isin(moments[1].unique())]
    rows = pd.concat([lacking, asked]).sort_values("time", kind="stable", ignore_index=True)
    rows["position"] = rows["position"].fillna(0)
    return Log(rows, articles.reset_index()), rows["is_asked"].to_numpy()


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
