"""Stable-Baselines3's steps per second beside SARDINE: the adapter alone, and PPO's training.

    pip install -e ".[bench]" && python benchmarks/sb3_rate.py

The programs take turns, and each rate is the median of the rounds, by the wall clock.
"""

import statistics
import time

import gymnasium as gym
from sardine.wrappers import IdealState, TopK
from stable_baselines3 import PPO
from step_rate import rate, stepper

import recgym
from recgym.sb3.agents import OPTIONS

ROUNDS, PEER = 3, "sardine/SlateTopK-Bored-v0"


def adapter(**settings):
    envs = recgym.sb3.make_vec_env("RecNews-v0", n_envs=1024, seed=0, **settings)
    ready = [envs.envs.action_space.sample() for _ in range(64)]
    envs.reset()
    return lambda: rate(lambda: sum(len(envs.step(actions)[3]) for actions in ready))


def training(model, steps):
    def measure():
        before, start = model.num_timesteps, time.perf_counter()
        model.learn(steps, reset_num_timesteps=False)
        return (model.num_timesteps - before) / (time.perf_counter() - start)

    return measure


def compare(programs):
    """The first is the peer."""
    rounds = [[measure() for measure in programs.values()] for _ in range(1 + ROUNDS)]
    medians = [statistics.median(rates) for rates in zip(*rounds[1:], strict=True)]
    for name, median in zip(programs, medians, strict=True):
        print(f"{name:40} {median:12,.0f} steps/s {median / medians[0]:6.1f}x")


def main():
    peer = stepper(gym.make(PEER), lambda info: 1, 1000)
    compare(
        {
            "SARDINE": lambda: rate(peer),
            "make_vec_env, 1,024 envs": adapter(),
            "the same with slate_info": adapter(slate_info=True),
        }
    )
    wrapped = TopK(IdealState(gym.make(PEER)), min_action=0.0, max_action=1.0)
    envs = recgym.sb3.make_vec_env("RecNews-v0", n_envs=256)
    ours = PPO(recgym.sb3.RankingPolicy, envs, device="cpu", **OPTIONS["ppo"])
    compare(
        {
            "PPO at its defaults on SARDINE": training(
                PPO("MlpPolicy", wrapped, device="cpu"), 2048
            ),
            "PPO with RankingPolicy, as in the docs": training(ours, 32_768),
        }
    )


if __name__ == "__main__":
    main()
