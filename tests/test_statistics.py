import numpy as np
import pandas as pd
import pytest
from scipy import stats

from recgym.experiments import statistics


def results_of(metric="ctr", world="w", **values):
    rows = [(world, name, *own, metric) for name in values for own in enumerate(values[name])]
    return pd.DataFrame(rows, columns=["world", "agent", "seed", "value", "metric"])


def ladder_of(metric="ctr", **values):
    steps = statistics.ladder(results_of(metric, **values), metric)
    return [statistics.describe_contrast(step, metric) for step in steps]


def test_intervals_are_student_t_and_paired():
    assert statistics.estimate([1, 2, 3, 4, 5]) == pytest.approx((3, 1.963243))
    words = ladder_of(a=[0.1, 0.5, 0.9], b=[0.11, 0.52, 0.91], c=[0.3, 0.4, 0.9])
    assert words[0].startswith("c against b: no clear difference")
    assert words[1].startswith("b against a: no clear difference")
    assert ladder_of(a=[0.1, 0.5, 0.9], b=[0.11, 0.511, 0.91])[0].startswith("b beats a by 2.1%")
    assert "no interval" in ladder_of(a=[0.1], b=[0.2])[0]


def test_a_mean_of_zero_keeps_its_step_and_less_can_be_better():
    assert ladder_of(a=[0, 0, 0], b=[0.1, 0.1, 0.1]) == ["b beats a (+10.000 ± 0.000 points)"]
    assert ladder_of("regret", a=[2, 2], b=[1, 1])[0].startswith("b beats a by 50.0%")


def test_intervals_are_widened_for_every_agent_and_world_of_a_metric():
    values = {"base": [1, 2, 3, 4], "a": [2, 2, 5, 5], "b": [0, 3, 3, 3]}
    results = pd.concat(
        results_of(metric, world, **values)
        for metric in ("ctr", "ctr_new", "ctr_light")
        for world in "uvw"
    )
    pairs, gaps = statistics.against_baseline(results, "base"), [1, 0, 2, 1]
    for metric, comparisons in ("ctr", 6), ("ctr_new", 12):
        low, high = stats.t.interval(1 - 0.05 / comparisons, 3, 1, stats.sem(gaps))
        pair = pairs["v", metric, "a"]
        assert (pair.difference.low, pair.difference.high) == pytest.approx((low, high))
        assert pair.lift.mean == pytest.approx(1 / 2.5)


def test_a_lifts_interval_holds_the_true_ratio_where_seeds_scale_both_agents():
    rng = np.random.default_rng(0)
    lifts = []
    for news, luck in zip(
        rng.lognormal(0, 0.2, (400, 5)), rng.normal(1, 0.02, (400, 5)), strict=True
    ):
        table = pd.DataFrame({"base": news, "a": 1.5 * news * luck})
        lifts.append(statistics.contrast(table, "a", "base", 1).lift)
    assert 0.91 < np.mean([lift.low < 0.5 < lift.high for lift in lifts]) < 0.98
    assert np.median([lift.margin for lift in lifts]) < 0.04  # over a fixed baseline it is 0.11


def test_among_ten_equal_agents_a_false_difference_is_rare():
    values = np.random.default_rng(0).normal(5, 1, (3000, 10, 5))
    alarms = [
        any(statistics.estimate(own - baseline, 9).is_clear_of_zero for own in others)
        for baseline, *others in values
    ]
    assert 0.025 < np.mean(alarms) < 0.055
