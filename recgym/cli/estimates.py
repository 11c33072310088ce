"""`recgym estimate`."""

import json
import math
from pathlib import Path
from typing import Annotated

from rich.table import Table
from typer import Argument, Option

import recgym
from recgym.cli import logs
from recgym.cli.terminal import Seed, console
from recgym.progress import progress_bar


def estimate(
    log: Annotated[Path, Argument(help=logs.LOG_HELP)],
    agents: Annotated[
        list[str] | None,
        Option("--agent", help="A recipe or a saved agent. Repeat it; default: random, trending."),
    ] = None,
    scores: Annotated[
        list[str] | None, Option("--score", help="A column of scores to rank by. Repeat it.")
    ] = None,
    candidates: Annotated[
        Path | None, Option(help="A table of what each request could have shown.")
    ] = None,
    simulator: Annotated[str | None, Option(help="The world of a saved agent.")] = None,
    top: Annotated[int, Option(help="How many top positions the policies fill.")] = 1,
    held_out: Annotated[
        float | None, Option(help="The share of requests, from the end, to judge.")
    ] = None,
    ranking: Annotated[
        bool, Option("--ranking", help="Compare by AUC and nDCG, even with propensities.")
    ] = False,
    seed: Seed = 0,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    columns: logs.Columns = None,
    articles: logs.Articles = None,
    timezone: logs.Timezone = None,
    time_format: logs.TimeFormat = None,
    encoding: logs.Encoding = None,
) -> None:
    """Compare policies on a log alone, with no simulation."""
    with progress_bar() as update:
        reading = columns, articles, timezone, time_format, encoding, update
        read = logs.read_log(log, *reading, candidates=candidates, scores=scores)
        update("Judging the policies")
        found = recgym.estimate(
            read,
            agents or (),
            scores=scores or (),
            simulator=simulator,
            top=top,
            held_out=held_out,
            ranking=ranking,
            seed=seed,
        )
    if as_json:
        rows = found.table.astype(object).where(found.table.notna(), None).to_dict("records")
        facts = {"method": found.method, "requests": found.requests, "notes": found.notes}
        print(json.dumps(facts | {"estimates": rows}))
        return
    table = Table("policy", "measure", "value", "95% interval", "effective size", box=None)
    for policy, own in found.table.groupby("policy", sort=False):
        for _, measure, value, low, high, size in own.itertuples(index=False):
            if math.isnan(value):
                table.add_row(policy, "no estimate", "", "", f"{size:,.0f}")
                break
            table.add_row(
                policy, measure, f"{value:.6g}", f"{low:.5f} to {high:.5f}", f"{size:,.0f}"
            )
    console.print(table)
    console.print("", *found.notes, sep="\n")
