import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from helpers import SMALL_WORLD, assert_same

import recgym
from recgym import RecgymError, storage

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


OLD, NEW = (({"name": name}, {"values": np.arange(size)}) for name, size in (("a", 3), ("b", 900)))


def test_a_kill_at_any_line_of_a_save_leaves_one_whole_copy(tmp_path):
    """A copy of the folder between two lines is what a kill at that moment would leave."""
    storage.save(tmp_path / "live", "agent", *OLD)
    copies = []

    def copy_the_folder(frame, event, argument):
        if frame.f_code.co_filename != storage.__file__:
            return None
        copies.append(shutil.copytree(tmp_path / "live", tmp_path / str(len(copies))))
        return copy_the_folder

    tracer = sys.gettrace()
    sys.settrace(copy_the_folder)
    try:
        storage.save(tmp_path / "live", "agent", *NEW)
    finally:
        sys.settrace(tracer)
    names = []
    for folder in copies:
        loaded = storage.load(folder, "agent")
        names.append(loaded[0]["name"])
        assert_same(loaded, OLD if names[-1] == "a" else NEW)
        storage.save(folder, "agent", *NEW)
        assert_same(storage.load(folder, "agent"), NEW)
    assert names == sorted(names)
    assert set(names) == {"a", "b"}


@pytest.mark.parametrize("too_large", ["arrays", "manifest"])
def test_a_full_disk_leaves_the_old_copy_and_no_litter(tmp_path, too_large):
    resource = pytest.importorskip("resource")
    storage.save(tmp_path, "agent", *OLD)
    files = set(tmp_path.iterdir())
    new = NEW if too_large == "arrays" else ({"name": "b" * 5000}, {"values": np.arange(4)})
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"agent.*\.(json|safetensors)'"):
            storage.save(tmp_path, "agent", *new)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert_same(storage.load(tmp_path, "agent"), OLD)
    assert set(tmp_path.iterdir()) == files


def test_an_edited_manifest_is_refused_but_other_line_ends_are_not(tmp_path):
    storage.save(tmp_path, "agent", *OLD)
    manifest = tmp_path / "agent.json"
    manifest.write_bytes(manifest.read_bytes().replace(b"\n", b"\r\n"))
    assert_same(storage.load(tmp_path, "agent"), OLD)
    manifest.write_bytes(manifest.read_bytes().replace(b'"a"', b'"c"'))
    with pytest.raises(RecgymError, match="altered"):
        storage.load(tmp_path, "agent")
    manifest.write_bytes(manifest.read_bytes()[:-9])
    with pytest.raises(RecgymError, match="damaged"):
        storage.load(tmp_path, "agent")


def test_damaged_and_newer_worlds_are_refused(tmp_path, small):
    for name in ("cut", "newer"):
        small.save(tmp_path / name)
    arrays = next((tmp_path / "cut").glob("*.safetensors"))
    arrays.write_bytes(arrays.read_bytes()[:-1])
    manifest = tmp_path / "newer" / "simulator.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 3}))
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
