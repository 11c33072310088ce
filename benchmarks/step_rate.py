"""Steps per second beside SARDINE, with slates of 10 and 50 candidates.

    pip install -e ".[bench]" && python benchmarks/step_rate.py [SIMULATOR]

Actions are sampled beforehand, resets are timed, autoreset filler steps are not counted, and the
programs take turns. Each rate is the median of the rounds, by the wall clock.
"""

import itertools
import statistics
import sys
import time

import gymnasium as gym
import numpy as np
import sardine

import recgym

ROUNDS, SECONDS_PER_ROUND = 5, 1.5
gym.register_envs(sardine)
gym.register_envs(recgym)


def stepper(env, count_steps, actions=64):
    """A function that steps `env` a few times, and returns how many steps that counts for."""
    env.reset(seed=0)
    ready = [env.action_space.sample() for _ in range(actions)]

    def step():
        steps = 0
        for action in ready:
            _, _, terminated, truncated, info = env.step(action)
            steps += count_steps(info)
            if terminated is True or truncated is True or terminated is np.True_:
                env.reset()
        return steps

    return step


def rate(step):
    steps, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < SECONDS_PER_ROUND:
        steps += step()
    return steps / elapsed


def main(simulator=None):
    def one(info):
        return 1

    def real_rows(info):
        return np.count_nonzero(info["_clicks"])

    def vector(**settings):
        return gym.make_vec("RecNews-v0", 1024, simulator=simulator, **settings)

    site = gym.make("RecNewsLive-v0", simulator=simulator, readers=20_000)
    programs = {
        "SARDINE": stepper(gym.make("sardine/SlateTopK-Bored-v0"), one, 1000),
        "gym.make": stepper(gym.make("RecNews-v0", simulator=simulator), one, 1000),
        "gym.make_vec, 1,024 envs": stepper(vector(), real_rows),
        "the same, on one thread": stepper(vector(threads=1), real_rows),
        "RecNewsLive-v0, 20,000 readers": stepper(site, lambda info: info["requests"]),
    }
    rates = {name: [] for name in programs}
    for _, name in itertools.product(range(1 + ROUNDS), programs):
        rates[name].append(rate(programs[name]))
    medians = {name: statistics.median(rates[name][1:]) for name in programs}  # less the warm-up
    for name, median in medians.items():
        print(f"{name:32} {median:12,.0f} steps/s {median / medians['SARDINE']:6.1f}x")


if __name__ == "__main__":
    main(*sys.argv[1:])
