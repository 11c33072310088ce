import numpy as np
import pytest

from recgym.agents.interleaving import duel_outcome, interleave, rank_weights

ROWS = 50_000


def duel(first, second, mask=(1, 1, 1)):
    masks = np.tile(mask, (ROWS, 1))
    weights = (rank_weights(np.tile(scores, (ROWS, 1)), masks) for scores in (first, second))
    return interleave(*weights, 3, np.random.default_rng(0))


def test_a_worked_example():
    """A ranks (a, b, c) and B (b, c, a); (a, b, c) is shown, and a and c are clicked."""
    places, credit = duel([3.0, 2, 1], [1.0, 3, 2])
    is_example = (places == [0, 1, 2]).all(axis=1)
    assert is_example.mean() == pytest.approx(0.370429, abs=0.007)
    credit, clicked = credit[is_example][:1], np.array([[1, 0, 1]], np.int8)
    assert credit[0] == pytest.approx([1 / 28, 0.535373, 0.5], abs=1e-6)
    assert duel_outcome(credit, clicked) == pytest.approx(-13 / 28)
    assert duel_outcome(1 - credit, clicked) == pytest.approx(13 / 28)
    assert duel_outcome(credit, 0 * clicked) == 0


def test_equal_rankers_tie_exactly():
    places, credit = duel([3.0, 2, 1], [3.0, 2, 1])
    assert np.bincount(places[:, 0]) / ROWS == pytest.approx(
        [0.860558, 0.10757, 0.031873], abs=0.005
    )
    assert (
        duel_outcome(credit, np.random.default_rng(0).integers(2, size=(ROWS, 3), dtype="i1")) == 0
    )


def test_masked_candidates_are_never_drawn():
    places, _ = duel([9.0, 2, 1], [9.0, 1, 2], mask=(0, 1, 1))
    assert (np.sort(places[:, :2]) == [1, 2]).all()
    assert (places[:, 2] == places[:, 0]).all()
