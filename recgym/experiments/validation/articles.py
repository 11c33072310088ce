"""How well the articles that simulated readers click match the real ones.

The baseline spreads the real clicks evenly over the articles that were live.
"""

import numpy as np
import pandas as pd

from recgym.config import HOUR
from recgym.experiments.validation.figures import (
    BASELINE,
    EARLIER,
    REAL,
    SIMULATED,
    Figure,
    compare,
    cumulative,
    kolmogorov_smirnov,
)
from recgym.experiments.validation.held_out import HeldOut, clicks_of
from recgym.features.articles import TICK
from recgym.features.events import Events
from recgym.simulators.fitting.visits import MIN_CASES


def check_articles(days: HeldOut, rng: np.random.Generator) -> dict[str, Figure]:
    events, window, live = days.events, days.window, days.live
    real = _aged(clicks_of(events), events)
    draws = [_aged(clicks_of(draw), draw) for draw in days.draws]
    clicks = {REAL: real[window.holds(real["time"])], SIMULATED: draws[0]}
    time = clicks[REAL]["time"].to_numpy()
    tick = (time // TICK - live.first_tick).astype(int).clip(0, len(live.offsets) - 2)
    rows = rng.integers(live.offsets[tick], live.offsets[tick + 1])
    clicks[BASELINE] = _aged(pd.DataFrame({"time": time, "article": live.article[rows]}), events)
    if earlier := window.earlier(events.time):
        clicks[EARLIER] = real[earlier.holds(real["time"])]
    ages = {source: rows["hours"].to_numpy() for source, rows in clicks.items()}
    ages[SIMULATED] = np.concatenate([draw["hours"] for draw in draws])
    # A larger sample reaches further into the tail, so all are cut to one size.
    enough = {source: rows for source, rows in clicks.items() if len(rows) >= MIN_CASES}
    size = min(map(len, enough.values()))
    ranks = {
        source: _ranks(rng.choice(rows["article"], size, replace=False))
        for source, rows in enough.items()
    }
    return {
        "article_age_ks": compare(ages, kolmogorov_smirnov, cumulative, "clicks"),
        "popularity_ks": compare(ranks, kolmogorov_smirnov, cumulative, "clicks"),
    }


def _aged(clicks: pd.DataFrame, events: Events) -> pd.DataFrame:
    return clicks.assign(hours=(clicks["time"] - events.born[clicks["article"]]) / HOUR)


def _ranks(articles: np.ndarray) -> np.ndarray:
    """For each click, its article's rank by clicks."""
    counts = np.sort(np.unique(articles, return_counts=True)[1])[::-1]
    return np.repeat(np.arange(1, len(counts) + 1), counts)
