import os
from pathlib import Path

import pytest

import recgym


@pytest.fixture(scope="session")
def demo():
    return recgym.load_simulator("demo")


@pytest.fixture
def quick_fit(monkeypatch):
    """For tests of what surrounds the click model and the clone, which need only rough ones."""
    for name, value in {
        "choice.STEPS": (200, 200),
        "cloning.STAGES": ((4, 4), (4,)),
        "matching._REQUESTS": (5000, 20_000),
        "preferences.STEPS": (5, 4, 4, 6),
        "rerun.MAX_ROWS": 500_000,
    }.items():
        monkeypatch.setattr(f"recgym.simulators.fitting.{name}", value)


@pytest.fixture(scope="session")
def demo_table(demo):
    """Eight days from Monday 2026-01-05, with positions, topics and requests without a click."""
    return demo.simulate_log(readers=500, duration="8d", seed=1)


@pytest.fixture(scope="session")
def demo_log(demo_table):
    return recgym.read_log(demo_table)


@pytest.fixture(scope="session")
def fitted(demo_log):
    return recgym.fit(demo_log.before("2026-01-12"))


@pytest.fixture(scope="session")
def ebnerd_folder():
    folder = Path(os.environ.get("RECGYM_DATA", ""), "ebnerd_demo")
    if "RECGYM_DATA" not in os.environ or not folder.is_dir():
        pytest.skip("RECGYM_DATA does not name a folder that holds ebnerd_demo")
    return folder
