"""A pass over the league: is recgym right about who would beat each site's incumbent?

    python benchmarks/league/build.py CACHE --site-seeds 0 1
    python benchmarks/league/run.py CACHE --site-seeds 0 1 --seeds 5 --verdict

A site's results are kept until recgym's source changes. The cases go to CACHE/cases.csv.
"""

import argparse
import time
from dataclasses import fields
from itertools import product

import pandas as pd
from cases import Pass, cases_of
from figures import report
from lineup import VARIANTS, add_site_arguments, select_sites


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_site_arguments(parser)
    parser.add_argument("--variant", choices=VARIANTS, default="plain")
    parser.add_argument("--seeds", type=int, default=5, help="of each recgym run")
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--no-learners", dest="learners", action="store_false")
    parser.add_argument("--verdict", action="store_true", help="also ask for a decision")
    parser.add_argument(
        "--one-by-one",
        action="store_true",
        help="a scenario for each challenger, so that no interval is widened for their number",
    )
    parser.add_argument(
        "--clone-arms", action="store_true", help="backtest a split without naming its agents"
    )
    given = parser.parse_args()
    settings, parts = Pass(*(getattr(given, field.name) for field in fields(Pass))), []
    for site_seed, site in product(given.site_seeds, select_sites(given.sites)):
        start = time.perf_counter()
        own = cases_of(given.cache, site, site_seed, settings, given.workers)
        error, seconds = (own["lift"] - own["truth"]).abs().median(), time.perf_counter() - start
        print(f"{site} {site_seed}: median error {100 * error:.1f}, {seconds:.0f} s", flush=True)
        parts.append(own)
    cases = pd.concat(parts, ignore_index=True)
    cases.to_csv(given.cache / "cases.csv", index=False)
    print(f"\n{report(cases, given.variant)}")


if __name__ == "__main__":
    main()
