"""Time and peak memory to read, and to read and fit, generated logs of 5 and 50 million rows.

The site runs for two weeks. Articles appear and fade; readers differ in taste and in how often they
visit; each request shows ten articles. Every measurement has a process of its own.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

START = np.datetime64("2026-01-05", "ms")
DAYS, SLATE, TOPICS = 14, 10, 12
DAY_MS = 86_400_000
ROWS_PER_READER, REQUESTS_PER_VISIT = 200, 4


def generate(rows: int, articles: int, rng: np.random.Generator) -> Iterator[pa.Table]:
    """One day at a time. Article `a` has topic `a % TOPICS`, and appears in order."""
    readers, requests = rows // ROWS_PER_READER, rows // SLATE // DAYS + 1
    activity, quality = rng.lognormal(0, 1, readers), rng.lognormal(0, 0.6, articles)
    per_day = articles // (DAYS + 2)
    hourly = 1.2 + np.sin(np.arange(24) / 24 * 2 * np.pi - 2)
    for day in range(DAYS):
        visit = np.cumsum(rng.random(requests) < 1 / REQUESTS_PER_VISIT)
        visits = visit[-1] + 1
        reader = rng.choice(readers, visits, p=activity / activity.sum())[visit]
        hour = rng.choice(24, visits, p=hourly / hourly.sum()) + rng.random(visits)
        clock = np.cumsum(rng.lognormal(np.log(45_000), 0.8, requests))
        moment = (day + hour[visit] / 24) * DAY_MS + clock - clock[np.searchsorted(visit, visit)]
        order = np.argsort(moment)
        reader, moment = reader[order, None], moment[order, None].astype(int)
        age = np.cumsum(rng.geometric(min(1, 20 / per_day), (requests, SLATE)), axis=1)
        newest = np.minimum(articles, 2 * per_day + moment * per_day // DAY_MS)
        article = (newest - rng.permuted(age, axis=1)) % articles
        position = np.arange(1, SLATE + 1)
        taste = np.where(article % TOPICS == reader % TOPICS, 2.5, 1)
        columns = {
            "request_id": day * requests + np.arange(requests)[:, None],
            "user_id": reader,
            "item_id": article,
            "time": START + moment,
            "clicked": (rng.random(age.shape) < 0.06 * quality[article] * taste / position**0.5)
            * 1,
            "position": position,
        }
        table = {name: np.broadcast_to(cells, age.shape).ravel() for name, cells in columns.items()}
        yield pa.table(table).slice(0, rows - day * requests * SLATE)


def spell(table: pa.Table) -> pa.Table:
    """Ids as text of 32 characters."""
    for place, name in enumerate(table.column_names):
        if name.endswith("_id"):
            digits = pc.utf8_lpad(table[name].cast("string"), 31, "0")
            table = table.set_column(place, name, pc.binary_join_element_wise(name[0], digits, ""))
    return table


def write(folder: Path, rows: int, options: argparse.Namespace) -> None:
    rng = np.random.default_rng(0)
    ids = np.arange(options.articles)
    published = START + (ids * DAY_MS // (options.articles // (DAYS + 2)) - 2 * DAY_MS)
    articles = pa.table({"item_id": ids, "topic": ids % TOPICS, "published": published})
    days = generate(rows, options.articles, rng)
    if options.shuffled:
        days = iter(pa.concat_tables(days).take(rng.permutation(rows)).to_batches(1_000_000))
    writer = pyarrow.csv.CSVWriter if options.format == "csv" else pyarrow.parquet.ParquetWriter
    for name, parts in (("articles", iter([articles])), ("log", days)):
        parts = map(spell, parts) if options.ids == "text" else parts
        first = next(parts)
        with writer(folder / f"{name}.{options.format}", first.schema) as file:
            file.write(first)
            for part in parts:
                file.write(part)


def measure(folder: Path, fit: bool) -> None:
    import recgym

    def report(stage: str) -> None:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        peak /= 1e9 if sys.platform == "darwin" else 1e9 / 1024
        seconds, cpu = time.perf_counter() - start, time.process_time()
        print(f"  {stage}: {seconds:.0f} s ({cpu:.0f} s of CPU), peak {peak:.2f} GB", flush=True)

    start = time.perf_counter()
    log = recgym.read_log(folder)
    report("read")
    size = sum(table.memory_usage(deep=True).sum() for table in (log.impressions, log.articles))
    print(
        f"  log: {len(log.impressions):,} rows, {len(log.articles):,} articles, {size / 1e9:.2f} GB"
    )
    if fit:
        recgym.fit(log)
        report("read and fit")


def in_a_process(function, *arguments) -> None:
    process = multiprocessing.get_context("spawn").Process(target=function, args=arguments)
    process.start()
    process.join()
    if process.exitcode:
        sys.exit(f"{function.__name__} failed with exit code {process.exitcode}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[5_000_000, 50_000_000])
    parser.add_argument("--format", choices=["csv", "parquet"], default="csv")
    parser.add_argument("--ids", choices=["numeric", "text"], default="numeric")
    parser.add_argument("--articles", type=int, default=5000)
    parser.add_argument("--shuffled", action="store_true", help="write the rows in random order")
    parser.add_argument("--read-only", action="store_true", help="do not fit")
    options = parser.parse_args()
    for rows in options.rows:
        with tempfile.TemporaryDirectory() as scratch:
            in_a_process(write, Path(scratch), rows, options)
            size = sum(file.stat().st_size for file in Path(scratch).iterdir()) / 1e9
            print(
                f"{rows:,} rows, {options.ids} ids, {size:.2f} GB of {options.format}", flush=True
            )
            in_a_process(measure, Path(scratch), not options.read_only)


if __name__ == "__main__":
    main()
