import numpy as np
import pandas as pd
import pytest
from helpers import SMALL_WORLD

import recgym
from recgym import RecgymError
from recgym.agents.recipes import agent_settings
from recgym.experiments.export import Exporter
from recgym.experiments.protocol import Protocol
from recgym.experiments.trial import Trial

WORLD = SMALL_WORLD | {"articles": {"per_day": 100}}


def begin(agents, world=WORLD, duration="10h", **env):
    env = {"readers": 100, "slate_size": 4, "num_candidates": 12} | env
    protocol = Protocol.parse({"env": env, "warm_up": "6h", "duration": duration}, "test")
    recipes = [agent_settings(agent) for agent in agents]
    return Trial.begin(recgym.load_simulator(world), protocol, recipes, 0)


def export(folder, agents, formats=("log",), **settings):
    trial = begin(agents, **settings)
    exporter = Exporter(trial, folder, formats)
    trial.watchers.append(exporter)
    trial.run()
    return trial, exporter.close()


def test_an_exported_log_reads_back_as_what_was_measured(tmp_path):
    trial, notes = export(tmp_path, ["random"])
    log, metrics = recgym.read_log(tmp_path / "log"), trial.outcome().metrics
    rows = log.impressions
    assert (notes, log.dropped, log.assumed) == ([], {}, ())
    assert rows["clicked"].mean() == metrics["ctr"]
    assert rows["time"].min() >= pd.Timestamp(trial.handover, unit="s")
    assert (rows["read_time"].notna() == rows["clicked"]).all()
    np.testing.assert_allclose(rows["propensity"], 1 / (13 - rows["position"]))
    assert len(log.candidates) == 12 * rows["request_id"].nunique()
    world, articles = trial.site.simulator, log.articles
    topics = np.array(world.topics)[trial.site.timeline.topic[articles["item_id"]] - 1]
    assert articles["topic"].tolist() == topics.tolist()
    assert begin(["random"]).run().outcome().metrics == pytest.approx(metrics, nan_ok=True)


@pytest.mark.parametrize("agent", ["random", "logged"])
def test_propensities_under_rules_are_the_chances_of_the_final_slate(tmp_path, agent):
    """1 / propensity must average the number of articles that the rules left open."""
    rules = {"max_per_topic": 1, "topic_minimums": {"news": 1}, "max_age": "20h"}
    export(tmp_path, [agent], rules=rules, readers=400)
    log = recgym.read_log(tmp_path / "log")
    rows = log.impressions.merge(log.articles)
    offered = pd.crosstab(log.candidates["request_id"].astype(int), log.candidates["topic"])
    for position in range(1, 5):
        above = rows[rows["position"] < position]
        taken = pd.crosstab(above["request_id"], above["topic"]).reindex_like(offered) > 0
        left = offered.mask(taken, 0)
        count = left.sum(axis=1).mask(~taken["news"] & (position == 4), left["news"])
        own = rows[rows["position"] == position].set_index("request_id")["propensity"]
        if agent == "random":
            np.testing.assert_allclose(1 / own, count[own.index])
        assert (1 / own).mean() == pytest.approx(count.mean(), rel=0.02)


def test_a_pinned_article_is_certain_and_is_no_rival_for_other_positions(tmp_path):
    world = recgym.load_simulator(WORLD)
    newest = int(np.flatnonzero(world.timeline.born <= world.today)[-1])
    export(tmp_path, ["random"], rules={"pinned": {"position": 2, "article": newest}})
    rows = recgym.read_log(tmp_path / "log").impressions
    expected = rows["position"].map({1: 1 / 11, 2: 1, 3: 1 / 10, 4: 1 / 9})
    np.testing.assert_allclose(rows["propensity"], expected)


def test_chances_that_are_not_known_are_left_out(tmp_path):
    _, notes = export(tmp_path, ["random"], rules={"pinned": {"position": 1, "topic": "news"}})
    assert "no propensities" in notes[0]
    assert "propensity" not in recgym.read_log(tmp_path / "log").impressions


@pytest.mark.parametrize("rules", [None, {"pinned": {"position": 1, "topic": "news"}}])
def test_the_log_of_a_deterministic_agent_supports_no_other_policy(tmp_path, rules):
    _, notes = export(tmp_path, ["trending"], rules=rules)
    assert "never explores" in notes[0]
    found = recgym.estimate(tmp_path / "log", ["random"])
    assert found.table.query("policy == 'random'")["value"].isna().all()
    assert "no support for about 92%" in " ".join(found.notes)


def test_each_arm_of_a_split_has_its_own_propensities(tmp_path):
    export(tmp_path, ["random", {"extends": "trending", "name": "=1+1"}])
    top = pd.read_parquet(tmp_path / "log/impressions.parquet").query("position == 1")
    assert top.groupby("agent")["propensity"].agg(set).to_dict() == {
        "=1+1": {1},
        "random": {1 / 12},
    }
    assert top.groupby("user_id")["agent"].nunique().max() == 1


def test_a_fitted_world_exports_its_logs_ids(tmp_path, fitted):
    export(tmp_path, ["random"], world=fitted, duration="2h")
    ids = set(pd.read_parquet(tmp_path / "log/impressions.parquet")["item_id"])
    logged = ids & set(fitted.events.item_ids)
    assert logged
    assert {name[:4] for name in ids - logged} == {"new-"}


@pytest.mark.parametrize("action", ["scores", "slate"])
def test_the_minari_dataset_holds_each_readers_requests(tmp_path, monkeypatch, action):
    minari = pytest.importorskip("minari")
    world = WORLD | {"parameters": {"churn": 0.3, "background_readers": 100}}
    trial, _ = export(tmp_path, ["random"], ["log", "minari"], world=world, action=action)
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    dataset, rows = (
        minari.load_dataset("recgym/feed-v0"),
        recgym.read_log(tmp_path / "log").impressions,
    )
    assert dataset.observation_space == trial.site.single_observation_space
    assert dataset.total_steps == rows["request_id"].nunique()
    endings = []
    for episode, (_, own) in zip(dataset, rows.groupby("user_id"), strict=True):
        slates = episode.actions if action == "slate" else np.argsort(-episode.actions)[:, :4]
        shown = np.take_along_axis(episode.observations["candidates"][:-1], slates, 1)
        assert shown.ravel().tolist() == own["item_id"].tolist()
        assert episode.infos["slate"][1:].tolist() == slates.tolist()
        clicks = own.groupby("request_id")["clicked"].sum().to_numpy()
        bonus = 0.05 * episode.observations["reader"][1:-1, 6]
        np.testing.assert_allclose(episode.rewards[:-1], clicks[:-1] + bonus, rtol=1e-6)
        assert (episode.terminations ^ episode.truncations).nonzero()[0] == [len(clicks) - 1]
        assert (episode.rewards[-1] == clicks[-1]) == episode.terminations[-1]
        endings.append(episode.terminations[-1])
    assert 0.1 < np.mean(endings) < 0.7


def test_an_export_that_cannot_be_made_is_refused_before_the_run(tmp_path):
    trial = begin(["random"])
    with pytest.raises(RecgymError, match="Did you mean 'minari'"):
        Exporter(trial, tmp_path, ["minary"])
    (tmp_path / "log").mkdir()
    with pytest.raises(RecgymError, match="exists already"):
        Exporter(trial, tmp_path, ["log"])
    large = begin(["random"], readers=30_000, num_candidates=1000, duration="2d", batch_size=1)
    with pytest.raises(RecgymError, match="at most 20,000,000"):
        Exporter(large, tmp_path / "other", ["log"])
