"""Log the league's sites, and measure their true lifts. What the cache has is not made again.

python benchmarks/league/build.py CACHE [--site-seeds 0 1] [--variants plain random split]
"""

import argparse
import json
from itertools import count, product

import numpy as np
import pandas as pd
from history import History
from lineup import (
    SPLIT_ARMS,
    VARIANTS,
    add_site_arguments,
    challengers_of,
    folder_of,
    select_sites,
    truth_variant,
)
from truth import INCUMBENT, Futures, lifts, measure_split

TARGET_ERROR = 0.006  # a little under the aim of 0.7 points, since stopping early flatters it
MIN_FUTURES, MAX_FUTURES = 6, 32


def measure_until_precise(measure, names):
    """The futures' totals and the lifts. A name leaves the futures once its lifts are precise."""
    futures, unsettled = [], names
    for number in count():
        futures.append(measure(number, unsettled))
        if len(futures) < MIN_FUTURES:
            continue
        found = {name: lifts(futures, name) for name in names}
        unsettled = [name for name in unsettled if _largest_error(found[name]) > TARGET_ERROR]
        if not unsettled or len(futures) == MAX_FUTURES:
            clicks, requests = np.sum([future[INCUMBENT] for future in futures], axis=0)
            return {"lifts": found, "incumbent_clicks_per_request": clicks / requests}


def _largest_error(found):
    return max(found[metric]["error"] for metric in ("clicks_per_reader", "ctr"))


def build(folder, site, seed, variant, with_truth):
    log_file, truth_file = folder / f"{variant}.parquet", folder / f"{variant}-truth.json"
    needs_truth = with_truth and truth_variant(site, variant) == variant and not truth_file.exists()
    if log_file.exists() and not needs_truth:
        return
    history = History(site, seed, variant)
    folder.mkdir(parents=True, exist_ok=True)
    if not log_file.exists():
        np.savez(folder / f"{variant}-hidden.npz", **history.hidden())
        history.log().to_parquet(draft := log_file.with_suffix(".draft"), index=False)
        draft.replace(log_file)
    elif not np.array_equal(pd.read_parquet(log_file)["item_id"], history.log()["item_id"]):
        raise SystemExit(f"{log_file} is of another version of its site. Delete its folder.")
    if needs_truth:
        if variant == "split":
            truth = measure_until_precise(lambda n, _: measure_split(history, n), SPLIT_ARMS)
        else:
            truth = measure_until_precise(Futures(history).measure, challengers_of(site))
        truth_file.write_text(json.dumps(truth, indent=1))
    clicked = history.requests["clicked"]
    print(f"{site} {seed} {variant}: {clicked.size:,} rows, CTR {clicked.mean():.2%}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_site_arguments(parser)
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=["plain"])
    parser.add_argument("--logs-only", action="store_true")
    given = parser.parse_args()
    for seed, variant, site in product(given.site_seeds, given.variants, select_sites(given.sites)):
        build(folder_of(given.cache, site, seed), site, seed, variant, not given.logs_only)


if __name__ == "__main__":
    main()
