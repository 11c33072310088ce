"""`recgym recipes`."""

import json
from pathlib import Path
from typing import Annotated

from rich.table import Table
from typer import Argument, Option, Typer

from recgym.cli.terminal import console
from recgym.errors import RecgymError, suggest

app = Typer(help="The built-in scenarios, simulators and agents.", no_args_is_help=True)


def _find_recipes() -> dict[str, Path]:
    from recgym.config import built_in_recipes

    kinds = ("scenario", "simulator", "agent")
    return {
        f"{kind}/{name}": path for kind in kinds for name, path in built_in_recipes(kind).items()
    }


@app.command("list")
def list_recipes(
    as_json: Annotated[bool, Option("--json", help="Print a JSON list.")] = False,
) -> None:
    """List them."""
    from recgym.yaml_files import read_yaml

    rows = []
    for name, path in _find_recipes().items():
        values = read_yaml(path)
        about = values.get("about") or ", ".join(f"{key}: {own}" for key, own in values.items())
        rows.append({"kind": name.partition("/")[0], "name": path.stem, "about": about})
    if as_json:
        print(json.dumps(rows))
        return
    table = Table("kind", "name", "about", box=None)
    for row in rows:
        table.add_row(row["kind"], row["name"], row["about"].partition(". ")[0].removesuffix("."))
    console.print(table)


@app.command()
def copy(
    name: Annotated[str, Argument(help="Such as quickstart, or in full scenario/quickstart.")],
    to: Annotated[Path, Argument(help="A new YAML file, or a folder.")] = Path(),
) -> None:
    """Copy one out, to edit."""
    from recgym.config import is_yaml

    recipes = _find_recipes()
    found = [key for key, path in recipes.items() if name in (key, path.stem)]
    if not found:
        advice = suggest(name, (path.stem for path in recipes.values()))
        raise RecgymError(f"Unknown recipe '{name}'. {advice}")
    if len(found) > 1:
        raise RecgymError(f"'{name}' could be {' or '.join(found)}: give one of those.")
    source = recipes[found[0]]
    target = to if is_yaml(to) else to / source.name
    if target.exists():
        raise RecgymError(f"{target} exists already. Give another name.")
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(source.read_bytes())
    console.print(f"Wrote {target}.", soft_wrap=True)


@app.command()
def schema() -> None:
    """Print the JSON Schema of a scenario, for editors."""
    from recgym.experiments.schema import scenario_schema

    print(json.dumps(scenario_schema(), indent=1))
