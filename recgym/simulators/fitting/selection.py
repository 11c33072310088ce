"""Fit which articles a policy showed, given what their order said of its scores.

An article may be seldom shown because it was seldom a candidate, or because the policy disliked it.
A favourite always wins its place, so its showings count how often it was a candidate. For the rest,
each explanation gets the share that its prior and the order leave open. The weights of the pair
features are fitted too, since order says nothing of a rule such as never showing what was read.
"""

import numpy as np
from scipy import sparse

from recgym.compiled import kernel
from recgym.features.columns import PAIR_WIDTH
from recgym.features.events import Events
from recgym.simulators.fitting.effects import Curvatures, Effects, Model, Tables
from recgym.simulators.fitting.rerun import Rerun, Scores, Served
from recgym.simulators.fitting.spells import Spells
from recgym.simulators.news import Timeline, offer_chances
from recgym.simulators.parameters import REFERENCE_CANDIDATES

_SELDOM_SHOWN = 0.05  # of the times that it is a candidate
_LEAST_ELASTICITY = 0.05
_LARGEST_STEP = 3.0  # in a score, within one round


class Selection:
    def __init__(
        self,
        events: Events,
        served: Served,
        timeline: Timeline,
        spells: Spells,
        infers_candidates: bool,
        rng: np.random.Generator,
    ) -> None:
        self._rerun, self._offsets = Rerun(events, served, timeline, rng), timeline.offsets
        self._spells, self._spell = spells, spells.of(timeline.ticks, timeline.article)
        self._showings = np.bincount(self._spell[served.story], minlength=len(spells))
        self._if_candidate, self._slope = np.zeros((2, len(spells)))
        self._odds: dict[str, Effects] = {}
        if infers_candidates:
            by_age, self._age = spells.age_curve(3.0, 0.5)
            self._odds = {"own": spells.own_curves(0.3, 0.1), "age": by_age}
        self.chances = offer_chances(timeline.to_news(REFERENCE_CANDIDATES)).astype(float)
        """(the timeline's rows,) of being a candidate."""
        self.pair_weights = np.zeros(PAIR_WIDTH)
        self.opinions = np.zeros(len(spells))
        """Both are to be added to the scores' own."""
        self.log_rivals = 0.0

    def improve(
        self, scores: Scores, leeway: Effects | None, rounds: int, averaged: int = 1
    ) -> None:
        """`leeway` is the prior of `opinions`, if they may move. The last rounds are `averaged`,
        since each draws other candidates."""
        for number in range(rounds):
            gain = 1 / max(1, number + 1 - rounds + averaged)
            own = scores._replace(
                story=scores.story + self.opinions.astype(np.float32)[self._spell],
                pair_weights=scores.pair_weights + self.pair_weights,
            )
            showings, self.log_rivals = self._rerun.run(own, self.chances)
            lack = self._rerun.logged_pair_sums - showings.pair_sums
            step = np.linalg.solve(showings.pair_slope + np.eye(PAIR_WIDTH), lack)
            self.pair_weights += gain * step.clip(-_LARGEST_STEP, _LARGEST_STEP)
            if self._odds or leeway:
                known = 1 if self._odds else self.chances
                self._if_candidate = self._by_spell(known * showings.if_candidate)
                self._slope = self._by_spell(known * showings.slope)
                self._fit_counts(leeway, gain)

    def _by_spell(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self._spell, values, len(self._spells))

    def _fit_counts(self, leeway: Effects | None, gain: float) -> None:
        """Each spell's showings are Poisson around the rerun's, and log-linear in the effects."""
        effects, design = {}, {}
        if self._odds:  # one that was shown could be, whatever the rerun found
            self._if_candidate = np.maximum(self._if_candidate, self._showings)
            effects["own"], design["own"] = self._odds["own"], self._spells.identity()
        self._offset = np.log(np.maximum(self._if_candidate, 0.01 * self._showings) + 1e-30)
        if leeway:
            elasticity = (self._slope / (self._if_candidate + 1e-30)).clip(_LEAST_ELASTICITY)
            effects["opinions"], design["opinions"] = leeway, sparse.diags_array(elasticity)
            leeway.values = self.opinions.copy()
            self._offset -= elasticity * self.opinions
        if self._odds:
            effects["age"], design["age"] = self._odds["age"], self._age
            self._offset += self._odds["own"].variances / 2
        Model(effects, {"spell": design}, self).improve(5)
        if leeway:
            step = (leeway.values - self.opinions).clip(-_LARGEST_STEP, _LARGEST_STEP)
            self.opinions += gain * step
        if self._odds:
            own, by_age = self._odds.values()
            guess = np.exp(own.values + own.variances / 2 + self._age @ by_age.values)
            # Articles that were never shown are missing. Those that hardly ever were, in their
            # whole lives, are most like them and stand in for them.
            article = self._spells.article
            shown, asked = (
                np.bincount(article, guess * own)
                for own in (self._if_candidate, self._by_spell(self._rerun.requests))
            )
            slack = (1 + (shown + 1e-3) / (asked + 5e-3) / _SELDOM_SHOWN) ** -2
            chances = np.empty(len(self._spell))
            _fill_up(self._offsets, guess[self._spell], slack[article][self._spell], chances)
            self.chances += gain * (chances - self.chances)

    def evaluate(self, tables: Tables) -> tuple[float, Tables]:
        self._expected = np.exp((tables["spell"] + self._offset).clip(max=30))
        fit = self._showings @ tables["spell"] - self._expected.sum()
        return fit, {"spell": self._showings - self._expected}

    def curvatures(self) -> Curvatures:
        return {"spell": self._expected}


@kernel
def _fill_up(offsets: np.ndarray, guess: np.ndarray, slack: np.ndarray, out: np.ndarray) -> None:
    """Make each tick's chances add up to the number of candidates, moving each by its slack."""
    for tick in range(len(offsets) - 1):
        start, stop = offsets[tick], offsets[tick + 1]
        wanted, push = min(REFERENCE_CANDIDATES, stop - start), 0.0
        for _ in range(30):
            total, slope = 0.0, 1e-9
            for row in range(start, stop):
                raised = 1 + push * slack[row] if push > 0 else 1 / (1 - push * slack[row])
                out[row] = min(1.0, guess[row] * raised)
                total += out[row]
                slope += (out[row] < 1) * guess[row] * slack[row] * min(1.0, raised) ** 2
            if abs(total - wanted) < 0.01:
                break
            push += (wanted - total) / slope
