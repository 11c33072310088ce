import json
import os
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from helpers import SMALL_WORLD, assert_same

import recgym
from recgym import RecgymError

FORMAT_1 = Path(__file__).parent / "format_1"


def rollout(simulator):
    env = gym.make("RecNews-v0", simulator=simulator)
    env.action_space.seed(0)
    return [env.reset(seed=0)] + [env.step(env.action_space.sample()) for _ in range(5)]


def test_a_saved_world_is_the_same_world(tmp_path, fitted, demo_log):
    fitted.save(tmp_path)
    loaded = recgym.load_simulator(tmp_path)
    assert loaded.describe() == fitted.describe()
    assert loaded.predict(demo_log).equals(fitted.predict(demo_log))
    assert_same(rollout(str(tmp_path)), rollout(fitted))


@pytest.fixture
def small():
    return recgym.load_simulator(SMALL_WORLD)


def test_saving_again_replaces_the_world_and_nothing_else(tmp_path, small):
    (tmp_path / "notes.txt").write_text("mine")
    small.save(tmp_path)
    assert recgym.load_simulator(tmp_path).name == "small"
    recgym.load_simulator(SMALL_WORLD | {"name": "other", "seed": 1}).save(tmp_path)
    assert recgym.load_simulator(tmp_path).name == "other"
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".json", ".safetensors", ".txt"]


def test_a_foreign_file_is_not_overwritten(tmp_path, small):
    (tmp_path / "simulator.json").write_text("{}")
    with pytest.raises(RecgymError, match="not a recgym simulator"):
        small.save(tmp_path)
    assert (tmp_path / "simulator.json").read_text() == "{}"


@pytest.mark.parametrize("writes_before_failure", [0, 1])
def test_a_failed_save_leaves_the_old_world(tmp_path, small, monkeypatch, writes_before_failure):
    small.save(tmp_path)
    allowed = iter(range(writes_before_failure))

    def fill_the_disk(descriptor):
        if next(allowed, None) is None:
            raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        recgym.load_simulator(SMALL_WORLD | {"seed": 1}).save(tmp_path)
    assert np.array_equal(recgym.load_simulator(tmp_path).timeline.appeal, small.timeline.appeal)


def test_damaged_and_newer_worlds_are_refused(tmp_path, small):
    for name in ("cut", "newer"):
        small.save(tmp_path / name)
    arrays = next((tmp_path / "cut").glob("*.safetensors"))
    arrays.write_bytes(arrays.read_bytes()[:-1])
    manifest = tmp_path / "newer" / "simulator.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 2}))
    stray = replace(small.timeline, article=small.timeline.article + 10_000)
    replace(small, timeline=stray).save(tmp_path / "stray")
    messages = {"cut": "truncated", "newer": "upgrade", "stray": "damaged", "none": "Unknown simul"}
    for name, message in messages.items():
        with pytest.raises(RecgymError, match=message):
            recgym.load_simulator(tmp_path / name)


def test_format_1_still_opens():
    """The files are made up: a world fitted to a tiny synthetic log, and a DRN trained in it."""
    expected = json.loads((FORMAT_1 / "expected.json").read_text())
    world = recgym.load_simulator(FORMAT_1)
    predicted = world.predict(FORMAT_1 / "log.csv")["probability"]
    assert predicted.tolist() == pytest.approx(expected["probability"], rel=1e-4)
    scores = recgym.load_agent(FORMAT_1).score(expected["observation"])
    assert scores == pytest.approx(expected["scores"], abs=1e-4)
    assert len(rollout(world)) == 6
