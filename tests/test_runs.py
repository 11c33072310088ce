"""Runs that are stopped, changed, spread over workers, or that fail."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest
import yaml
from helpers import SMALL_WORLD
from typer.testing import CliRunner

import recgym
from recgym import RecgymError
from recgym.agents.baselines import TrendingAgent
from recgym.cli import app
from recgym.experiments import keys
from recgym.experiments.jobs import Worker
from recgym.experiments.parallel import Process
from recgym.experiments.publishing import publish
from recgym.experiments.study import RunsFailed
from scenarios import SMALL, values_of, write_own_agent


@pytest.fixture
def runs_done(monkeypatch):
    jobs, run = [], Worker.run
    monkeypatch.setattr(Worker, "run", lambda *given: jobs.append(given[1]) or run(*given))
    return jobs


def results_in(folder):
    return (folder / "results.csv").read_bytes()


def test_a_killed_run_resumes_to_the_same_bytes(tmp_path, runs_done):
    (tmp_path / "a.yaml").write_text(yaml.safe_dump(SMALL | {"seeds": 10}))
    line = [sys.executable, "-m", "recgym", "run", "a.yaml", "--out", "out"]
    with subprocess.Popen(line, cwd=tmp_path) as process:
        while len(list(tmp_path.glob("out/trials/*.json"))) < 3 and process.poll() is None:
            time.sleep(0.005)
        process.kill()
    kept = sorted(tmp_path.glob("out/trials/*.json"))
    assert 3 <= len(kept) < 20
    kept[0].write_bytes(kept[0].read_bytes()[:100])
    kept[1].write_text(kept[1].read_text().replace('"ctr": 0.', '"ctr": 1.'))
    recgym.run(tmp_path / "a.yaml", out=tmp_path / "out")
    assert len(runs_done) == 20 - len(kept) + 2
    recgym.run(tmp_path / "a.yaml", out=tmp_path / "whole")
    for name in ("results.csv", "differences.csv", "report.html", "run.json"):
        assert (tmp_path / "out" / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()


def test_only_what_a_change_affects_is_run_again(tmp_path, runs_done, monkeypatch):
    monkeypatch.setattr("recgym.experiments.output.render_report", lambda *given: "")
    world, recipe = tmp_path / "world", tmp_path / "mine.yaml"
    recgym.load_simulator(SMALL_WORLD).save(world)
    recipe.write_text("extends: trending")
    scenario = SMALL | {"simulator": str(world), "agents": ["random", str(recipe)], "seeds": 1}

    def count_runs(**changes):
        runs_done.clear()
        recgym.run(scenario | changes, out=tmp_path / "out")
        return len(runs_done)

    assert count_runs() == 2
    first = results_in(tmp_path / "out")
    assert count_runs(about="other words", env=SMALL["env"] | {"threads": 2}) == 0
    assert count_runs(seeds=2) == 2
    assert count_runs(duration="1h") == count_runs(rules={"unread": True}) == 2
    assert count_runs(design="split") == 1
    recipe.write_text("extends: logged")
    assert count_runs() == 1
    recgym.load_simulator(SMALL_WORLD | {"seed": 1}).save(world)
    assert count_runs() == 2
    monkeypatch.setitem(keys.versions(), "source", "edited")
    assert count_runs() == 2
    assert first in [path.read_bytes() for path in tmp_path.glob("out/previous/*/results.csv")]


@pytest.mark.parametrize("design", ["separate", "split"])
def test_a_failing_agent_is_reported_and_the_rest_finish(tmp_path, monkeypatch, design):
    scenario = SMALL | {"agents": ["random", "trending", "logged"], "design": design}
    (tmp_path / "a.yaml").write_text(yaml.safe_dump(scenario))
    with monkeypatch.context() as patch:
        patch.setattr(TrendingAgent, "_score", lambda self, batch: 1 / 0)
        with pytest.raises(RunsFailed, match=r"trending failed in 2 runs.*ZeroDivision") as caught:
            recgym.run(scenario)
        line = ["run", str(tmp_path / "a.yaml"), "--out", str(tmp_path)]
        assert CliRunner().invoke(app, line).exit_code == 3
    rest = recgym.run(scenario | {"agents": ["random", "logged"]})
    assert caught.value.results.equals(rest)
    assert set(pd.read_csv(tmp_path / "results.csv")["agent"]) == {"random", "logged"}
    assert "trending failed in 2 runs" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "1 / 0" in json.loads((tmp_path / "run.json").read_text())["failures"][0]["details"]
    assert len(values_of(recgym.run(scenario, out=tmp_path))) == 6


def test_a_run_in_which_everything_fails_says_so(tmp_path):
    scenario = SMALL | {"agents": [{"extends": "drn-deepfm", "learning_rate": 1e12}], "seeds": 1}
    with pytest.raises(RecgymError, match="diverged"):
        recgym.run(scenario, out=tmp_path)
    assert "diverged" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_an_interrupted_publish_never_mixes_two_sets(tmp_path, monkeypatch):
    old, new = {"a": b"old", "b": b"old", "c": b"old"}, {"a": b"new", "b": b"new", "c": None}
    for allowed in range(6):
        folder, renames, rename = tmp_path / str(allowed), iter(range(allowed)), Path.rename
        publish(folder, old)
        with monkeypatch.context() as patch:
            patch.setattr(Path, "rename", lambda *paths, left=renames: (next(left), rename(*paths)))  # noqa: B023
            try:
                publish(folder, new)
            except StopIteration:
                assert allowed < 5
        found = {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}
        assert len(set(found.values())) <= 1
        assert "a" not in found or found in (old, {"a": b"new", "b": b"new"})
        assert sum(path.read_bytes() == b"old" for path in folder.rglob("?")) == 3


def test_exports_hold_each_runs_clicks_and_are_made_again_if_deleted(tmp_path, runs_done):
    results = recgym.run(SMALL | {"seeds": 1}, out=tmp_path, export="log")
    exports = json.loads((tmp_path / "run.json").read_text())["exports"]
    assert [bool(export["notes"]) for export in exports] == [False, True]
    for export in exports:
        rows = pd.read_parquet(tmp_path / export["folder"] / "log" / "impressions.parquet")
        assert rows["clicked"].mean() == values_of(results)["small", *export["agents"], 0]
    shutil.rmtree(tmp_path / exports[0]["folder"])
    recgym.run(SMALL | {"seeds": 1}, out=tmp_path, export="log")
    assert len(runs_done) == 3
    assert len(list(tmp_path.glob("exports/*/log"))) == len(list(tmp_path.glob("exports/*"))) == 2
    with pytest.raises(RecgymError, match="Did you mean 'minari'"):
        recgym.run(SMALL, out=tmp_path, export="minary")


def test_a_change_to_a_users_code_or_weights_is_never_missed(tmp_path, runs_done, monkeypatch):
    monkeypatch.setattr("recgym.experiments.output.render_report", lambda *given: "")
    agent = write_own_agent(tmp_path, "key_helper") | {"weights": "weights.txt"}
    scenario = SMALL | {"agents": [agent], "seeds": 1}

    def edit(name):
        with (tmp_path / name).open("a") as file:
            file.write("# edited\n")

    for runs, name in enumerate(["weights.txt", "weights.txt", "mine.py", "key_helper.py"], 1):
        edit(name)
        for _ in range(2):
            recgym.run(scenario, out=tmp_path / "out")
        assert len(runs_done) == runs
    monkeypatch.setattr(Worker, "load", lambda *given, load=Worker.load: (edit(name), load(*given)))
    with pytest.raises(RunsFailed, match="changed during the run"):
        recgym.run(scenario, seeds=[1])


def test_an_agent_that_kills_its_process_fails_alone(tmp_path, monkeypatch):
    monkeypatch.setattr("recgym.experiments.parallel.ATTEMPTS", 1)
    agent = write_own_agent(tmp_path, "crash_helper")
    scenario = SMALL | {"agents": [agent], "seeds": 1}
    with pytest.raises(RunsFailed, match=r"crasher failed in 1 run.*worker died") as caught:
        recgym.run(
            scenario | {"agents": [agent | {"name": "crasher", "crashes": True}, agent]}, workers=2
        )
    assert caught.value.results.equals(recgym.run(scenario))


def test_a_worker_that_grows_is_not_replaced(monkeypatch):
    """loky watches a worker's memory if it finds psutil, of which Ray has a copy."""
    monkeypatch.syspath_prepend(
        Path(pytest.importorskip("ray").__file__).parent / "thirdparty_files"
    )
    slot = Process()
    grow = "import sys, time; sys.ballast = b'x' * 400_000_000; time.sleep(1.1)"
    try:
        first = slot._pool.submit(os.getpid).result()
        slot._pool.submit(exec, grow, {}).result()
        assert slot._pool.submit(os.getpid).result() == first
    finally:
        slot.close()
