"""Probabilistic interleaving (Hofmann, Whiteson and de Rijke 2011)."""

import numpy as np

from recgym.agents.base import best_first
from recgym.compiled import kernel

TAU = 3


def rank_weights(scores: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """1 / rank^tau for each candidate, and 0 where masked."""
    weights = np.empty(scores.shape)
    by_rank = np.arange(1.0, scores.shape[1] + 1) ** -TAU
    weights[np.arange(len(scores))[:, None], best_first(scores, mask)] = by_rank
    return weights * mask


def interleave(
    incumbent: np.ndarray, challenger: np.ndarray, slate_size: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Merge two rankers, given as `rank_weights` (requests, candidates).

    Returns:
        The places to show (requests, slate_size), and for each the probability that it was the
        challenger who drew it. Once a request has no candidates left, its top place is repeated.
    """
    draws = rng.random((len(incumbent), slate_size))
    places, credit = np.zeros(draws.shape, np.int64), np.full(draws.shape, 0.5)
    _interleave(incumbent.copy(), challenger.copy(), draws, places, credit)
    return places, credit


def duel_outcome(credit: np.ndarray, clicked: np.ndarray) -> float:
    """The sum over requests of E[sign(the challenger's clicks - the incumbent's)]."""
    return _duel_outcome(credit, clicked, np.empty(credit.shape[1] + 1))


@kernel
def _interleave(
    incumbent: np.ndarray,
    challenger: np.ndarray,
    draws: np.ndarray,
    places: np.ndarray,
    credit: np.ndarray,
) -> None:
    for row in range(len(draws)):
        ours, theirs = incumbent[row], challenger[row]
        for position in range(draws.shape[1]):
            our_total = their_total = 0.0
            for place in range(len(ours)):
                our_total += ours[place]
                their_total += theirs[place]
            if our_total == 0:
                places[row, position] = places[row, 0]
                continue
            # Tossing a coin for the ranker and then sampling is sampling from their mean.
            our_scale, their_scale = 1 / our_total, 1 / their_total
            remaining, chosen = 2 * draws[row, position], 0
            for place in range(len(ours)):
                if ours[place] > 0:
                    chosen = place
                    remaining -= ours[place] * our_scale + theirs[place] * their_scale
                    if remaining < 0:
                        break
            their_chance = theirs[chosen] * their_scale
            credit[row, position] = their_chance / (ours[chosen] * our_scale + their_chance)
            places[row, position] = chosen
            ours[chosen] = theirs[chosen] = 0


@kernel
def _duel_outcome(credit: np.ndarray, clicked: np.ndarray, chances: np.ndarray) -> float:
    outcome = 0.0
    for row in range(len(credit)):
        # chances[n] is the probability that n of the clicks so far are the challenger's.
        chances[0], clicks = 1.0, 0
        for position, share in enumerate(credit[row]):
            if clicked[row, position]:
                clicks += 1
                chances[clicks] = 0
                for count in range(clicks, 0, -1):
                    chances[count] = chances[count] * (1 - share) + chances[count - 1] * share
                chances[0] *= 1 - share
        for count in range((clicks + 1) // 2):
            outcome += chances[clicks - count] - chances[count]
    return outcome
