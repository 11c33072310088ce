"""Merge several rankers into one slate, and share its clicks out among them.

Ranker 0 is the incumbent. `orders` is (rankers, requests, candidates), and so is a `claim`.
"""

from typing import Literal, NamedTuple

import numpy as np

from recgym.compiled import kernel
from recgym.simulators.news import MAX_CANDIDATES
from recgym.simulators.plackett_luce import draw_chances

Method = Literal["probabilistic", "team-draft"]
TAU = 3
_BY_RANK = np.arange(1.0, MAX_CANDIDATES + 1) ** -TAU
_TOTALS = np.append(0, _BY_RANK.cumsum())


class Merged(NamedTuple):
    method: Method
    order: np.ndarray  # the merged slate, and then the rest as the incumbent ranks them
    claims: np.ndarray  # each ranker's weight for each candidate, or 1 for those on its team

    def chances(self, slate: np.ndarray) -> np.ndarray:
        """(rankers, requests, slate_size): of each ranker drawing each place, given those above."""
        return np.stack([draw_chances(claim, slate) for claim in self.claims])

    def outcomes(self, slate: np.ndarray, clicked: np.ndarray) -> np.ndarray:
        """For each challenger, the sum over requests of E[sign(its clicks - the incumbent's)]."""
        if self.method == "probabilistic":
            credit = self.chances(slate)
        else:
            credit = np.take_along_axis(self.claims[:, : len(slate)], slate.clip(0)[None], 2)
        out = np.zeros(len(credit) - 1)
        _add_outcomes(credit, clicked, np.empty(2 * slate.shape[1] + 3), out)
        return out


def interleave(
    orders: np.ndarray, mask: np.ndarray, slate_size: int, method: Method, rng: np.random.Generator
) -> Merged:
    """Probabilistic interleaving (Hofmann, Whiteson and de Rijke 2011) or team draft (Radlinski,
    Kurup and Joachims 2008). With over two rankers, their multileaved forms."""
    rankers, requests, candidates = orders.shape
    merged = Merged(method, np.empty_like(orders[0]), np.zeros(orders.shape))
    counts, is_taken = mask.sum(axis=1), np.empty(candidates, bool)
    if method == "probabilistic":
        draws, totals = rng.random((requests, slate_size)), np.empty(rankers)
        _draw(orders, counts, draws, totals, is_taken, merged.order, merged.claims)
    else:
        rounds = rng.random((requests, -(-slate_size // rankers), rankers)).argsort()
        turns = rounds.reshape(requests, rounds.shape[1] * rankers)[:, :slate_size]
        _draft(orders, counts, turns, is_taken, merged.order, merged.claims)
    return merged


@kernel
def _draw(
    orders: np.ndarray,
    counts: np.ndarray,
    draws: np.ndarray,
    totals: np.ndarray,
    is_taken: np.ndarray,
    out: np.ndarray,
    weights: np.ndarray,
) -> None:
    for row, count in enumerate(counts):
        for ranker in range(len(orders)):
            totals[ranker] = _TOTALS[count]
            for rank in range(count):
                weights[ranker, row, orders[ranker, row, rank]] = _BY_RANK[rank]
        is_taken[:] = False
        filled = min(count, draws.shape[1])
        for position in range(filled):
            # The whole part of a draw picks the ranker, and the rest its candidate.
            point = draws[row, position] * len(orders)
            ranker, chosen = int(point), 0
            remaining = (point - ranker) * totals[ranker]
            for rank in range(count):
                if not is_taken[orders[ranker, row, rank]]:
                    chosen = orders[ranker, row, rank]
                    remaining -= _BY_RANK[rank]
                    if remaining < 0:
                        break
            out[row, position], is_taken[chosen] = chosen, True
            for ranker in range(len(orders)):
                totals[ranker] -= weights[ranker, row, chosen]
        _append_rest(orders[0, row], is_taken, filled, out[row])


@kernel
def _draft(
    orders: np.ndarray,
    counts: np.ndarray,
    turns: np.ndarray,
    is_taken: np.ndarray,
    out: np.ndarray,
    teams: np.ndarray,
) -> None:
    for row, count in enumerate(counts):
        is_taken[:] = False
        filled = min(count, turns.shape[1])
        for position in range(filled):
            for place in orders[turns[row, position], row]:
                if not is_taken[place]:
                    out[row, position], is_taken[place] = place, True
                    teams[turns[row, position], row, place] = 1
                    break
        _append_rest(orders[0, row], is_taken, filled, out[row])


@kernel
def _append_rest(order: np.ndarray, is_taken: np.ndarray, filled: int, out: np.ndarray) -> None:
    for place in order:
        if not is_taken[place]:
            out[filled] = place
            filled += 1


@kernel
def _add_outcomes(
    credit: np.ndarray, clicked: np.ndarray, leads: np.ndarray, out: np.ndarray
) -> None:
    """`credit` (rankers, requests, slate_size) is in proportion to each one's share of a click."""
    level = len(leads) // 2
    for row in range(credit.shape[1]):
        for challenger in range(1, len(credit)):
            # leads[level + n] is the chance that the challenger is n clicks ahead so far.
            leads[:] = 0
            leads[level], clicks = 1, 0
            for position in range(credit.shape[2]):
                if not clicked[row, position]:
                    continue
                total = 0.0
                for share in credit[:, row, position]:
                    total += share
                if total == 0:  # a rule put it there
                    continue
                up, down = credit[challenger, row, position], credit[0, row, position]
                clicks, below = clicks + 1, 0.0
                for index in range(level - clicks, level + clicks + 1):
                    moved = below * up + leads[index + 1] * down
                    below = leads[index]
                    leads[index] = (moved + below * (total - up - down)) / total
            for lead in range(1, clicks + 1):
                out[challenger - 1] += leads[level + lead] - leads[level - lead]
