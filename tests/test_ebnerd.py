"""Checks on the real EB-NeRD demo log, which users fetch from its owners."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import mean_request_auc

import recgym

SPLIT = "2023-05-25 07:00"


@pytest.fixture(scope="module")
def log(ebnerd_folder):
    return recgym.read_log(ebnerd_folder)


@pytest.fixture(scope="module")
def world(log):
    return recgym.fit(log.before(SPLIT))


def auc_after_the_split(world, log):
    later = log.impressions["time"] >= SPLIT
    return mean_request_auc(log.impressions[later], world.predict(log)["probability"][later])


def test_counts(log):
    counts = {"users": 1875, "requests": 38_282, "impressions": 438_887, "clicks": 38_436}
    assert log.summary().items() >= counts.items()


def test_later_clicks_are_predicted(world, log):
    assert auc_after_the_split(world, log) >= 0.785


def test_redrawn_clicks_are_not(world, log):
    rows = log.impressions
    request = pd.factorize(rows["request_id"])[0]
    shuffled = np.argsort(request + np.random.default_rng(0).random(len(rows)) / 2)
    clicked = rows["clicked"].where(rows["time"] < SPLIT, rows["clicked"].to_numpy()[shuffled])
    redrawn = replace(log, impressions=rows.assign(clicked=clicked))
    assert auc_after_the_split(world, redrawn) == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("moment", ["2023-05-20 03:00", "2023-05-26 12:02:31"])
def test_later_rows_change_no_prediction(world, log, moment):
    earlier = world.predict(log.before(moment))
    assert earlier.equals(world.predict(log)[: len(earlier)])


def test_what_the_log_cannot_tell_is_assumed(world):
    assumed = {row["name"] for row in world.describe() if row["source"] == "assumed"}
    assert assumed >= {"click_share", "position_decay", "churn", "candidates"}
    requests = world.simulate_log(readers=1000, duration="4d").groupby("request_id")
    assert requests["clicked"].any().mean() == pytest.approx(0.3, abs=0.03)


def test_habits_are_not_compared_with_the_sparser_clicks(world, log):
    fidelity = recgym.validate(world, log)
    assert fidelity["auc"] == pytest.approx(auc_after_the_split(world, log), abs=1e-5)
    assert "histories" in fidelity["not_measured"]["return_gap_ks"]


def test_later_habits_are_near_the_floor(log, quick_fit):
    fidelity = recgym.validate(recgym.fit(log.before("2023-05-22")), log)
    for name in ("return_gap_ks", "visit_length_tv"):
        assert fidelity[name] <= fidelity[f"{name}_floor"] + 0.03
