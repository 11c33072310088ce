"""The logged policy: what it makes of the observation, and what it knows besides.

A real site's ranker sees things that its log leaves out. The clone's score has a public part, from
the observation, and a private one, from the site's hidden state. Gumbel noise is added to their
sum, so a slate is a Plackett-Luce draw.
"""

import math

import numpy as np

from recgym.compiled import kernel
from recgym.features.columns import ARTICLE_WIDTH, PAIR_WIDTH
from recgym.simulators.engine import Crowd, pair_affinity, set_mood, story_utility
from recgym.simulators.news import News
from recgym.simulators.randomness import derive, uniform
from recgym.simulators.taste import drift


@kernel
def fill_private_scores(
    crowd: Crowd, news: News, reader: int, row: int, scratch: np.record, out: np.ndarray
) -> None:
    """For each candidate of the request in `row`."""
    laws, mind = crowd.laws[0], crowd.minds[reader]
    earlier, later, kept, gained = drift(laws, len(crowd.population), mind.member, mind.time)
    before, after = crowd.population[earlier].targeting, crowd.population[later].targeting
    if laws.logged_insight:
        set_mood(crowd, reader, scratch)
    for place in range(mind.candidates):
        index = crowd.drawn[row, place]
        story = news.stories[index]
        score = news.backstories[index].opinion + kept * before[story.topic]
        score += gained * after[story.topic]
        if laws.logged_pair_weight:
            score += laws.logged_pair_weight * pair_affinity(mind, story.article)
        if laws.logged_insight:
            score += laws.logged_insight * story_utility(crowd, news, reader, index, scratch)
        out[place] = score


@kernel
def _fill_all(
    crowd: Crowd, news: News, readers: np.ndarray, candidates: np.ndarray, out: np.ndarray
) -> None:
    for row in range(min(len(readers), len(out))):
        count = crowd.minds[readers[row]].candidates
        is_waiting = count <= out.shape[1]
        for place in range(min(count, out.shape[1])):
            is_waiting &= candidates[row, place] == news.stories[crowd.drawn[row, place]].article
        if is_waiting:
            fill_private_scores(crowd, news, readers[row], row, crowd.scratch[0], out[row])


def private_scores(
    crowd: Crowd, news: News, readers: np.ndarray, candidates: np.ndarray
) -> np.ndarray:
    """For an observation's `candidates`. A row that is not the waiting request of its place in
    `readers` gets zeros, as nothing private is known of it."""
    scores = np.zeros(candidates.shape)
    _fill_all(crowd, news, readers, np.ascontiguousarray(candidates, np.int32), scores)
    return scores


@kernel
def add_public_scores(
    weights: np.ndarray, article: np.ndarray, pair: np.ndarray, scores: np.ndarray
) -> None:
    """To one request's `scores`."""
    for place in range(len(scores)):
        score = np.float32(0)
        for column in range(ARTICLE_WIDTH):
            score += weights[column] * article[place, column]
        for column in range(PAIR_WIDTH):
            score += weights[ARTICLE_WIDTH + column] * pair[place, column]
        scores[place] += score


@kernel
def add_noise(key: int, scores: np.ndarray) -> None:
    for place in range(len(scores)):
        scores[place] -= math.log(-math.log(uniform(key, place)))


@kernel
def score_batch(
    weights: np.ndarray,
    article: np.ndarray,
    pair: np.ndarray,
    key: int,
    preferences: np.ndarray,
    noisy: np.ndarray,
) -> None:
    """Add the public scores to the private ones in `preferences`, and write a draw to `noisy`."""
    for row in range(len(noisy)):
        add_public_scores(weights, article[row], pair[row], preferences[row])
        for place in range(noisy.shape[1]):
            noisy[row, place] = preferences[row, place]
        add_noise(derive(key, row), noisy[row])
