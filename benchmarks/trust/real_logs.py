"""Fidelity on EB-NeRD and Globo, with the time that reading, fitting and validating take.

python benchmarks/trust/real_logs.py path/to/ebnerd_demo path/to/globo/clicks.zip [SEED]
"""

import sys
import time

import recgym
from recgym.experiments.validation.report import figure_rows


def main(ebnerd, globo, seed=0):
    splits = (ebnerd, "2023-05-25 07:00"), (ebnerd, "2023-05-22"), (globo, "2017-10-08 03:00")
    for source, until in splits:
        start = time.perf_counter()
        log = recgym.read_log(source)
        world = recgym.fit(log.before(until), seed=int(seed))
        fitted = time.perf_counter()
        fidelity = recgym.validate(world, log, seed=int(seed))
        seconds = (
            f"{fitted - start:.0f} s to fit and {time.perf_counter() - fitted:.0f} s to validate"
        )
        print(f"\n{log.name} until {until}: {seconds}")
        for row in figure_rows(fidelity):
            cells = "{:>6} (baseline {:>6}, floor {:>6}, limit {:>6})".format(*row["cells"])
            print(f"{row['name']:18} {cells} {row['mark']}")


if __name__ == "__main__":
    main(*sys.argv[1:])
