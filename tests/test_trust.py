"""Small runs of the benchmarks in benchmarks/trust."""

import exploits
import gymnasium as gym
import long_run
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
