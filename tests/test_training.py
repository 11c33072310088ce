import json
import random
import re
import subprocess
import sys
import threading
from collections import defaultdict, deque
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from helpers import SMALL_WORLD, assert_same
from test_project import blocks

import recgym
from recgym import RecgymError, storage
from recgym.agents.recipes import _TYPES, agent_settings
from recgym.config import built_in_recipes, resolve_recipe
from recgym.experiments.checkpoints import Checkpoints, describe_run
from recgym.experiments.protocol import Protocol
from recgym.experiments.training import Training
from recgym.snapshots import Snapshots

BRIEFLY = {"readers": 400, "duration": "4h", "warm_up": "2h", "progress": False}
OWN = f"{Path(__file__).parents[1]}/agents/own_agent.py:TopicBandit"
_RECIPES = {name: resolve_recipe("agent", name) for name in built_in_recipes("agent")}
ONE_OF_EACH_TYPE = {recipe["type"]: name for name, recipe in _RECIPES.items()}
PRODUCTION = OWN.replace("own_agent.py:TopicBandit", "production_ranker.py:rank")
OTHERS = ["ddqn-u-eg", "itemcf", "mult-vae", "dqn-deepfm", OWN]


def test_every_type_of_agent_has_a_recipe():
    assert set(ONE_OF_EACH_TYPE) == set(_TYPES)


