"""Fit a world again: to a resampled log, or to the start of its log so as to check it."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from recgym.errors import RecgymError
from recgym.experiments.assumptions import assumed_in
from recgym.features.events import format_time, to_datetimes
from recgym.logs import Log, read_log
from recgym.simulators import Simulator

HELD_OUT = 0.2  # of the requests


def log_within(world: Simulator) -> Log | None:
    """The log that a saved world holds. It lacks any propensities, titles and reading histories."""
    if (events := world.events) is None:
        return None
    request = np.repeat(np.arange(len(events.time)), events.sizes)
    columns: dict[str, Any] = {
        "request_id": request,
        "user_id": pd.Categorical.from_codes(events.reader[request], events.user_ids),
        "item_id": pd.Categorical.from_codes(events.article, events.item_ids),
        "time": to_datetimes(events.time[request]),
        "published": to_datetimes(events.born[events.article]),
    }
    if not events.clicked.all():
        columns["clicked"] = events.clicked
    if events.position.all():
        columns["position"] = events.position
    if events.read_time.any():
        columns["read_time"] = np.where(events.read_time > 0, events.read_time, np.nan)
    if world.topics and world.trait_model and not len(world.trait_model.centroids):
        columns["topic"] = pd.Categorical.from_codes(events.topic[events.article] - 1, world.topics)
    return replace(read_log(pd.DataFrame(columns)), name=world.name, timezone=world.timezone)


def resample(log: Log, seed: int) -> Log:
    """As many readers as the log has, drawn with replacement, each with all their rows."""
    readers = pd.Index(log.impressions["user_id"].unique()).astype("str")
    draws = np.random.default_rng(seed).integers(len(readers), size=len(readers))
    copies = np.bincount(draws, minlength=len(readers))

    def draw(rows: pd.DataFrame) -> pd.DataFrame:
        codes, ids = pd.factorize(rows["user_id"])
        places = readers.get_indexer(ids := ids.astype("str"))
        wanted = np.where(places < 0, 1, copies[places])[codes]
        picked = [np.flatnonzero(wanted > copy) for copy in range(wanted.max(initial=1))]
        row, copy = np.concatenate(picked), np.repeat(range(len(picked)), list(map(len, picked)))
        names = [f"{name}#{number}" for number in range(len(picked)) for name in ids]
        drawn = rows.iloc[row].assign(
            user_id=pd.Categorical.from_codes(
                copy * len(ids) + codes[row], names
            ).remove_unused_categories()
        )
        if "request_id" in rows:
            drawn["request_id"] = pd.factorize(rows["request_id"])[0][row] * len(picked) + copy
        return drawn.sort_values("time", kind="stable", ignore_index=True)

    reads = None if log.reads is None else draw(log.reads)
    return replace(log, impressions=draw(log.impressions), reads=reads)


def fit_like(world: Simulator, log: Log, titles: str | None, seed: int) -> Simulator:
    """A world of another log, with this one's assumptions."""
    from recgym.simulators.fitting import fit  # it brings torch

    values = world.parameters.model_dump()
    derived = ("base_utility", "leave_after_skip") if world.parameters.click_share else ()
    assume = {name: values[name] for name in assumed_in(world) if name in values}
    assume = {name: assume[name] for name in assume if name not in derived}
    return fit(log, seed=seed, assume=assume, titles=titles)


def check_on_last_days(world: Simulator, log: Log, titles: str | None) -> dict[str, Any]:
    """The `checks`, `errors` and `findings` of a world fitted likewise to the start of the log."""
    from recgym.experiments.validation import validate

    assert world.events is not None
    times = world.events.time
    if world.habits_from_reads and log.reads is not None:  # visits can be checked only within them
        times = times[times <= max(log.reads["until"].max().timestamp(), np.quantile(times, 0.4))]
    cut = format_time(float(np.quantile(times, 1 - HELD_OUT)))
    try:
        earlier = fit_like(world, log.before(cut), titles, 0)
        validate(earlier, log, progress=False)
    except RecgymError as error:
        lack = f"It could not be checked against later days: {error}"
        return {"checks": {}, "errors": {}, "findings": [lack]}
    opening = f"To measure its error, it was fitted again to the log before {cut}."
    findings = [opening, *earlier.findings]
    return {"checks": earlier.checks, "errors": earlier.errors, "findings": findings}
