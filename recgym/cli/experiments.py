"""`recgym run`."""

import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from rich.table import Table
from typer import Argument, Exit, Option

from recgym.cli.logs import LOG_HELP, Articles, Columns, Encoding, TimeFormat, Timezone, read_log
from recgym.cli.terminal import World, console, split_pairs
from recgym.errors import RecgymError

if TYPE_CHECKING:
    from recgym.experiments.plan import Plan
    from recgym.experiments.study import Study

SOME_RUNS_FAILED = 3  # the exit code; 1 is for bad input, and 2 for a bad command line
_FEW_SEEDS = 5  # with fewer, the t quantile is over 1.6 times the normal one


def run(
    scenario: Annotated[str, Argument(help="A built-in one, such as quickstart, or a YAML file.")],
    out: Annotated[Path | None, Option(help="The folder to write to, and to resume from.")] = None,
    log: Annotated[
        Path | None, Option(help=f"Fit a world to this, and run there. {LOG_HELP}")
    ] = None,
    simulator: World = None,
    seeds: Annotated[int | None, Option(help="How many seeds.")] = None,
    workers: Annotated[int | None, Option(help="How many processes.")] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="PATH=VALUE", help="Change a setting, such as env.readers=500."),
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Check everything and count the runs, but do none.")
    ] = False,
    export: Annotated[
        list[str] | None,
        Option(metavar="log|minari", help="Also write each run's log in this form."),
    ] = None,
    ray: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this Ray cluster; 'local' starts one.")
    ] = None,
    columns: Columns = None,
    articles: Articles = None,
    timezone: Timezone = None,
    time_format: TimeFormat = None,
    encoding: Encoding = None,
) -> None:
    """Compare a scenario's agents, and write results.csv and report.html."""
    from recgym.experiments.report import list_caveats
    from recgym.experiments.runner import Runner
    from recgym.progress import progress_bar
    from recgym.yaml_files import parse_value

    reading = columns, articles, timezone, time_format, encoding
    if log is None and any(reading):
        raise RecgymError("The options for reading a log need --log.")
    if out is None and not dry_run:
        raise RecgymError("Give --out, the folder to write to.")
    pairs = split_pairs(settings, "--set")
    overrides = {path: parse_value(pairs[path], f"--set {path}") for path in pairs}
    with progress_bar() as update:
        runner = Runner(out, export or (), ray, update)
        reader = partial(read_log, log, *reading, on_stage=update) if log else None
        plan = runner.plan(scenario, overrides, reader, simulator, seeds, workers)
        finished = None if dry_run else runner.carry_out(plan)
    if finished is None or out is None:
        return _print_plan(plan)
    study, verdict = finished
    _print_results(study)
    if sentences := verdict.sentences() if verdict else list_caveats(study):
        console.print("", *sentences, "", sep="\n", soft_wrap=True)
    if export:
        console.print(f"Exported to {out / 'exports'}.", *study.export_notes, sep="\n")
    if runner.reused:
        console.print(f"{runner.reused:,} runs had finished before, and were not done again.")
    console.print(f"Wrote {out / 'results.csv'} and {out / 'report.html'}.", soft_wrap=True)
    if study.failures:
        print(*(f"Error: {line}" for line in study.describe_failures()), sep="\n", file=sys.stderr)
        raise Exit(SOME_RUNS_FAILED)


def _print_plan(plan: "Plan") -> None:
    counts = plan.count_runs()
    parts = ", ".join(f"{count:,} {purpose}" for purpose, count in counts.items())
    lines = [
        f"Worlds: {'; '.join(case.name for case in plan.cases)}.",
        f"Agents: {'; '.join(plan.agents)}.",
        f"Seeds: {', '.join(map(str, plan.scenario.seeds))}.",
        f"The scenario is sound. It needs {sum(counts.values()):,} runs: {parts}.",
    ]
    console.print(*lines, sep="\n", soft_wrap=True)


def _print_results(study: "Study") -> None:
    from recgym.experiments import statistics
    from recgym.experiments.report import MAX_DETAILED_WORLDS, findings_in

    scenario = study.plan.scenario
    for world, results in list(study.results.groupby("world", sort=False))[:MAX_DETAILED_WORLDS]:
        summary = statistics.summary_table(results)[["ctr", "clicks_per_reader", "retention"]]
        table = Table(world, *summary.columns, box=None)
        for agent, row in summary.iterrows():
            table.add_row(agent, *row)
        console.print(table, "")
        for metric in scenario.headline_metrics:
            for finding in findings_in(study, world, metric):
                console.print(f"{metric}: {finding}.", soft_wrap=True)
        console.print()
    if study.results.empty:
        return
    if (worlds := study.results["world"].nunique()) > MAX_DETAILED_WORLDS:
        console.print(f"These are {MAX_DETAILED_WORLDS} of {worlds} worlds; the files have all.")
    console.print("Each ± is a 95% interval over seeds. Differences are paired by seed, and")
    console.print("corrected for their number.")
    if not all(case.is_synthetic for case in study.plan.cases):
        console.print("They also hold the doubt about the real site, which seeds do not narrow.")
    if len(scenario.seeds) < _FEW_SEEDS:
        console.print("So few seeds give wide intervals. --seeds 10 does only the missing runs.")
