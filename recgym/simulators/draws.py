"""One site that a world allows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from recgym.config import DAY
from recgym.features.articles import TICK
from recgym.simulators.background import Background, simulate_background
from recgym.simulators.life_cycles import continue_news
from recgym.simulators.news import Timeline
from recgym.simulators.posterior import draw_appeal, draw_parameters, draw_tastes
from recgym.simulators.randomness import derive, seed_key
from recgym.simulators.timed_events import TimedEvent, change_news, changes_news

if TYPE_CHECKING:
    from recgym.simulators.world import Simulator

DYNAMICS_VERSION = 2
"""It rises with every change that can move an environment's results."""
FIXED_SEED = 2**62  # for whatever has no seed; no run is likely to share it
_LEAD = 2 * DAY  # a day for the background's readers to settle, and one for the counters to fill
_TRUTH, _BACKGROUND = -201, -202  # random streams, apart from those of a site's readers
_FIXED_BACKGROUND = -1


class Draw:
    """The `parameters`, the `population` and the news of one seed, with nothing left uncertain.

    The seed None stands for the world's fixed draw, in which a synthetic world has its own news.
    """

    def __init__(self, world: Simulator, seed: int | None) -> None:
        self.world = replace(world)  # without its cache, which holds this
        self.seed, self._number = seed, FIXED_SEED if seed is None else seed
        self._key = derive(seed_key(self._number), _TRUTH)
        self.parameters = draw_parameters(world.parameters, world.posterior, self._key)
        self.population = draw_tastes(world.population, self._key)
        self._latest: dict[bool, tuple[Any, Background]] = {}  # without events, and with

    @property
    def laws(self) -> np.ndarray:
        return replace(self.world, parameters=self.parameters).laws

    @cached_property
    def timeline(self) -> Timeline:
        """For as long as the world's own."""
        return self.news(self.world.start, self.world.end)

    def news(self, start: float, end: float, events: Sequence[TimedEvent] = ()) -> Timeline:
        """For a site that is open from `start` to `end`, and on which these events happen."""
        world, end_tick = self.world, math.ceil(end / TICK)
        world.check_reach(end)
        if world.newsroom and self.seed is not None:
            timeline = world.newsroom.redraw(world.timeline, world.today, end_tick, self.seed)
        else:
            timeline = continue_news(world.timeline, end_tick, self._number)
        if later := np.float32(world.parameters.later_appeal):
            is_later = timeline.ticks >= world.timeline.end_tick
            timeline = replace(timeline, appeal=timeline.appeal + later * is_later)
        # Only now, so that a copy of an article has a truth of its own.
        timeline = draw_appeal(timeline.between(self._first_tick(start), end_tick), self._key)
        events = [event for event in events if changes_news(event)]
        return change_news(world, timeline, events, start) if events else timeline

    def background(self, start: float, end: float, events: Sequence[TimedEvent] = ()) -> Background:
        """The rest of that site's traffic. It may go on past `end`, which changes none before."""
        events = [event for event in events if changes_news(event)]
        key = (events, start, end) if events else self._first_tick(start)
        known_key, known = self._latest.get(bool(events), (None, None))
        if known is None or known_key != key or known.timeline.end_tick * TICK < end:
            luck = _FIXED_BACKGROUND if self.seed is None else derive(self._key, _BACKGROUND)
            readers, timeline = self.parameters.background_readers, self.news(start, end, events)
            known = simulate_background(self.laws, self.population, readers, timeline, luck)
            self._latest[bool(events)] = key, known
        return known

    def _first_tick(self, start: float) -> int:
        return int(max(self.world.start, start - _LEAD) // TICK)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_latest": {}}

    def __repr__(self) -> str:
        return f"<Draw {self.seed} of {self.world.name!r}>"
