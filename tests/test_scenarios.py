import json
from pathlib import Path

import jsonschema
import pandas as pd
import pytest
import yaml
from helpers import SMALL_WORLD
from typer.testing import CliRunner

import recgym
from recgym import RecgymError
from recgym.cli import app
from recgym.config import built_in_recipes
from recgym.experiments.plan import make_plan
from recgym.experiments.schema import scenario_schema
from scenarios import SMALL, values_of

ROOT = Path(__file__).parents[1]
DECIDING = "agents: [random, trending]\ndecision: "


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).output


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("agnets: [random]", "unknown key 'agnets'. Did you mean 'agents'"),
        ("agents: [random]\nenv: {reader: 5}", "unknown key 'env.reader'. Did you mean 'readers'"),
        ("agents: [trendng]", "Unknown agent 'trendng'. Did you mean 'trending'"),
        ("agents: [random, random]", "2 agents are called 'random'"),
        ("agents: [random]\nseeds: 1\nseeds: 2", "line 3: the key 'seeds' is given twice"),
        ("agents: [random]\nseeds: [1, 1]", "listed twice"),
        ("agents: [random]\nduration: 7", "write it like 7d"),
        ("agents: [random]\nsimulator:", "'simulator': it is empty"),
        ("agents: [random]\nsimulator: [demo, clikbait]", "Did you mean 'clickbait'"),
        ("agents: [random]\nsimulator: {extends: demo, reader: {}}", "Did you mean 'readers'"),
        ("agents: [random]\nwarm_up_auc: true\nwarm_up: 0h", "cannot be 0"),
        ("agents: [{extends: bpr, model: {epocs: 2}}]", "Did you mean 'epochs'"),
        ("agents: [random", "line 1"),
        ("extends: mine.yaml", "extends itself"),
        ("", "key: value"),
        ("agents: [random]\nbaseline: randm", "Did you mean 'random'"),
        ("agents: [random]\nrules: {pinned: [{position: 1, topik: a}]}", "Did you mean 'topic'"),
        ("agents: [random]\nrules: {pinned: [{position: 11, topic: a}]}", "slate_size is 10"),
        ("agents: [random]\nevents: [{at: 1d, news_burst: {lur: 1}}]", "Did you mean 'lure'"),
        ("agents: [random]\nevents: [{at: 7d, news_burst: {}}]", "would never happen"),
        ("agents: [random]\nsweep: {envs.readers: [1]}", "Did you mean 'env'"),
        ("agents: [random]\nsweep: {env.reader: [1, 2]}", "Did you mean 'readers'"),
        ("agents: [random]\nsweep: {env.slate_size: [5, 60]}", "exceeds num_candidates"),
        ("agents: [random]\nsweep: {env.readers: [1, 1]}", "different values"),
        ("agents: [random]\nsweep: {agents.randm.name: [a]}", "Did you mean 'random'"),
        ("agents: [random]\nsweep: {agents.random.extends: [fm, lr]}", "is no setting"),
        ("agents: [random]\nsweep: {env: {readers: [1, 2]}}", "like 'env.readers'"),
        ("agents: [random]\nenv: {observation: flat}", "leave out 'env.observation'"),
        ("agents: [fm]\nsweep: {agents.fm.memry: [9]}", "Did you mean 'memory'"),
        ("agents: [random]\nsweep: {simulator.parameters.chrun: [0]}", "Did you mean 'churn'"),
        ("agents: [fm]\nbaseline: fm\nsweep: {agents.fm.memory: [600, 700]}", "is swept"),
        ("agents: [random]\ntuning:", "nothing to choose from"),
        ("agents: [random]\nseeds: [1, 1001]\ntuning: {seeds: 2}", "seed 1001 is in both"),
        (DECIDING, "'decision.baseline' is missing"),
        (DECIDING + "{baseline: random, least_lif: 1%}", "Did you mean 'least_lift'"),
        (DECIDING + "{baseline: random, least_lift: 2}", "could be 2% or 200%"),
        (DECIDING + "{baseline: random, guardrails: [retension]}", "Did you mean 'retention'"),
        (DECIDING + "{baseline: random, vary: [chrun]}", "Did you mean 'churn'"),
        (DECIDING + "{baseline: random, metric: regret}", "only be a guardrail"),
        (DECIDING + "{baseline: random}\nseeds: 1", "at least 2 seeds"),
        ("agents: [random, oracle]\ndecision: {baseline: random}", "other than the baseline"),
    ],
)
def test_a_bad_scenario_names_the_file_and_the_cause(tmp_path, text, message):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(RecgymError, match=message) as caught:
        recgym.run(tmp_path / "mine.yaml", out=tmp_path / "out")
    assert "mine.yaml" in str(caught.value)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("scenario", "other"),
    [
        ("extends: other.yaml", "agents: [random]\nenv: {reader: 5}"),
        ("agents: [{name: mine, extends: other.yaml}]", "extends: fm\nmemry: 5"),
        ("agents: [random]\nsimulator: other.yaml", "extends: demo\nparameters: {chrun: 0}"),
    ],
)
def test_an_error_names_the_file_that_has_the_key(tmp_path, scenario, other):
    (tmp_path / "mine.yaml").write_text(scenario)
    (tmp_path / "other.yaml").write_text(other)
    with pytest.raises(RecgymError, match=r"Did you mean .* It is in .*other\.yaml"):
        recgym.run(tmp_path / "mine.yaml")


