"""Milliseconds for a loaded agent to rank one request of 50 candidates, from the site's own ids.

    python benchmarks/serving_latency.py [AGENT ...]

A server is given a day of a log, and then ranks and records each request of the next six hours.
"""

import sys
import tempfile
import time

import numpy as np
import pandas as pd

import recgym


def main(*names):
    log = recgym.load_simulator().simulate_log(readers=2000, duration="30h")
    is_past = log["time"] < log["time"].min() + pd.Timedelta(days=1)
    rng, live = np.random.default_rng(0), log["item_id"][~is_past].unique()
    requests = [
        (rows["user_id"].iloc[0], rows["time"].iloc[0], rows["item_id"], rows["clicked"] > 0)
        for _, rows in log[~is_past].groupby("request_id")
    ]
    for name in names or ("drn-deepfm", "drn-din", "drn-gru4rec", "ppo-deepfm"):
        with tempfile.TemporaryDirectory() as folder:
            recgym.train(name, out=folder, readers=100, duration="1h", progress=False)
            server = recgym.load_agent(folder).serve(log[is_past])
        seconds = []
        for user_id, moment, shown, is_clicked in requests:
            candidates = rng.choice(live, 50, replace=False).tolist()
            feedback = shown.tolist(), shown[is_clicked].tolist()
            start = time.perf_counter()
            server.rank(user_id, candidates, moment)
            ranked = time.perf_counter()
            server.record(user_id, *feedback, moment)
            seconds.append((ranked - start, time.perf_counter() - ranked))
        median, slow = 1000 * np.percentile(seconds[10:], [50, 99], axis=0)
        print(
            f"{name:12} rank {median[0]:.2f} ms (99th percentile {slow[0]:.2f}), "
            f"record {median[1]:.2f} ms, over {len(seconds):,} requests"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
