"""The days after a fit: as logged, and as the world lives them with no help from real readers."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from recgym.config import DAY, HOUR
from recgym.errors import RecgymError
from recgym.features.articles import TICK
from recgym.features.events import Events, format_time, rows_of
from recgym.logs import Log
from recgym.simulators import Simulator
from recgym.simulators.fitting.articles import appraise
from recgym.simulators.fitting.checks import MIN_CLICKS
from recgym.simulators.fitting.exposure import find_live
from recgym.simulators.fitting.period import main_span
from recgym.simulators.fitting.propensities import availability
from recgym.simulators.prediction import gather_evidence
from recgym.simulators.traffic import record_traffic, to_plain_table
from recgym.simulators.visits import WEEK

HELD_OUT_INPUTS = (
    "The simulation takes from the held-out days only the articles: when each was live, its "
    "exposure, its chance of a bounce, and its appeal, traits and topic as worked out from its "
    "logged events up to that moment. Readers, visits, slates and clicks run freely from the end "
    "of the fit."
)


class Window(NamedTuple):
    start: float
    end: float

    def holds(self, times: np.ndarray) -> np.ndarray:
        return (self.start <= times) & (times < self.end)

    def earlier(self, logged: np.ndarray) -> "Window | None":
        """The same weekdays a week before; or else the same hours on the latest days before.

        They must hold no silence among the `logged` times that these days could not have had.
        """
        length = self.end - self.start
        for shift in (WEEK, np.ceil(length / DAY) * DAY):
            window = Window(self.start - shift, self.end - shift)
            if window._silence(logged) <= min(
                max(0.1 * length, 2 * self._silence(logged)), length / 2
            ):
                return window
        return None

    def _silence(self, times: np.ndarray) -> float:
        inside = np.sort(times[self.holds(times)])
        return float(np.diff(inside, prepend=self.start, append=self.end).max())

    def __str__(self) -> str:
        return f"{format_time(self.start, 'm')} to {format_time(self.end, 'm')}"


class HeldOut:
    """Articles and readers have the indices of `events`, in the real days and the simulated."""

    def __init__(self, world: Simulator, log: Log, rng: np.random.Generator) -> None:
        assert world.appeal_network is not None
        self.world, self.log = world, log
        members, seed = len(world.population), int(rng.integers(2**62))
        self.evidence, asked = gather_evidence(world, log)
        self.events = events = self.evidence.events
        self.window = _find_window(world, log, self)

        weights = None
        if "candidates" in world.fitted and not world.is_click_only:
            weights = _availability_of_all(log, self, asked)
        known = events.before(self.window.end)
        known = known.only_clicks() if world.is_click_only else known
        rows = None if weights is None else weights[: len(known.article)]
        self.timeline = appraise(
            find_live(known, rows, rng), self.evidence, world.appeal_network, rng
        )
        self.window = self.window._replace(
            start=max(self.window.start, self.timeline.first_tick * TICK)
        )
        # A day's lead fills the counters.
        first_tick = max(self.timeline.first_tick, int((self.window.start - DAY) // TICK))
        later = replace(world, timeline=self.timeline.between(first_tick, self.timeline.end_tick))
        self._traffic = record_traffic(later, members, *self.window, seed)

        simulated = self._traffic.events
        # Newcomers are numbered after all the log's readers.
        readers = len(events.user_ids) + np.arange(len(simulated.user_ids)) - members
        readers[:members] = world.population["reader"][simulated.user_ids[:members] % members]
        new_ids = [f"simulated-{number}" for number in range(len(readers) - members)]
        self.simulated = replace(
            simulated,
            reader=readers[simulated.reader].astype(np.int32),
            user_ids=np.append(events.user_ids, np.array(new_ids, object)),
            item_ids=events.item_ids,
        )

    def simulated_log(self) -> pd.DataFrame:
        """In the plain schema, with the log's own ids. Newcomers get ids of their own."""
        table = to_plain_table(self._traffic._replace(events=self.simulated), self.world.topics)
        for name, ids in (
            ("user_id", self.simulated.user_ids),
            ("item_id", self.events.item_ids[1:]),
        ):
            if self.log.impressions[name].dtype.kind == "i":
                table[name] = _as_numbers(table[name], ids)
        return table


def clicks_of(events: Events) -> pd.DataFrame:
    return pd.DataFrame(events.each_click()).assign(clicks=1)


def _as_numbers(column: pd.Series, ids: np.ndarray) -> pd.Series:
    is_real = ~pd.Index(ids, dtype="str").str.startswith("simulated-")
    numbers = np.zeros(len(ids), np.int64)
    try:
        numbers[is_real] = ids[is_real].astype(np.int64)
    except (ValueError, OverflowError):  # the fitted part of the log had other ids too
        return column
    numbers[~is_real] = numbers.max() + 1 + np.arange((~is_real).sum())
    return pd.Series(numbers[pd.Index(ids, dtype=object).get_indexer(column)])


def _find_window(world: Simulator, log: Log, days: HeldOut) -> Window:
    assert world.events is not None
    events, cannot = days.events, f"'{world.name}' cannot be validated on {log.name}"
    is_later = events.time >= world.today
    if not is_later.any():
        raise RecgymError(
            f"{cannot}: the log has nothing after {format_time(world.today, 'm')}, where the fit "
            "ends. Fit with --until, and so leave some days out."
        )
    first, last = main_span(events.time[is_later])
    start = world.today if first - world.today < 6 * HOUR else first // TICK * TICK
    last = events.time[events.time < min(last + 1e-3, start + WEEK)][-1]
    window = Window(start, min(last + 1e-3, (last // TICK + 1) * TICK))
    held = events.select(np.flatnonzero(window.holds(events.time)))
    if window.end - window.start < HOUR or held.clicks.sum() < MIN_CLICKS:
        raise RecgymError(
            f"{cannot}: after the fit it has {held.clicks.sum()} clicks, from {window}. An hour "
            f"and {MIN_CLICKS} clicks are the least that can be compared."
        )
    if held.reader.min() >= len(world.events.user_ids) and held.article.min() >= len(
        world.events.born
    ):
        raise RecgymError(f"{cannot}: they have no reader or article in common.")
    if held.clicked.all() and not world.is_click_only:
        raise RecgymError(f"{cannot}: it has clicks alone, unlike the fitted log.")
    return window


def _availability_of_all(log: Log, days: HeldOut, asked: np.ndarray) -> np.ndarray | None:
    """`availability`, with the mean weight for those rows of the fitted log that `log` lacks."""
    events = days.events
    if (own := availability(log, events.select(asked))) is None:
        return None
    weights = np.full(len(events.article), own.mean())
    weights[rows_of(events.offsets, asked)] = own
    return weights
