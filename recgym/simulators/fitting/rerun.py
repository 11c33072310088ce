"""Run a policy again at some of a log's requests, against all the articles that were live."""

import math
from typing import NamedTuple

import numpy as np

from recgym.compiled import kernel
from recgym.features.articles import TICK
from recgym.features.columns import PAIR_WIDTH
from recgym.features.events import Events, offsets_of, rows_of
from recgym.features.replay import Queries, replay
from recgym.simulators.news import Timeline
from recgym.simulators.randomness import derive, exponential, uniform

MAX_ROWS = 4_000_000
_HOPELESS = -12  # a log rate at which an article is as good as never shown


class Served(NamedTuple):
    """A log's requests within a timeline, and those of their rows that were live."""

    requests: np.ndarray
    is_random: np.ndarray  # (requests,)
    offsets: np.ndarray  # (requests + 1,)
    rows: np.ndarray  # the log's, each slate from its top
    story: np.ndarray  # (rows,) the timeline's


def find_served(
    events: Events, requests: np.ndarray, is_random: np.ndarray, timeline: Timeline
) -> Served:
    rows = rows_of(events.offsets, requests)
    request = np.repeat(np.arange(len(requests)), events.sizes[requests])
    story = timeline.find(events.time[requests][request] // TICK, events.article[rows])
    kept = np.flatnonzero(story >= 0)
    kept = kept[np.argsort(request[kept] << 16 | events.position[rows[kept]], kind="stable")]
    usable, sizes = np.unique(request[kept], return_counts=True)
    return Served(requests[usable], is_random[usable], offsets_of(sizes), rows[kept], story[kept])


class Scores(NamedTuple):
    story: np.ndarray  # (the timeline's rows,)
    targeting: np.ndarray  # (the log's readers, NUM_TOPICS)
    pair_weights: np.ndarray


class Showings(NamedTuple):
    """What a rerun expects. Each `slope` is by the score, or by the pair features' weights."""

    if_candidate: np.ndarray  # (the timeline's rows,) were each always a candidate, in all the log
    slope: np.ndarray
    pair_sums: np.ndarray  # (PAIR_WIDTH,) over what the rerun's own requests show
    pair_slope: np.ndarray  # (PAIR_WIDTH, PAIR_WIDTH)


class _Sample(NamedTuple):
    offsets: np.ndarray  # (requests + 1,) into rows; a request has one for each live article
    first_story: np.ndarray  # (requests,)
    size: np.ndarray  # (requests,) of the slate
    weight: np.ndarray  # (requests,) how many of the log's it stands for
    is_random: np.ndarray  # (requests,)
    reader: np.ndarray  # (requests,)
    topic: np.ndarray  # (rows,)
    pair: np.ndarray  # (rows, PAIR_WIDTH)


class Rerun:
    def __init__(
        self, events: Events, served: Served, timeline: Timeline, rng: np.random.Generator
    ) -> None:
        tick = (events.time[served.requests] // TICK).astype(int) - timeline.first_tick
        live, self._rng = np.diff(timeline.offsets)[tick], rng
        # Evenly through time; a random request tells so much that it is likelier to be taken.
        chance = np.minimum(1, MAX_ROWS / live.sum() * np.where(served.is_random, 3, 1))
        chosen = np.flatnonzero(np.diff(np.floor(chance.cumsum() + rng.random()), prepend=0))
        articles = timeline.article[rows_of(timeline.offsets, tick[chosen])]
        queries = Queries(served.requests[chosen], offsets_of(live[chosen]), articles)
        observed, _ = replay(events, queries, with_counters=False)
        self._sample = sample = _Sample(
            queries.offsets,
            timeline.offsets[tick[chosen]],
            np.diff(served.offsets)[chosen],
            1 / chance[chosen],
            served.is_random[chosen],
            events.reader[queries.requests],
            observed.topics,
            observed.pair,
        )
        shown = served.story[rows_of(served.offsets, chosen)]
        shown += np.repeat(sample.offsets[:-1] - sample.first_story, sample.size)
        is_scored = np.repeat(~sample.is_random, sample.size)
        self.logged_pair_sums = sample.pair[shown[is_scored]].sum(axis=0, dtype="f8")
        volume = np.bincount(tick[chosen], sample.weight, len(timeline.offsets) - 1)
        self.requests = np.repeat(volume, np.diff(timeline.offsets))
        """(the timeline's rows,) in each one's tick."""

    def run(self, scores: Scores, chances: np.ndarray) -> tuple[Showings, float]:
        """With the log of the losing candidates' total rate over the winners' harmonic mean."""
        by_story, by_pair = np.zeros((2, len(chances))), np.zeros((PAIR_WIDTH, PAIR_WIDTH))
        out = Showings(by_story[0], by_story[1], np.zeros(PAIR_WIDTH), by_pair)
        scratch = np.empty((3, np.diff(self._sample.offsets).max() + PAIR_WIDTH))
        key = int(self._rng.integers(2**62))
        return out, _run_all(self._sample, scores, chances, key, scratch, out)


@kernel
def _run_all(
    sample: _Sample,
    given: Scores,
    chances: np.ndarray,
    key: int,
    scratch: np.ndarray,
    out: Showings,
) -> float:
    log_rivals, races = 0.0, 1e-9
    for request in range(len(sample.size)):
        start, first = sample.offsets[request], sample.first_story[request]
        live, size = sample.offsets[request + 1] - start, sample.size[request]
        scores, times, best = scratch[0][:live], scratch[1][:live], scratch[2]
        is_scored, targeting = (
            not sample.is_random[request],
            given.targeting[sample.reader[request]],
        )
        for place in range(live):
            score = given.story[first + place] + targeting[sample.topic[start + place]]
            for column in range(PAIR_WIDTH):
                score += given.pair_weights[column] * sample.pair[start + place, column]
            scores[place] = score * is_scored
        drawn = _race(scores, chances[first:], size, derive(key, request), times, best)
        last = best[size - 1] if drawn >= size else 1e9
        runner_up = best[size] if drawn > size else 1e9
        if is_scored and drawn > size:
            log_rivals, races = log_rivals + _log_rivals(scores, times, last, size), races + 1

        total, sums = 1e-12, best[:PAIR_WIDTH]
        sums[:] = 0
        for place in range(live):
            # An article is shown if it beats the last winner among the others.
            margin = scores[place] + (runner_up if times[place] <= last else last)
            if margin < _HOPELESS:
                continue
            rate = math.exp(np.float32(min(margin, 3.0)))
            missed = math.exp(np.float32(-rate))
            shown, slope = 1 - missed if rate > 1e-3 else rate, rate * missed * is_scored
            out.if_candidate[first + place] += sample.weight[request] * shown
            out.slope[first + place] += sample.weight[request] * slope
            chance, pair = chances[first + place] * is_scored, sample.pair[start + place]
            total += chance * slope
            for column in range(PAIR_WIDTH):
                out.pair_sums[column] += chance * shown * pair[column]
                own = chance * slope * pair[column]
                sums[column] += own
                for other in range(PAIR_WIDTH):
                    out.pair_slope[column, other] += own * pair[other]
        for column in range(PAIR_WIDTH):  # the slate's size is fixed
            for other in range(PAIR_WIDTH):
                out.pair_slope[column, other] -= sums[column] * sums[other] / total
    return log_rivals / races


@kernel
def _race(
    scores: np.ndarray,
    chances: np.ndarray,
    size: int,
    key: int,
    times: np.ndarray,
    best: np.ndarray,
) -> int:
    """Draw the candidates and their log times, keep the `size` + 1 `best`, and count them all."""
    passed, drawn = uniform(key, -1), 0
    for place, score in enumerate(scores):
        passed, times[place] = passed + chances[place], np.inf
        if passed >= 1:
            passed, times[place] = passed - 1, math.log(exponential(key, place)) - score
            slot = min(drawn, size + 1)
            while slot > 0 and best[slot - 1] > times[place]:
                best[slot], slot = best[slot - 1], slot - 1
            best[slot], drawn = times[place], drawn + 1
    return drawn


@kernel
def _log_rivals(scores: np.ndarray, times: np.ndarray, last: float, size: int) -> float:
    losers = slowness = 0.0
    for place, time in enumerate(times):
        if time <= last:
            slowness += math.exp(-scores[place] - last)
        elif time < np.inf:
            losers += math.exp(scores[place] + last)
    return math.log(losers * slowness / size + 1e-9)
