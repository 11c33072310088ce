"""The `recgym` command. Each command imports what it needs, so that `--help` stays quick."""

import io
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console
from rich.table import Table
from typer import Argument, Option

import recgym
from recgym.errors import RecgymError

if TYPE_CHECKING:
    import pandas as pd

app = typer.Typer(
    help="Turn a news site's click log into a simulator, and compare recommenders in it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
console = Console(markup=False, highlight=False, emoji=False)

_LOG_HELP = "A CSV or Parquet file, an EB-NeRD folder, a zip, or a YAML file that describes a log."
_READING = "Reading the log"
Out = Annotated[Path, Option(help="The folder to write to.")]
Seed = Annotated[int, Option(min=0, help="The random seed.")]
World = Annotated[str | None, Option(help="A saved world's folder, a built-in name or a recipe.")]
Columns = Annotated[
    list[str] | None,
    Option(
        "--column",
        metavar="OURS=YOURS",
        help="The log's name for a column, such as user_id=uid. Repeat as needed.",
        rich_help_panel=_READING,
    ),
]
Articles = Annotated[Path | None, Option(help="A table of articles.", rich_help_panel=_READING)]
Timezone = Annotated[str | None, Option(help="The site's zone.", rich_help_panel=_READING)]
TimeFormat = Annotated[str | None, Option(help="Such as %d/%m/%Y %H:%M.", rich_help_panel=_READING)]
Encoding = Annotated[str | None, Option(help="Such as cp1252.", rich_help_panel=_READING)]


@app.command()
def inspect(
    log: Annotated[Path, Argument(help=_LOG_HELP)],
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    columns: Columns = None,
    articles: Articles = None,
    timezone: Timezone = None,
    time_format: TimeFormat = None,
    encoding: Encoding = None,
) -> None:
    """Show what is read from a log, and what is dropped or assumed."""
    summary = _read_log(log, columns, articles, timezone, time_format, encoding).summary()
    if as_json:
        print(json.dumps(summary))
        return
    summary["dropped"] = [f"{count:,} {reason}" for reason, count in summary["dropped"].items()]
    table = Table(show_header=False, box=None)
    for name, value in summary.items():
        text = f"{value:,}" if isinstance(value, int) else value
        table.add_row(name, ("\n".join(text) or "none") if isinstance(text, list) else text)
    console.print(table)


@app.command()
def fit(
    log: Annotated[Path, Argument(help=_LOG_HELP)],
    out: Out,
    until: Annotated[str | None, Option(help="Use only what happened before this time.")] = None,
    assume: Annotated[
        list[str] | None,
        Option(metavar="NAME=VALUE", help="Set a parameter by hand, such as click_share=0.2."),
    ] = None,
    seed: Seed = 0,
    columns: Columns = None,
    articles: Articles = None,
    timezone: Timezone = None,
    time_format: TimeFormat = None,
    encoding: Encoding = None,
) -> None:
    """Fit a world to a log, and save it."""
    from recgym import storage
    from recgym.experiments.progress import progress_bar
    from recgym.simulators.loading import KIND

    assumed = {
        name: value.split(",") if "," in value else value
        for name, value in _split_pairs(assume, "--assume").items()
    }
    storage.check_destination(out, KIND)
    with progress_bar() as update:
        update("Reading the log")
        read = _read_log(log, columns, articles, timezone, time_format, encoding)
        read = read.before(until) if until else read
        world = recgym.fit(read, seed=seed, assume=assumed, on_stage=update)
    world.save(out)
    for source in ("fitted", "assumed"):
        names = [row["name"] for row in world.describe() if row["source"] == source]
        console.print(f"{source.title()}: {', '.join(names)}.")
    console.print(*world.notes, sep="\n")
    console.print(f"Saved to {out}. The folder holds the log's clicks and reader ids.")


@app.command()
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


@app.command()
def run(
    scenario: Annotated[str, Argument(help="quickstart, backbones, or a YAML file.")],
    out: Out,
    log: Annotated[
        Path | None, Option(help=f"Fit a world to this, and run there. {_LOG_HELP}")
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
    read = _read_log(log, *reading) if log else None
    _print_results(
        recgym.run(scenario, out=out, log=read, simulator=simulator, seeds=seeds, workers=workers)
    )
    console.print(f"Wrote {out / 'results.csv'} and {out / 'report.html'}.", soft_wrap=True)


def _read_log(
    path: Path,
    columns: list[str] | None,
    articles: Path | None,
    timezone: str | None,
    time_format: str | None,
    encoding: str | None,
) -> "recgym.Log":
    return recgym.read_log(
        path,
        columns=_split_pairs(columns, "--column"),
        articles=articles,
        timezone=timezone,
        time_format=time_format,
        encoding=encoding,
    )


def _split_pairs(pairs: list[str] | None, option: str) -> dict[str, Any]:
    values = {}
    for pair in pairs or ():
        name, _, value = (part.strip() for part in pair.partition("="))
        if not value or name in values:
            raise RecgymError(f"{option} takes NAME=VALUE, once for each name, not '{pair}'.")
        values[name] = value
    return values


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


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # for terminals that cannot show ±
    try:
        app()
    except (RecgymError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1)
    except MemoryError:
        sys.exit("Error: out of memory. Try fewer readers, candidates, days or workers.")
