"""A reader's hidden taste: how it drifts in a world, and how a log reveals it.

A reader has a multiplier on the weight of all articles (appetite), and one on each topic's. Each is
log-normal between readers, with a mean of 1.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from recgym.compiled import kernel
from recgym.config import DAY
from recgym.features.columns import NUM_TOPICS
from recgym.simulators.choice import click_probabilities, weight

APPETITE = 0  # the slot that the unknown topic does not need
OBSERVED, EXPECTED = range(2)


@kernel
def drift(laws: np.record, members: int, member: int, time: float) -> tuple[int, int, Any, Any]:
    """The two members whose tastes in topics are mixed in this one's, and the weight of each.

    Over each turnover the taste turns into another member's. That keeps the population's spread,
    needs no state, and is the same whatever the agent does.
    """
    turns = (time - laws.today) / (laws.taste_turnover * DAY)
    turn, stride = math.floor(turns), int(0.618 * members)
    share = turns - turn
    length = math.sqrt(share**2 + (1 - share) ** 2)
    earlier, later = (member + turn * stride) % members, (member + (turn + 1) * stride) % members
    return earlier, later, np.float32((1 - share) / length), np.float32(share / length)


@kernel
def taste_at(
    laws: np.record, population: np.ndarray, member: int, time: float, out: np.ndarray
) -> None:
    """A member's utility for each topic, appetite included."""
    first, second, kept, gained = drift(laws, len(population), member, time)
    earlier, later = population[first].taste, population[second].taste
    appetite = population[member].appetite
    level = np.float32(appetite - laws.taste_spread**2 / 2)
    for topic in range(NUM_TOPICS):
        out[topic] = level + kept * earlier[topic] + gained * later[topic]
    out[0] = appetite


class Walk(NamedTuple):
    """Some of a log's slates, to be gone through one reader at a time."""

    order: np.ndarray  # (slates,) by reader, and then by time
    reader: np.ndarray  # (slates,) numbered from 0 among these slates
    time: np.ndarray  # (slates,)
    offsets: np.ndarray  # (slates + 1,)
    clicked: np.ndarray  # (rows,)


class Inference(NamedTuple):
    taste: np.ndarray  # (rows,) the log of the expected multiplier, from earlier slates alone
    evidence: np.ndarray  # (readers, 2, NUM_TOPICS) clicks OBSERVED and EXPECTED, at the end
    log_likelihood: float


def infer_taste(
    laws: np.ndarray,
    walk: Walk,
    utility: np.ndarray,
    position: np.ndarray,
    topics: np.ndarray,
    given_click: bool,
) -> Inference:
    """A gamma-Poisson filter. `utility` (rows,) holds everything but these multipliers."""
    taste, weights, chances = np.empty((3, len(utility)))
    evidence = np.zeros((walk.reader.max(initial=0) + 1, 2, NUM_TOPICS), np.float32)
    rows = utility, position, topics, taste, weights, chances
    score = _filter(laws, walk, *rows, given_click, evidence, np.empty((2, NUM_TOPICS)))
    return Inference(taste, evidence, score)


@kernel
def prior_clicks(spread: float) -> float:
    """The shape of the gamma distribution that has the log-normal's mean and variance."""
    return 1 / math.expm1(max(spread, 1e-4) ** 2)


@kernel
def _filter(
    all_laws: np.ndarray,
    walk: Walk,
    utility: np.ndarray,
    position: np.ndarray,
    topics: np.ndarray,
    taste: np.ndarray,
    weights: np.ndarray,
    chances: np.ndarray,
    given_click: bool,
    evidence: np.ndarray,
    scratch: np.ndarray,
) -> float:
    laws, priors, multipliers = all_laws[0], scratch[0], scratch[1]
    for slot in range(NUM_TOPICS):
        priors[slot] = prior_clicks(laws.taste_spread if slot else laws.appetite_spread)
    score, reader, time = 0.0, -1, 0.0
    for slate in walk.order:
        own = evidence[walk.reader[slate]]
        # Slates of one moment do not see each other's clicks.
        if walk.reader[slate] != reader or walk.time[slate] != time:
            kept = 0.25 ** (max(0.0, walk.time[slate] - time) / (laws.taste_turnover * DAY))
            for slot in range(NUM_TOPICS):
                own[OBSERVED, slot] *= kept if slot else 1.0
                own[EXPECTED, slot] *= kept if slot else 1.0
                prior = priors[slot]
                multipliers[slot] = (prior + own[OBSERVED, slot]) / (prior + own[EXPECTED, slot])
            reader, time = walk.reader[slate], walk.time[slate]
        start, stop, clicks = walk.offsets[slate], walk.offsets[slate + 1], 0
        for row in range(start, stop):
            for_topic = multipliers[topics[row]] if topics[row] else 1.0
            taste[row] = math.log(np.float32(multipliers[APPETITE] * for_topic))
            weights[row] = weight(laws, utility[row] + taste[row], position[row])
            clicks += walk.clicked[row]
        if given_click and clicks in (0, stop - start):
            continue
        click_probabilities(laws, weights[start:stop], given_click, chances[start:stop])
        for row in range(start, stop):
            chance = chances[row] if walk.clicked[row] else 1 - chances[row]
            score += math.log(np.float32(max(chance, 1e-9)))
            own[OBSERVED, APPETITE] += walk.clicked[row]
            own[EXPECTED, APPETITE] += chances[row] / multipliers[APPETITE]
            if topics[row]:
                own[OBSERVED, topics[row]] += walk.clicked[row]
                own[EXPECTED, topics[row]] += chances[row] / multipliers[topics[row]]
    return score