def test_too_large_a_sweep_is_refused_before_any_world_is_built(monkeypatch):
    monkeypatch.setattr("recgym.experiments.plan.check_world", None)
    values = list(range(1, 1001))
    with pytest.raises(RecgymError, match="1,000,000 combinations are over the limit of 1,000"):
        recgym.run(SMALL | {"sweep": {"env.readers": values, "env.batch_size": values}})
    with pytest.raises(RecgymError, match="over the limit of 20,000"):
        recgym.run(SMALL | {"sweep": {"env.readers": values}, "seeds": 20})


def test_each_point_of_a_sweep_equals_the_scenario_written_out():
    other = SMALL_WORLD | {"name": "other", "seed": 1}
    sweep = {"env.slate_size": [3, 5], "simulator.parameters.position_decay": [0, 2]}
    scenario = SMALL | {"agents": ["trending"], "seeds": 1}
    swept = values_of(recgym.run(scenario | {"simulator": [SMALL_WORLD, other], "sweep": sweep}))
    assert swept.nunique() == len(swept) == 8
    other["parameters"] = other["parameters"] | {"position_decay": 2}
    alone = recgym.run(scenario | {"simulator": other, "env": SMALL["env"] | {"slate_size": 3}})
    expected = swept["other (slate_size=3, position_decay=2)", "trending", 0]
    assert values_of(alone).item() == expected
    overrides = {"simulator.parameters.position_decay": 2, "env.slate_size": 3, "simulator.seed": 1}
    assert (
        values_of(recgym.run(scenario | {"sweep": sweep}, overrides=overrides)).item() == expected
    )


def test_a_setting_inside_a_swept_block_is_kept():
    blocks, age = {"rules": [None, {"unread": True}]}, {"rules.max_age": "1d"}
    for plan in (
        make_plan(SMALL | {"sweep": blocks}, age),
        make_plan(SMALL | {"sweep": {"rules.max_age": ["1d"]} | blocks}, {}),
    ):
        rules = [case.protocol.rules for case in plan.cases]
        assert [(own.unread, own.max_age) for own in rules] == [(False, 86400), (True, 86400)]


def test_a_key_with_nothing_under_it_means_none():
    plan = make_plan(SMALL | dict.fromkeys(["events", "rules", "sweep"]), {"env.readers": 7})
    (protocol,) = (case.protocol for case in plan.cases)
    assert (protocol.events, protocol.rules, protocol.env.readers) == ((), None, 7)


def test_the_terminal_compares_clicks_per_reader_as_well_as_ctr(tmp_path):
    (tmp_path / "a.yaml").write_text(yaml.safe_dump(SMALL))
    printed = invoke("run", tmp_path / "a.yaml", "--out", tmp_path / "out")
    rows = pd.read_csv(tmp_path / "out" / "differences.csv").set_index("metric")
    (line,) = (line for line in printed.splitlines() if line.startswith("clicks_per_reader: "))
    assert f"({rows['difference']['clicks_per_reader']:+.2f} ±" in line
    assert "\nctr: trending" in printed


def test_a_saved_worlds_parameters_can_be_swept(tmp_path):
    recgym.load_simulator(SMALL_WORLD).save(tmp_path / "world")
    scenario = SMALL | {"seeds": 1, "sweep": {"simulator.parameters.base_utility": [-2.62, -1]}}
    saved = recgym.run(scenario, simulator=tmp_path / "world")
    assert saved.equals(recgym.run(scenario))
    assert values_of(saved).nunique() == 4


