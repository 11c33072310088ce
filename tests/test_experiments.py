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
from recgym.experiments.metrics import METRICS
from recgym.experiments.offline import OfflineScore
from recgym.experiments.scenario import load_scenario

SMALL = {"simulator": SMALL_WORLD, "env": {"readers": 100}, "duration": "6h", "warm_up": "3h"}


def test_drn_lies_between_trending_and_the_oracle():
    results = recgym.run({"extends": "quickstart", "duration": "2d", "seeds": [11, 12, 13]})
    steps = statistics.ladder(results, "ctr")
    assert [step.baseline for step in steps] == ["drn-deepfm", "trending", "random"]
    assert steps[1].difference.is_clear_of_zero
    assert steps[1].difference.mean > steps[0].difference.mean


@pytest.mark.parametrize("name", sorted(built_in_recipes("scenario").keys() - {"zoo"}))
def test_shipped_scenarios_run_and_workers_change_nothing(name, tmp_path):
    scenario, (settings, agents) = {"extends": name, **SMALL}, load_scenario(name, {})
    if settings.decision:
        scenario["decision"] = {"vary": ["candidates"]}
    results = recgym.run(scenario, seeds=2, workers=1, out=tmp_path)
    assert list(results) == ["world", "agent", "seed", "metric", "value"]
    whole = results[results["metric"].isin(METRICS)]
    assert whole["value"].count() == len(agents) * 2 * len(METRICS)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "results.csv"), results)
    if name == "backbones":
        recgym.run(scenario, seeds=2, workers=2, out=tmp_path / "two")
        assert len({path.read_bytes() for path in tmp_path.rglob("results.csv")}) == 1


def test_the_zoo_scenario_serves_with_every_model_and_plots_its_offline_score(tmp_path):
    names = [agent.name for agent in load_scenario("zoo", {})[1]]
    feed = {name for name, entry in recgym.zoo.MODELS.items() if entry.runs_in_feed}
    assert set(names) == feed | {"random", "trending", "oracle"}
    short = {name: {"memory": 500} for name in feed if recgym.zoo.MODELS[name].is_backbone}
    short |= {name: {"window": "2h", "major_update": "1h"} for name in feed - short.keys()}
    agents = [{"extends": name, **short.get(name, {})} for name in names]
    small = SMALL | {"env": {"readers": 300, "start": "2026-01-06 08:00"}, "warm_up": "45min"}
    scenario = {"extends": "zoo", **small, "duration": "30min", "agents": agents}
    results = recgym.run(scenario, seeds=1, workers=1, out=tmp_path)
    offline = statistics.by_seed(results, "warm_up_auc").loc[0]
    assert offline.notna().all()
    assert offline["oracle"] > offline["random"] + 0.1
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    plot = base64.b64decode(re.search(r'offline AUC[^>]*base64,([^"]*)', page)[1]).decode()
    assert [name for name in names if f">{name}<" not in plot] == []


def test_the_offline_score_is_the_auc_of_slates_not_yet_learned_from():
    score = OfflineScore(SimpleNamespace(score=lambda observation, info: observation))
    steps = [
        ([[0.1, 0.9, 0.5]], [[2, 0, 1]], [[1, 0, 0]]),
        ([[0.7, 0.2, 0.9]], [[1, 0, -1]], [[0, 1, 0]]),
    ]
    for scores, slate, clicks in steps:
        score.predict(np.array(scores))
        score.record({"requests": 1, "slate": np.array(slate), "slate_clicks": np.array(clicks)})
    assert score.metrics() == {"warm_up_auc": (0.5 + 1) / 2}
    plain, scored = (
        recgym.run(SMALL | {"agents": ["fm"], "warm_up_auc": is_on}, seeds=1)
        for is_on in (False, True)
    )
    assert scored[:-1].equals(plain)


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
