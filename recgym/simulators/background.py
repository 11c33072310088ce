"""The rest of the site: readers served by the logged policy, whose traffic feeds the counters."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from recgym.compiled import kernel
from recgym.features.articles import TALLY, TICK, Counters, new_counters
from recgym.features.columns import ARTICLE_WIDTH, PAIR_WIDTH, Observations, allocate
from recgym.simulators import engine
from recgym.simulators.engine import Crowd, Slates
from recgym.simulators.news import News, Timeline, make_lottery, refresh_stories
from recgym.simulators.parameters import REFERENCE_SLATE_SIZE, Parameters
from recgym.simulators.randomness import derive, uniform

REFERENCE_CANDIDATES = 50
_BACKGROUND_KEY = -1  # no seed folds to the same readers
_POLICY_NOISE = -100


@dataclass(frozen=True, eq=False)
class Background:
    timeline: Timeline
    stories: np.ndarray  # (rows,) STORY, with the features that this traffic gives
    tally: np.ndarray  # (rows,) TALLY
    click_share: float
    _lotteries: dict[int, np.ndarray] = field(default_factory=dict)

    def news(self, num_candidates: int) -> News:
        if num_candidates not in self._lotteries:
            self._lotteries[num_candidates] = make_lottery(self.timeline, num_candidates)
        lottery = self._lotteries[num_candidates]
        return News(self.timeline.first_tick, self.timeline.offsets, self.stories, lottery)


def simulate_background(
    parameters: Parameters, population: np.ndarray, timeline: Timeline
) -> Background:
    laws = parameters.to_laws()
    laws["churn"] = 0  # newcomers are taken to replace those who leave
    crowd = engine.new_crowd(
        laws, population, parameters.background_readers, 1, REFERENCE_CANDIDATES
    )
    engine.enrol_site(crowd, _BACKGROUND_KEY, float(timeline.first_tick * TICK))
    stories, lottery = timeline.to_stories(), make_lottery(timeline, REFERENCE_CANDIDATES)
    tally = np.zeros(len(stories), TALLY)
    tally["tick"], tally["article"] = timeline.ticks, timeline.article
    click_share = _serve_all(
        crowd,
        News(timeline.first_tick, timeline.offsets, stories, lottery),
        new_counters(len(timeline.born)),
        tally,
        timeline.born,
        allocate(1, REFERENCE_CANDIDATES),
        np.zeros(REFERENCE_CANDIDATES),
        engine.new_slates(1, REFERENCE_SLATE_SIZE),
    )
    return Background(timeline, stories, tally, click_share, {REFERENCE_CANDIDATES: lottery})


@kernel
def logged_scores(
    weights: np.ndarray, article: np.ndarray, pair: np.ndarray, key: int, out: np.ndarray
) -> None:
    """The logged policy's score for each candidate. Ranking by it is a Plackett-Luce draw."""
    for place in range(len(out)):
        score = np.float32(0)
        for column in range(ARTICLE_WIDTH):
            score += weights[column] * article[place, column]
        for column in range(PAIR_WIDTH):
            score += weights[ARTICLE_WIDTH + column] * pair[place, column]
        out[place] = score - math.log(-math.log(uniform(key, place)))


@kernel
def _serve_all(
    crowd: Crowd,
    news: News,
    counters: Counters,
    tally: np.ndarray,
    born: np.ndarray,
    observed: Observations,
    scores: np.ndarray,
    slates: Slates,
) -> float:
    """Serve every request on the timeline, and return the share that got a click."""
    requests = with_click = 0
    scratch, weights = crowd.scratch[0], crowd.laws[0].logged_policy
    for index in range(len(news.offsets) - 1):
        tick = news.first_tick + index
        stories = news.stories[news.offsets[index] : news.offsets[index + 1]]
        refresh_stories(stories, counters, tally, born, tick)
        row: Any = np.int64(0)  # a literal 0 would compile the engine a second time
        for reader in range(len(crowd.minds)):
            mind = crowd.minds[reader]
            while mind.time < (tick + 1) * TICK:
                engine.present(crowd, news, reader, observed, row)
                key = derive(mind.request_key, _POLICY_NOISE)
                logged_scores(weights, observed.article[row], observed.pair[row], key, scores)
                engine.choose_slate(scores, True, mind.candidates, scratch, slates.places[row])
                with_click += engine.respond(crowd, news, reader, slates, row, scratch) > 0
                engine.count_slate(tally, crowd.drawn[row], slates, row)
                requests += 1
    return with_click / max(requests, 1)