def test_tuning_chooses_on_its_own_seeds_and_reports_on_the_others(tmp_path):
    agents = ["logged", {"name": "mine", "extends": "random"}]
    scenario = SMALL | {"agents": agents, "sweep": {"agents.mine.type": ["random", "oracle"]}}
    every = values_of(recgym.run(scenario))["small"]
    assert set(every.index.unique("agent")) == {
        "logged",
        "mine (type=random)",
        "mine (type=oracle)",
    }
    for metric, best in ("ndcg", "oracle"), ("coverage", "random"):
        tuned = recgym.run(scenario | {"tuning": {"metric": metric, "seeds": 2}}, out=tmp_path)
        assert values_of(tuned)["small", "mine"].equals(every[f"mine (type={best})"])
        assert set(pd.read_csv(tmp_path / "tuning.csv")["seed"]) == {1000, 1001}


def test_the_cost_of_rules_is_the_difference_from_a_run_without_them():
    rules = {"max_age": "2h", "max_per_topic": 1}
    free, ruled = recgym.run(SMALL), recgym.run(SMALL | {"rules": rules})
    lost = values_of(free, "clicks_per_reader") - values_of(ruled, "clicks_per_reader")
    assert values_of(ruled, "rules_cost").equals(lost)
    assert lost.abs().min() > 0
    assert (values_of(ruled, "freshness") == 1).all()


def test_events_count_from_the_end_of_the_warm_up():
    wave = {"at": "1h", "new_readers": {"count": 50}}
    on_the_site = SMALL["env"] | {"events": [wave | {"at": "90min"}]}
    results = recgym.run(SMALL | {"events": [wave]})
    assert results.equals(recgym.run(SMALL | {"env": on_the_site}))
    assert len(values_of(results, "ctr_new")) == 4


def test_a_dry_run_counts_the_runs_that_a_real_one_does(tmp_path):
    scenario = SMALL | {
        "agents": ["random", "oracle", {"name": "mine", "extends": "random"}],
        "duration": "30min",
        "rules": {"unread": True},
        "sweep": {"agents.mine.type": ["logged", "trending"], "env.slate_size": [4, 5]},
        "tuning": {"seeds": 1},
        "decision": {"baseline": "random", "vary": ["churn"]},
    }
    (tmp_path / "a.yaml").write_text(yaml.safe_dump(scenario))
    line = "run", tmp_path / "a.yaml", "--out", tmp_path / "out", "--set", "env.slate_size=3"
    assert "18 runs: 2 for tuning, 6 for the comparison, 6 without" in invoke(*line, "--dry-run")
    assert not (tmp_path / "out").exists()
    invoke(*line)
    assert len(list((tmp_path / "out" / "trials").iterdir())) == 18
    record = json.loads((tmp_path / "out" / "run.json").read_text())
    assert (record["scenario"]["env"]["slate_size"], record["scenario"]["seeds"]) == (3, [0, 1])
    assert {"recgym", "source", "numpy", "torch"} <= record["versions"].keys()
    with pytest.raises(RecgymError, match="Did you mean 'sport'"):
        make_plan(SMALL | {"rules": {"topic_caps": {"sprot": 1}}}, {})


def test_the_published_schema_is_current_and_tells_good_from_bad():
    schema = json.loads((ROOT / "docs" / "scenario.schema.json").read_text(encoding="utf-8"))
    assert schema == scenario_schema(), "run: make schema"
    pages = (
        ROOT / "docs" / f"{name}.md" for name in ("scenarios", "decisions", "rules", "tutorial")
    )
    texts = [path.read_text(encoding="utf-8") for path in built_in_recipes("scenario").values()]
    for page in pages:
        texts += [part.split("```")[0] for part in page.read_text("utf-8").split("```yaml")[1:]]
    validator = jsonschema.Draft202012Validator(schema)
    for text in texts:
        validator.validate(yaml.safe_load(text))
    for text in ("durration: 1d", "duration: 7", "env: {reader: 5}", "decision: {metric: cpr}"):
        assert not validator.is_valid(yaml.safe_load(text))


def test_recipes_are_listed_and_copied_out(tmp_path):
    listed = {(row["kind"], row["name"]) for row in json.loads(invoke("recipes", "list", "--json"))}
    assert {("scenario", "quickstart"), ("simulator", "demo"), ("agent", "random")} <= listed
    assert "clickbait" in invoke("recipes", "list")
    invoke("recipes", "copy", "clickbait", tmp_path)
    copy = tmp_path / "clickbait.yaml"
    assert copy.read_bytes() == built_in_recipes("simulator")["clickbait"].read_bytes()
    copy.write_text("edited")
    with pytest.raises(RecgymError, match="exists already"):
        invoke("recipes", "copy", "simulator/clickbait", copy)
    assert copy.read_text() == "edited"
