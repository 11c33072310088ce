import itertools

import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import SMALL_WORLD

import recgym
from recgym.config import DAY
from recgym.simulators import choice, engine, news, visits
from recgym.simulators.fitting.click_model import log_likelihood, shape_of
from recgym.simulators.parameters import Parameters

WEIGHTS = np.array([0.9, 0.0, 0.3, 0.05])
CROWDINGS = [0.05, 1.0, 3.0]


def probabilities(laws, weights, given_click):
    out = np.empty(len(weights))
    choice.click_probabilities(laws, weights, given_click, out)
    return out


@pytest.mark.parametrize("crowding", CROWDINGS)
def test_drawn_clicks_have_the_stated_probabilities(crowding):
    laws = Parameters(extra_clicks=0.8, crowding=crowding).to_laws()[0]
    clicked = np.zeros((40_000, 4), np.int8)
    for key, row in enumerate(clicked):
        choice.draw_clicks(laws, WEIGHTS, key, row)
    no_click = (1 + crowding * WEIGHTS.sum()) ** (-1 / crowding)
    assert 1 - clicked.any(1).mean() == pytest.approx(no_click, abs=0.007)
    assert clicked.mean(0) == pytest.approx(probabilities(laws, WEIGHTS, False), abs=0.007)
    assert clicked[clicked.any(1)].mean(0) == pytest.approx(
        probabilities(laws, WEIGHTS, True), abs=0.01
    )
    assert set(clicked.sum(1)) == {0, 1, 2, 3}
    assert not clicked[:, 1].any()


@pytest.mark.parametrize("crowding", CROWDINGS)
@pytest.mark.parametrize("given_click", [False, True])
def test_the_fitted_likelihood_is_the_engines_model(given_click, crowding):
    parameters, weights = Parameters(extra_clicks=0.8, crowding=crowding), WEIGHTS[WEIGHTS > 0]
    outcomes = torch.tensor(list(itertools.product([0.0, 1.0], repeat=3)))[given_click:].double()
    chances = log_likelihood(
        torch.tensor(weights).log().repeat(len(outcomes)),
        torch.arange(len(outcomes)).repeat_interleave(3),
        outcomes.flatten(),
        torch.tensor(shape_of(parameters), dtype=torch.float64),
        given_click,
    ).exp()
    assert chances.sum().item() == pytest.approx(1)
    assert (chances @ outcomes).numpy() == pytest.approx(
        probabilities(parameters.to_laws()[0], weights, given_click)
    )


def test_position_bumps_scale_attention_and_keep_its_mean():
    laws = Parameters(position_decay=1, position_bumps=[1, 4, 0.3]).to_laws()[0]
    unknown, *attention = (choice.weight(laws, 0.0, position) for position in range(13))
    assert np.divide(attention, attention[0]) == pytest.approx([1, 2, 0.1, *1 / np.arange(4, 13)])
    assert unknown == 1
    assert np.mean(attention[:10]) == pytest.approx(1)


def test_pair_spread_is_a_lasting_liking_whose_factor_averages_one(demo):
    def utilities(spread):
        """Of the same 40 articles, for 500 readers who differ in nothing else, at two times."""
        laws = Parameters(pair_spread=spread).to_laws()
        crowd = engine.new_crowd(laws, np.zeros(1, engine.MEMBER), 500, 1, 50)
        crowd.minds["key"], scratch = np.arange(500), crowd.scratch[0]
        out = np.empty((2, 500, 40))
        for visit, reader, row in np.ndindex(out.shape):
            crowd.minds["time"][reader] = demo.start + visit * DAY
            crowd.minds["request_key"][reader] = visit
            out[visit, reader, row] = engine.story_utility(crowd, offer, reader, row, scratch)
        return out

    offer = demo.timeline.to_news(50)
    first, later = utilities(0.8) - utilities(0.0)
    assert first == pytest.approx(later, abs=1e-5)
    for axis in (0, 1):
        assert first.std(axis, ddof=1).mean() == pytest.approx(0.8, abs=0.02)
    assert np.exp(first).mean() == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("count", [1, 7, 8, 50, 1000])
def test_slates_are_a_stable_sort(count):
    rng, scratch = np.random.default_rng(count), np.zeros(1, engine.SCRATCH)[0]
    values = [-np.inf, -2.5, -0.0, 0.0, 1.0, np.nextafter(1, 2), np.inf]
    for scores in (rng.normal(size=1000), rng.choice(values, 1000), np.full(1000, -np.inf)):
        places = np.zeros(10, np.int32)
        engine.choose_slate(scores, True, count, scratch, places)
        expected = np.argsort(-scores[:count], kind="stable")[:10].tolist()
        assert places.tolist() == expected + [-1] * (10 - len(expected))


def test_candidates_are_distinct_and_follow_exposure():
    exposure = np.array([100, 4, 3, 2, 1], np.float32)
    articles, zeros = np.arange(1, 6, dtype=np.int32), np.zeros(6, np.int32)
    columns = {"article": articles, "exposure": exposure, "born": zeros, "topic": zeros}
    offer = news.Timeline.of(0, np.array([0, 5]), **columns).to_news(3)
    drawn = np.zeros((20_000, 4), np.int32)
    assert {news.draw_candidates(offer, 0.0, key, row) for key, row in enumerate(drawn)} == {3}
    assert (np.diff(np.sort(drawn[:, :3]), axis=1) > 0).all()
    for place in range(3):
        shares = 3 * np.bincount(drawn[:, place]) / len(drawn)
        assert shares == pytest.approx([1, 0.8, 0.6, 0.4, 0.2], abs=0.04)


def test_a_crowded_tick_is_thinned_without_losing_its_exposure():
    rng = np.random.default_rng(0)
    exposure = rng.lognormal(size=20_000)
    total = exposure.sum()
    rows = news.arrange(np.zeros(20_000, int), exposure, rng.random(20_000))
    assert len(set(rows)) == news.MAX_LIVE_ARTICLES
    assert exposure[rows].sum() == pytest.approx(total, rel=0.1)


def test_a_longer_background_starts_with_the_shorter_one():
    world = recgym.load_simulator(SMALL_WORLD | {"name": "uncached"})
    short = world.draw(3).background(world.today, world.end + DAY).news(50).stories
    long = world.draw(3).background(world.today, world.end + 6 * DAY).news(50).stories
    assert len(long) > len(short)
    assert long[: len(short)].tobytes() == short.tobytes()


def test_rhythm_time_can_be_undone(demo):
    rhythm = Parameters(daily_rhythm=demo.parameters.daily_rhythm, weekly_rhythm=range(1, 8)).rhythm
    for time in demo.start + np.linspace(0, 9 * DAY, 501):
        warped = visits.to_rhythm_time(rhythm, time)
        assert visits.from_rhythm_time(rhythm, warped) == pytest.approx(time, abs=1e-3)


def test_repeating_an_article_tires_the_reader():
    env = gym.make("RecNews-v0", simulator=SMALL_WORLD, action="item").unwrapped
    drops = []
    for seed in range(30):
        observation, _ = env.reset(seed=seed)
        article, before = observation["candidates"][0], env.true_utilities()[0]
        observation, _, terminated, _, info = env.step(0)
        if info["elapsed"] < 60 and not terminated:
            drops += list(before - env.true_utilities()[observation["candidates"] == article])
    assert len(drops) > 5
    assert min(drops) > 0.9 * np.log(2) + 0.4
