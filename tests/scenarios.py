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


def write_own_agent(folder, helper):
    """Its recipe. The class imports a module beside it, and can end its own process."""
    (folder / f"{helper}.py").write_text("COLUMN = 0\n")
    (folder / "mine.py").write_text(
        f"import os\nfrom {helper} import COLUMN\n"
        "class Mine:\n"
        "    def __init__(self, weights=None, crashes=False):\n"
        "        if crashes:\n"
        "            os._exit(1)\n"
        "    def score(self, observation):\n"
        "        return -observation['article'][..., COLUMN]\n"
    )
    return {"name": "mine", "type": f"{folder / 'mine.py'}:Mine"}
