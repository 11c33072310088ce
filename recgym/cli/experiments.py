"""`recgym train` and `recgym run`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from rich.table import Table
from typer import Argument, Option

import recgym
from recgym.cli.logs import LOG_HELP, Articles, Columns, Encoding, TimeFormat, Timezone, read_log
from recgym.cli.terminal import Out, Seed, World, console
from recgym.errors import RecgymError

if TYPE_CHECKING:
    import pandas as pd


def train(
    agent: Annotated[str, Argument(help="A recipe such as drn-deepfm, or a YAML file.")],
    out: Out,
    simulator: World = None,
    duration: Annotated[str, Option(help="Simulated time on the site.")] = "3d",
    readers: Annotated[int, Option(help="The site's readers.")] = 2000,
    seed: Seed = 0,
) -> None:
    """Train one agent, and save it."""
    recgym.train(agent, simulator, out=out, duration=duration, readers=readers, seed=seed)
    console.print(f"Saved to {out}.")


def run(
    scenario: Annotated[str, Argument(help="quickstart, backbones, zoo, or a YAML file.")],
    out: Out,
    log: Annotated[
        Path | None, Option(help=f"Fit a world to this, and run there. {LOG_HELP}")
    ] = None,
    simulator: World = None,
    seeds: Annotated[int | None, Option(help="How many seeds.")] = None,
    workers: Annotated[int | None, Option(help="How many processes.")] = None,
    columns: Columns = None,
    articles: Articles = None,
    timezone: Timezone = None,
    time_format: TimeFormat = None,
    encoding: Encoding = None,
) -> None:
    """Compare a scenario's agents, and write results.csv and report.html."""
    from recgym.experiments.scenario import load_scenario

    reading = columns, articles, timezone, time_format, encoding
    if log is None and any(reading):
        raise RecgymError("The options for reading a log need --log.")
    load_scenario(scenario, {})  # so that a typo does not wait for a long log to be read
    read = read_log(log, *reading) if log else None
    _print_results(
        recgym.run(scenario, out=out, log=read, simulator=simulator, seeds=seeds, workers=workers)
    )
    console.print(f"Wrote {out / 'results.csv'} and {out / 'report.html'}.", soft_wrap=True)


def _print_results(results: "pd.DataFrame") -> None:
    from recgym.experiments import statistics

    summary = statistics.summary_table(results)
    # Three metrics to a table, so that it fits in 80 columns.
    for first in range(0, len(summary.columns), 3):
        part = summary.iloc[:, first : first + 3]
        table = Table("agent", *part.columns, box=None)
        for agent, row in part.iterrows():
            table.add_row(agent, *row)
        console.print(table, "")
    for step in statistics.ladder(results, "ctr"):
        console.print(f"CTR: {statistics.describe_step(step, 'ctr')}.", soft_wrap=True)
    console.print("Each ± is a 95% interval over seeds; differences are paired by seed.")
