import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pandas as pd
import pytest
import yaml
from hatchling.builders.wheel import WheelBuilder
from helpers import SMALL_WORLD
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from recgym import RecgymError
from recgym.errors import import_extra

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]


def files_in(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}


def test_the_wheel_runs_a_scenario_outside_the_checkout(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    site = tmp_path / "site"
    install = ["install", "--quiet", "--no-deps", "--no-index", "--target", site, wheel]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    installed = files_in(site)
    assert {path.parts[0].partition("-")[0] for path in installed} == {"recgym", "bin"}
    for kind in ("agents", "scenarios", "simulators"):
        recipes = {path.name for path in (ROOT / kind).glob("*.yaml")}
        assert {
            path.name for path in (site / "recgym" / "recipes" / kind).glob("*.yaml")
        } == recipes

    scenario = {"extends": "quickstart", "simulator": SMALL_WORLD, "agents": ["random", "trending"]}
    scenario |= {"env": {"readers": 30}, "duration": "3h", "seeds": 2, "workers": 1}
    (tmp_path / "small.yaml").write_text(yaml.safe_dump(scenario))
    environment = os.environ | {"PYTHONPATH": str(site), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def run(*arguments):
        command = [sys.executable, *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    assert run("-c", "import recgym; print(recgym.__file__)").startswith(str(site))
    run("-m", "recgym", "run", "small.yaml", "--out", "out")
    assert set(pd.read_csv(tmp_path / "out" / "results.csv")["agent"]) == {"random", "trending"}
    assert "trending" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert files_in(site) == installed  # so the folder may be read-only


def test_the_lock_file_pins_every_dependency_within_its_bounds():
    lines = (ROOT / "requirements-dev.lock").read_text(encoding="utf-8").split()
    pins = {canonicalize_name(name): pin for name, pin in (line.split("==") for line in lines)}
    for line in PROJECT["dependencies"] + PROJECT["optional-dependencies"]["dev"]:
        requirement = Requirement(line)
        assert pins[canonicalize_name(requirement.name)] in requirement.specifier


def test_a_missing_extra_names_its_install_command(monkeypatch):
    assert "titles" in PROJECT["optional-dependencies"]
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(RecgymError, match=r'pip install "\.\[titles\]"'):
        import_extra("sentence_transformers", "titles")
