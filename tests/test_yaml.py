import pytest

from recgym import RecgymError
from recgym.experiments.scenario import load_scenario
from recgym.yaml_files import read_yaml

SCENARIO = """\
extends: quickstart
env: {readers: 60, slate_size: 5}
seeds: 10
agents:
  - random
  - {name: café, extends: drn-din, minor_update: 10min}
"""
SAVED_FORMS = {
    "byte-order mark": SCENARIO.encode("utf-8-sig"),
    "utf-16": SCENARIO.encode("utf-16"),
    "windows": SCENARIO.replace("\n", "\r\n").encode(),
    "title and empty lines": ("# March\n\n" + SCENARIO.replace("\n", "  \n\n")).encode(),
    "keys": SCENARIO.replace("extends", "Extends").replace("slate_size", "Slate size ").encode(),
    "unsorted": ("seeds: 10\n" + SCENARIO.replace("seeds: 10\n", "")).encode(),
    "numbers": SCENARIO.replace(": 60", ": 060").replace(": 5", ": 5.0").encode(),
}


def load(folder, content):
    (folder / "scenario.yaml").write_bytes(content)
    scenario, agents = load_scenario(folder / "scenario.yaml", {})
    return scenario.model_dump(exclude={"agents"}), agents


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_saved_forms_give_the_same_scenario(tmp_path, form):
    assert load(tmp_path, SAVED_FORMS[form]) == load(tmp_path, SCENARIO.encode())


def test_values_stay_as_typed_and_aliases_work(tmp_path):
    (tmp_path / "a.yaml").write_text("a: &x [NO, 007, 12:30, 2026-01-02, 7, -1.5, true]\nb: *x")
    assert read_yaml(tmp_path / "a.yaml")["b"] == [
        "NO",
        "007",
        "12:30",
        "2026-01-02",
        7,
        -1.5,
        True,
    ]


def aliases(levels, width):
    lines = (f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * width}]\n" for n in range(levels))
    return "a0: &a0 x\n" + "".join(lines)


REFUSED = {
    "1,000,000 bytes": "#" * 1_000_001,
    "30 levels": "a: " + "[" * 100_000,
    "line 30: it nests deeper": aliases(40, 1),
    "line 1: it nests deeper": "a: &a [*a]",
    "50,000 values": aliases(12, 9),
    "given twice": "seeds: 1\nSeeds: 2",
    "could not determine a constructor": "a: !!python/name:builtins.print",
}


@pytest.mark.parametrize("message", REFUSED)
def test_yaml_past_a_limit_or_with_code_is_refused(tmp_path, message):
    (tmp_path / "a.yaml").write_text(REFUSED[message])
    with pytest.raises(RecgymError, match=message):
        read_yaml(tmp_path / "a.yaml")
