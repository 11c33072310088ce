"""Intervals in a fitted world, on made-up runs whose answer is known."""

import math
from dataclasses import replace

import numpy as np
import pytest
from helpers import SMALL_WORLD

import recgym
from recgym.agents.recipes import agent_settings
from recgym.experiments import doubt
from recgym.experiments.doubt import Pairing, doubt_of
from recgym.experiments.grounds import Backtest, Grounds
from recgym.experiments.intervals import Intervals
from recgym.experiments.protocol import Protocol
from recgym.experiments.statistics import describe_contrast
from recgym.experiments.study import Round
from recgym.experiments.trial import Outcome, Trial
from recgym.simulators.parameters import FATIGUE_TERMS

ORDERED = Grounds(is_fitted=True, evidence="order", fitted=frozenset(FATIGUE_TERMS))
OLDER = Pairing({"age": 1.0}, 0.2, has_incumbent=False)


def compare(grounds, seeds=5, lift=0.2, age=1.0, metric="ctr"):
    rng, agents = (
        np.random.default_rng(0),
        {name: agent_settings(name) for name in ("logged", "fm")},
    )
    own = Round("site", None, None, agents, range(seeds))
    for seed in own.seeds:
        for name, ratio in ("logged", 1), ("fm", 1 + lift + rng.normal(0, 0.02)):
            metrics = dict.fromkeys(("ctr", metric), 0.05 * ratio)
            showings = {"age": age * (name == "fm")}
            own.outcomes[name, seed] = Outcome(metrics, {}, {}, {}, [], showings=showings)
    return Intervals(own, grounds).contrast(metric, "fm", "logged", 1)


def backtest(predicted, measured, margin=0.03, chance=0.03):
    row = {"metric": "clicks_per_reader", "predicted": predicted, "measured": measured}
    row |= {"low": predicted - margin, "high": predicted + margin}
    row |= {"measured_low": measured - chance, "measured_high": measured + chance}
    return (Backtest.of(row),)


def test_seeds_shrink_the_noise_and_never_the_doubt():
    few, many = (compare(ORDERED, seeds) for seeds in (5, 2000))
    remaining = 1.96 * 1.2 * doubt_of(ORDERED, OLDER._replace(has_incumbent=True), "ctr", 0.2)
    assert few.lift.margin > many.lift.margin == pytest.approx(remaining, rel=0.01)
    assert many.difference.margin == pytest.approx(0.05 * remaining, rel=0.01)
    assert compare(Grounds(), 2000).lift.margin < 0.001


def test_an_agent_against_itself_has_no_doubt():
    twins = Pairing({"age": 0.0, "rarity": 0.0}, 0.0, has_incumbent=False)
    missed = replace(ORDERED, backtests=backtest(0.3, 0.0))
    assert [doubt_of(missed, twins, metric, 0) for metric in ("ctr", "retention")] == [0, 0]
    assert doubt_of(ORDERED, twins._replace(departures={"other": 1}), "ctr", 0) == doubt.FLOOR


def test_a_standard_error_counts_as_far_as_the_agents_differ_in_its_feature():
    unsure = replace(ORDERED, standard_errors={"times_seen": 0.2}, hidden_gain_error=0.05)
    for pairing, added in [
        (OLDER, 0),
        (OLDER._replace(departures={"times_seen": -0.5}), 0.1),
        (OLDER._replace(has_incumbent=True), 0.05),
    ]:
        before, after = (doubt_of(own, pairing, "ctr", 0.2) for own in (ORDERED, unsure))
        assert after == pytest.approx(math.hypot(before, added))


def test_other_metrics_are_doubted_in_proportion_to_their_lift():
    small, large = (doubt_of(ORDERED, OLDER, "retention", math.expm1(own)) for own in (0.01, 0.03))
    assert 0 < small < 0.01
    assert large == pytest.approx(3 * small)
    wrong = replace(ORDERED, errors={"volume_error": 0.5})
    assert doubt_of(wrong, OLDER, "retention", math.expm1(0.01)) > 0.005


def test_a_log_that_cannot_bound_the_incumbent_cannot_tell_until_a_backtest_vouches():
    blind = replace(ORDERED, evidence="none")
    for lift in (-0.3, 0, 2):
        pair = compare(blind, lift=lift)
        assert not pair.is_clear
        assert "fm against logged: cannot tell" in describe_contrast(pair, "ctr")
    assert compare(replace(blind, backtests=backtest(0.1, 0.11))).is_clear
    for useless in [
        backtest(0.3, 0.1, margin=0.7),
        backtest(0.1, 0.11, chance=0.5),
        backtest(0.0, 0.01),
        backtest(0.1, 0.11) + backtest(0.1, -0.1),
    ]:
        assert compare(replace(blind, backtests=useless)).obstacles


def test_a_missed_backtest_widens_the_interval_to_hold_such_a_miss():
    assert compare(ORDERED).lift.low > 0.05
    assert compare(replace(ORDERED, backtests=backtest(0.2, 0.0))).lift.low < 0
    assert compare(replace(ORDERED, backtests=backtest(0.2, 0.19))) == compare(ORDERED)


def test_a_failed_check_blocks_only_what_rests_on_it():
    stale = replace(ORDERED, checks={"article_age_ks": "failed", "return_gap_ks": "failed"})
    assert compare(stale, lift=0.53, age=0.3).obstacles == (
        "it shows older articles, and the world failed article_age_ks",
    )
    assert compare(stale, age=0.02).is_clear
    assert "return_gap_ks" in compare(stale, age=0.02, metric="retention").obstacles[0]


def test_showings_are_the_means_of_what_was_shown():
    protocol = Protocol.parse({"env": {"readers": 100}, "duration": "9h", "warm_up": "0h"}, "test")
    ages, repeats, articles = [], [], []

    def watch(observation, action, info):
        rows, positions = np.nonzero(info["slate"][: info["requests"]] >= 0)
        ages.extend(observation["article"][rows, info["slate"][rows, positions], 0])
        repeats.extend(observation["pair"][rows, info["slate"][rows, positions], 0])
        articles.extend(info["slate_articles"][rows, positions])

    world, recipes = recgym.load_simulator(SMALL_WORLD), [agent_settings("random")]
    trial = Trial.begin(world, protocol, recipes, 0, [watch]).run()
    showings, logged = trial.outcome().showings, trial.site.logged_showings()
    assert showings["age"] == pytest.approx(2 * np.mean(ages), rel=1e-4)
    assert showings["times_seen"] == pytest.approx(np.mean(repeats), rel=1e-4)
    is_rare = [logged[logged <= logged[own]].sum() <= 0.1 * logged.sum() for own in articles]
    assert 0 < showings["rarity"] == pytest.approx(np.mean(is_rare))
