"""A generator's readers and a desk, served hour by hour."""

from copy import deepcopy
from dataclasses import dataclass, replace
from types import ModuleType

import numpy as np
from desk import ENTRIES, KEEPS_JOURNAL, KEEPS_SHOWN, RULES_IN_USE, Desk

from recgym.config import HOUR
from recgym.features.articles import TICK

_HOUR_TICKS = HOUR // TICK


@dataclass
class Traffic:
    generator: ModuleType
    news: tuple
    crowd: tuple
    desk: Desk
    tick: int

    def serve(self, end_tick, rankers, learner=None, keep=False):
        """Serve until `end_tick`, and count the desk's totals from now.

        Args:
            rankers: By the desk's rule numbers.
            learner: Learns from every request, whoever served it.
            keep: Return the requests.
        """
        desk, hours = self.desk, []
        desk.expected_clicks[:] = desk.requests[:] = 0
        desk.switches[KEEPS_SHOWN] = learner is not None
        desk.switches[KEEPS_JOURNAL] = keep or learner is not None
        desk.switches[RULES_IN_USE] = len(rankers)
        for tick in range(self.tick, end_tick, _HOUR_TICKS):
            for index, ranker in enumerate(rankers):
                desk.rules[index] = ranker.rule(tick)
            desk.switches[ENTRIES], self.tick = 0, tick + _HOUR_TICKS
            self.generator.serve(self.news, self.crowd, desk, tick, self.tick)
            requests = desk.journal[: desk.switches[ENTRIES]]
            if learner:
                learner.learn(requests, desk.shown, float(self.tick * TICK))
            if keep:
                hours.append(requests.copy())
        return np.concatenate(hours) if keep else None

    def copy(self, rng=None):
        """The same readers from here on, with the same luck unless `rng` gives them another."""
        shared = self.desk.catalogue, self.desk.journal, self.desk.shown  # constant, or scratch
        crowd, desk = deepcopy((self.crowd, self.desk), {id(part): part for part in shared})
        if rng:
            self.generator.rekey(crowd, rng)
        return replace(self, crowd=crowd, desk=desk)
