import json
import os
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from estimate_coverage import CASES, estimate_beside_truth
from helpers import SMALL_WORLD, mean_request_auc
from typer.testing import CliRunner

import recgym
from recgym import RecgymError
from recgym.cli import app
from recgym.experiments.estimates.agents import LoggedSite
from recgym.experiments.estimates.choices import Choices
from recgym.experiments.estimates.intervals import ratio

RATES, CHANCES = np.array([0.05, 0.1, 0.2, 0.45]), np.array([0.5, 0.3, 0.15, 0.05])


def bandit_log(count=4000, seed=0, chances=CHANCES):
    """One article a request, of four. The uniform policy's value is 0.2."""
    rng = np.random.default_rng(seed)
    items = rng.choice(4, count, p=chances)
    columns = {"item_id": items, "clicked": rng.random(count) < RATES[items]}
    ids = {"request_id": np.arange(count), "user_id": np.arange(count) % 500}
    times = {"time": 1.7e9 + 60 * np.arange(count), "propensity": chances[items]}
    return pd.DataFrame(ids | columns | times)


def offers_of(table):
    offers = table[["request_id"]].merge(pd.DataFrame({"item_id": range(4)}), how="cross")
    return offers.assign(best=offers["item_id"] - 1.5, worst=-offers["item_id"])


def figures(found, policy):
    return found.table[found.table["policy"] == policy].set_index("measure")


@pytest.fixture(scope="module")
def slates():
    table = recgym.load_simulator(SMALL_WORLD).simulate_log(readers=300, duration="2d")
    return table.assign(**{"Old Model": -table["position"]})


def test_the_estimators_follow_their_formulas():
    table = bandit_log()
    found = recgym.estimate(table, ["random"])
    own, weights = figures(found, "random"), 0.25 / table["propensity"]
    assert (found.method, found.requests) == ("propensities", 4000)
    assert own["value"]["ips"] == pytest.approx((weights * table["clicked"]).mean())
    assert own["value"]["snips"] == pytest.approx(np.average(table["clicked"], weights=weights))
    assert own["effective_size"]["ips"] == pytest.approx(weights.sum() ** 2 / (weights**2).sum())
    assert own["effective_size"]["replay"] == pytest.approx(4000 / 5, rel=0.1)
    assert ((own["low"] < 0.2) & (own["high"] > 0.2) & (own["low"] > 0.14)).all()
    assert figures(found, "(the log)")["value"]["observed"] == table["clicked"].mean()


def test_replay_on_a_uniform_log_is_the_click_rate_of_the_matches():
    table = bandit_log(chances=np.full(4, 0.25))
    log = recgym.read_log(table, candidates=offers_of(table), scores=["best", "worst"])
    found = recgym.estimate(log, scores=["best", "worst"])
    for name, item in ("best", 3), ("worst", 0):
        own, matches = figures(found, name), table["clicked"][table["item_id"] == item]
        assert own.loc["replay", ["value", "effective_size"]].tolist() == [
            matches.mean(),
            len(matches),
        ]
        assert own["value"]["direct"] == pytest.approx(RATES[item], abs=0.06)
        assert own["low"]["direct"] < RATES[item] < own["high"]["direct"]


def test_adding_a_policy_changes_no_others_figures():
    alone, together = (
        figures(recgym.estimate(bandit_log(), agents), "trending")
        for agents in (["trending"], ["random", "trending"])
    )
    pd.testing.assert_frame_equal(alone.reset_index(), together.reset_index())


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda table: table[:25], "too rarely. Its effective sample size is"),
        (lambda table: table.assign(propensity=table["propensity"] / 2), "weights average 1.99"),
        (lambda _: bandit_log(chances=np.array([0.5, 0.3, 0.2, 0])), "no support for about 25%"),
    ],
)
def test_no_estimate_is_given_where_the_log_cannot_tell(change, reason):
    table = change(bandit_log())
    found = recgym.estimate(recgym.read_log(table, candidates=offers_of(table)), ["random"])
    assert figures(found, "random")[["value", "low", "high"]].isna().all(axis=None)
    assert reason in found.notes[-1]


@pytest.mark.parametrize("clicks", [0.5, 5, 200])
def test_intervals_hold_their_level_however_few_the_clicks(clicks):
    rng, count, covered = np.random.default_rng(0), 2000, 0
    for _ in range(400):
        weights = rng.choice([0.5, 3.0], count, p=[0.8, 0.2])
        parts = weights * (rng.random(count) < clicks / count)
        _, low, high = ratio(parts, np.ones(count), np.arange(count), step=2)
        covered += low <= clicks / count <= high
    assert 0.93 < covered / 400 <= (0.98 if clicks > 100 else 1)


@pytest.mark.parametrize("case", CASES)
def test_on_an_exported_log_the_intervals_cover_the_true_one_step_value(case):
    rows = pd.concat(estimate_beside_truth(case, seed, readers=700) for seed in range(2))
    assert rows["truth"].between(rows["low"], rows["high"]).mean() >= 0.8
    ends = rows.query("measure == 'doubly_robust'").groupby("policy")[["low", "high"]].mean()
    assert ends["low"]["oracle"] > ends["high"]["random"]


