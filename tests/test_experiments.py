import base64
import re
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from helpers import SMALL_WORLD

import recgym
from recgym import RecgymError
from recgym.config import built_in_recipes
from recgym.experiments import statistics
from recgym.experiments.metrics import METRICS, SEGMENT_METRICS
from recgym.experiments.offline import OfflineScore
from recgym.experiments.scenario import load_scenario

SMALL = {"simulator": SMALL_WORLD, "env": {"readers": 100}, "duration": "6h", "warm_up": "3h"}


def results_of(**values):
    rows = [(agent, seed, "ctr", own) for agent in values for seed, own in enumerate(values[agent])]
    return pd.DataFrame(rows, columns=["agent", "seed", "metric", "value"])


def test_intervals_are_student_t_and_paired():
    assert statistics.estimate([1, 2, 3, 4, 5]) == pytest.approx((3, 1.963243))
    results = results_of(a=[0.1, 0.5, 0.9], b=[0.11, 0.52, 0.91], c=[0.3, 0.4, 0.9])
    words = [statistics.describe_step(step, "ctr") for step in statistics.ladder(results, "ctr")]
    assert words[0].startswith("c against b: no clear difference")
    assert words[1].startswith("b against a: no clear difference")
    (step,) = statistics.ladder(results_of(a=[0.1, 0.5, 0.9], b=[0.11, 0.511, 0.91]), "ctr")
    assert statistics.describe_step(step, "ctr").startswith("b beats a by 2.1%")
    (step,) = statistics.ladder(results_of(a=[0.1], b=[0.2]), "ctr")
    assert "no interval" in statistics.describe_step(step, "ctr")


def test_drn_lies_between_trending_and_the_oracle():
    results = recgym.run({"extends": "quickstart", "duration": "2d", "seeds": [11, 12, 13]})
    steps = statistics.ladder(results, "ctr")
    assert [step.worse for step in steps] == ["drn-deepfm", "trending", "random"]
    assert steps[1].difference.is_clear_of_zero
    assert steps[1].difference.mean > steps[0].difference.mean


@pytest.mark.parametrize("name", sorted(built_in_recipes("scenario").keys() - {"zoo"}))
def test_shipped_scenarios_run_and_workers_change_nothing(name, tmp_path):
    scenario = {"extends": name, **SMALL}
    results = recgym.run(scenario, seeds=2, workers=1, out=tmp_path)
    assert list(results) == ["world", "agent", "seed", "metric", "value"]
    whole = results[~results["metric"].isin(SEGMENT_METRICS)]
    assert len(whole) == len(load_scenario(name, {})[1]) * 2 * len(METRICS)
    assert results["value"].notna().all()
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "results.csv"), results)
    assert recgym.run(scenario, seeds=2, workers=2).equals(results)


def test_the_zoo_scenario_serves_with_every_model_and_plots_its_offline_score(tmp_path):
    names = [agent.name for agent in load_scenario("zoo", {})[1]]
    feed = {name for name, entry in recgym.zoo.MODELS.items() if entry.runs_in_feed}
    assert set(names) == feed | {"random", "trending", "oracle"}
    short = {name: {"memory": 500} for name in feed if recgym.zoo.MODELS[name].is_backbone}
    short |= {name: {"window": "2h", "update": "1h"} for name in feed - short.keys()}
    agents = [{"extends": name, **short.get(name, {})} for name in names]
    small = SMALL | {"env": {"readers": 300, "start": "2026-01-06 08:00"}, "warm_up": "45min"}
    scenario = {"extends": "zoo", **small, "duration": "30min", "agents": agents}
    results = recgym.run(scenario, seeds=1, workers=1, out=tmp_path)
    offline = statistics.by_seed(results, "offline_auc").loc[0]
    assert offline.notna().all()
    assert offline["oracle"] > offline["random"] + 0.1
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    plot = base64.b64decode(re.search(r'offline AUC[^>]*base64,([^"]*)', page)[1]).decode()
    assert [name for name in names if f">{name}<" not in plot] == []


def test_the_offline_score_is_the_auc_of_slates_not_yet_learned_from():
    score = OfflineScore(SimpleNamespace(score=lambda observation: observation))
    steps = [
        ([[0.1, 0.9, 0.5]], [[2, 0, 1]], [[1, 0, 0]]),
        ([[0.7, 0.2, 0.9]], [[1, 0, -1]], [[0, 1, 0]]),
    ]
    for scores, slate, clicks in steps:
        score.predict(np.array(scores))
        score.record({"requests": 1, "slate": np.array(slate), "slate_clicks": np.array(clicks)})
    assert score.metrics() == {"offline_auc": (0.5 + 1) / 2}
    plain, scored = (
        recgym.run(SMALL | {"agents": ["fm"], "offline": is_on}, seeds=1) for is_on in (False, True)
    )
    assert scored[:-1].equals(plain)


