"""`recgym fit` and `recgym validate`."""

from pathlib import Path
from typing import Annotated

from rich.table import Table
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
    titles: Annotated[
        str | None, Option(metavar="MODEL", help="A sentence-transformers model to read titles.")
    ] = None,
    recipe: Annotated[
        str | None, Option(help="Take these options from a recipe, such as ebnerd or globo.")
    ] = None,
    anonymous: Annotated[
        bool, Option("--anonymous", help="Save no reader ids and no histories.")
    ] = False,
    seed: Annotated[int | None, Option(min=0, help="The random seed.")] = None,
    columns: Columns = None,
    articles: Articles = None,
    timezone: Timezone = None,
    time_format: TimeFormat = None,
    encoding: Encoding = None,
) -> None:
    """Fit a world to a log, and save it."""
    from recgym import storage
    from recgym.progress import progress_bar
    from recgym.simulators.loading import KIND, FitRecipe

    assumed = {
        name: value.split(",") if "," in value else value
        for name, value in split_pairs(assume, "--assume").items()
    }
    given = {"until": until, "assume": assumed, "titles": titles, "seed": seed}
    options = {name: value for name, value in given.items() if value not in (None, {})}
    base = {"extends": recipe} if recipe else {"fit_from": None}
    plan = FitRecipe.find(base | options)
    storage.check_destination(out, KIND)
    with progress_bar() as update:
        read = read_log(log, columns, articles, timezone, time_format, encoding, on_stage=update)
        plan.fit(read, on_stage=update).save(out, anonymous=anonymous)
    world = recgym.load_simulator(out)
    for source in ("fitted", "assumed"):
        names = [row["name"] for row in world.describe() if row["source"] == source]
        console.print(f"{source.title()}: {', '.join(names)}.")
    console.print(*world.notes, f"Saved to {out}. {world.about_readers}", sep="\n")


def validate(
    world: Annotated[Path, Argument(help="A fitted world's folder.")],
    log: Annotated[Path, Argument(help=f"It must go on after the fit. {LOG_HELP}")],
    out: Out,
    seed: Seed = 0,
    columns: Columns = None,
    articles: Articles = None,
    timezone: Timezone = None,
    time_format: TimeFormat = None,
    encoding: Encoding = None,
) -> None:
    """Simulate the days after a world's fit, and compare them with the real ones."""
    from recgym.config import is_yaml
    from recgym.experiments.validation import check_validation
    from recgym.experiments.validation.report import figure_rows

    zone = check_validation(world, out).timezone
    timezone = timezone or (None if is_yaml(log) else zone)
    read = read_log(log, columns, articles, timezone, time_format, encoding)
    fidelity = recgym.validate(world, read, out=out, seed=seed)
    console.print(*fidelity["conclusion"], "", sep="\n", soft_wrap=True)
    table = Table("figure", "mark", "world", "baseline", "floor", "limit", box=None)
    for row in figure_rows(fidelity):
        table.add_row(row["name"], row["mark"], *row["cells"])
    console.print(table, "")
    console.print(*fidelity["findings"], sep="\n")
    console.print(
        f"Wrote fidelity.json, report.html and simulated.parquet to {out}.", soft_wrap=True
    )
