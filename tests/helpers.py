import numpy as np
import pandas as pd

from recgym.features.columns import allocate

SMALL_WORLD = {
    "extends": "demo",
    "name": "small",
    "timeline": "3d",
    "log": "1d",
    "articles": {"per_day": 30},
    "readers": {"population": 200},
    "parameters": {"background_readers": 100},
}
"""About 30 articles are live, so 50 candidates need padding."""


def mean_request_auc(rows, scores):
    request, clicked = rows["request_id"].to_numpy(), rows["clicked"].to_numpy().astype(int)
    ranks = pd.Series(np.asarray(scores)).groupby(request).rank()
    sums = pd.DataFrame({"rank": ranks * clicked, "clicks": clicked, "shown": 1})
    sums = sums.groupby(request).sum().query("0 < clicks < shown")
    wins = sums["rank"] - sums["clicks"] * (sums["clicks"] + 1) / 2
    return (wins / (sums["clicks"] * (sums["shown"] - sums["clicks"]))).mean()


def assert_same(first, second):
    """Equal nests of dicts, tuples and arrays."""
    np.testing.assert_equal(first, second)


def row_of(batch, row):
    if isinstance(batch, dict):
        return {key: values[row] for key, values in batch.items() if not key.startswith("_")}
    return batch[row]


def run_site(site, act, seed=0):
    """Every step's observation and info."""
    observation, _ = site.reset(seed=seed)
    truncated = False
    while not truncated:
        following, reward, terminated, truncated, info = site.step(act(observation))
        assert not terminated
        yield observation, info | {"reward": reward}
        observation = following


def learn_on(site, agent):
    for observation, info in run_site(site, lambda seen: agent.act(seen, explore=True)):
        agent.learn(observation, info)


def remember(memory, reader, time, observation=None, clicked=False):
    """Add a request with a slate of one."""
    info = {"requests": 1, "readers": np.array([reader]), "request_time": np.array([time], float)}
    info |= {"slate": np.zeros((1, 1), np.int32), "slate_clicks": np.full((1, 1), clicked, np.int8)}
    memory.add_step(observation or allocate(1, 1)._asdict(), info | {"time": time})


def sources(world):
    return {row["name"]: row["source"] for row in world.describe()}


def thin_log(hours=3):
    rng, count = np.random.default_rng(0), 600
    return pd.DataFrame(
        {
            "user_id": np.arange(count) // 3,
            "item_id": rng.choice(list("abcdefghijkl"), count),
            "time": 1.7e9 + np.arange(count) // 3 * 18 * hours,
            "clicked": rng.random(count) < 0.1,
        }
    )
