"""Fit a policy's scores from the order within its slates."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from recgym.features.articles import TICK
from recgym.features.columns import NUM_TOPICS
from recgym.features.events import Events, offsets_of, rows_of
from recgym.features.replay import Queries, replay
from recgym.simulators.fitting.effects import Effects, one_hot
from recgym.simulators.fitting.order import OrderLikelihood
from recgym.simulators.fitting.regression import Regression
from recgym.simulators.fitting.rerun import Served
from recgym.simulators.fitting.spells import Spells
from recgym.simulators.parameters import LOGGED_POLICY_COLUMNS

MIN_ORDERED_SLATES = 500
_WEIGHT_SPREAD = 5.0
_MIN_REPEATS = 100


class Opinions(NamedTuple):
    """What a policy thinks beyond the observation. A leading axis of 2 is a mean and a variance."""

    article: np.ndarray  # (2, spells), beyond what an article's age and topic explain
    topic: np.ndarray  # (2, the log's readers, NUM_TOPICS)
    luck: np.ndarray  # (the log's rows,) the noise that each was shown with; 0 where not known
    persistence: float
    """The correlation of that noise between two showings of an article to a reader."""

    @classmethod
    def blank(cls, events: Events, spells: Spells) -> "Opinions":
        topic = np.zeros((2, len(events.user_ids), NUM_TOPICS), np.float32)
        return cls(np.zeros((2, len(spells))), topic, np.zeros(len(events.article), "f4"), 0.0)


def has_order(events: Events, requests: np.ndarray) -> bool:
    return bool(events.position.any() and (events.sizes[requests] > 1).sum() >= MIN_ORDERED_SLATES)


class Ranking:
    def __init__(
        self,
        events: Events,
        served: Served,
        spells: Spells,
        spell: np.ndarray,
        features: np.ndarray,
    ) -> None:
        """`spell` and `features` are by the timeline's row."""
        sizes, self._opinions = np.diff(served.offsets), Opinions.blank(events, spells)
        slates = np.flatnonzero(~served.is_random & (sizes > 1))
        rows, story = (own[rows_of(served.offsets, slates)] for own in (served.rows, served.story))
        queries = Queries(served.requests[slates], offsets_of(sizes[slates]), events.article[rows])
        observed, _ = replay(events, queries, with_counters=False)
        reader = queries.spread(events.reader).astype(np.int64)
        self._rows, self._pairs = rows, reader << 32 | queries.articles
        self._cells, cell = np.unique(reader * NUM_TOPICS + observed.topics, return_inverse=True)
        age_curve, age = spells.age_curve(1.0, 0.2)
        self._effects = {
            "targeting": Effects.independent(len(self._cells), 0.3),
            "own": spells.own_curves(0.5, 0.1),
            "age": age_curve,
            "topic": Effects.independent(NUM_TOPICS, 0.5, is_learned=False),
            "weights": Effects.weights(np.zeros(len(LOGGED_POLICY_COLUMNS)), _WEIGHT_SPREAD),
        }
        topic = one_hot(events.topics_at(spells.article, spells.tick * float(TICK)), NUM_TOPICS)
        self._by_spell = {"own": spells.identity(), "age": age, "topic": topic}
        self._has_topic = self._cells % NUM_TOPICS > 0
        self._likelihood = OrderLikelihood(queries.offsets)
        self._regression = Regression(
            self._likelihood,
            self._effects,
            (spell[story], self._by_spell),
            (cell, {"targeting": sparse.diags_array(self._has_topic * 1.0)}),
            np.hstack([features[story], observed.pair]),
        )

    def improve(self, rounds: tuple[int, ...], log_rivals: float) -> None:
        """`rounds` has the steps in each, after which the spreads are learned anew."""
        self._likelihood.log_rivals = log_rivals
        for steps in rounds:
            self._regression.model.improve(steps)

    @property
    def weights(self) -> np.ndarray:
        return self._effects["weights"].values

    def private_scores(self) -> np.ndarray:
        """(spells,)"""
        parts = [design @ self._effects[name].values for name, design in self._by_spell.items()]
        return np.sum(parts, axis=0)

    def leeway(self) -> Effects:
        """What the order leaves open about each spell's score."""
        return self._effects["own"].narrowed(self._regression.curvatures()["spell"])

    def opinions(self) -> Opinions:
        opinions, own, targeting = self._opinions, self._effects["own"], self._effects["targeting"]
        opinions.article[:] = own.values, own.variances
        opinions.topic[1, :, 1:] = targeting.spread**2
        variances = targeting.variances * self._has_topic
        opinions.topic.reshape(2, -1)[:, self._cells] = targeting.values, variances
        opinions.luck[self._rows] = self._likelihood.luck()
        return opinions

    def persistence(self) -> float:
        order, lateness = np.argsort(self._pairs, kind="stable"), self._likelihood.lateness()
        is_repeat = np.diff(self._pairs[order]) == 0
        earlier, later = lateness[order[:-1][is_repeat]], lateness[order[1:][is_repeat]]
        if len(earlier) < _MIN_REPEATS or not (earlier.std() and later.std()):
            return 0.0
        # Less two standard errors, so that chance does not pass for knowledge.
        return max(0.0, float(np.corrcoef(earlier, later)[0, 1] - 2 / len(earlier) ** 0.5))