def test_the_report_is_self_contained_and_keeps_names_as_text(tmp_path):
    names = ["<script>alert(1)</script>", "=1+1", "_$x^$"]
    recgym.run(
        SMALL | {"agents": [{"name": name, "extends": "random"} for name in names], "workers": 1},
        out=tmp_path,
    )
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert page.count('class="assumed"') == len(recgym.load_simulator(SMALL_WORLD).describe())
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert [source.partition(",")[0] for source in sources] == ["data:image/svg+xml;base64"] * 2
    assert "_$x^$" in base64.b64decode(sources[0].partition(",")[2]).decode()
    assert "'=1+1" in set(pd.read_csv(tmp_path / "results.csv")["agent"])


def test_earlier_results_are_kept(tmp_path):
    recgym.run(SMALL | {"agents": ["random"], "seeds": 1}, out=tmp_path)
    earlier = (tmp_path / "results.csv").read_bytes()
    for _ in range(2):
        recgym.run(SMALL | {"agents": ["trending"], "seeds": 1}, out=tmp_path)
    assert [path.read_bytes() for path in tmp_path.glob("previous/*/results.csv")] == [earlier]


def test_a_failure_in_any_process_stops_the_run(tmp_path):
    agents = [{"extends": "drn-deepfm", "learning_rate": 1e12}]
    with pytest.raises(RecgymError, match="diverged"):
        recgym.run(SMALL | {"agents": agents}, workers=2, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_paths_are_relative_to_the_file_that_names_them(tmp_path):
    (tmp_path / "base").mkdir()
    recgym.load_simulator(SMALL_WORLD).save(tmp_path / "base" / "world")
    (tmp_path / "base" / "mine.yaml").write_text("extends: trending")
    (tmp_path / "base" / "base.yaml").write_text(
        "simulator: world\nagents: [mine.yaml, {name: too, extends: mine.yaml}]\nduration: 1h"
    )
    (tmp_path / "child.yaml").write_text("extends: base/base.yaml\nseeds: 1\nworkers: 1")
    for path in (tmp_path / "base" / "base.yaml", tmp_path / "child.yaml"):
        results = recgym.run(path, seeds=1, workers=1)
        assert set(results["world"]) == {"small"}
        assert set(results["agent"]) == {"mine", "too"}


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
        ("agents: [random]\noffline: true\nwarm_up: 0h", "cannot be 0"),
        ("agents: [{extends: bpr, model: {epocs: 2}}]", "Did you mean 'epochs'"),
        ("agents: [random", "line 1"),
        ("extends: mine.yaml", "extends itself"),
        ("", "key: value"),
    ],
)
def test_a_bad_scenario_names_the_file_and_the_cause(tmp_path, text, message):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(RecgymError, match=message) as caught:
        recgym.run(tmp_path / "mine.yaml")
    assert "mine.yaml" in str(caught.value)


def test_evaluate_takes_functions_and_agents_and_agrees_with_run():
    settings = {"readers": 100, "duration": "6h", "warm_up": "3h", "seeds": 2}

    def trending(observation):
        return observation["article"][..., 6]

    expected = recgym.run(SMALL | {"agents": ["trending", "oracle"]}, seeds=2, workers=1)
    env = gym.make("RecNews-v0", action="item")
    agents = [recgym.make_agent(name, env) for name in ("trending", "oracle")]
    for policy, batched in [
        (trending, False),
        (trending, True),
        *zip(agents, [False] * 2, strict=True),
    ]:
        results = recgym.evaluate(policy, SMALL_WORLD, batched=batched, **settings)
        rows = expected[expected["agent"] == results["agent"][0]]
        assert results.equals(rows.reset_index(drop=True))
    assert agents[0].feed.action == "item"
    columns = gym.make("RecNews-v0", observation="flat").unwrapped.columns
    clicks = [columns.index(f"article[{place}].clicks_1h") for place in range(50)]
    flat = recgym.evaluate(lambda seen: seen[clicks], SMALL_WORLD, observation="flat", **settings)
    assert flat["value"].equals(expected["value"][: len(flat)])
    with pytest.raises(RecgymError, match=r"shape \(\).*shape \(50,\)"):
        recgym.evaluate(lambda observation: 3, SMALL_WORLD, **settings)
