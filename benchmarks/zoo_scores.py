"""The zoo's test scores at default settings, as JSON lines.

python benchmarks/zoo_scores.py DATA {frappe,movielens,ratings,ebnerd,globo} [--seeds N] [MODEL ...]

DATA holds `frappe`, `ml-100k`, `ebnerd_demo` and `globo/clicks.zip`. The peak memory is that of the
whole process so far, so name one model at a time to see its own.
"""

import argparse
import json
import resource
import time
from pathlib import Path

from recgym import RecgymError, zoo

SUITES = {
    "frappe": ("frappe", {}),
    "movielens": ("ml-100k", {"metrics": "ndcg@10 hit@10"}),
    "ratings": ("ml-100k", {"folds": 5}),
    "ebnerd": ("ebnerd_demo", {"split": "2023-05-25 07:00", "metrics": "auc"}),
    "globo": ("globo/clicks.zip", {"metrics": "ndcg@10 hit@10"}),
}


def main(folder, suite, names, seeds, epochs):
    path, options = SUITES[suite]
    data = zoo.read_data(folder / path)
    for name in names or zoo.MODELS:
        start, limit = time.process_time(), {"epochs": epochs} if epochs else {}
        try:
            scores = zoo.evaluate(name, data, seeds=seeds, **options, **limit)
        except RecgymError:
            if names:
                raise
            continue  # this data does not suit it
        seconds = round((time.process_time() - start) / seeds, 1)
        gigabytes = round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6, 2)  # on Linux
        about = {"suite": suite, "model": name, "seeds": seeds}
        print(json.dumps(about | scores | {"seconds": seconds, "peak_gb": gigabytes}), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--epochs", type=int, help="at most")
    main(**vars(parser.parse_intermixed_args()))
