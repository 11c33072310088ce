"""A round's intervals: noise between seeds, the sampling of a log, and the doubt about a site."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from recgym.experiments.doubt import Pairing, doubt_of
from recgym.experiments.grounds import Grounds
from recgym.experiments.metrics import METRICS, base_of
from recgym.experiments.statistics import Contrast, Estimate, Z, contrast, estimate, sampling_margin
from recgym.experiments.vouching import find_obstacles, material_departures

if TYPE_CHECKING:
    from recgym.experiments.study import Round


class Intervals:
    def __init__(self, own: Round, grounds: Grounds) -> None:
        self._round, self._grounds = own, grounds
        self._by_seed, self._pairing = cache(own.by_seed), cache(self._pair)

    def level(self, metric: str, agent: str) -> Estimate:
        """An agent's own figure."""
        over_seeds = estimate(self._by_seed(metric)[agent])
        return over_seeds.widened(sampling_margin(self._sampling(metric, agent)))

    def contrast(self, metric: str, agent: str, baseline: str, comparisons: int) -> Contrast:
        table = self._by_seed(metric)
        pair = contrast(table, agent, baseline, comparisons)
        means = table[table[agent].notna() & table[baseline].notna()].mean()
        own, base = float(means[agent]), float(means[baseline])
        if base_of(metric) not in METRICS:  # it is scored on a log, and not simulated
            return self._with_sampling(pair, metric, base, comparisons)
        pairing = self._pairing(agent, baseline)
        doubt = Z * doubt_of(self._grounds, pairing, metric, pair.lift.mean)
        material = self.material(metric, agent, baseline)
        return pair._replace(
            difference=pair.difference.widened(doubt * own),
            lift=pair.lift.widened(doubt * (1 + pair.lift.mean)),
            obstacles=tuple(find_obstacles(self._grounds, metric, material, pairing.has_incumbent)),
        )

    def material(self, metric: str, agent: str, baseline: str) -> dict[str, str]:
        """The ways in which the two differ that bear on a metric: in words, by name."""
        pairing = self._pairing(agent, baseline)
        return material_departures(pairing.departures, metric, pairing.click_lift)

    def _with_sampling(
        self, pair: Contrast, metric: str, base: float, comparisons: int
    ) -> Contrast:
        own, theirs = (self._sampling(metric, name) for name in (pair.agent, pair.baseline))
        if len(own) != len(theirs):
            return pair
        of_ratio = (own - (1 + pair.lift.mean) * theirs) / (base or np.nan)
        return pair._replace(
            difference=pair.difference.widened(sampling_margin(own - theirs, comparisons)),
            lift=pair.lift.widened(sampling_margin(of_ratio, comparisons)),
        )

    def _sampling(self, metric: str, agent: str) -> np.ndarray:
        """(groups,) the mean over seeds."""
        outcomes = (own for (name, _), own in self._round.outcomes.items() if name == agent)
        rows = [own.sampling[metric] for own in outcomes if metric in own.sampling]
        return pd.DataFrame(rows).fillna(0).mean().to_numpy(float) if rows else np.zeros(0)

    def _pair(self, agent: str, baseline: str) -> Pairing:
        agents = self._round.agents
        own, theirs = (self._round.showings_of(name) for name in (agent, baseline))
        return Pairing(
            (own - theirs).mean().dropna().to_dict(),
            float(np.nan_to_num(contrast(self._by_seed("ctr"), agent, baseline, 1).lift.mean)),
            (agents[agent].type == "logged") != (agents[baseline].type == "logged"),
        )
