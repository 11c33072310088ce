"""How to read a log: the keys of its YAML description, which are also `read_log`'s arguments."""

import os
from collections.abc import Mapping
from typing import Annotated, Any, Literal
from zoneinfo import available_timezones

import pandas as pd
from pydantic import AfterValidator, BeforeValidator, field_validator, model_validator

from recgym.config import Config
from recgym.errors import suggest
from recgym.logs.log import SCHEMA
from recgym.yaml_files import plain_keys, plain_name

SECONDS_PER_UNIT = {"ms": 0.001, "s": 1.0, "min": 60.0}


def _check_columns(columns: dict[str, str]) -> dict[str, str]:
    for name in plain_keys(columns):
        if name not in SCHEMA:
            raise ValueError(f"the schema has no '{name}'. {suggest(name, SCHEMA)[:-1]}")
    return plain_keys(columns)


def _as_cells(given: Any) -> list[str]:
    """One value or several, as the lower-case text of a cell."""
    cells = given if isinstance(given, list | tuple | set) else [given]
    if any(isinstance(cell, Mapping | list) for cell in cells):
        raise ValueError("give one value, or a list of values")
    return ["" if cell is None else str(cell).strip().lower() for cell in cells]


Cells = Annotated[list[str], BeforeValidator(_as_cells)]
Columns = Annotated[dict[str, str], AfterValidator(_check_columns)]


class Table(Config):
    path: Any
    columns: Columns = {}  # noqa: RUF012 (pydantic copies defaults)
    where: dict[str, Cells] = {}  # noqa: RUF012

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, given: Any) -> Any:
        return given if isinstance(given, Mapping) else {"path": given}

    @field_validator("path")
    @classmethod
    def _check_path(cls, path: Any) -> Any:
        if not isinstance(path, str | os.PathLike | pd.DataFrame):
            raise ValueError(f"give a path or a pandas DataFrame, not {type(path).__name__}")
        return path


class Description(Table):
    """`path`, `columns` and `where` are those of the log's main table."""

    articles: Table | None = None
    clicks: Table | None = None
    candidates: Table | None = None
    scores: Cells = []  # noqa: RUF012
    events: dict[Literal["shown", "clicked", "ignored"], Cells] = {}  # noqa: RUF012
    anonymous: Cells | None = None
    read_time_unit: Literal["ms", "s", "min"] = "s"
    timezone: str = "UTC"
    time_format: str | None = None
    encoding: str | None = None

    @field_validator("anonymous", mode="before")
    @classmethod
    def _from_flag(cls, given: Any) -> Any:
        if str(given).lower() in ("true", "yes"):
            return []
        return None if str(given).lower() in ("false", "no") else given

    @field_validator("scores")
    @classmethod
    def _check_scores(cls, scores: list[str]) -> list[str]:
        names = list(dict.fromkeys(map(plain_name, scores)))
        if taken := [name for name in names if name in SCHEMA]:
            raise ValueError(f"'{taken[0]}' is a column of the schema, and cannot be a score")
        return names

    @field_validator("events", mode="before")
    @classmethod
    def _match_roles(cls, given: Any) -> Any:
        return plain_keys(given) if isinstance(given, Mapping) else given

    @field_validator("events")
    @classmethod
    def _check_events(cls, events: dict[str, list[str]]) -> dict[str, list[str]]:
        types = [name for names in events.values() for name in names]
        if repeated := [name for name in types if types.count(name) > 1]:
            raise ValueError(f"'{repeated[0]}' is listed twice")
        if events and not events.get("clicked"):
            raise ValueError("list the types that count as 'clicked'")
        return events

    @field_validator("timezone")
    @classmethod
    def _check_timezone(cls, timezone: str) -> str:
        if timezone != "UTC" and timezone not in available_timezones():
            raise ValueError(f"'{timezone}' is not a time zone such as Europe/Copenhagen")
        return timezone

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, encoding: str | None) -> str | None:
        try:
            "a".encode(encoding or "utf-8")
        except LookupError:
            raise ValueError(f"'{encoding}' is not an encoding such as cp1252") from None
        return encoding
