"""`recgym backtest`."""

from pathlib import Path
from typing import Annotated

from rich.table import Table
from typer import Argument, Option

from recgym.cli.logs import LOG_HELP, Articles, Columns, Encoding, TimeFormat, Timezone, read_log
from recgym.cli.terminal import Out, console, split_pairs


def backtest(
    log: Annotated[Path, Argument(help=f"With a past A/B test in a column 'agent'. {LOG_HELP}")],
    baseline: Annotated[str, Option(metavar="ARM", help="The arm that was the control.")],
    out: Out,
    agents: Annotated[
        list[str] | None,
        Option(
            "--agent",
            metavar="ARM=AGENT",
            help="The recipe or saved agent that served an arm. Any other arm is cloned.",
        ),
    ] = None,
    simulator: Annotated[
        Path | None, Option(help="This site's saved world, which then keeps the result.")
    ] = None,
    seeds: Annotated[int, Option(help="How many seeds.")] = 5,
    readers: Annotated[int, Option(help="How many readers to simulate.")] = 2000,
    columns: Columns = None,
    articles: Articles = None,
    timezone: Timezone = None,
    time_format: TimeFormat = None,
    encoding: Encoding = None,
) -> None:
    """Predict a past A/B test from its baseline's arm alone, and compare with what it measured."""
    from recgym.config import is_yaml
    from recgym.experiments.backtests import Request
    from recgym.experiments.backtests.report import table_rows
    from recgym.progress import progress_bar

    request = Request(baseline, split_pairs(agents, "--agent"), out, simulator, seeds, readers)
    if request.keeper and not is_yaml(log):
        timezone = timezone or request.keeper.timezone
    with progress_bar() as update:
        read = read_log(log, columns, articles, timezone, time_format, encoding, on_stage=update)
        result = request.carry_out(read, update)
    table = Table("arm", "metric", "predicted", "measured", "outcome", box=None)
    for row in table_rows(result):
        table.add_row(
            *(row[name] for name in ("arm", "metric", "predicted", "measured", "outcome"))
        )
    console.print(table, "")
    console.print(result["conclusion"], *result["notes"], sep="\n")
    console.print(f"Wrote backtest.json, report.html and simulator to {out}.", soft_wrap=True)
