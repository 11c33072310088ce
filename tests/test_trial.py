import numpy as np
import pytest
from helpers import SMALL_WORLD

import recgym
from recgym.agents.recipes import agent_settings
from recgym.config import HOUR
from recgym.experiments.protocol import Protocol
from recgym.experiments.scoreboard import Scoreboard
from recgym.experiments.trial import Trial
from recgym.simulators.news import Timeline


def begin(agents, seed=0, watchers=(), **changes):
    settings = {"env": {"readers": 200}, "duration": "12h", "warm_up": "3h"} | changes
    world, recipes = recgym.load_simulator(SMALL_WORLD), [agent_settings(name) for name in agents]
    return Trial.begin(world, Protocol.parse(settings, "test"), recipes, seed, watchers)


def test_hand_worked_metrics():
    ticks = 48
    timeline = Timeline.of(
        0,
        np.arange(ticks + 1) * 5,
        article=np.tile(np.arange(1, 6, dtype=np.int32), ticks),
        exposure=np.tile(np.array([30, 30, 26, 6, 8], np.float32), ticks),
        born=np.array([0, 0, 0, -9, -9, -9.0]) * HOUR,
        topic=np.array([0, 1, 2, 2, 0, 1], np.int32),
    )
    board = Scoreboard(timeline, np.array([2, 1, 1, 0, -1]), 0, 4 * HOUR, 2 * HOUR)
    steps = [
        (0.5, [0, 1], [[1, 2, 3], [1, 2, 0]], [[0, 1, 1], [0, 0, 0]]),
        (2.5, [1], [[3, 2, 1]], [[1, 0, 0]]),
        (3.5, [0], [[1, 4, 3]], [[1, 1, 0]]),
    ]
    for hours, readers, articles, clicks in steps:
        info = {
            "requests": len(readers),
            "request_time": np.full(len(readers), hours * HOUR),
            "readers": np.array(readers),
            "slate_articles": np.array(articles, np.int32),
            "slate_clicks": np.array(clicks, np.int8),
            "clicks": np.sum(clicks),
            "positions": np.count_nonzero(articles),
        }
        board.record(info, np.int8(np.array(articles) > 0))
    (metrics, spreads), second = board.metrics(np.array([0.2, 0.4, 0.5, 0.5, 9])), 1 / np.log2(3)
    expected = {
        "ctr": 5 / 11,
        "precision@5": 5 / 20,
        "first_day_ctr": 5 / 11,
        "clicks_per_reader": 5 / 4,
        "requests_per_reader": 1,
        "dcg": ((second + 0.5) + (1 + second) + 1) / 4,
        "ndcg": ((second + 0.5) / (1 + second) + 1 + 1) / 3,
        "ils": 1 / 3,
        "activeness": 0.4,
        "retention": 1 / 2,
        "return_time": (3.5 + 3.5) / 2,
        "coverage": 4 / 5,
        "exposure_gini": np.abs(np.subtract.outer(*[[4, 3, 3, 1, 0]] * 2)).sum() / (2 * 5 * 11),
        "freshness": 6 / 11,
        "rare_share": 1 / 11,
        "ctr_heavy": 4 / 6,
        "ctr_light": 1 / 5,
        "clicks_per_reader_light": 1 / 2,
        "retention_heavy": 1,
        "retention_light": 0,
        "coverage_light": 3 / 5,
    }
    assert {name: metrics[name] for name in expected} == pytest.approx(expected)
    assert "ctr_new" not in metrics
    assert spreads["clicks_per_reader"] == pytest.approx(np.std([4, 1, 0, 0]) / (5 / 4))
    assert board.curves() == {"ctr": [2 / 5, 3 / 6], "retention": [0, 1 / 2, 1 / 2]}


def test_regret_is_the_expected_clicks_that_the_oracles_slate_would_add(monkeypatch):
    monkeypatch.setattr("recgym.experiments.trial._JUDGED_EVERY", 1)
    trial, gaps, expected, clicks = begin(["random"], warm_up="0h", duration="1d"), [], 0, 0
    laws = trial.site.simulator.laws[0]

    def expected_clicks(utilities):
        weights = laws["position_weights"][1:11] * np.exp(utilities)
        odds, total = laws["extra_clicks"] * weights, weights.sum()
        return (weights + (total - weights) * odds / (1 + odds)).sum() / (1 + total)

    while not trial.is_over:
        utilities = trial.site.true_utilities()
        trial.step()
        clicks += trial.info["clicks"]
        for own, slate in zip(
            utilities[: trial.info["requests"]], trial.info["slate"], strict=False
        ):
            expected += expected_clicks(own[slate])
            gaps.append(expected_clicks(np.sort(own)[:-11:-1]) - expected_clicks(own[slate]))
    assert expected == pytest.approx(clicks, rel=0.1)
    assert trial.outcome().metrics["regret"] == pytest.approx(np.mean(gaps), rel=1e-5)


def test_stepping_gives_the_same_as_running_and_watchers_see_every_step():
    seen = []
    trial = begin(["trending"], watchers=[lambda *step: seen.append(step[2]["clicks"])])
    clicks = 0
    while not trial.is_over:
        trial.step()
        clicks += seen[-1] * trial.is_measured
    outcome = trial.outcome()
    np.testing.assert_equal(vars(outcome), vars(begin(["trending"]).run().outcome()))
    assert sum(seen) > clicks
    assert clicks / len(trial.site.activeness()) == outcome.metrics["clicks_per_reader"]


def test_a_dueling_learner_serves_its_share_of_a_split_site():
    small = {
        "env": {"readers": 60, "start": "2026-01-05 08:00"},
        "warm_up": "30min",
        "duration": "2h",
    }
    trial = begin(["trending", "ddqn-u-dbgd"], **small).run()
    assert trial.outcome(1).diagnostics["duels"][-1] > 0
    assert trial.outcome(1).metrics["ctr"] > 0


def test_a_split_site_gives_each_agent_its_own_readers():
    trial, learned = begin(["random", "oracle"], env={"readers": 600}), []
    spy = trial.arms[0].agent
    spy.learns = True
    spy.learn = lambda observation, info: learned.append((trial.is_measured, observation, info))
    trial.run()
    assert abs(trial.arms[0].is_own.sum() - trial.arms[1].is_own.sum()) <= 1
    clicks = 0
    for is_measured, observation, info in learned:
        rows = info["requests"]
        assert observation["mask"].any(axis=1).sum() == rows == (info["readers"] >= 0).sum()
        first = observation["candidates"][np.arange(rows), info["slate"][:rows, 0]]
        assert (first == info["slate_articles"][:rows, 0]).all()
        assert not is_measured or trial.arms[0].is_own[info["readers"][:rows]].all()
        clicks += info["clicks"] * is_measured
    random, oracle = (trial.outcome(lot).metrics for lot in range(2))
    assert random["clicks_per_reader"] == clicks / trial.arms[0].is_own.sum()
    assert oracle["regret"] < 1e-9 < random["regret"]
