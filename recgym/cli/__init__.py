"""The `recgym` command. Each command imports what it needs, so that `--help` stays quick."""

import io
import sys

import typer

from recgym.cli import backtests, estimates, experiments, logs, recipes, training, worlds, zoo
from recgym.errors import RecgymError

app = typer.Typer(
    help="Turn a news site's click log into a simulator, and compare recommenders in it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (logs.inspect, worlds.fit, worlds.validate, training.train, experiments.run):
    app.command()(command)
app.command()(backtests.backtest)
app.command()(estimates.estimate)
app.add_typer(recipes.app, name="recipes")
app.add_typer(zoo.app, name="zoo")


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
