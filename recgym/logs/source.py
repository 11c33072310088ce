"""From whatever the user calls a log to the reader for it."""

import os
import tempfile
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias
from zoneinfo import available_timezones

import pandas as pd
from pydantic import field_validator

from recgym.config import Config, is_yaml
from recgym.errors import RecgymError, suggest
from recgym.logs.formats import FORMATS
from recgym.logs.log import Log
from recgym.logs.plain import ATTRIBUTES, OPTIONAL, REQUIRED, LogBuilder
from recgym.logs.tables import blame, plain_header, read_table
from recgym.yaml_files import read_yaml

LogLike: TypeAlias = "Log | pd.DataFrame | str | Path"
MAX_UNPACKED_BYTES = 20 * 2**30


class ReadOptions(Config):
    columns: dict[str, str] = {}  # noqa: RUF012 (pydantic copies defaults)
    timezone: str = "UTC"
    time_format: str | None = None
    encoding: str = "utf-8"

    @field_validator("columns")
    @classmethod
    def _check_columns(cls, columns: dict[str, str]) -> dict[str, str]:
        schema = (*REQUIRED, *OPTIONAL, *ATTRIBUTES)
        for name in columns:
            if name not in schema:
                raise ValueError(f"the schema has no '{name}'. {suggest(name, schema)[:-1]}")
        return columns

    @field_validator("timezone")
    @classmethod
    def _check_timezone(cls, timezone: str) -> str:
        if timezone not in available_timezones():
            raise ValueError(f"'{timezone}' is not a time zone such as Europe/Copenhagen")
        return timezone

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, encoding: str) -> str:
        try:
            "a".encode(encoding)
        except LookupError:
            raise ValueError(f"'{encoding}' is not an encoding such as cp1252") from None
        return encoding

    def read_table(self, path: Path) -> pd.DataFrame:
        return read_table(path, self.encoding, [*REQUIRED, *ATTRIBUTES, *self.columns.values()])


class LogDescription(ReadOptions):
    """A YAML file that describes a log. Its paths are relative to itself."""

    path: Path
    articles: Path | None = None


def read_log(
    source: LogLike,
    *,
    columns: Mapping[str, str] | None = None,
    articles: pd.DataFrame | str | Path | None = None,
    timezone: str | None = None,
    time_format: str | None = None,
    encoding: str | None = None,
) -> Log:
    """Read a click log.

    Args:
        source: A DataFrame, a CSV or Parquet file, an EB-NeRD folder, a zip of one of those, or a
            YAML file that gives `path` and any of the arguments below.
        columns: The log's name for each schema column that it calls something else.
        articles: A second table, with `item_id` and attributes such as `topic` and `published`.
        timezone: The site's zone, UTC by default. Times with no zone are taken to be in it.
        time_format: A `strptime` pattern, for times that are neither ISO 8601 nor epoch numbers.
        encoding: Of text files, such as `cp1252`. The default is UTF-8.
    """
    given = {
        "columns": columns,
        "timezone": timezone,
        "time_format": time_format,
        "encoding": encoding,
    }
    settings: dict[str, Any] = {key: value for key, value in given.items() if value}
    if isinstance(source, Log):
        if settings or articles is not None:
            raise RecgymError("This log has been read already, so it takes no reading options.")
        return source
    if isinstance(source, pd.DataFrame):
        return _read(source, "DataFrame", articles, ReadOptions.parse(settings, "read_log"))
    if not isinstance(source, str | os.PathLike):
        raise RecgymError(f"A log is a path or a pandas DataFrame, not a {type(source).__name__}.")
    path = Path(source).expanduser()
    if not path.exists():
        raise RecgymError(f"{path}: no such file or folder.")
    if is_yaml(path):
        described = LogDescription.parse(read_yaml(path), str(path))
        settings = described.model_dump(exclude={"path", "articles"}) | settings
        settings["columns"] = described.columns | settings["columns"]
        if articles is None and described.articles:
            articles = path.parent / described.articles.expanduser()
        path = path.parent / described.path.expanduser()
    options = ReadOptions.parse(settings, str(path))
    if path.suffix.lower() != ".zip":
        return _read(path, str(path), articles, options)
    with tempfile.TemporaryDirectory() as scratch:
        return _read(_unpack(path, Path(scratch)), str(path), articles, options)


def _read(
    source: pd.DataFrame | Path,
    label: str,
    articles: pd.DataFrame | str | Path | None,
    options: ReadOptions,
) -> Log:
    builder = LogBuilder(Path(label).absolute().name, options.timezone, options.time_format)
    with blame(label):
        if isinstance(source, pd.DataFrame):
            impressions = source
        elif known := next((known for known in FORMATS if known.matches(source)), None):
            impressions = None
        elif not source.is_dir() or any(source.rglob("part*.parquet")):
            impressions = options.read_table(source)
        else:
            raise RecgymError("found no public log here. For a plain log, name the file itself.")
    if articles is not None:
        with blame("the article table" if isinstance(articles, pd.DataFrame) else articles):
            if not isinstance(articles, pd.DataFrame):
                articles = options.read_table(Path(articles).expanduser())
            builder.add_articles(articles, options.columns)
    with blame(label):
        if impressions is None:
            assert known
            known.read(source, builder)
            return builder.build()
        builder.add_impressions(impressions, options.columns)
        tables = [table for table in (impressions, articles) if isinstance(table, pd.DataFrame)]
        headers = {plain_header(header) for table in tables for header in table.columns}
        for name in ATTRIBUTES:
            if name in options.columns and plain_header(options.columns[name]) not in headers:
                raise RecgymError(f"there is no column '{options.columns[name]}' to give '{name}'.")
    return builder.build()


def _unpack(path: Path, folder: Path) -> Path:
    """Extract a zip, and step into it for as long as it holds just one thing."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise RecgymError(f"{path} unpacks to more than {MAX_UNPACKED_BYTES >> 30} GiB.")
            archive.extractall(folder)
    except (zipfile.BadZipFile, RuntimeError, OSError) as error:
        raise RecgymError(f"{path} cannot be unpacked: {error}.") from None
    while folder.is_dir() and not any(known.matches(folder) for known in FORMATS):
        inside = [entry for entry in folder.iterdir() if not entry.name.startswith((".", "__MAC"))]
        if len(inside) != 1:
            break
        folder = inside[0]
    return folder
