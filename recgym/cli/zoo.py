"""`recgym zoo`."""

import typer

app = typer.Typer(help="Try recommender models offline.", no_args_is_help=True)
