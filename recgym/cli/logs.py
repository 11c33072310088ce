"""`recgym inspect`, and the options by which every command reads a log."""

import json
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

from rich.console import Console
from rich.table import Table
from typer import Argument, Option

import recgym
from recgym.cli.terminal import console, split_pairs

LOG_HELP = "A CSV, JSON Lines or Parquet file, a folder or zip, or a YAML file that describes one."
_READING = "Reading the log"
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


def inspect(
    log: Annotated[Path, Argument(help=LOG_HELP)],
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    columns: Columns = None,
    articles: Articles = None,
    timezone: Timezone = None,
    time_format: TimeFormat = None,
    encoding: Encoding = None,
) -> None:
    """Show what is read from a log, and what is dropped or assumed."""
    summary = read_log(log, columns, articles, timezone, time_format, encoding).summary()
    if as_json:
        print(json.dumps(summary))
        return
    summary["dropped"] = [f"{count:,} {reason}" for reason, count in summary["dropped"].items()]
    table = Table(show_header=False, box=None)
    for name, value in summary.items():
        text = f"{value:,}" if isinstance(value, int) else value
        table.add_row(name, ("\n".join(text) or "none") if isinstance(text, list) else text)
    console.print(table)


def read_log(
    path: Path,
    columns: list[str] | None,
    articles: Path | None,
    timezone: str | None,
    time_format: str | None,
    encoding: str | None,
    on_stage: Callable[[str], object] | None = None,
    **options: Any,
) -> "recgym.Log":
    """Shows progress in a terminal, unless the caller does that with `on_stage`."""
    status = Console(stderr=True).status("Reading the log")
    with nullcontext() if on_stage or not status.console.is_terminal else status:
        return recgym.read_log(
            path,
            columns=split_pairs(columns, "--column"),
            articles=articles,
            timezone=timezone,
            time_format=time_format,
            encoding=encoding,
            on_stage=on_stage or status.update,
            **options,
        )
