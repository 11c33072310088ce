import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import SMALL_WORLD
from typer.testing import CliRunner

import recgym
from recgym import RecgymError
from recgym.agents.recipes import agent_settings
from recgym.cli import app
from recgym.experiments import backtests
from recgym.experiments.backtests.arms import Arms
from recgym.experiments.backtests.measurement import measure_lift
from recgym.experiments.export import Exporter
from recgym.experiments.keys import key_of
from recgym.experiments.protocol import Protocol
from recgym.experiments.trial import Trial

ODD_NAME = "<b>best</b>"
QUICK = {"baseline": "logged", "seeds": 2, "readers": 300, "progress": False}


@pytest.fixture(scope="module")
def split(tmp_path_factory):
    """Two days in which half the readers are served by the oracle."""
    folder = tmp_path_factory.mktemp("split")
    world = recgym.load_simulator(SMALL_WORLD | {"articles": {"per_day": 100}})
    protocol = Protocol.parse({"env": {"readers": 600}, "warm_up": "0h", "duration": "2d"}, "test")
    agents = [agent_settings("logged"), agent_settings({"extends": "oracle", "name": ODD_NAME})]
    trial = Trial.begin(world, protocol, agents, 0)
    trial.watchers.append(exporter := Exporter(trial, folder, ["log"]))
    trial.run()
    exporter.close()
    table = pd.read_parquet(folder / "log" / "impressions.parquet").drop(columns="propensity")
    return table.assign(user_id="reader-" + table["user_id"].astype(str))


@pytest.fixture(scope="module")
def fitted_once(split):
    """The baseline's log, and its world."""
    log = Arms(recgym.read_log(split), "logged").baseline_log()
    return log, recgym.fit(log)


@pytest.fixture
def same_fit(fitted_once, monkeypatch):
    """Every backtest here must ask for the very same fit."""
    log, world = fitted_once

    def fit(asked, **_):
        pd.testing.assert_frame_equal(asked.impressions, log.impressions)
        return replace(world, backtests=[])

    monkeypatch.setattr(backtests, "fit", fit)
    monkeypatch.setattr(backtests, "fit_like", lambda _, asked, *rest: fit(asked))
    return world


def made_up(days=4, readers=400, seed=0, deal=lambda reader, day, luck: reader % 2 == 1):
    """Eight requests a reader and day. Readers differ widely, and `new` has a lift of 20%."""
    rng, count = np.random.default_rng(seed), 8 * days * readers
    reader, day = rng.integers(readers, size=count), np.sort(rng.random(count)) * days
    is_new = deal(reader, day, rng.random(count))
    chance = rng.uniform(0.02, 0.4, readers)[reader] * np.where(is_new, 1.2, 1)
    columns = {"user_id": reader, "item_id": 1, "time": 1.7e9 + 86400 * day}
    columns |= {"clicked": rng.random(count) < chance, "agent": np.where(is_new, "new", "old")}
    return pd.DataFrame(columns)


def measure(table, metric="ctr"):
    log = recgym.read_log(table)
    (test,) = Arms(log, "old").tests
    return test, measure_lift(test, log.impressions["clicked"].to_numpy(), metric)


def test_the_command_predicts_a_known_lift_and_keeps_the_result(split, same_fit, tmp_path):
    split.to_parquet(tmp_path / "log.parquet")
    same_fit.save(site := tmp_path / "site")
    key, out = key_of(recgym.load_simulator(site)), tmp_path / "out"
    arguments = ["backtest", tmp_path / "log.parquet", "--baseline", "logged", "--out", out]
    arguments += ["--agent", f"{ODD_NAME}=oracle", "--seeds", 2, "--readers", 300]
    for _ in range(2):
        printed = CliRunner().invoke(app, [*map(str, arguments), "--simulator", str(site)])
        assert printed.exit_code == 0, printed.exception
    arm = json.loads((out / "backtest.json").read_text())["arms"][ODD_NAME]
    rates = split.groupby("agent")["clicked"].mean()
    assert arm["measured"] == pytest.approx(rates[ODD_NAME] / rates["logged"] - 1, abs=0.005)
    assert arm["measured_low"] > 0.2
    assert arm["low"] < arm["measured"] < arm["high"]
    assert arm["predicted"] == pytest.approx(arm["measured"], abs=0.2)
    assert f"{arm['predicted']:+.1%}" in printed.output
    for folder in (site, out / "simulator"):
        ctr, per_reader = recgym.load_simulator(folder).backtests
        assert (ctr["arm"], ctr["baseline"], ctr["high"]) == (ODD_NAME, "logged", arm["high"])
        assert per_reader["measured"] == arm["clicks_per_reader"]["measured"]
    assert key_of(recgym.load_simulator(site)) == key
    page = (out / "report.html").read_text()
    assert "&lt;b&gt;best" in page
    assert ODD_NAME not in page
    assert "reader-" not in page + (out / "backtest.json").read_text()


def test_a_clone_is_made_of_what_an_arm_showed_and_never_of_its_clicks(split, same_fit):
    is_arm, scrambled = split["agent"] == ODD_NAME, split.copy()
    order = np.random.default_rng(0).permutation(np.flatnonzero(is_arm))
    for name in ("clicked", "read_time"):
        scrambled.loc[is_arm, name] = split[name].to_numpy()[order]
    scrambled.loc[is_arm & (split["position"] > 5), "clicked"] = 0
    real, other = (recgym.backtest(log, **QUICK)["arms"][ODD_NAME] for log in (split, scrambled))
    for key in ("predicted", "low", "high"):
        assert real[key] == other[key]
    assert other["measured"] < 0 < real["measured"]
    assert real["agent"] is None
    assert real["predicted"] == pytest.approx(real["measured"], abs=0.2)


