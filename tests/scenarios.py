"""What the tests of scenarios share."""

from helpers import SMALL_WORLD

SMALL = {
    "simulator": SMALL_WORLD,
    "env": {"readers": 100, "start": "2026-01-06 08:00"},
    "duration": "3h",
    "warm_up": "30min",
    "seeds": 2,
    "workers": 1,
    "agents": ["random", "trending"],
}


def values_of(results, metric="ctr"):
    rows = results[results["metric"] == metric]
    return rows.set_index(["world", "agent", "seed"])["value"].sort_index()