@pytest.mark.parametrize(
    "name", [*ONE_OF_EACH_TYPE.values(), *OTHERS, PRODUCTION], ids=lambda name: name[-15:]
)
def test_a_resumed_run_ends_as_an_unbroken_one(name, tmp_path):
    quick = {"pretrain_epochs": 0.1, "steps": 9000, "memory": 5000}
    fields = type(agent_settings(name)).model_fields
    recipe = {"type" if ":" in name else "extends": name}
    settings = agent_settings(recipe | {key: quick[key] for key in fields & quick.keys()})
    env = {
        "readers": 60,
        "start": "2026-01-06 06:00",
        "num_candidates": 20,
        "rules": {"unread": True},
    }
    env["events"] = [{"at": "4h", "taste_shift": {"redrawn": 0.5}}]
    protocol = Protocol.parse({"env": env, "warm_up": "3h", "duration": "6h"}, "test")
    world = recgym.load_simulator(SMALL_WORLD)

    def begin():
        training = Training(world, protocol, settings, seed=0)
        return training, Checkpoints(tmp_path, training, world, {}, 0)

    unbroken, steps = begin()[0], 0
    while not unbroken.trial.is_over:
        unbroken.step()
        steps += 1
    resumed, checkpoints = begin()
    for step in range(steps):
        resumed.step()
        if step in (0, steps // 3, 2 * steps // 3):
            checkpoints.write()
            resumed, checkpoints = begin()
            assert checkpoints.resume()
    assert resumed.trial.is_over
    assert_same(resumed.agent.weights().keys(), unbroken.agent.weights().keys())
    for key, values in unbroken.agent.weights().items():
        assert_same(resumed.agent.weights()[key], values)
    assert_same(vars(resumed.trial.outcome()), vars(unbroken.trial.outcome()))


def test_the_same_command_resumes_after_a_kill(tmp_path):
    (tmp_path / "small.yaml").write_text(yaml.safe_dump(SMALL_WORLD))
    settings = {"readers": 200, "duration": "14h", "warm_up": "1h"}
    command = [sys.executable, "-m", "recgym", "train", "drn-deepfm", "--checkpoint-every=0s"]
    command += [f"--{key.replace('_', '-')}={value}" for key, value in settings.items()]
    command += ["--simulator", tmp_path / "small.yaml", "--out", tmp_path / "killed"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert any(re.match(r" [3-6].% Serving the site.*CTR", line) for line in process.stderr)
        process.kill()
    assert not (tmp_path / "killed" / "agent.json").exists()

    with pytest.raises(RecgymError, match=r"unfinished run with another seed.*--restart"):
        recgym.train("drn-deepfm", SMALL_WORLD, out=tmp_path / "killed", seed=1, **settings)
    for name in ("killed", "unbroken"):
        recgym.train("drn-deepfm", SMALL_WORLD, out=tmp_path / name, progress=False, **settings)
    killed, unbroken = (
        {path.name: path.read_bytes() for path in (tmp_path / name).iterdir()}
        for name in ("killed", "unbroken")
    )
    assert killed == unbroken
    assert sorted(Path(name).suffix for name in killed) == [".json", ".safetensors"]


@pytest.fixture
def interrupted(tmp_path, monkeypatch):
    """A call of `train` that has been stopped once, at its third checkpoint."""
    write, calls = Checkpoints.write, []

    def write_or_stop(self):
        calls.append(None)
        if len(calls) == 3:
            raise KeyboardInterrupt
        write(self)

    def call(**options):
        options |= {"out": tmp_path, "checkpoint_every": "0s"}
        return recgym.train(OWN, SMALL_WORLD, **BRIEFLY | options)

    monkeypatch.setattr(Checkpoints, "write", write_or_stop)
    return call


def test_a_damaged_checkpoint_is_refused_until_it_is_discarded(interrupted, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        interrupted()
    arrays = next(tmp_path.glob("checkpoint-*"))
    arrays.write_bytes(arrays.read_bytes()[:-1])
    (tmp_path / "checkpoint-notes.safetensors").write_text("mine")
    with pytest.raises(RecgymError, match=r"truncated.*--restart"):
        interrupted()
    interrupted(restart=True)
    assert [path.name for path in tmp_path.glob("*checkpoint*")] == ["checkpoint-notes.safetensors"]


def test_a_checkpoint_does_not_outlive_an_edit_to_a_module_that_the_agent_imports(tmp_path):
    (tmp_path / "mine.py").write_text("from my_rates import RATE\ndef rank(rows): ...")
    world, runs = recgym.load_simulator(SMALL_WORLD), []
    for rate in (1, 2):
        (tmp_path / "my_rates.py").write_text(f"RATE = {rate}")
        about = describe_run(world, Protocol(), agent_settings(f"{tmp_path}/mine.py:rank"), 0)
        runs.append(Checkpoints(tmp_path / "out", [], world, about, 0))
    runs[0].write()
    with pytest.raises(RecgymError, match="another version of the agent's files"):
        runs[1].resume()


def test_tensorboard_shows_one_curve_across_a_resume(interrupted, tmp_path):
    reader = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    with pytest.raises(KeyboardInterrupt):
        interrupted(tensorboard=tmp_path / "resumed")
    curves = []
    for name in ("resumed", "unbroken"):
        interrupted(tensorboard=tmp_path / name)
        logged = reader.EventAccumulator(str(tmp_path / name)).Reload()
        points = [*logged.Scalars("logged_ctr"), *logged.Scalars("ctr")]
        curves.append([(point.step, point.value) for point in points])
    assert curves[0] == curves[1]
    assert len(curves[0]) == 6


class Holder:
    def __init__(self):
        self.table = np.zeros((2, 3))
        self.row, self.double = self.table[1], lambda: 2 * self.table
        self.network, self.lock = torch.nn.Linear(2, 1), threading.Lock()
        self.frame, self.dice = pd.DataFrame({"clicks": [0]}, ["a"]), random.Random()
        self.predict = self.network.forward


def test_a_snapshot_keeps_values_views_and_shared_objects(tmp_path):
    first, second = Holder(), Holder()
    snapshots = Snapshots(first)
    first.row += 4
    first.frame.loc["b"] = 3
    first.optimizer = torch.optim.Adam(first.network.parameters())
    first.network(torch.ones(2)).backward()
    first.optimizer.step()
    first.plain = {
        (1, "a"): [float("inf"), 2**70, np.float32(0.1), np.array(3), {4}, slice(2), Path("x")],
        None: [
            np.asfortranarray(np.eye(300, 200)),
            np.array(["é", None], object),
            np.zeros((0, 2)),
        ],
    }
    first.later = SimpleNamespace(queue=deque([1], 2), counts=defaultdict(int, a=1), owner=first)
    first.rng = np.random.default_rng(5)
    storage.save(tmp_path, "state", {}, snapshots.take())

    Snapshots(second).restore(storage.load(tmp_path, "state")[1])
    assert_same(second.plain, first.plain)
    assert second.plain[None][0].flags.f_contiguous
    assert type(second.plain[1, "a"][2]) is np.float32
    second.row += 1
    assert second.double().tolist() == [[0] * 3, [10] * 3]
    assert (second.later.owner, second.later.queue.maxlen) == (second, 2)
    assert (second.later.counts["a"], second.later.counts["b"]) == (1, 0)
    assert second.frame.equals(first.frame)
    assert second.dice.random() == first.dice.random()
    assert second.rng.random() == first.rng.random()
    for holder in (first, second):
        holder.optimizer.step()
    assert second.network.weight.equal(first.network.weight)


@pytest.mark.filterwarnings("error:RNN module weights")
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_snapshot_remakes_generators_and_recurrent_layers_on_their_device(device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no CUDA device")
    first, second = Holder(), Holder()
    snapshots = Snapshots(first)
    first.gru, first.noise = torch.nn.GRU(2, 2).to(device), torch.Generator(device).manual_seed(3)
    Snapshots(second).restore(snapshots.take())
    found, expected = (
        holder.gru(torch.rand(3, 2, generator=holder.noise, device=device))[0]
        for holder in (second, first)
    )
    assert found.equal(expected)


def test_a_snapshot_holds_no_code():
    snapshots = Snapshots(holder := Holder())
    holder.later = [lambda: 1]
    with pytest.raises(RecgymError, match=r"Holder.later\[0\] cannot be saved: it is a function"):
        snapshots.take()
    for name in ("subprocess:Popen", "recgym.storage:save", "recgym.storage:Path"):
        tree = json.dumps({"class": name, "state": None}).encode()
        with pytest.raises(RecgymError, match="not a class that saved state may hold"):
            snapshots.restore({"tree": np.frombuffer(tree, np.uint8)})


def test_a_table_or_a_device_that_a_snapshot_cannot_use_is_named():
    snapshots = Snapshots(holder := Holder())
    arrays = snapshots.take()
    tree = arrays["tree"].tobytes().replace(b'"cpu"', b'"cuda:99"')
    with pytest.raises(RecgymError, match="device 'cuda:99' cannot be used"):
        Snapshots(Holder()).restore(arrays | {"tree": np.frombuffer(tree, np.uint8)})
    holder.frame = pd.DataFrame({"ids": [1, "a"]})
    with pytest.raises(RecgymError, match=r"Holder\.frame cannot be saved as Parquet"):
        snapshots.take()


def test_an_agent_that_cannot_be_saved_is_refused_before_it_trains_for_long(tmp_path):
    code = "class Mine:\n    def score(self, seen): return seen['mask']\n"
    (tmp_path / "mine.py").write_text(code + "    def learn(self, *step): self.rule = lambda: 1")
    with pytest.raises(RecgymError, match=r"own\.rule cannot be saved"):
        recgym.train(
            f"{tmp_path}/mine.py:Mine", SMALL_WORLD, out=tmp_path, checkpoint_every="0s", **BRIEFLY
        )


def test_the_python_in_the_docs_runs(demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log = demo.simulate_log(readers=100, duration="2d")
    log.rename(columns={"user_id": "uid"}).to_csv("clicks.csv", index=False)
    recgym.make_agent("drn-deepfm", gym.make("RecNews-v0")).save("runs/drn")
    names = {}
    for block in blocks("docs/training.md", "python") + blocks("docs/benchmark.md", "python"):
        exec(block, names)
    assert set(names["ranked"]) == {412, 415, "new-story"}
