import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import thin_log
from scipy.stats import ks_2samp
from typer.testing import CliRunner

import recgym
from recgym import RecgymError
from recgym.cli import app
from recgym.config import DAY
from recgym.experiments.validation.figures import Figure
from recgym.experiments.validation.held_out import Window
from recgym.experiments.validation.marks import mark
from recgym.experiments.validation.report import MEANINGS
from recgym.experiments.vouching import checks_of
from recgym.ranks import mean_group_auc


def unchecked():
    """Validation writes into these, and copies of a world would share them."""
    return {"findings": [], "errors": {}, "checks": {}}


@pytest.fixture(scope="module")
def validated(tmp_path_factory, fitted, demo_table):
    folder = tmp_path_factory.mktemp("validation")
    replace(fitted, name="<script>", **unchecked()).save(folder / "world")
    demo_table.to_parquet(folder / "log.parquet")
    arguments = ["validate", folder / "world", folder / "log.parquet", "--out", folder / "out"]
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.output.startswith("It passed ")
    assert re.search("return_gap_ks +passed", result.output)
    return folder, json.loads((folder / "out" / "fidelity.json").read_text())


def test_a_world_fitted_from_the_engines_own_log_is_near_the_floor(validated):
    _, fidelity = validated
    assert fidelity["not_measured"] == {}
    for name in (*checks_of("clicks_per_reader"), "age_calibration", "repeat_calibration"):
        assert fidelity["checks"][name] == "passed"
    assert fidelity["auc"] > fidelity["auc_baseline"] + 0.05
    assert fidelity["ctr_error"] < fidelity["ctr_error_baseline"] + 0.05
    for name in ("return_gap_ks", "visit_length_tv", "daily_rhythm_tv", "popularity_ks"):
        assert fidelity[name] < fidelity[f"{name}_floor"] + 0.04
    for name in ("calibration_error", "daily_rhythm_tv", "article_age_ks", "reader_auc"):
        assert fidelity[name] < fidelity[f"{name}_baseline"]
    assert {f"{name}{end}" for name in MEANINGS for end in ("_baseline", "_floor")} < set(fidelity)


def test_the_figures_follow_from_the_simulated_log(validated, demo_table):
    def gaps(table):
        clicks = table[(table["clicked"] == 1) & (table["time"] >= fidelity["start"])]
        gaps = clicks.sort_values("time").groupby("user_id")["time"].diff().dt.total_seconds()
        return gaps[gaps >= 1800]

    folder, fidelity = validated
    simulated = recgym.read_log(folder / "out" / "simulated.parquet").impressions
    assert ks_2samp(gaps(simulated), gaps(demo_table)).statistic == pytest.approx(
        fidelity["return_gap_ks"], abs=1e-3
    )
    is_drawn = simulated["item_id"] > demo_table["item_id"].max()
    fitted_ids = demo_table["item_id"][demo_table["time"] < "2026-01-12"]
    assert 0.5 < is_drawn.mean() < 1
    assert simulated["item_id"][~is_drawn].isin(fitted_ids).all()
    assert simulated["user_id"].isin(demo_table["user_id"]).mean() > 0.95
    assert simulated["time"].min() >= pd.Timestamp("2026-01-12")


def test_later_reports_repeat_the_findings(validated, fitted):
    folder, fidelity = validated
    scenario = {"agents": ["random"], "env": {"readers": 20}, "duration": "1h", "warm_up": "0h"}
    recgym.run(scenario, simulator=folder / "world", seeds=1, out=folder / "run")
    for page in ("out", "run"):
        text = (folder / page / "report.html").read_text(encoding="utf-8")
        assert "It was checked on 2026-01-12 00:00 to" in text
        assert "<script>" not in text
    page = (folder / "out" / "report.html").read_text(encoding="utf-8")
    assert re.search("<h2>(.*?)</h2>", page)[1] == fidelity["conclusion"][0]
    assert recgym.load_simulator(folder / "world").checks == fidelity["checks"]
    assert recgym.load_simulator(folder / "world").verdict == fidelity["findings"]
    assert "has not been checked" in replace(fitted, findings=[]).verdict[0]


def test_a_wrong_world_is_caught(fitted, demo_table):
    changes = {"daily_rhythm": (1.0,) * 24, "leave_after_click": (0.9,), "base_utility": -1.0}
    changes |= {"times_seen": 0.5, "logged_policy": {"age": 3.0, "times_seen": 2.0}}
    world = replace(fitted, parameters=fitted.parameters.model_copy(update=changes), **unchecked())
    fidelity = recgym.validate(world, demo_table[demo_table["time"] >= "2026-01-12"])
    (doubts,) = (text for text in world.verdict if text.startswith("It cannot be relied on"))
    for name in ("daily_rhythm_tv", "visit_length_tv", "light_ctr_error", "repeat_calibration"):
        assert name in doubts
    for name in ("ctr_error", "policy_auc", "article_age_ks"):
        assert world.checks[name] == "failed"
    assert fidelity["conclusion"][1].startswith(
        "It cannot compare policies on ctr: the world failed"
    )


