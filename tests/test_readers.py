"""How simulated readers behave over days."""

import gymnasium as gym
import numpy as np
import pytest
from helpers import SMALL_WORLD, run_site

import recgym
from recgym import RecgymError
from recgym.config import DAY, HOUR
from recgym.features.columns import COLUMNS, NUM_TOPICS
from recgym.simulators.parameters import ABSENCE_HOURS, Parameters
from recgym.simulators.taste import taste_at
from recgym.simulators.visits import next_visit


def small_world(**parameters):
    return SMALL_WORLD | {"parameters": SMALL_WORLD["parameters"] | parameters}


def test_taste_drifts_without_changing_its_spread(demo):
    def tastes(days):
        out = np.empty((2000, NUM_TOPICS), np.float32)
        for member, row in enumerate(out):
            taste_at(laws, demo.population, member, demo.today + days * DAY, row)
        return (out[:, 1:13] - out[:, :1]).ravel()

    laws = demo.laws[0]
    for days, correlation in {1: 1, 60: 0.71, -60: 0.71, 120: 0, 300: 0}.items():
        assert np.corrcoef(tastes(0), tastes(days))[0, 1] == pytest.approx(correlation, abs=0.03)
        assert tastes(days).std() == pytest.approx(0.7, abs=0.02)
        assert np.exp(tastes(days)).mean() == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("away", [0, 5])
def test_returns_follow_the_shape_of_their_hazard(away):
    shape = [4.0 if hours < 1 else 0.5 if hours < 12 else 2.0 for hours in ABSENCE_HOURS]
    laws = Parameters(return_shape=shape).to_laws()[0]
    hours = np.array([next_visit(laws, 0.0, away * HOUR, 3.0, key) for key in range(20_000)]) / HOUR
    grid = np.arange(max(away, 0.5), 100, 0.01)
    hazard = 3 / 24 * np.array(shape)[np.searchsorted(ABSENCE_HOURS, grid, side="right") - 1]
    for limit in (6, 12, 20):
        expected = np.exp(-0.01 * hazard[grid < limit].sum())
        assert np.mean(hours > limit) == pytest.approx(expected, abs=0.012)
    assert hours.min() >= max(away, 0.5)


def newcomers(duration, act=lambda seen: seen["mask"]):
    site = gym.make(
        "RecNewsLive-v0", simulator=small_world(new_readers=0.5), readers=300, duration=duration
    )
    first = {}
    for observation, info in run_site(site, act):
        for row, reader in enumerate(info["readers"]):
            if reader >= 300 and reader not in first:
                first[reader] = info["request_time"][row], observation["reader"][row, 4]
    return first


def test_newcomers_join_with_no_record_whatever_the_agent_does():
    first = newcomers("2d")
    assert len(first) == pytest.approx(300, rel=0.15)
    assert {clicks_ever for _, clicks_ever in first.values()} == {0}
    assert newcomers("1d", lambda seen: seen["article"][..., 0]).items() < first.items()


def test_episodes_meet_newcomers_as_often_as_a_site_does():
    envs = gym.make_vec("RecNews-v0", 2000, simulator=small_world(new_readers=0.5), horizon="2d")
    assert np.mean(envs.reset(seed=0)[0]["reader"][:, 4] == 0) == pytest.approx(0.5, abs=0.04)


def test_too_many_newcomers_are_refused_at_once():
    with pytest.raises(RecgymError, match="newcomers"):
        gym.make("RecNewsLive-v0", simulator=small_world(new_readers=10), readers=100_000)


def test_clickbait_shows_in_reading_times_and_features():
    site = gym.make("RecNewsLive-v0", simulator="clickbait", readers=1000, duration="12h").unwrapped
    column, rows = COLUMNS["article"].index("bounce_rate"), []
    for observation, info in run_site(site, lambda seen: seen["mask"]):
        assert np.array_equal(info["slate_read_time"] > 0, info["slate_clicks"] > 0)
        row, position = np.nonzero(info["slate_clicks"])
        shown = observation["article"][row, info["slate"][row, position], column]
        truth = site.timeline.bounce[info["slate_articles"][row, position]]
        rows += zip(truth, info["slate_read_time"][row, position] <= 10, shown, strict=True)
    truth, bounced, shown = np.array(rows).T
    assert bounced[truth > 0.5].mean() == pytest.approx(0.9, abs=0.03)
    assert bounced[truth < 0.5].mean() == pytest.approx(0.15, abs=0.03)
    assert np.corrcoef(truth, shown)[0, 1] > 0.7


def test_breaking_news_comes_in_bursts(demo):
    def peaks(world):
        timeline = world.timeline
        draw = timeline.exposure * np.exp(timeline.appeal)
        mean = np.divide(
            *(np.add.reduceat(part, timeline.offsets[:-1]) for part in (draw, timeline.exposure))
        )
        return np.sum(mean[12:] > 2.5 * mean[:-12]) / len(mean)

    assert peaks(recgym.load_simulator("breaking-news")) > 3 * peaks(demo) + 0.01


def test_simulated_propensities_are_the_logged_policys(demo_table):
    """Their inverses average the candidates that were left to choose from."""
    left = (1 / demo_table["propensity"]).groupby(demo_table["position"]).mean()
    assert left.to_numpy() == pytest.approx(51 - left.index.to_numpy(), rel=0.01)
