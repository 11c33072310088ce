from itertools import product

import numpy as np
import pytest

from recgym.agents.interleaving import interleave
from recgym.agents.orders import best_first

ROWS = 50_000
A, B = [3.0, 2, 1], [1.0, 3, 2]  # (a, b, c) and (b, c, a)


def merge(*rankers, mask=None, method="probabilistic", slate_size=3):
    masks = np.tile(np.array(mask or [1] * len(rankers[0]), np.int8), (ROWS, 1))
    orders = np.array([best_first(np.tile(scores, (ROWS, 1)), masks) for scores in rankers])
    return interleave(orders, masks, slate_size, method, np.random.default_rng(0))


def test_a_worked_example():
    """(a, b, c) is shown, and a and c are clicked."""
    merged, slate, clicked = merge(A, B), np.array([[0, 1, 2]]), np.array([[1, 0, 1]], np.int8)
    assert (merged.order == slate).all(axis=1).mean() == pytest.approx(0.370429, abs=0.007)
    chances = merged.chances(slate)[:, 0]
    assert chances.mean(axis=0).prod() == pytest.approx(0.370429, abs=1e-6)
    assert chances[1] / chances.sum(axis=0) == pytest.approx([1 / 28, 0.535373, 0.5], abs=1e-6)
    assert merged.outcomes(slate, clicked) == pytest.approx([-13 / 28])
    assert merge(B, A).outcomes(slate, clicked) == pytest.approx([13 / 28])
    assert merged.outcomes(slate, 0 * clicked) == 0


def test_equal_rankers_tie():
    merged = merge(A, A)
    shares = np.bincount(merged.order[:, 0]) / ROWS
    assert shares == pytest.approx([0.860558, 0.10757, 0.031873], abs=0.005)
    clicked = np.random.default_rng(0).integers(2, size=(ROWS, 3), dtype="i1")
    assert merged.outcomes(merged.order, clicked) == 0


def test_a_multileaved_outcome_is_the_mean_over_all_assignments():
    merged, slate = merge(A, B, [2.0, 1, 3]), np.array([[1, 0, 2]])
    credit = merged.chances(slate)[:, 0] / merged.chances(slate)[:, 0].sum(axis=0)
    expected = [
        sum(
            credit[teams, range(3)].prod() * np.sign(teams.count(challenger) - teams.count(0))
            for teams in map(list, product(range(3), repeat=3))
        )
        for challenger in (1, 2)
    ]
    assert merged.outcomes(slate, np.ones((1, 3), np.int8)) == pytest.approx(expected)


def test_teams_take_turns_and_pick_their_best():
    first, second = [6.0, 5, 4, 3, 2, 1], [6.0, 1, 2, 3, 4, 5]
    merged = merge(first, second, method="team-draft", slate_size=5)
    teams = np.take_along_axis(merged.claims, merged.order[None, :, :5], 2)
    assert np.abs((teams[0] - teams[1]).cumsum(axis=1)).max() == 1
    assert set(map(tuple, merged.order[:, :2])) == {(0, 5), (0, 1)}
    assert (np.sort(merged.order) == np.arange(6)).all()
    equal = merge(A, A, method="team-draft")
    assert (equal.order == [0, 1, 2]).all()
    top = np.tile(np.array([1, 0, 0], np.int8), (ROWS, 1))
    assert abs(equal.outcomes(equal.order[:1], top)) == 1
    assert equal.outcomes(equal.order, top) / ROWS == pytest.approx(0, abs=0.02)


@pytest.mark.parametrize("method", ["probabilistic", "team-draft"])
def test_masked_candidates_come_last(method):
    merged = merge([9.0, 2, 1], [9.0, 1, 2], mask=(0, 1, 1), method=method)
    assert (np.sort(merged.order[:, :2]) == [1, 2]).all()
    assert (merged.order[:, 2] == 0).all()


def test_an_order_keeps_ties_and_infinities_in_place():
    scores = np.array([[0.0, -np.inf, 5, -0.0, np.inf, -1e-300, 9, 5]])
    mask = np.array([[1, 1, 1, 1, 1, 1, 0, 1]], np.int8)
    assert best_first(scores, mask).tolist() == [[4, 2, 7, 0, 3, 5, 1, 6]]
