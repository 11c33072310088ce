"""The table of docs/benchmark.md: the returns of five policies in each built-in world.

    python benchmarks/returns.py [--worlds demo ...] [--seeds 3] [--episodes 2000] [--readers 2000]

The learners are trained once for each seed, by `recgym.train` at its defaults. A cell is the mean
return with its 95% interval over episodes, and for a learner the range over its training seeds.
"""

import argparse

import gymnasium as gym
import numpy as np
from scipy.stats import sem

import recgym
from recgym.experiments.returns import HORIZONS, SEEDS

AGENTS = ("random", "trending", "ppo-deepfm", "drn-deepfm", "oracle")


def measure(name, world, options):
    agents = [recgym.make_agent(name, gym.make("RecNews-v0", simulator=world))]
    if agents[0].learns:
        settings = {"readers": options.readers, "progress": False}
        agents = [recgym.train(name, world, seed=seed, **settings) for seed in range(options.seeds)]
    returns = np.array(
        [recgym.benchmark(agent, world, episodes=options.episodes)["return"] for agent in agents]
    )
    by_seed = returns.mean(axis=1)
    spread = f" ({by_seed.min():.1f} to {by_seed.max():.1f})" if len(agents) > 1 else ""
    return f"{returns.mean():.1f} ± {1.96 * sem(returns.mean(axis=0)):.1f}{spread}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--worlds", nargs="+", choices=HORIZONS, default=HORIZONS)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--episodes", type=int, default=len(SEEDS))
    parser.add_argument("--readers", type=int, default=2000)
    options = parser.parse_args()
    print("| World | Horizon |", " | ".join(f"`{name}`" for name in AGENTS), "|")
    print("|---" * (2 + len(AGENTS)) + "|")
    for world in options.worlds:
        cells = [measure(name, world, options) for name in AGENTS]
        print(f"| `{world}` | {HORIZONS[world]} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