def test_the_simulation_takes_nothing_from_the_held_out_days(validated, fitted, demo_table):
    """Other readers click three times as often, on other articles, and the world goes its way."""
    folder, _ = validated
    later = demo_table[demo_table["time"] >= "2026-01-12"]
    other = later.assign(
        user_id=later["user_id"].max() + later["user_id"].min() - later["user_id"],
        item_id=later["item_id"].max() + later["item_id"].min() - later["item_id"],
        clicked=later["clicked"] | (np.random.default_rng(0).random(len(later)) < 0.1),
    )
    fidelity = recgym.validate(replace(fitted, **unchecked()), other, out=folder / "other")
    first, second = (
        pd.read_parquet(folder / name / "simulated.parquet")[["time", "published", "clicked"]]
        for name in ("out", "other")
    )
    pd.testing.assert_frame_equal(first, second)
    assert fidelity["checks"]["ctr_error"] == "failed"


@pytest.mark.parametrize(
    ("value", "floor", "word"),
    [
        (0.12, 0.03, "passed"),
        (0.14, 0.03, "failed"),
        (0.22, 0.18, "failed"),
        (0.14, 0.97, "not measured"),
        (0.5, 0.97, "failed"),
        (0.09, np.nan, "passed"),
        (0.14, np.nan, "not measured"),
        (0.5, np.nan, "failed"),
        (np.nan, 0.03, "not measured"),
    ],
)
def test_a_figure_passes_near_its_floor_unless_the_floor_is_useless(value, floor, word):
    assert mark("volume_error", Figure(value, floor=floor)).word == word


def test_the_floor_is_a_week_earlier_where_those_days_were_logged():
    def earlier(*stretches):
        days = np.concatenate([np.arange(first, last, 0.01) for first, last in stretches])
        window = Window(100 * DAY, 102.5 * DAY).earlier(days * DAY)
        return window and (window.start / DAY, window.end / DAY)

    assert earlier((90, 103)) == (93, 95.5)
    assert earlier((96, 103)) == earlier((90, 94), (96, 103)) == (97, 99.5)
    assert earlier((99, 103)) is earlier((90, 94), (100, 103)) is None


@pytest.mark.parametrize("clicks_alone", [False, True])
def test_days_that_follow_a_long_gap_have_no_floor(demo_table, quick_fit, clicks_alone):
    table = demo_table[
        (demo_table["time"] < "2026-01-08") & (demo_table["clicked"] >= clicks_alone)
    ]
    later = table[table["time"] >= "2026-01-07"]
    world = recgym.fit(table.drop(later.index))
    moved = {name: later[name] + pd.Timedelta(days=30) for name in ("time", "published")}
    fidelity = recgym.validate(world, later.assign(**moved))
    assert fidelity["start"].startswith("2026-02-06")
    assert fidelity["visit_length_tv"] is not None
    assert fidelity["visit_length_tv_floor"] is None
    assert fidelity["article_age_ks"] < 0.3


def test_the_logged_policy_shows_slates_of_the_logs_size(quick_fit):
    site = recgym.load_simulator({"extends": "demo", "parameters": {"logged_slate_size": 3}})
    log = recgym.read_log(site.simulate_log(readers=1000, duration="4d"))
    fidelity = recgym.validate(recgym.fit(log.before("2026-01-08")), log)
    assert fidelity["ctr_error"] < 0.15
    assert fidelity["volume_error"] < 0.15


def test_a_thin_log_is_validated_as_far_as_it_goes(quick_fit, tmp_path):
    log = recgym.read_log(thin_log())
    fidelity = recgym.validate(recgym.fit(log.before("2023-11-14 23:45")), log, out=tmp_path)
    assert fidelity["return_gap_ks"] is None
    assert "fewer than 20 returns" in fidelity["not_measured"]["return_gap_ks"]
    assert 0.2 < fidelity["auc"] < 0.8


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows[rows["time"] < "2026-01-12"], "nothing after 2026-01-12"),
        (lambda rows: rows[rows["time"] < "2026-01-12 00:40"], "An hour and 20 clicks"),
        (lambda rows: rows.eval("user_id = -user_id - 1").eval("item_id = -item_id"), "in common"),
        (lambda rows: rows[rows["clicked"] == 1], "clicks alone"),
    ],
)
def test_what_cannot_be_validated_says_why(fitted, demo_table, change, message, tmp_path):
    with pytest.raises(RecgymError, match=message):
        recgym.validate(fitted, change(demo_table[demo_table["time"] > "2026-01-11"]), out=tmp_path)
    assert not any(tmp_path.iterdir())


def test_a_synthetic_world_has_nothing_to_be_checked_on(demo_table):
    with pytest.raises(RecgymError, match="synthetic"):
        recgym.validate("demo", demo_table)


def test_group_auc_by_hand():
    groups, positive = np.array([7, 7, 7, 2, 2, 5]), np.array([1, 0, 0, 1, 0, 1])
    assert mean_group_auc(groups, positive, np.array([2, 2, 1, 0, 1, 9])) == (0.75 + 0) / 2
