"""Run this file to record the trajectories anew. That also needs a new `DYNAMICS_VERSION`."""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import recgym
from recgym import RecgymError
from recgym.config import built_in_recipes, resolve_recipe
from recgym.experiments.returns import HORIZONS, SEEDS

RECORDED = Path(__file__).with_name("trajectories.json")
READERS, STEPS = 32, 80


def trace(world, horizon):
    """A digest of each reader's trajectory, and the means of the article counters.

    Processors round differently, which once in a long while turns a draw the other way. In the
    background traffic one such draw changes all later counters a little. So the actions ignore the
    counters, and then a turned draw changes one reader alone.
    """
    envs = gym.make_vec("RecNews-v0", READERS, simulator=world, horizon=horizon, action="slate")
    seen, _ = envs.reset(seed=SEEDS[0])
    digests, counters = np.zeros((READERS, 12)), []
    for step in range(STEPS):
        slate = np.argsort(-seen["candidates"], kind="stable")[:, :10]  # so that articles recur
        utilities = np.take_along_axis(envs.true_utilities(), slate, 1)
        seen, reward, terminated, truncated, info = envs.step(slate)
        parts = [reward, terminated, truncated, info["elapsed"], np.exp(utilities)]
        parts += [info["slate_clicks"] * np.arange(1, 11), info["slate_read_time"]]
        parts += [seen["candidates"] % 97 * np.arange(50), seen["topics"]]
        parts += [np.abs(seen[group]) for group in ("reader", "context", "pair")]
        sums = [np.reshape(part, (READERS, -1)).sum(axis=1, dtype=float) for part in parts]
        digests += (1 + step / STEPS) * np.column_stack(sums)
        counters.append(np.abs(seen["article"]).mean(axis=(0, 1), dtype=float))
    return {"readers": digests, "counters": np.mean(counters, axis=0)}


def compare(world, name):
    """How many readers differ from the record, and whether the counters do."""
    found, recorded = trace(world, HORIZONS[name]), json.loads(RECORDED.read_text())[name]
    differ = ~np.isclose(found["readers"], recorded["readers"], rtol=1e-4).all(axis=1)
    return differ.sum(), not np.allclose(found["counters"], recorded["counters"], rtol=0.01)


@pytest.mark.parametrize("name", HORIZONS)
def test_the_dynamics_are_as_recorded(name):
    readers, counters = compare(name, name)
    assert readers <= 3
    assert not counters


def test_the_record_catches_a_small_change():
    changed = {"extends": "demo", "parameters": {"times_seen": -0.91, "background_readers": 700}}
    readers, counters = compare(changed, "demo")
    assert readers > READERS // 2
    assert counters


def test_every_synthetic_world_is_in_the_benchmark():
    recipes = {name: resolve_recipe("simulator", name) for name in built_in_recipes("simulator")}
    assert {name for name in recipes if "fit_from" not in recipes[name]} == set(HORIZONS)


def test_an_episode_is_that_of_a_single_environment_with_its_seed():
    env = gym.make("RecNews-v0", horizon=HORIZONS["demo"])
    agent = recgym.make_agent("trending", env)
    results = recgym.benchmark(agent, episodes=70).set_index("seed")
    assert results.attrs["dynamics"] == recgym.DYNAMICS_VERSION
    assert list(results.index) == list(SEEDS[:70])
    for seed in (SEEDS[0], SEEDS[69]):
        (seen, _), totals, is_over = env.reset(seed=seed), np.zeros(3), False
        while not is_over:
            seen, reward, terminated, truncated, info = env.step(agent(seen))
            totals, is_over = (
                totals + np.array([reward, info["clicks"], 1]),
                terminated or truncated,
            )
        assert results.loc[seed].tolist() == pytest.approx(totals)
    with pytest.raises(RecgymError, match="Did you mean 'clickbait'"):
        recgym.benchmark(agent, "clickbate")


if __name__ == "__main__":
    traces = {name: trace(name, horizon) for name, horizon in HORIZONS.items()}
    shorten = np.vectorize(lambda value: float(f"{value:.7g}"))
    RECORDED.write_text(json.dumps(traces, default=lambda part: shorten(part).tolist()) + "\n")
