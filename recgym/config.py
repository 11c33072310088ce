"""Typed settings, and the YAML recipes that fill them."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self, get_args

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidationError,
    model_validator,
)

from recgym.errors import RecgymError, suggest
from recgym.yaml_files import plain_keys, plain_name, read_yaml

MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR

_SECONDS_PER_UNIT = {
    **dict.fromkeys(("w", "week", "weeks"), 7 * DAY),
    **dict.fromkeys(("d", "day", "days"), DAY),
    **dict.fromkeys(("h", "hour", "hours"), HOUR),
    **dict.fromkeys(("min", "mins", "minute", "minutes"), MINUTE),
    **dict.fromkeys(("s", "sec", "second", "seconds"), 1),
}


def parse_duration(text: object) -> float:
    """Seconds in a duration such as `7d` or `30min`. A bare number is ambiguous, and refused."""
    match = re.fullmatch(r"\s*(\d+\.?\d*)\s*([a-z]+)\s*", str(text).lower())
    if not match or match[2] not in _SECONDS_PER_UNIT:
        raise ValueError(f"{text!r} is not a duration; write it like 7d, 12h, 30min or 45s")
    return float(match[1]) * _SECONDS_PER_UNIT[match[2]]


def format_duration(seconds: float) -> str:
    for unit in ("d", "h", "min"):
        if seconds % _SECONDS_PER_UNIT[unit] == 0:
            return f"{seconds // _SECONDS_PER_UNIT[unit]:.0f}{unit}"
    return f"{seconds:f}s"


Duration = Annotated[float, BeforeValidator(parse_duration), PlainSerializer(format_duration)]
"""Written with a unit, held in seconds."""
Period = Annotated[Duration, Field(gt=0)]


class Config(BaseModel):
    """Settings that refuse unknown keys."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )

    @model_validator(mode="before")
    @classmethod
    def _match_keys(cls, values: Any) -> Any:
        """`Slate size` is `slate_size`."""
        if not isinstance(values, Mapping):
            return values
        return {
            plain_name(key) if plain_name(key) in cls.model_fields else key: value
            for key, value in values.items()
        }

    @classmethod
    def parse(cls, values: Mapping[str, Any], where: str) -> Self:
        """Validate `values`. An error names `where` they came from and the key at fault."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            # A misspelt key also makes the right one go missing; the misspelling is the cause.
            fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
            raise RecgymError(f"{where}: {cls._explain(fault)}") from None

    @classmethod
    def _explain(cls, fault: Mapping[str, Any]) -> str:
        path = fault["loc"]
        key = ".".join(map(str, path))
        if fault["type"] == "extra_forbidden":
            return f"unknown key '{key}'. {suggest(path[-1], cls._keys_under(path[:-1]))}"
        if fault["type"] == "missing":
            return f"the key '{key}' is missing."
        if fault["type"] == "value_error":
            reason = str(fault["ctx"]["error"])
        else:
            reason = f"{fault['msg'].replace('Input', 'it', 1)}, not {fault['input']!r:.60}"
        return f"bad value for '{key}': {reason}." if key else f"{reason}."

    @classmethod
    def _keys_under(cls, path: tuple[str, ...]) -> list[str]:
        if not path:
            return list(cls.model_fields)
        annotation = cls.model_fields[path[0]].annotation
        section: Any = next(iter(get_args(annotation)), annotation)
        return section._keys_under(path[1:])


def built_in_recipes(kind: str) -> dict[str, Path]:
    """The shipped recipes of one kind (`agent`, `simulator` or `scenario`), by name."""
    package = Path(__file__).parent
    root = package / "recipes" if (package / "recipes").is_dir() else package.parent  # a checkout
    return {path.stem: path for path in sorted((root / f"{kind}s").glob("*.yaml"))}


def resolve_recipe(kind: str, recipe: object, depth: int = 0) -> dict[str, Any]:
    """The settings of a recipe name, YAML file or mapping, laid over those that it `extends`."""
    if isinstance(recipe, Mapping):
        values = plain_keys(recipe)
    elif isinstance(recipe, str | Path):
        recipes = built_in_recipes(kind)
        if not is_yaml(recipe) and recipe not in recipes:
            raise RecgymError(f"Unknown {kind} '{recipe}'. {suggest(recipe, recipes)}")
        path = recipes.get(str(recipe), Path(recipe).expanduser())
        values = {"name": path.stem} | _anchor(kind, read_yaml(path), path.parent)
    else:
        raise RecgymError(f"{recipe!r:.60} is no {kind}: give a name, a YAML file or a mapping.")
    if "extends" not in values:
        return values
    if depth > 20:
        raise RecgymError(f"The {kind} recipe '{values['extends']}' extends itself.")
    return _overlay(resolve_recipe(kind, values.pop("extends"), depth + 1), values)


def is_yaml(name: str | Path) -> bool:
    return Path(name).suffix.lower() in (".yaml", ".yml")


def _anchor(kind: str, recipe: Any, folder: Path) -> Any:
    """Make the paths in a recipe independent of the working directory."""
    if isinstance(recipe, str):
        path = folder / Path(recipe).expanduser()
        if kind == "simulator" and not (path / "simulator.json").is_file():
            path = built_in_recipes(kind).get(recipe, path)
        return str(path) if kind == "simulator" or is_yaml(recipe) else recipe
    if not isinstance(recipe, dict):
        return recipe
    recipe = plain_keys(recipe)
    kinds = {"extends": kind, "simulator": "simulator"}
    anchored = {key: _anchor(kinds[key], recipe[key], folder) for key in kinds if key in recipe}
    if isinstance(recipe.get("fit_from"), str):
        anchored["fit_from"] = str(folder / Path(recipe["fit_from"]).expanduser())
    if isinstance(recipe.get("agents"), list):
        anchored["agents"] = [_anchor("agent", agent, folder) for agent in recipe["agents"]]
    return recipe | anchored


def _overlay(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Sections merge key by key; anything deeper is replaced whole."""
    return base | {
        key: base[key] | value
        if isinstance(value, dict) and isinstance(base.get(key), dict)
        else value
        for key, value in changes.items()
    }