def test_the_open_bandit_values():
    folder = Path(os.environ.get("RECGYM_DATA", ""), "obd")
    if "RECGYM_DATA" not in os.environ or not folder.is_dir():
        pytest.skip("RECGYM_DATA does not name a folder that holds obd")
    own = figures(recgym.estimate(folder / "bts", ["random"]), "random")
    assert [f"{own['value'][name]:.6g}" for name in ("ips", "snips")] == [
        "0.00300863",
        "0.00318942",
    ]
    observed = recgym.read_log(folder / "random").impressions["clicked"].mean()
    assert ((own["low"] < observed) & (observed < own["high"])).all()


def test_without_propensities_agents_and_scores_are_compared_by_their_ranking(slates):
    found = recgym.estimate(slates.drop(columns="propensity"), ["random", "lr"], scores="Old Model")
    later = slates[slates["request_id"] > slates["request_id"].max() - found.requests]
    auc = found.table.query("measure == 'auc'").set_index("policy")
    assert (found.method, set(found.table["measure"])) == ("ranking", {"auc", "ndcg@5"})
    assert found.requests == pytest.approx(0.2 * slates["request_id"].nunique(), abs=1)
    assert auc["value"]["Old Model"] == pytest.approx(mean_request_auc(later, later["Old Model"]))
    assert auc["low"]["random"] < 0.5 < auc["high"]["random"] < 0.7 < auc["low"]["lr"]
    assert "favours the logging policy" in found.notes[-1]


def test_propensities_without_the_candidates_are_not_guessed_at(slates):
    found = recgym.estimate(slates)
    assert found.method == "ranking"
    assert "no table of candidates" in found.notes[1]


def test_a_saved_agent_needs_its_world_and_meets_only_later_requests(slates, tmp_path):
    world = recgym.load_simulator(SMALL_WORLD)
    agent = recgym.make_agent("lr", gym.make("RecNewsLive-v0", simulator=world, duration="1h"))
    agent.pretrain(world.log_before(world.today))
    agent.save(tmp_path)
    with pytest.raises(RecgymError, match="--simulator"):
        recgym.estimate(slates, [tmp_path])
    found = recgym.estimate(slates, [tmp_path, "logged"], simulator=world, held_out=1)
    assert found.requests == slates["request_id"][slates["time"] >= "2026-01-06"].nunique()
    assert figures(found, "lr")["value"]["auc"] > 0.7


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        (lambda table: table.drop(columns="clicked"), {}, "Every row of the log is a click"),
        (lambda table: table.drop(columns="propensity"), {}, "Nor can rankings be compared"),
        (None, {"agents": ["oracle"]}, "cannot score a log"),
        (None, {"agents": ["logged"]}, "--simulator"),
        (None, {"agents": ["random", "random"]}, "2 policies are called 'random'"),
        (None, {"agents": ["lr"], "held_out": 1}, "No earlier requests"),
        (None, {"ranking": True, "top": 3}, "takes no --top"),
        (None, {"held_out": 20}, "held_out"),
        (None, {"scores": ["clicked"]}, "cannot be a score"),
        (lambda table: table.assign(model=1), {"scores": ["modle"]}, "Did you mean 'model'"),
        (lambda table: table.assign(model=1), {"scores": ["model"]}, "table of candidates"),
        (lambda table: table.assign(model=np.nan), {"scores": ["model"]}, "expected a number"),
    ],
)
def test_what_cannot_be_estimated_is_refused(change, arguments, message):
    with pytest.raises(RecgymError, match=message):
        recgym.estimate((change or pd.DataFrame)(bandit_log(200)), **arguments)


def test_a_shown_article_must_be_among_the_candidates():
    table = bandit_log(200)
    log = recgym.read_log(table, candidates=offers_of(table).query("item_id > 0"))
    with pytest.raises(RecgymError, match="showed article '0', which is not among its candidates"):
        recgym.estimate(log)


@pytest.mark.parametrize("log_has_topics", [True, False])
def test_a_candidates_topic_is_the_same_in_any_case_or_unicode_form(log_has_topics):
    table = bandit_log(200)
    offers = offers_of(table)
    offers["topic"] = np.array(["SPORT", "Sport", "Cafe\u0301", "caf\u00e9"])[offers["item_id"]]
    if log_has_topics:
        table["topic"] = np.where(table["item_id"] < 2, "sport", "caf\u00e9")
    log = recgym.read_log(table, candidates=offers)
    site = LoggedSite(log, None)
    events = Choices.of(log, site.events, site.simulator.topics, 0, 1).events
    names = np.array(["", *site.simulator.topics])[events.topic]
    assert names[np.argsort(events.item_ids)][1:].tolist() == ["sport"] * 2 + ["caf\u00e9"] * 2


def test_the_command_reads_candidates_as_a_spreadsheet_saves_them(tmp_path):
    table = bandit_log(1000).assign(request_id=lambda table: "r" + table["request_id"].astype(str))
    offers = offers_of(table)
    expected = recgym.estimate(
        recgym.read_log(table, candidates=offers, scores=["best"]), scores=["best"]
    )
    table.to_csv(tmp_path / "shown.csv", index=False)
    untidy = (
        pd.concat([offers, offers[:5]]).sample(frac=1, random_state=0).rename(columns=str.title)
    )
    untidy.to_csv(tmp_path / "Candidates.csv", index=False, sep=";", decimal=",")
    arguments = ["estimate", str(tmp_path), "--score", "best"]
    printed = json.loads(CliRunner().invoke(app, [*arguments, "--json"]).stdout)
    assert printed["estimates"] == expected.table.to_dict("records")
    assert "doubly_robust" in CliRunner().invoke(app, arguments).stdout
