import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from helpers import assert_same, row_of

from recgym import RecgymError


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(
    "settings", [{}, {"action": "slate", "observation": "flat"}, {"action": "item"}]
)
def test_a_batch_matches_single_environments(mode, settings):
    settings = {"horizon": "12h", "max_episode_steps": 9, **settings}
    native = gym.make_vec("RecNews-v0", 5, autoreset_mode=mode, **settings)
    singles = gym.make_vec("RecNews-v0", 5, "sync", {"autoreset_mode": mode}, **settings)
    assert native.observation_space == singles.observation_space
    assert native.action_space == singles.action_space
    assert_same(native.reset(seed=7), singles.reset(seed=7))
    native.action_space.seed(0)
    endings = 0
    for _ in range(80):
        actions = native.action_space.sample()
        (*ours, our_info), (*theirs, their_info) = native.step(actions), singles.step(actions)
        assert_same(ours, theirs)
        for row in range(5):
            assert_same(present_in(our_info, row), present_in(their_info, row))
        ended = ours[2] | ours[3]
        endings += ended.sum()
        if mode is AutoresetMode.DISABLED and ended.any():
            assert_same(*(envs.reset(options={"reset_mask": ended}) for envs in (native, singles)))
    assert endings > 30


def present_in(info, row):
    return {
        key: present_in(values, row) if key == "final_info" else values[row]
        for key, values in info.items()
        if not key.startswith("_") and info[f"_{key}"][row]
    }


def test_threads_and_batch_size_change_nothing():
    batches = [gym.make_vec("RecNews-v0", 700, threads=threads) for threads in (1, 2)]
    alone = gym.make("RecNews-v0")
    assert_same(*(envs.reset(seed=3) for envs in batches))
    alone.reset(seed=3 + 699)
    is_running = True
    for _ in range(60):
        actions = batches[0].action_space.sample()
        first, second = (envs.step(actions) for envs in batches)
        assert_same(first, second)
        if is_running:
            step = alone.step(actions[699])
            assert_same(step, tuple(row_of(part, 699) for part in first))
            is_running = not (step[2] or step[3])


def test_each_step_returns_fresh_arrays():
    envs = gym.make_vec("RecNews-v0", 4)
    envs.reset(seed=0)
    first, second = (envs.step(envs.action_space.sample()) for _ in range(2))
    for part in (0, 4):
        assert not any(np.shares_memory(first[part][key], second[part][key]) for key in first[part])


def test_misuse_is_refused():
    envs = gym.make_vec("RecNews-v0", 3, autoreset_mode="Disabled", max_episode_steps=1)
    actions = np.zeros((3, 50))
    with pytest.raises(gym.error.ResetNeeded):
        envs.step(actions)
    envs.reset(seed=[4, 4, 5])
    with pytest.raises(RecgymError, match="NaN in row 2"):
        envs.step(np.array([[0], [0], [np.nan]]) + actions)
    observation, *_ = envs.step(actions)
    assert_same(row_of(observation, 0), row_of(observation, 1))
    with pytest.raises(gym.error.ResetNeeded, match="reset_mask"):
        envs.step(actions)
    with pytest.raises(RecgymError, match="limit"):
        gym.make_vec("RecNews-v0", 100_000, num_candidates=1000)
