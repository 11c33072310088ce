"""Clone the policy that produced a log, from what it showed and in which order.

Its score is a weighted sum of the observation's features, plus private opinions: one of each
article, which changes through the article's life, and one of each reader's liking for each topic.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from recgym.features.articles import new_counters
from recgym.features.columns import ARTICLE_WIDTH
from recgym.features.events import Events
from recgym.simulators.fitting.effects import Effects
from recgym.simulators.fitting.ranking import Opinions, Ranking, has_order
from recgym.simulators.fitting.rerun import Scores, Served, find_served
from recgym.simulators.fitting.selection import Selection
from recgym.simulators.fitting.spells import Spells
from recgym.simulators.news import Timeline, refresh_stories
from recgym.simulators.parameters import (
    LOGGED_POLICY_COLUMNS,
    MAX_POLICY_WEIGHT,
    REFERENCE_CANDIDATES,
)

Exposure = Literal["candidates", "a guess", "showings"]
"""What a timeline's exposure stands for, before the policy is cloned."""

STAGES = ((5, 5, 6), (8,), (8,))
"""The steps in each round of fitting the order. After each stage, the selection is fitted."""
_NO_RIVALS = -4.0  # a start from which a sharp policy is found, as well as a noisy one
_ROUNDS, _LAST_ROUNDS, _AVERAGED = 2, 6, 3


@dataclass(frozen=True)
class Clone:
    weights: dict[str, float]
    """The parameter `logged_policy`."""
    timeline: Timeline
    """With its `opinion`, and with its `exposure` as that of the candidates."""
    opinions: Opinions

    @classmethod
    def of_chance(cls, events: Events, timeline: Timeline, spells: Spells) -> "Clone":
        return cls({}, timeline, Opinions.blank(events, spells))

    def sharpened(self, factor: float) -> "Clone":
        """With all its scores multiplied."""
        weights = np.clip(
            factor * np.array([*self.weights.values()]), -MAX_POLICY_WEIGHT, MAX_POLICY_WEIGHT
        )
        topic = self.opinions.topic * np.array([factor, factor**2], "f4")[:, None, None]
        return Clone(
            dict(zip(self.weights, weights.round(6).tolist(), strict=True)),
            replace(self.timeline, opinion=self.timeline.opinion * np.float32(factor)),
            self.opinions._replace(topic=topic),
        )


def clone_policy(
    events: Events,
    requests: np.ndarray,
    is_random: np.ndarray,
    timeline: Timeline,
    exposure: Exposure,
    spells: Spells,
    rng: np.random.Generator,
    counted: Events | None = None,
) -> Clone:
    """From these `requests`, of which some may have been served at random.

    `counted` has the events behind the articles' counters, if they are not `events`.
    """
    served = find_served(events, requests, is_random, timeline)
    if not len(served.requests):
        return Clone.of_chance(events, timeline, spells)
    spell = spells.of(timeline.ticks, timeline.article)
    features = _article_features(timeline, counted or events)
    selection = Selection(events, served, timeline, spells, exposure == "a guess", rng)
    weights, private = np.zeros(len(LOGGED_POLICY_COLUMNS)), np.zeros(len(spells))
    opinions, leeway = Opinions.blank(events, spells), _leeway_without_order(exposure, spells)

    def scores() -> Scores:
        story = private.astype("f4")[spell] + features @ weights[:ARTICLE_WIDTH].astype("f4")
        return Scores(story, opinions.topic[0], weights[ARTICLE_WIDTH:])

    if _has_order(events, served):
        ranking, log_rivals = Ranking(events, served, spells, spell, features), _NO_RIVALS
        for rounds in STAGES:
            ranking.improve(rounds, log_rivals)
            weights, private = ranking.weights, ranking.private_scores()
            opinions, leeway = ranking.opinions(), ranking.leeway()
            selection.improve(scores(), leeway, _ROUNDS)
            log_rivals = selection.log_rivals
        opinions = opinions._replace(persistence=ranking.persistence())
    selection.improve(scores(), leeway, _LAST_ROUNDS, _AVERAGED)

    private = private + selection.opinions
    opinions.article[0] += selection.opinions
    opinions.article[1] = leeway.variances if leeway else 0
    weights = weights + np.pad(selection.pair_weights, (ARTICLE_WIDTH, 0))
    weights = weights.clip(-MAX_POLICY_WEIGHT, MAX_POLICY_WEIGHT).round(6)
    if exposure == "a guess":
        timeline = replace(timeline, exposure=selection.chances.clip(1e-6).astype(np.float32))
    return Clone(
        dict(zip(LOGGED_POLICY_COLUMNS, weights.tolist(), strict=True)),
        replace(timeline, opinion=private.astype(np.float32)[spell]),
        opinions,
    )


def _has_order(events: Events, served: Served) -> bool:
    is_ranked = ~served.is_random & (np.diff(served.offsets) > 1)
    return has_order(events, served.requests[is_ranked])


def _leeway_without_order(exposure: Exposure, spells: Spells) -> Effects | None:
    """Where the candidates are taken to be what was shown, no opinion is left to explain."""
    return None if exposure == "showings" else spells.own_curves(1.0, 0.3)


def _article_features(timeline: Timeline, events: Events) -> np.ndarray:
    stories = timeline.to_news(REFERENCE_CANDIDATES).stories
    counters = new_counters(max(len(timeline.born), len(events.born)), events.tally)
    for index, tick in enumerate(range(timeline.first_tick, timeline.end_tick)):
        own = stories[timeline.offsets[index] : timeline.offsets[index + 1]]
        refresh_stories(own, counters, events.tally, timeline.born, tick)
    return stories["features"]
