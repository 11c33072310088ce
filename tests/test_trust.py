"""Small runs of the benchmarks in benchmarks/trust."""

import exploits
import gymnasium as gym
import known_truth
import long_run
import numpy as np
import pytest
from policies import measure

import recgym

SMALL = {"readers": 400, "duration": "1d", "warm_up": "6h", "seeds": 1}


@pytest.mark.parametrize("name", exploits.BUILT_IN)
def test_no_degenerate_policy_beats_the_oracle(name):
    env = gym.make("RecNewsLive-v0", simulator=name, duration="1h")
    oracle, trending = (
        measure(recgym.make_agent(agent, env), name, **SMALL)["ctr"]
        for agent in ("oracle", "trending")
    )
    assert 0.025 < trending < oracle < 0.06
    for policy in exploits.DEGENERATE:
        ceiling = trending if policy in exploits.REPEATERS else oracle
        assert measure(policy, name, action="slate", **SMALL)["ctr"] < ceiling


def test_no_readers_ctr_runs_away(fitted):
    assert exploits.keenest_reader(fitted, steps=400) < 0.2


@pytest.mark.parametrize("name", ["clickbait", "filter-bubble"])
def test_looking_ahead_pays(name):
    settings = {"readers": 250, "duration": "14d", "seeds": 1}
    greedy, far_sighted = (
        measure(long_run.Planner(long_run.COSTS[name][policy]), name, **settings)
        for policy in ("greedy", "far-sighted")
    )
    assert far_sighted["clicks_per_reader"] > 1.25 * greedy["clicks_per_reader"]
    assert far_sighted["ctr"] < greedy["ctr"]


def test_propensities_undo_a_logger_that_knows_more_than_the_log(monkeypatch):
    few = {name: known_truth.VARIED[name] for name in ("oldest", "random", "trending", "blend")}
    monkeypatch.setattr(known_truth, "VARIED", few)
    log, start, truth = known_truth.hidden_signal(500, 4, seed=1000)
    errors = []
    for rows in (log, log.drop(columns="propensity")):
        found = known_truth.ctrs(recgym.fit(rows), start, 1000, seed=1000)
        errors.append(known_truth.agreement(truth, found)[1])
    assert errors[0] < min(0.08, 0.7 * errors[1])
    assert np.ptp(truth) > truth.min()
