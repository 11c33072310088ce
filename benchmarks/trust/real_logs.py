"""Fidelity on three real logs, with the time that reading, fitting and validating take.

python benchmarks/trust/real_logs.py ebnerd_demo clicks.zip log_standard.parquet [SEED]
"""

import sys
import time

import recgym
from recgym.experiments.validation.report import figure_rows

KUAIRAND = {
    "columns": {"item_id": "video_id", "time": "time_ms", "clicked": "is_click"},
    "where": {"tab": [1]},
    "timezone": "Asia/Shanghai",
}


def main(ebnerd, globo, kuairand, seed=0):
    splits = (ebnerd, "2023-05-25 07:00"), (ebnerd, "2023-05-22"), (globo, "2017-10-08 03:00")
    for source, until in (*splits, (kuairand, "2022-05-02")):
        start = time.perf_counter()
        log = recgym.read_log(source, **KUAIRAND if source == kuairand else {})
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
