"""An article's appeal in the click model: its age's, its topic's, what hints foretell, its own."""

import math
from collections.abc import Mapping

import numpy as np

from recgym.features.articles import TICK
from recgym.features.columns import NUM_TOPICS
from recgym.features.events import Events
from recgym.simulators.evidence import Terms
from recgym.simulators.fitting.clicks import HELD
from recgym.simulators.fitting.cloning import Clone
from recgym.simulators.fitting.effects import Effects, one_hot
from recgym.simulators.fitting.spells import Spells
from recgym.simulators.news import Timeline

# Settled on sites whose truth is known: from the utility that private opinions foretell, to the
# share of its fitted weight that favour keeps.
_FORETOLD, _KEPT = (0.1, 0.3), (0.0, 0.7)
_LEAST_EARLY_SPREAD = 1.7  # in units in which the clone's noise has 1.28


class ArticleEffects:
    def __init__(self, events: Events, terms: Terms, clone: Clone, spells: Spells) -> None:
        timeline, articles = clone.timeline, terms.choices.queries.articles
        self.spell = spells.of(terms.ticks, articles)
        self._in_timeline = spells.of(timeline.ticks, timeline.article)
        ages = np.log1p(spells.hours(terms.ticks, articles))
        self.age = ages - ages.mean()
        self._story_age = np.log1p(spells.hours(timeline.ticks, timeline.article)) - ages.mean()
        self._article, self._opinion = spells.article, clone.opinions.article
        self._topic = events.topics_at(spells.article, spells.tick * float(TICK))
        totals = np.add.reduceat(timeline.exposure, timeline.offsets[:-1], dtype=np.float64)
        shares = timeline.exposure / np.repeat(totals, np.diff(timeline.offsets))
        self._knew_more = self._spread_before_clicks(terms) > _LEAST_EARLY_SPREAD
        age_curve, of_age = spells.age_curve(1.0, 0.1)
        self.effects = {
            "own": spells.own_curves(0.5, 0.08),
            "age": age_curve,
            "topic": Effects.independent(NUM_TOPICS, 0.3, is_learned=False),
            "hints": Effects.independent(3, 0.5, is_learned=False),
            "favour": Effects.weights([0.0], HELD),
        }
        self.design = {
            "own": spells.identity(),
            "age": of_age,
            "topic": one_hot(self._topic, NUM_TOPICS),
            "hints": self._hints(shares),
            "favour": _favour(terms, timeline, shares)[spells.article, None],
        }
        self._kept = 0.0

    def try_favour(self) -> None:
        """Let in how much more than its share each article was shown, over its life.

        Part of that is an echo of the logged clicks, so it keeps only a share of its weight.
        """
        self._kept = self._knew_more * float(np.interp(self.foretold(), _FORETOLD, _KEPT))
        if self._kept:
            self.effects["favour"].release(0, 1.0)

    def settle_favour(self) -> None:
        favour = self.effects["favour"]
        favour.fix(0, self._kept * max(favour.values[0], 0))

    def foretold(self) -> float:
        """The standard deviation of the utility that the policy's private opinions foretell."""
        opinions = self.design["hints"][:, :2] @ self.effects["hints"].values[:2]
        return float(opinions[self.spell].std())

    def variances(self) -> np.ndarray:
        """By spell."""
        on_opinion = self.effects["hints"].values[0]
        return self.effects["own"].variances + on_opinion**2 * self._opinion[1]

    def surprises(self, rng: np.random.Generator) -> np.ndarray:
        """(rows,) how far a draw of the truth lies from its mean."""
        own = rng.normal(size=self._article.max() + 1)[self._article]
        return (np.sqrt(self.variances()) * own)[self.spell]

    def tabulate(
        self, weights: Mapping[str, float], taste_spread: float
    ) -> tuple[np.ndarray, float]:
        """The `appeal` of `Preferences`, relative to what was shown; and the level of that."""
        means = sum(design @ self.effects[name].values for name, design in self.design.items())
        means += (self._topic > 0) * taste_spread**2 / 2  # which the engine takes out of a taste
        variances = self.variances()
        shown = (means + variances / 2)[self.spell] + weights["age"] * self.age
        level = math.log(np.exp(shown).mean())
        columns = (
            means[self._in_timeline] + weights["age"] * self._story_age - level,
            np.sqrt(variances)[self._in_timeline],
            weights["depth"] + weights["depth x age"] * self._story_age,
        )
        return np.array(columns, np.float32), level

    def _spread_before_clicks(self, terms: Terms) -> float:
        """Of the policy's opinions, among showings of articles that had no logged click yet.

        A policy that only follows those clicks cannot tell such articles apart. What it makes of an
        article's whole life is then their echo, and must not count as a second witness.
        """
        clicks = np.bincount(self.spell, terms.choices.clicked, len(self._article))
        total = clicks.cumsum()
        is_early = total == (total - clicks)[self._article.searchsorted(self._article)]
        opinions = self._opinion[0, self.spell[is_early[self.spell]]]
        return float(opinions.std()) if len(opinions) else 0.0

    def _hints(self, shares: np.ndarray) -> np.ndarray:
        """(spells, 3) the policy's opinion then, its lifelong one, and the log of how often the
        article was a candidate, since editors may offer good ones more."""
        spells, log_shares = len(self._article), np.log(shares)
        offered = np.bincount(self._in_timeline, shares, spells)
        lifelong = np.bincount(self._article, offered * self._opinion[0] * self._knew_more)
        lifelong = lifelong / (np.bincount(self._article, offered) + 1e-12)
        log_shares -= np.average(log_shares, weights=shares)
        stories = np.bincount(self._in_timeline, minlength=spells).clip(min=1)
        prominence = np.bincount(self._in_timeline, log_shares, spells) / stories
        return np.column_stack([self._opinion[0], lifelong[self._article], prominence.clip(-3, 3)])


def _favour(terms: Terms, timeline: Timeline, shares: np.ndarray) -> np.ndarray:
    """(articles,) the log of its showings, over those that a random policy would have given it."""
    is_inside, count = terms.ticks >= timeline.first_tick, len(timeline.born)
    tick = terms.ticks[is_inside] - timeline.first_tick
    volume = np.bincount(tick, minlength=len(timeline.offsets) - 1)
    even = np.bincount(
        timeline.article, shares * volume[timeline.ticks - timeline.first_tick], count
    )
    showings = np.bincount(terms.choices.queries.articles[is_inside], minlength=count)
    return np.log((showings + 1) / (even + 1))
