"""How well a world fitted before 2023-05-25 07:00 predicts EB-NeRD's later clicks.

python benchmarks/ebnerd_prediction.py path/to/ebnerd_demo
"""

import sys
import time
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import recgym

SPLIT = "2023-05-25 07:00"


def report(label, world, log):
    start = time.perf_counter()
    rows = log.impressions.assign(probability=world.predict(log)["probability"])
    seconds = time.perf_counter() - start
    later = rows[rows["time"] >= SPLIT]
    auc = np.mean(
        [
            roc_auc_score(request["clicked"], request["probability"])
            for _, request in later.groupby("request_id")
        ]
    )
    print(
        f"{label}: mean per-request AUC {auc:.4f}, mean probability "
        f"{later['probability'].mean():.4f}, CTR {later['clicked'].mean():.4f} ({seconds:.1f} s)"
    )


def main(folder):
    start = time.perf_counter()
    log = recgym.read_log(folder)
    world = recgym.fit(log.before(SPLIT), seed=0)
    print(f"Reading and fitting: {time.perf_counter() - start:.1f} s")
    report("Real clicks", world, log)

    rows = log.impressions
    request = pd.factorize(rows["request_id"])[0]
    within_request = np.argsort(request + np.random.default_rng(0).random(len(rows)) / 2)
    redrawn = rows["clicked"].where(
        rows["time"] < SPLIT, rows["clicked"].to_numpy()[within_request]
    )
    report("Redrawn clicks", world, replace(log, impressions=rows.assign(clicked=redrawn)))


if __name__ == "__main__":
    main(sys.argv[1])
