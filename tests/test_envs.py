import copy
import doctest
import subprocess
import sys
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from helpers import SMALL_WORLD, assert_same

from recgym import RecgymError
from recgym.envs import live, single

ACTIONS = ["scores", "slate", "item"]


@pytest.mark.parametrize("observation", ["dict", "flat"])
@pytest.mark.parametrize("action", ACTIONS)
def test_both_checkers_pass(action, observation):
    from stable_baselines3.common.env_checker import check_env as check_with_sb3

    env = gym.make("RecNews-v0", action=action, observation=observation).unwrapped
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(env)
        # The per-candidate groups are matrices on purpose.
        warnings.filterwarnings("ignore", ".*unconventional shape")
        check_with_sb3(env)


@pytest.mark.parametrize("action", ACTIONS)
def test_the_live_site_passes_gymnasiums_checker(action):
    check_env(gym.make("RecNewsLive-v0", action=action, readers=100, duration="1d").unwrapped)


@pytest.mark.parametrize("module", [single, live])
def test_docstring_examples(module):
    assert doctest.testmod(module).failed == 0 < doctest.testmod(module).attempted


def test_making_an_environment_imports_neither_torch_nor_pandas():
    program = (
        "import sys, gymnasium as gym, recgym; env = gym.make('RecNews-v0'); env.reset();"
        "env.step(env.action_space.sample()); print({'torch', 'pandas'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"


@pytest.mark.filterwarnings("ignore:.*render_mode")
def test_stock_ppo_and_dqn_learn_without_error():
    from stable_baselines3 import DQN, PPO

    models = [
        PPO("MultiInputPolicy", "RecNews-v0", n_steps=128),
        PPO("MlpPolicy", gym.make("RecNews-v0", action="slate", observation="flat"), n_steps=128),
        DQN("MultiInputPolicy", gym.make("RecNews-v0", action="item"), buffer_size=500),
    ]
    for model in models:
        before = model.policy.parameters_to_vector()
        after = model.learn(256).policy.parameters_to_vector()
        assert np.isfinite(after).all()
        assert not np.array_equal(before, after)


@pytest.mark.parametrize("simulator", [None, SMALL_WORLD])
@pytest.mark.parametrize("action", ACTIONS)
def test_long_rollouts_keep_to_the_specification(action, simulator):
    env = gym.make("RecNews-v0", simulator=simulator, action=action, horizon="2d")
    env.action_space.seed(0)
    (observation, _), clock, endings = env.reset(seed=0), 0.0, set()
    for _ in range(3000):
        real = observation["candidates"][observation["mask"] > 0]
        assert len(set(real)) == len(real) > 0
        assert not observation["article"][observation["mask"] == 0].any()
        observation, reward, terminated, truncated, info = env.step(env.action_space.sample())
        assert observation in env.observation_space
        assert info["clicks"] == info["slate_clicks"][info["slate"] >= 0].sum()
        assert reward == pytest.approx(info["clicks"] + 0.05 * info["activeness"])
        clock += info["elapsed"]
        if terminated or truncated:
            assert clock == pytest.approx(2 * 86400) if truncated else info["activeness"] == 0
            endings.add(truncated)
            (observation, _), clock = env.reset(), 0.0
    assert True in endings


def test_a_reader_who_churns_terminates_the_episode():
    parameters = {"churn": 1, "leave_after_click": [1], "leave_after_skip": [1]}
    env = gym.make("RecNews-v0", simulator=SMALL_WORLD | {"parameters": parameters})
    env.reset(seed=0)
    assert env.step(np.zeros(50))[2:4] == (True, False)
    with pytest.raises(gym.error.ResetNeeded):
        env.step(np.zeros(50))


def test_ties_fall_in_candidate_order_and_masked_picks_are_empty():
    env = gym.make("RecNews-v0", simulator=SMALL_WORLD, slate_size=3)
    env.reset(seed=0)
    assert env.step(np.arange(50) // 45)[4]["slate"].tolist() == [0, 1, 2]
    env = gym.make("RecNews-v0", simulator=SMALL_WORLD, slate_size=3, action="slate")
    env.reset(seed=0)
    assert env.step([49, 1, 1])[4]["slate"].tolist() == [-1, 1, -1]


def test_candidate_order_tells_nothing():
    envs = gym.make_vec("RecNews-v0", 4096)
    envs.reset(seed=0)
    utilities = envs.true_utilities()
    by_place = (utilities - utilities.mean(1, keepdims=True)).mean(0)
    assert np.abs(by_place).max() < 4 * utilities.std(1).mean() / np.sqrt(4096)


def test_flat_columns_name_the_dict_observation():
    flat, nested = gym.make("RecNews-v0", observation="flat"), gym.make("RecNews-v0")
    named = dict(zip(flat.unwrapped.columns, flat.reset(seed=0)[0], strict=True))
    observation, columns = nested.reset(seed=0)[0], nested.unwrapped.columns
    assert named["article[3].age"] == observation["article"][3, columns["article"].index("age")]
    assert named["context.hour_cos"] == observation["context"][1]
    assert named["mask[49]"] == 1


def test_spaces_do_not_depend_on_the_world(fitted):
    spaces = [gym.make("RecNews-v0", simulator=world).observation_space for world in (None, fitted)]
    assert spaces[0] == spaces[1]


def test_render_shows_the_feed_and_its_clicks():
    env = gym.make("RecNews-v0", render_mode="ansi")
    observation, _ = env.reset(seed=1)
    assert "No feed" in env.render()
    while True:
        shown = observation["candidates"]
        observation, *_, info = env.step(np.zeros(50))
        if info["clicks"]:
            break
    lines = env.render().splitlines()[1:]
    assert ["clicked" in line for line in lines] == list(info["slate_clicks"])
    assert [line.split()[1] for line in lines] == [str(article) for article in shown[:10]]


@pytest.mark.parametrize(
    ("mode", "action", "message"),
    [
        ("scores", np.zeros(49), r"shape \(49,\).*shape \(50,\)"),
        ("scores", np.r_[np.zeros(49), np.nan], "NaN"),
        ("scores", "best", "array of numbers"),
        ("slate", [50] * 10, "from 0 to 49"),
        ("slate", [0.5] * 10, "whole numbers"),
        ("item", -1, "from 0 to 49"),
        ("item", np.nan, "NaN"),
    ],
)
def test_a_bad_action_is_named_and_changes_nothing(mode, action, message):
    env = gym.make("RecNews-v0", action=mode).unwrapped
    env.reset(seed=0)
    twin = copy.deepcopy(env)
    with pytest.raises(RecgymError, match=message):
        env.step(action)
    good = env.action_space.sample()
    assert_same(env.step(good), twin.step(good))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"slate_sise": 5}, "Did you mean 'slate_size'"),
        ({"slate_size": 60}, "exceeds num_candidates"),
        ({"action": "item", "slate_size": 5}, "needs slate_size 1"),
        ({"action": "rank"}, "'scores', 'slate' or 'item'"),
        ({"num_candidates": 5000}, "1000"),
        ({"horizon": 7}, "like 7d"),
        ({"horizon": "999d"}, "120 days"),
        ({"simulator": "nowhere"}, "Unknown simulator 'nowhere'"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(RecgymError, match=message):
        gym.make("RecNews-v0", **settings)
