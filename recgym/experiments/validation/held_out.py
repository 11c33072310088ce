"""The days after a fit: as logged, and as the world lives them with no help from real readers."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from recgym.config import DAY, HOUR
from recgym.errors import RecgymError
from recgym.features.articles import TICK
from recgym.features.events import Events, format_time
from recgym.logs import Log
from recgym.simulators import Simulator
from recgym.simulators.fitting.checks import MIN_CLICKS
from recgym.simulators.fitting.exposure import find_live
from recgym.simulators.fitting.period import main_span
from recgym.simulators.prediction import gather_evidence
from recgym.simulators.traffic import Traffic, record_traffic, to_plain_table
from recgym.simulators.visits import WEEK

HELD_OUT_INPUTS = (
    "The simulation takes nothing from the held-out days but their dates. As in a run, the world "
    "draws its own news, and its readers, visits, slates and clicks run freely from the end of the "
    "fit."
)
_DRAWS = 3
_MADE_UP = "simulated-"  # before the ids of newcomers and of drawn articles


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
    """Readers have the indices of `events`, in the real days and the simulated."""

    def __init__(self, world: Simulator, log: Log, rng: np.random.Generator) -> None:
        self.world, self.log = world, log
        seeds = rng.integers(2**61, size=_DRAWS).tolist()
        self.evidence = gather_evidence(world, log)[0]
        self.events = self.evidence.events
        self.window = _find_window(world, log, self)
        known = self.events.before(self.window.end)
        self.live = find_live(known.only_clicks() if world.is_click_only else known, None, rng)
        """The articles that really were live. Only real rows are scored with it."""
        self._traffic = [self._simulate(seed) for seed in seeds]
        self.draws = [traffic.events for traffic in self._traffic]
        self.simulated = self.draws[0]

    def simulated_log(self) -> pd.DataFrame:
        """The first draw in the plain schema. What the fitted log had keeps its id."""
        table = to_plain_table(self._traffic[0], self.world.topics)
        for name, ids in ("user_id", self.events.user_ids), ("item_id", self.events.item_ids[1:]):
            if self.log.impressions[name].dtype.kind == "i":
                table[name] = _as_numbers(table[name], ids)
        return table

    def _simulate(self, seed: int) -> Traffic:
        world, members, real_ids = self.world, len(self.world.population), self.events.user_ids
        assert world.events is not None
        # Days that lie weeks ahead are lived as the same weekdays just after the fit.
        delay = (self.window.start - world.today) // WEEK * WEEK
        start, end = (time - delay for time in self.window)
        # Readers who had seen nothing yet would click more. A world that lacks the requests
        # without a click was calibrated on such readers.
        lead = 0 if world.parameters.click_share else min(DAY, start - world.start)
        traffic = record_traffic(world, members, start - lead, end, seed)
        first = int(traffic.events.time.searchsorted(start))
        traffic = Traffic(
            traffic.events.select(np.arange(first, len(traffic.events.time))),
            traffic.propensity[traffic.events.offsets[first] :],
        )
        own, fitted_ids = traffic.events, world.events.item_ids
        # Newcomers are numbered after all the log's readers.
        readers = len(real_ids) + np.arange(len(own.user_ids)) - members
        readers[:members] = world.population["reader"][own.user_ids[:members] % members]
        events = replace(
            own,
            time=own.time + delay,
            born=own.born + delay,
            topic_from=own.topic_from + delay,
            reader=readers[own.reader].astype(np.int32),
            user_ids=_with_made_up(real_ids, len(readers) - members),
            item_ids=_with_made_up(fitted_ids, len(own.born) - len(fitted_ids)),
        )
        return traffic._replace(events=events)


def clicks_of(events: Events) -> pd.DataFrame:
    return pd.DataFrame(events.each_click()).assign(clicks=1)


def _with_made_up(ids: np.ndarray, count: int) -> np.ndarray:
    return np.append(ids, np.array([f"{_MADE_UP}{number}" for number in range(count)], object))


def _as_numbers(column: pd.Series, real_ids: np.ndarray) -> pd.Series:
    """Made-up ids get the numbers after all the real ones."""
    codes, ids = pd.factorize(column)
    is_real = ~pd.Index(ids, dtype="str").str.startswith(_MADE_UP)
    numbers = np.zeros(len(ids), np.int64)
    try:
        numbers[is_real] = np.asarray(ids, object)[is_real].astype(np.int64)
        numbers[~is_real] = real_ids.astype(np.int64).max() + 1 + np.arange((~is_real).sum())
    except (ValueError, OverflowError):  # the fitted part of the log had other ids too
        return column
    return pd.Series(numbers[codes])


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
