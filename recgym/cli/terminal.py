"""The console, and the options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from rich.console import Console
from typer import Option

from recgym.errors import RecgymError

console = Console(markup=False, highlight=False, emoji=False)

Out = Annotated[Path, Option(help="The folder to write to.")]
Seed = Annotated[int, Option(min=0, help="The random seed.")]
World = Annotated[str | None, Option(help="A saved world's folder, a built-in name or a recipe.")]


def split_pairs(pairs: list[str] | None, option: str) -> dict[str, Any]:
    values = {}
    for pair in pairs or ():
        name, _, value = (part.strip() for part in pair.partition("="))
        if not value or name in values:
            raise RecgymError(f"{option} takes NAME=VALUE, once for each name, not '{pair}'.")
        values[name] = value
    return values
