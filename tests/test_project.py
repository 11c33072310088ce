import ast
import re
from pathlib import Path

import pytest
import yaml

import recgym
from recgym.agents.recipes import agent_settings
from recgym.experiments.metrics import METRICS
from recgym.experiments.scenario import Scenario, load_scenario
from recgym.experiments.validation.report import MEANINGS

ROOT = Path(__file__).parents[1]
LAYERS = ["logs", "features", "simulators", "envs", "zoo", "agents", "sb3", "experiments"]


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", read(page), re.DOTALL)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_package_imports_only_from_those_above_it(layer):
    imported = set()
    for path in (ROOT / "recgym" / layer).rglob("*.py"):
        for node in ast.walk(ast.parse(read(path))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("recgym"):
                imported |= {f"{node.module}.{name.name}".split(".")[1] for name in node.names}
    allowed = ["logs", "features", "zoo"] if layer == "zoo" else LAYERS[: LAYERS.index(layer) + 1]
    assert layer in imported
    assert imported & set(LAYERS) <= set(allowed)


@pytest.mark.parametrize(
    "page",
    ["README.md", *(f"docs/{name}.md" for name in ("environments", "scenarios", "zoo"))],
)
def test_the_python_in_the_docs_runs(page, demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log = demo.simulate_log(readers=100, duration="2d")
    log.rename(columns={"user_id": "uid"}).to_csv("clicks.csv", index=False)
    assert blocks(page, "python")
    for block in blocks(page, "python"):
        exec(block, {})


def test_the_yaml_in_the_docs_is_valid():
    (scenario,), (world,) = (blocks(f"docs/{name}.md", "yaml") for name in ("scenarios", "worlds"))
    assert load_scenario(yaml.safe_load(scenario), {})[1][-1].minor_update.length == 600
    assert recgym.load_simulator(yaml.safe_load(world)).parameters.churn == 0.01


def test_the_docs_name_every_setting_and_metric():
    learners = "drn-deepfm", "drn-plus", "slateq", "dbgd", "pdgd", "hlinucb", "lr", "bpr"
    settings = {key for name in learners for key in agent_settings(name).model_dump()}
    pages = {
        "docs/agents.md": settings - {"name", "type"},
        "docs/validation.md": MEANINGS,
        "docs/scenarios.md": [*Scenario.model_fields, *METRICS],
    }
    for page, names in pages.items():
        assert [name for name in names if f"`{name}`" not in read(page)] == []
