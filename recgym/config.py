"""Typed settings, and the YAML recipes that fill them."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Self, get_args

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidationError,
    WithJsonSchema,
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


Duration = Annotated[
    float,
    BeforeValidator(parse_duration),
    PlainSerializer(format_duration),
    WithJsonSchema({"type": "string", "pattern": r"^\s*\d+\.?\d*\s*[A-Za-z]+\s*$"}),
]
"""Written with a unit, held in seconds."""
Period = Annotated[Duration, Field(gt=0)]


class SettingError(RecgymError):
    key: tuple[str | int, ...] = ()
    """The path to the setting at fault."""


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
            explained = SettingError(f"{where}: {cls._explain(fault)}")
            explained.key = fault["loc"]
            raise explained from None

    @classmethod
    def _explain(cls, fault: Mapping[str, Any]) -> str:
        path = fault["loc"]
        key = ".".join(str(part) for part in path if part != "[key]")  # pydantic's mark for a key
        if fault["type"] == "extra_forbidden":
            return f"unknown key '{key}'. {suggest(path[-1], cls._keys_under(path[:-1]))}"
        if fault["type"] == "missing":
            return f"the key '{key}' is missing."
        if fault["type"] == "value_error":
            reason = str(fault["ctx"]["error"])
        else:
            reason = f"{fault['msg'].replace('Input', 'it', 1)}, not {fault['input']!r:.60}"
        reason += "" if reason.endswith((".", "?")) else "."
        return f"bad value for '{key}': {reason}" if key else reason

    @classmethod
    def _keys_under(cls, path: tuple[str, ...]) -> list[str]:
        if not path:
            return list(cls.model_fields)
        field, *rest = (key for key in path if isinstance(key, str))  # not places in lists
        section: Any = cls.model_fields[field].annotation
        while get_args(section):
            section = get_args(section)[0]
        return section._keys_under(tuple(rest))


def built_in_recipes(kind: str) -> dict[str, Path]:
    """The shipped recipes of one kind (`agent`, `simulator` or `scenario`), by name."""
    package = Path(__file__).parent
    root = package / "recipes" if (package / "recipes").is_dir() else package.parent  # a checkout
    return {path.stem: path for path in sorted((root / f"{kind}s").glob("*.yaml"))}


def resolve_recipe(kind: str, recipe: object, depth: int = 0) -> dict[str, Any]:
    """The settings of a recipe name, YAML file or mapping, laid over those that it `extends`."""
    values = _own_values(kind, recipe)
    if "extends" not in values:
        return values
    if depth > 20:
        raise RecgymError(f"The {kind} recipe '{values['extends']}' extends itself.")
    return _overlay(resolve_recipe(kind, values.pop("extends"), depth + 1), values)


@contextmanager
def naming_the_file(kind: str, recipe: object) -> Iterator[None]:
    """Make an error in a setting name the file that has it, of those that `recipe` extends."""
    try:
        yield
    except SettingError as error:
        while (
            error.key
            and recipe is not None
            and not (isinstance(recipe, str) and Path(recipe).is_dir())
        ):
            values = _own_values(kind, recipe)
            if _has_key(values, error.key):
                is_file = isinstance(recipe, str | Path) and is_yaml(recipe)
                if is_file and str(recipe) not in str(error):
                    raise RecgymError(f"{error} It is in {recipe}.") from None
                break
            recipe = values.get("extends")
        raise RecgymError(str(error)) from None


def _has_key(values: Any, path: tuple[str | int, ...]) -> bool:
    if not path or not isinstance(values, Mapping):
        return True
    values, key = plain_keys(values), plain_name(path[0])
    return key in values and _has_key(values[key], path[1:])


def _own_values(kind: str, recipe: object) -> dict[str, Any]:
    if isinstance(recipe, Mapping):
        return plain_keys(recipe)
    if not isinstance(recipe, str | Path):
        raise RecgymError(f"{recipe!r:.60} is no {kind}: give a name, a YAML file or a mapping.")
    recipes = built_in_recipes(kind)
    if not is_yaml(recipe) and recipe not in recipes:
        raise RecgymError(f"Unknown {kind} '{recipe}'. {suggest(recipe, recipes)}")
    path = recipes.get(str(recipe), Path(recipe).expanduser())
    return {"name": path.stem} | _anchor(kind, read_yaml(path), path.parent)


def is_yaml(name: str | Path) -> bool:
    return Path(name).suffix.lower() in (".yaml", ".yml")


def is_import_path(name: object) -> bool:
    """Such as `file.py:Class` or `package.module:function`, which names a user's own agent."""
    return isinstance(name, str) and ":" in name and name.rpartition(":")[2].isidentifier()


def _anchor(kind: str, recipe: Any, folder: Path) -> Any:
    """Make the paths in a recipe independent of the working directory."""
    if kind == "agent" and is_import_path(recipe):
        recipe = {"type": recipe}
    if isinstance(recipe, str):
        path = folder / Path(recipe).expanduser()
        if kind == "simulator" and not (path / "simulator.json").is_file():
            path = built_in_recipes(kind).get(recipe, path)
        return str(path) if kind == "simulator" or is_yaml(recipe) else recipe
    if isinstance(recipe, list):
        return [_anchor(kind, each, folder) for each in recipe]
    if not isinstance(recipe, dict):
        return recipe
    recipe = plain_keys(recipe)
    kinds = {"extends": kind, "simulator": "simulator", "agents": "agent"}
    anchored = {key: _anchor(kinds[key], recipe[key], folder) for key in kinds if key in recipe}
    if is_import_path(recipe.get("type")):
        anchored["folder"] = str(folder / Path(str(recipe.get("folder", "."))).expanduser())
    if isinstance(recipe.get("fit_from"), str):
        anchored["fit_from"] = str(folder / Path(recipe["fit_from"]).expanduser())
    return recipe | anchored


def _overlay(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Sections merge key by key; anything deeper is replaced whole."""
    return base | {
        key: base[key] | value
        if isinstance(value, dict) and isinstance(base.get(key), dict)
        else value
        for key, value in changes.items()
    }