def test_single_requests_are_dealt_in_the_simulation_as_they_were_in_the_test(fitted_once):
    world = fitted_once[1]
    table = made_up(1, deal=lambda reader, day, luck: luck < 0.3)
    table = table.loc[table.index.repeat(10)].assign(item_id=np.tile(np.arange(10), len(table)))
    table["time"] += world.start + 3600 - 1.7e9
    (test,) = Arms(recgym.read_log(table), "old").tests
    replay = backtests.Replay(test, world, agent_settings("oracle"), 200)
    old, new = (outcome.metrics for outcome in replay.serve(0, {}))
    assert (test.is_by_reader, test.metrics) == (False, ["ctr"])
    assert new["requests_per_reader"] / old["requests_per_reader"] == pytest.approx(3 / 7, rel=0.15)
    assert new["ctr"] > 1.2 * old["ctr"]


@pytest.mark.parametrize("metric", ["ctr", "clicks_per_reader"])
def test_the_measured_interval_is_as_wide_as_readers_differ(metric):
    lifts = [measure(made_up(2, seed=seed), metric)[1] for seed in range(30)]
    means, margins = np.array(lifts).T
    assert means.mean() == pytest.approx(0.2, abs=0.04)
    assert margins.mean() == pytest.approx(1.96 * means.std(), rel=0.3)


def test_a_test_in_part_of_a_log_is_measured_within_its_own_days():
    table = made_up(6, deal=lambda reader, day, luck: (reader % 2 == 1) & (day > 2) & (day < 4))
    days = (table["time"] - 1.7e9) / 86400
    test, lift = measure(table.assign(clicked=table["clicked"] | (days < 1.99) | (days > 4.01)))
    assert (test.is_by_reader, test.is_ramped) == (True, False)
    assert [test.start, test.end] == pytest.approx([1.7e9 + 2 * 86400, 1.7e9 + 4 * 86400], abs=600)
    assert lift.low < 0.2 < lift.high
    log = Arms(recgym.read_log(table), "old").baseline_log()
    assert set(log.impressions["agent"]) == {"old"}
    assert set(log.record_ends.index) == {str(reader) for reader in range(1, 400, 2)}
    dealt = log.impressions[log.impressions["user_id"] % 2 == 1]
    assert dealt["time"].max() <= log.record_ends.max() < pd.Timestamp(test.start + 1, unit="s")


def test_readers_who_go_to_another_arm_do_not_seem_to_have_left(demo_table):
    from recgym.features.events import encode
    from recgym.simulators.fitting.habits import fit_habits

    is_new = (demo_table["user_id"] % 3 > 0) & (demo_table["time"] > "2026-01-08")
    log = recgym.read_log(demo_table.assign(agent=np.where(is_new, "new", "old")))
    log = Arms(log, "old").baseline_log()
    events = encode(log, [])
    readers, rng = np.arange(len(events.user_ids)), np.random.default_rng(0)
    assert fit_habits(log, events, readers, {}, False, rng)[0].learned["churn"] < 0.01


def test_a_ramp_does_not_pass_a_good_day_off_as_a_lift():
    table = made_up(2, 4000, deal=lambda reader, day, luck: luck < np.where(day < 1, 0.1, 0.8))
    is_dull = (table["time"] < 1.7e9 + 86400) & (table.index % 2 == 0)
    test, lift = measure(table.assign(clicked=table["clicked"] & ~is_dull))
    assert test.is_ramped
    assert lift.low < 0.2 < lift.high < 0.35


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda table: table.drop(columns="agent"), {}, "no column 'agent'"),
        (lambda table: table.assign(agent="old"), {}, "no A/B test"),
        (lambda table: table, {"baseline": "olds"}, "Did you mean 'old'"),
        (lambda table: table, {"agents": {"news": "trending"}}, "Did you mean 'new'"),
        (lambda table: table, {"agents": {"new": "trendy"}}, "Did you mean 'trending'"),
        (lambda table: table, {"agents": {"old": "trending"}}, "name no agent for it"),
        (lambda table: table, {"seeds": 1}, "at least 2 seeds"),
        (lambda table: table, {"simulator": "demo"}, "holds no saved world"),
        (lambda table: table.assign(agent=np.where(table.index < 900, "old", "new")), {}, "beside"),
        (
            lambda table: table.assign(
                request_id=table["user_id"], time=1.7e9, agent=table.index % 2
            ),
            {},
            "has the agents",
        ),
    ],
)
def test_bad_input_is_refused_before_any_fit(change, options, message, monkeypatch):
    monkeypatch.delattr(backtests, "fit")
    with pytest.raises(RecgymError, match=message):
        recgym.backtest(change(made_up(1)), **{"baseline": "old", "progress": False} | options)


def test_a_world_of_another_site_is_not_vouched_for(fitted_once):
    with pytest.raises(RecgymError, match="same site"):
        recgym.backtest(made_up(1).assign(item_id="a"), baseline="old", simulator=fitted_once[1])


def test_an_arm_may_be_a_learner_or_a_saved_agent(split, same_fit, tmp_path):
    recgym.train("lr", same_fit, out=tmp_path, readers=100, duration="2h", progress=False)
    for agent in ("linucb", tmp_path):
        result = recgym.backtest(split, agents={ODD_NAME: agent}, **QUICK | {"readers": 100})
        assert result["arms"][ODD_NAME]["predicted"] > 0.05
