"""`recgym fit`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import recgym
from recgym.cli.logs import LOG_HELP, Articles, Columns, Encoding, TimeFormat, Timezone, read_log
from recgym.cli.terminal import Out, Seed, console, split_pairs


def fit(
    log: Annotated[Path, Argument(help=LOG_HELP)],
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
        for name, value in split_pairs(assume, "--assume").items()
    }
    storage.check_destination(out, KIND)
    with progress_bar() as update:
        update("Reading the log")
        read = read_log(log, columns, articles, timezone, time_format, encoding)
        read = read.before(until) if until else read
        world = recgym.fit(read, seed=seed, assume=assumed, on_stage=update)
    world.save(out)
    for source in ("fitted", "assumed"):
        names = [row["name"] for row in world.describe() if row["source"] == source]
        console.print(f"{source.title()}: {', '.join(names)}.")
    console.print(*world.notes, sep="\n")
    console.print(f"Saved to {out}. The folder holds the log's clicks and reader ids.")
