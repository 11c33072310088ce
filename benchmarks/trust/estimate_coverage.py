"""Do the intervals of `recgym estimate` cover the true one-step value on an exported log?

    python benchmarks/trust/estimate_coverage.py [--runs 100]

The truth is the world's own click probability of each policy's choice, at the log's requests.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import recgym
from recgym.agents.recipes import agent_settings
from recgym.experiments.export import Exporter
from recgym.experiments.protocol import Protocol
from recgym.experiments.trial import Trial
from recgym.features.columns import COLUMNS

CASES = {
    "random, top 1 of 10": ("random", 1, {"slate_size": 10, "num_candidates": 20}),
    "logged, top 1 of 10": ("logged", 1, {"slate_size": 10, "num_candidates": 20}),
    "logged, whole slates of 2": ("logged", 2, {"slate_size": 2, "num_candidates": 6}),
}
CLICKS_1H = COLUMNS["article"].index("clicks_1h")


def click_rate(laws, utilities, first, logging_order, top, slate_size):
    """In the `top` positions, when `first` fills them and the logging policy fills the rest."""
    priority = -np.argsort(logging_order).astype(float)
    np.put_along_axis(priority, first[:, :top], np.arange(top, 0, -1)[None], 1)
    slate = np.argsort(-priority)[:, :slate_size]
    weights = np.exp(np.take_along_axis(utilities, slate, 1))
    weights *= laws["position_weights"][1 : slate_size + 1]
    total, odds = weights.sum(axis=1, keepdims=True), laws["extra_clicks"] * weights
    return ((weights + (total - weights) * odds / (1 + odds)) / (1 + total))[:, :top].mean()


def estimate_beside_truth(case, seed, readers=500, world="demo"):
    """The table of estimates for three policies, with a column of their `truth`."""
    logger, top, env = CASES[case]
    protocol = Protocol.parse(
        {"env": env | {"readers": readers}, "warm_up": "0h", "duration": "1d"}, case
    )
    trial = Trial.begin(recgym.load_simulator(world), protocol, [agent_settings(logger)], seed)
    steps, rng = [], np.random.default_rng(seed)

    def watch(observation, action, info):
        seen = info["request_time"], observation["candidates"], action, utilities
        trend = observation["article"][..., CLICKS_1H] + 1e-6 * rng.random(action.shape)
        steps.append([values[: info["requests"]] for values in (*seen, trend)])

    with tempfile.TemporaryDirectory() as folder:
        exporter = Exporter(trial, folder, ["log"])
        trial.watchers += [exporter, watch]
        while not trial.is_over:
            utilities = trial.site.true_utilities()
            trial.step()
        exporter.close()
        times, *columns = map(np.concatenate, zip(*steps, strict=True))
        articles, actions, hidden, trend = (own[times.argsort(kind="stable")] for own in columns)
        scores = {"trend": trend, "oracle": hidden}
        offers = pd.read_parquet(Path(folder, "log/candidates.parquet"))
        offers = offers.assign(**{name: own[articles > 0] for name, own in scores.items()})
        log = recgym.read_log(Path(folder, "log"), candidates=offers, scores=list(scores))
    table = recgym.estimate(log, ["random"], scores=list(scores), top=top, seed=seed).table
    scores |= {"random": rng.random(trend.shape), "(the log)": actions}
    laws, order = trial.site.simulator.laws[0], np.argsort(-actions)
    truth = {
        name: click_rate(laws, hidden, np.argsort(-own), order, top, env["slate_size"])
        for name, own in scores.items()
    }
    return table.assign(truth=table["policy"].map(truth))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100, help="of each case")
    runs = parser.parse_args().runs
    rows = pd.concat(
        estimate_beside_truth(case, seed).assign(case=case)
        for case in CASES
        for seed in range(runs)
    )
    rows = rows.assign(
        refused=rows["value"].isna(),
        covered=rows["truth"].between(rows["low"], rows["high"]).where(rows["value"].notna()),
        error=rows["value"] / rows["truth"] - 1,
        width=(rows["high"] - rows["low"]) / rows["truth"],
    ).astype({"covered": float})
    columns = ["refused", "covered", "error", "width"]
    for keys in (["case", "policy", "measure"], ["measure"]):
        print(rows.groupby(keys, sort=False)[columns].mean().round(3).to_string())


if __name__ == "__main__":
    main()
