"""What a request costs at sizes far from the defaults.

    python benchmarks/scaling.py [candidates | envs | readers | articles | day ...]

Each size runs in a process of its own, so that the peak of memory is its own too.
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import gymnasium as gym
from speed import batched, rates_of, serving

import recgym


def microseconds(**programs):
    rates = rates_of(programs, rounds=3, seconds=1)
    return ", ".join(f"{name} {1e6 / rate:.2f} us" for name, rate in rates.items())


def candidates(count):
    """In a world with over 1,000 live articles."""
    world = {"extends": "demo", "timeline": "6d", "log": "1d", "articles": {"per_day": 1200}}
    sizes = {"num_candidates": count}
    return microseconds(
        batched=batched(gym.make_vec("RecNews-v0", 1024, simulator=world, horizon="2d", **sizes)),
        trending=serving("trending", world, 5000, duration="2d", **sizes),
        drn=serving("drn-deepfm", world, 5000, duration="2d", **sizes),
    )


def envs(count):
    return microseconds(batched=batched(gym.make_vec("RecNews-v0", count)))


def readers(count):
    return microseconds(trending=serving("trending", "demo", count))


def articles(count):
    """So many in a timeline of 10 days. The more there are, the shorter their lives."""
    own = {"per_day": count // 10, "lifetime": f"{min(1440, 30_000_000 // count)}min"}
    world = {"extends": "demo", "timeline": "10d", "articles": own}
    return microseconds(
        batched=batched(gym.make_vec("RecNews-v0", 1024, simulator=world)),
        trending=serving("trending", world, duration="5d"),
    )


def day(count):
    """With pre-training, and all that a run measures."""
    start = time.perf_counter()
    recgym.train("drn-deepfm", readers=count, duration="1d", warm_up="0s", progress=False)
    return f"{time.perf_counter() - start:.0f} s"


SIZES = {
    candidates: (20, 50, 200, 1000),
    envs: (1, 16, 128, 1024, 16_384),
    readers: (1000, 20_000, 1_000_000),
    articles: (1000, 30_000, 1_000_000),
    day: (100_000,),
}


def measure(trial, size):
    start, result = time.perf_counter(), trial(size)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return f"{result}; {peak:.1f} GB, {time.perf_counter() - start:.0f} s in all"


if __name__ == "__main__":
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for trial, sizes in SIZES.items():
            for size in sizes if trial.__name__ in sys.argv or not sys.argv[1:] else ():
                result = pool.submit(measure, trial, size).result()
                print(f"{trial.__name__:10} {size:>9,}: {result}", flush=True)
