"""Every interface's speed beside its peer's, with slates of 10 and 50 candidates.

    pip install -e ".[bench]"
    python benchmarks/speed.py [--log EBNERD] [--zoo DATA RECBOLE_PYTHON DEEPCTR_PYTHON]

With a log, the rows are also timed in a world fitted to the part of it before `--until`.

Actions are sampled beforehand, resets are timed, and autoreset filler steps are not counted. The
programs take turns, and each rate is the median of the rounds after the first, by the wall clock.
"""

import argparse
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import sardine
import serving_latency
from sardine.wrappers import IdealState, TopK
from stable_baselines3 import PPO

import recgym
from recgym.sb3.agents import OPTIONS

ENVS, READERS = 1024, 20_000
SARDINE, SARDINE_PPO = "SARDINE", "PPO on SARDINE"
FIRST_STEP = """
import gymnasium as gym, recgym
env = gym.make("RecNews-v0"); env.reset(); env.step(env.action_space.sample())
"""
gym.register_envs(sardine)


# A program is a generator of how many steps it has just taken.
def single(env):
    env.reset(seed=0)
    actions = [env.action_space.sample() for _ in range(1000)]
    while True:
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
        yield len(actions)


def batched(envs):
    envs.reset(seed=0)
    for actions in itertools.cycle([envs.action_space.sample() for _ in range(16)]):
        yield np.count_nonzero(envs.step(actions)[4]["_clicks"])


def adapted(envs):
    envs.reset()
    shape = 16, envs.num_envs, *envs.action_space.shape
    for actions in itertools.cycle(np.random.default_rng(0).random(shape, np.float32)):
        yield len(envs.step(actions)[1])


def serving(recipe, simulator, readers=READERS, **settings):
    """It pauses only on the hour, so that every round pays for its own major updates."""
    site = gym.make("RecNewsLive-v0", simulator=simulator, readers=readers, **settings)
    agent, world = recgym.make_agent(recipe, site), site.unwrapped.simulator
    agent.pretrain(world.log_before(world.today))
    for seed in itertools.count():
        (observation, info), truncated, served = site.reset(seed=seed), False, 0
        while not truncated:
            hour = info["time"] // 3600
            following, _, _, truncated, info = site.step(agent.act(observation, explore=True))
            agent.learn(observation, info)
            observation, served = following, served + info["requests"]
            if info["time"] // 3600 > hour:
                yield served
                served = 0


def training(model):
    while True:
        before = model.num_timesteps
        model.learn(2048, reset_num_timesteps=False)
        yield model.num_timesteps - before


def rates_of(programs, rounds=5, seconds=1.5):
    rates = {name: [] for name in programs}
    for _, name in itertools.product(range(1 + rounds), programs):
        steps, start = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - start) < seconds:
            steps += next(programs[name])
        rates[name].append(steps / elapsed)
    return {name: statistics.median(own[1:]) for name, own in rates.items()}


def rows_for(simulator):
    """Each name's program and peer."""
    ours = recgym.sb3.make_vec_env("RecNews-v0", n_envs=256, simulator=simulator)
    theirs = TopK(
        IdealState(gym.make("sardine/SlateTopK-Bored-v0")), min_action=0.0, max_action=1.0
    )
    steppers = {
        SARDINE: single(gym.make("sardine/SlateTopK-Bored-v0")),
        "gym.make": single(gym.make("RecNews-v0", simulator=simulator)),
        "gym.make_vec": batched(gym.make_vec("RecNews-v0", ENVS, simulator=simulator)),
        "VecEnv": adapted(recgym.sb3.make_vec_env("RecNews-v0", n_envs=ENVS, simulator=simulator)),
        "trending, live": serving("trending", simulator),
    }
    learners = {
        SARDINE_PPO: training(PPO("MlpPolicy", theirs)),
        **{name: serving(name, simulator) for name in ("drn-deepfm", "drn-din", "drn-gru4rec")},
        "drn-plus": serving("drn-plus", simulator),
        "PPO, RankingPolicy": training(PPO(recgym.sb3.RankingPolicy, ours, **OPTIONS["ppo"])),
    }
    return {name: (program, SARDINE) for name, program in steppers.items()} | {
        name: (program, SARDINE_PPO) for name, program in learners.items()
    }


def seconds_for(*arguments, repeats=5, **variables):
    times = []
    for _ in range(repeats):
        start, command = time.perf_counter(), [sys.executable, *arguments]
        subprocess.run(command, check=True, capture_output=True, env=os.environ | variables)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def report_start_up():
    with tempfile.TemporaryDirectory() as cache:
        cold = seconds_for("-c", FIRST_STEP, repeats=1, NUMBA_CACHE_DIR=cache)
    print(f"Import, gym.make and a step: {seconds_for('-c', FIRST_STEP):.2f} s, cold {cold:.1f} s")
    print(f"recgym --help: {seconds_for('-m', 'recgym', '--help'):.2f} s")


def report_bandwidth(steps_per_second):
    envs = gym.make_vec("RecNews-v0", ENVS)
    envs.reset(seed=0)
    observation, *outcomes, info = envs.step(envs.action_space.sample())
    written = sum(part.nbytes for part in [*observation.values(), *outcomes, *info.values()]) / ENVS
    block, times = np.ones(2**30, np.uint8), []
    for filler in range(5):
        start = time.perf_counter()
        block.fill(filler)
        times.append(time.perf_counter() - start)
    bandwidth = block.nbytes / statistics.median(times)
    print(
        f"A batched step hands out {written:,.0f} bytes: {written * steps_per_second / 1e9:.1f} "
        f"GB/s, or {written * steps_per_second / bandwidth:.0%} of the {bandwidth / 1e9:.0f} GB/s "
        "at which one core fills memory."
    )


def report_rates(simulator, only):
    rows = rows_for(simulator)
    names = {name for own in only or rows for name in (own, rows[own][1])}
    rates = rates_of({name: rows[name][0] for name in rows if name in names})
    for name, rate in rates.items():
        print(f"{name:20} {rate:12,.0f} steps/s {rate / rates[rows[name][1]]:6.1f}x", flush=True)
    if "gym.make_vec" in rates:
        report_bandwidth(rates["gym.make_vec"])


def report_command(label, *arguments):
    print(f"{label}: {seconds_for('-m', 'recgym', *arguments, repeats=1):.1f} s", flush=True)


def main(folder):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--log")
    parser.add_argument("--until", default="2023-05-25 07:00")
    parser.add_argument("--only", nargs="+", help="names of rows; their peers run too")
    parser.add_argument("--zoo", nargs=3, metavar=("DATA", "RECBOLE_PYTHON", "DEEPCTR_PYTHON"))
    given, world = parser.parse_args(), folder / "world"
    print("In demo")
    report_rates("demo", given.only)
    if given.log:
        print(f"\nIn {given.log}")
        report_command("Reading", "inspect", given.log)
        report_command("Fitting", "fit", given.log, "--until", given.until, "--out", world)
        report_command("Validating", "validate", world, given.log, "--out", folder / "fidelity")
        report_rates(str(world), given.only)
    if not given.only:
        print()
        report_start_up()
        report_command("The quickstart", "run", "quickstart", "--out", folder / "out")
        report_command("Its report, from stored runs", "run", "quickstart", "--out", folder / "out")
        serving_latency.main()
    if given.zoo:
        script = Path(__file__).with_name("zoo_speed.py")
        subprocess.run([sys.executable, script, *given.zoo], check=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
