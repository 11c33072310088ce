"""Do the intervals cover what they claim, and how much does shared randomness narrow them?

    python benchmarks/trust/intervals.py

An agent is compared with itself 200 times, each time on ten seeds of its own: five for each side.
"""

import numpy as np
import pandas as pd

import recgym
from recgym.experiments.statistics import by_seed, contrast

COMPARISONS, SEEDS = 200, 5
METRICS = ("ctr", "clicks_per_reader", "retention")
SMALL = {
    "simulator": {"extends": "demo", "timeline": "3d", "log": "1d", "articles": {"per_day": 60}},
    "env": {"readers": 300, "start": "2026-01-06 08:00"},
    "warm_up": "0h",
    "duration": "2h",
}


def measure_coverage():
    count = COMPARISONS * SEEDS
    sides = [
        recgym.run(SMALL | {"agents": ["logged"]}, seeds=list(range(first, first + count)))
        for first in (0, count)
    ]
    for metric in METRICS:
        table = pd.DataFrame(np.hstack([by_seed(side, metric) for side in sides]))
        covered = [
            not contrast(rows, 0, 1, 1).difference.is_clear_of_zero
            for _, rows in table.groupby(table.index // SEEDS)
        ]
        print(f"{metric}: {sum(covered)} of {len(covered)} intervals cover zero")


def measure_narrowing():
    scenario = {"agents": ["logged", "trending"], "env": {"readers": 1000}, "duration": "2d"}
    results = recgym.run(scenario | {"warm_up": "0h"}, seeds=30)
    for metric in METRICS:
        table = by_seed(results, metric)
        ratio = np.sqrt(table.var().sum()) / (table["trending"] - table["logged"]).std()
        print(f"{metric}: on independent seeds the interval would be {ratio:.1f} times as wide")


if __name__ == "__main__":
    measure_coverage()
    measure_narrowing()
