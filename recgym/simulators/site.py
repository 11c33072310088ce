"""A whole site on one clock."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from recgym.compiled import MIN_ROWS_PER_THREAD, kernel, spread
from recgym.errors import RecgymError
from recgym.features.articles import SHOWN, TICK, TICKS_PER_DAY, new_counters
from recgym.features.columns import Observations
from recgym.features.readers import activeness_at
from recgym.simulators import engine
from recgym.simulators.editor import Editor, Rulebook
from recgym.simulators.engine import Crowd, Slates
from recgym.simulators.incumbent import private_scores
from recgym.simulators.news import News, refresh_stories
from recgym.simulators.randomness import seed_key
from recgym.simulators.timed_events import TimedEvent, draw_waves, redraw_tastes
from recgym.simulators.visits import from_rhythm_times, to_rhythm_time

if TYPE_CHECKING:
    from recgym.simulators.draws import Draw
    from recgym.simulators.parameters import Parameters

MAX_READERS = 2_000_000


class Site:
    """Serves each tick in rounds, a round holding one request from every reader who has one due.

    Counters are frozen within a tick, so how a round is cut into batches changes nothing.
    """

    def __init__(
        self,
        draw: Draw,
        *,
        readers: int,
        num_candidates: int,
        batch_size: int,
        start: float,
        end: float,
        seed: int,
        threads: int | None = None,
        rulebook: Rulebook | None = None,
        events: Sequence[TimedEvent] = (),
    ) -> None:
        assert start >= draw.world.start
        background = draw.background(start, end, events)
        self.timeline, self.end, self.threads = background.timeline, end, threads
        arrivals = np.append(
            _draw_arrivals(draw.parameters, readers, start, end, seed),
            draw_waves(events, readers, start, end, seed),
        )
        self.crowd = engine.new_crowd(
            draw.laws, draw.population, readers + len(arrivals), batch_size, num_candidates
        )
        self.first_member = engine.enrol_site(self.crowd, seed_key(seed), start, arrivals)
        self.editor = Editor(rulebook, len(self.crowd.minds)) if rulebook else None
        self._shifts = sorted(
            (event.first_tick(start), event.taste_shift.redrawn)
            for event in events
            if event.taste_shift and event.taste_shift.redrawn
        )
        self.waiting = self._round = self._served = np.zeros(0, np.int64)
        self._all_news = self._news = background.news(num_candidates)
        self._counters = new_counters(len(self.timeline.born), background.tally)
        # No feature looks back more than a day, so the site's own copy of the tally starts there.
        first_tick = max(0, int(start // TICK) - TICKS_PER_DAY - self.timeline.first_tick)
        last_tick = math.ceil(end / TICK) - self.timeline.first_tick
        self._first_row, last_row = self.timeline.offsets[[first_tick, last_tick]]
        self._tally = background.tally[self._first_row : last_row].copy()
        articles, shown = self._tally["article"], self._tally["counts"][:, SHOWN]
        self.logged_showings = np.bincount(articles, shown, len(self.timeline.born))
        self._tick_rows = slice(0)
        self.time = start
        """When the current tick began; `end` once every request has been served."""
        self._find_waiting()

    def present(self, out: Observations) -> None:
        """Write the observations of the readers in `waiting`."""
        arguments = self.crowd, self._news, self.waiting, out
        spread(_present, len(self.waiting), self.threads, *arguments)
        if self.editor:
            rows = np.arange(len(self.waiting))
            self.editor.offer(self.crowd, self._news, self.waiting, rows, out)

    def serve(self, actions: np.ndarray, are_scores: bool, slates: Slates) -> None:
        """Answer the waiting requests, and move on to the next batch."""
        if self.editor:
            picks = self.editor.arrange(self.crowd, self._news, self.waiting, actions, are_scores)
            actions, are_scores = picks, False
        arguments = self.crowd, self._news, self.waiting, actions, are_scores, slates
        spread(_serve, len(self.waiting), self.threads, *arguments)
        if self.editor:
            self.editor.record(self.crowd, self.waiting, slates)
        _count(self._tally[self._tick_rows], self.crowd.drawn, slates, len(self.waiting))
        self._find_waiting()

    def request_times(self) -> np.ndarray:
        return self._next_times[self.waiting]

    def true_utilities(self) -> np.ndarray:
        batch_size, places = self.crowd.drawn.shape
        utilities = np.full((batch_size, places - 1), -np.inf)
        engine.true_utilities(self.crowd, self._news, self.waiting, utilities)
        return utilities

    def private_scores(self, candidates: np.ndarray) -> np.ndarray:
        return private_scores(self.crowd, self._news, self.waiting, candidates)

    def activeness(self) -> np.ndarray:
        """Every reader's activeness score now, given that they have not been back yet."""
        scores = np.empty(len(self.crowd.profiles))
        _activeness(self.crowd.profiles, self.time, scores)
        return scores

    @property
    def _next_times(self) -> np.ndarray:
        return self.crowd.minds["time"]

    def _find_waiting(self) -> None:
        if not len(self._round):
            tick_end = min(self.end, (self.time // TICK + 1) * TICK)
            self._served = self._served[self._next_times[self._served] < tick_end]
            if not len(self._served):
                self._open_next_tick()
            self._round = self._served
        batch_size = len(self.crowd.drawn)
        self.waiting, self._round = self._round[:batch_size], self._round[batch_size:]

    def _open_next_tick(self) -> None:
        earliest = self._next_times.min()
        if earliest >= self.end:
            self.time = self.end
            return
        tick, news = int(earliest // TICK), self._all_news
        self.time = max(self.time, float(tick * TICK))
        while self._shifts and self._shifts[0][0] <= tick:
            first_tick, share = self._shifts.pop(0)
            population = redraw_tastes(self.crowd.population, share, first_tick)
            self.crowd = self.crowd._replace(population=population)
        start, stop = news.offsets[tick - news.first_tick :][:2]
        stories = news.stories[start:stop].copy()
        refresh_stories(stories, self._counters, self._tally, self.timeline.born, tick)
        rest = news.lottery[start:stop], news.backstories[start:stop], news.traits
        self._news = News(tick, np.array([0, stop - start]), stories, *rest)
        self._tick_rows = slice(start - self._first_row, stop - self._first_row)
        self._served = np.flatnonzero(self._next_times < min(self.end, (tick + 1) * TICK))


def count_newcomers(
    parameters: Parameters,
    readers: int,
    start: float,
    end: float,
    events: Sequence[TimedEvent] = (),
) -> float:
    """How many are expected to join a site. Too large a site is refused."""
    rhythm = parameters.rhythm
    days = to_rhythm_time(rhythm, end) - to_rhythm_time(rhythm, start)
    expected = parameters.new_readers * readers * days
    expected += sum(event.new_readers.size(readers) for event in events if event.new_readers)
    if readers + expected > MAX_READERS:
        raise RecgymError(
            f"With its {expected:,.0f} newcomers, the site would pass the limit of "
            f"{MAX_READERS:,} readers. Use fewer readers or days."
        )
    return expected


def _draw_arrivals(
    parameters: Parameters, readers: int, start: float, end: float, seed: int
) -> np.ndarray:
    """A Poisson process in rhythm time. A longer run begins with a shorter one's newcomers."""
    expected, rhythm = count_newcomers(parameters, readers, start, end), parameters.rhythm
    if expected == 0:
        return np.zeros(0)
    waits = np.random.default_rng(seed).exponential(size=int(expected + 8 * expected**0.5 + 20))
    days = to_rhythm_time(rhythm, start) + waits.cumsum() / (parameters.new_readers * readers)
    times = from_rhythm_times(rhythm, days)
    return times[times < end]


@kernel
def _present(
    first: int, stop: int, crowd: Crowd, news: News, readers: np.ndarray, out: Observations
) -> None:
    for row in range(first, stop):
        engine.present(crowd, news, readers[row], out, row)


@kernel
def _serve(
    first: int,
    stop: int,
    crowd: Crowd,
    news: News,
    readers: np.ndarray,
    actions: np.ndarray,
    are_scores: bool,
    slates: Slates,
) -> None:
    scratch = crowd.scratch[first // MIN_ROWS_PER_THREAD]
    for row in range(first, stop):
        count = crowd.minds[readers[row]].candidates
        engine.choose_slate(actions[row], are_scores, count, scratch, slates.places[row])
        engine.respond(crowd, news, readers[row], slates, row, scratch)


@kernel
def _count(tally: np.ndarray, drawn: np.ndarray, slates: Slates, rows: int) -> None:
    for row in range(rows):
        engine.count_slate(tally, drawn[row], slates, row)


@kernel
def _activeness(profiles: np.ndarray, time: float, out: np.ndarray) -> None:
    for reader in range(len(profiles)):
        profile = profiles[reader]
        out[reader] = activeness_at(profile, max(time, profile.last_time))
