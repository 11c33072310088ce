"""The rest of the site: readers served by the logged policy, whose traffic feeds the counters."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from recgym.compiled import kernel
from recgym.features.articles import TALLY, TICK, Counters, new_counters
from recgym.features.columns import Observations, allocate
from recgym.simulators import engine, incumbent
from recgym.simulators.engine import Crowd, Slates
from recgym.simulators.news import News, Timeline, make_lottery, refresh_stories
from recgym.simulators.parameters import REFERENCE_CANDIDATES
from recgym.simulators.randomness import derive

_POLICY_NOISE = -100


@dataclass(frozen=True, eq=False)
class Background:
    timeline: Timeline
    tally: np.ndarray  # (rows,) TALLY
    _news: dict[int, News]  # by number of candidates, with the features that this traffic gives

    def news(self, num_candidates: int) -> News:
        if num_candidates not in self._news:
            lottery = make_lottery(self.timeline, num_candidates)
            self._news[num_candidates] = self._news[REFERENCE_CANDIDATES]._replace(lottery=lottery)
        return self._news[num_candidates]


def simulate_background(
    laws: np.ndarray, population: np.ndarray, readers: int, timeline: Timeline, key: int
) -> Background:
    laws = laws.copy()
    laws["churn"] = 0  # newcomers are taken to replace those who leave
    crowd = engine.new_crowd(laws, population, readers, 1, REFERENCE_CANDIDATES)
    engine.enrol_site(crowd, key, float(timeline.first_tick * TICK), np.zeros(0))
    news, tally = timeline.to_news(REFERENCE_CANDIDATES), np.zeros(len(timeline.article), TALLY)
    tally["tick"], tally["article"] = timeline.ticks, timeline.article
    _serve_all(
        crowd,
        news,
        new_counters(len(timeline.born), tally),
        tally,
        timeline.born,
        allocate(1, REFERENCE_CANDIDATES),
        np.zeros(REFERENCE_CANDIDATES),
        engine.new_slates(1, laws["logged_slate_size"][0]),
    )
    return Background(timeline, tally, {REFERENCE_CANDIDATES: news})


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
) -> None:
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
                incumbent.fill_private_scores(crowd, news, reader, row, scratch, scores)
                offered = scores[: mind.candidates]
                incumbent.add_public_scores(
                    weights, observed.article[row], observed.pair[row], offered
                )
                incumbent.add_noise(derive(mind.request_key, _POLICY_NOISE), offered)
                engine.choose_slate(scores, True, mind.candidates, scratch, slates.places[row])
                engine.respond(crowd, news, reader, slates, row, scratch)
                engine.count_slate(tally, crowd.drawn[row], slates, row)
