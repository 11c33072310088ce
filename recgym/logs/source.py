"""From whatever the user calls a log to the reader for it."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from recgym.config import is_yaml
from recgym.errors import RecgymError
from recgym.logs.builder import LogBuilder
from recgym.logs.files import unpacked
from recgym.logs.formats import PUBLIC_FORMATS, plain
from recgym.logs.log import Log
from recgym.logs.options import Description
from recgym.logs.tables import blame
from recgym.yaml_files import plain_keys, read_yaml

LogLike: TypeAlias = "Log | pd.DataFrame | str | Path"
TableLike: TypeAlias = "pd.DataFrame | str | Path | Mapping[str, Any]"
_PATH_KEYS = ("path", "articles", "clicks", "candidates")


def read_log(
    source: LogLike,
    *,
    columns: Mapping[str, str] | None = None,
    articles: "TableLike | None" = None,
    clicks: "TableLike | None" = None,
    candidates: "TableLike | None" = None,
    scores: Sequence[str] | None = None,
    where: Mapping[str, Any] | None = None,
    events: Mapping[str, Any] | None = None,
    anonymous: bool | list[str | int] | None = None,
    read_time_unit: str | None = None,
    timezone: str | None = None,
    time_format: str | None = None,
    encoding: str | None = None,
    on_stage: Callable[[str], object] | None = None,
) -> Log:
    """Read a click log.

    Args:
        source: A DataFrame; a CSV, TSV, JSON Lines or Parquet file; a folder or zip of those or of
            a public log; or a YAML file that gives `path` and any of the arguments below.
        columns: The log's name for each schema column that it calls something else.
        articles: A second table, with `item_id` and attributes such as `topic` and `published`.
        clicks: A table of clicks, where `source` holds only what was shown. Like `articles`, it
            may be a mapping of `path` and its own `columns` and `where`.
        candidates: A table of the articles that each request could have shown, given likewise.
        scores: Columns of the log or of its candidates to keep, as they hold a model's scores.
        where: Keep only rows that hold one of the given values in each given column.
        events: Which types in an `event` column are `shown`, `clicked` and `ignored`.
        anonymous: Keep requests with no reader id (`True`), or with one of these ids too.
        read_time_unit: Of the `read_time` column: `ms`, `s` (the default) or `min`.
        timezone: The site's zone, UTC by default. Times with no zone are taken to be in it.
        time_format: A `strptime` pattern, for times such as 03/04/2026.
        encoding: Of text files, such as `cp1252`. The default is UTF-8.
        on_stage: Called with a few words on the progress made.
    """
    settings: dict[str, Any] = {
        "columns": columns or None,
        "articles": articles,
        "clicks": clicks,
        "candidates": candidates,
        "scores": scores or None,
        "where": where,
        "events": events,
        "anonymous": anonymous,
        "read_time_unit": read_time_unit,
        "timezone": timezone,
        "time_format": time_format,
        "encoding": encoding,
    }
    settings = {key: value for key, value in settings.items() if value is not None}
    if isinstance(source, Log):
        if settings:
            raise RecgymError("This log has been read already, so it takes no reading options.")
        return source
    options = Description.parse(settings | {"path": source}, "read_log")
    if not isinstance(source, pd.DataFrame) and is_yaml(source):
        options = _describe(Path(source).expanduser(), settings)
    builder = LogBuilder(options, on_stage or (lambda stage: None))
    if options.articles:
        plain.read_articles(options.articles, builder)
    if isinstance(options.path, pd.DataFrame):
        with blame("DataFrame"):
            plain.read(options.path, builder)
            return builder.build("DataFrame")
    path = Path(options.path).expanduser()
    with blame(path), unpacked(path) as content:
        _read_path(content, builder)
        return builder.build(path.resolve().name)


def _describe(path: Path, overrides: dict[str, Any]) -> Description:
    """A YAML description, whose paths are relative to itself."""

    def anchor(table: Any) -> Any:
        if isinstance(table, dict):
            return {
                key: anchor(value) if key in _PATH_KEYS else value
                for key, value in plain_keys(table).items()
            }
        return path.parent / Path(table).expanduser() if isinstance(table, str) else table

    settings = anchor(read_yaml(path))
    columns = Description.parse(settings, str(path)).columns | dict(overrides.get("columns", {}))
    return Description.parse(settings | overrides | {"columns": columns}, str(path))


def _read_path(path: Path, builder: LogBuilder) -> None:
    options = builder.options
    for public in PUBLIC_FORMATS:
        if files := public.find(path):
            if options.where or options.events or options.clicks:
                raise RecgymError("a public log takes no 'where', 'events' or 'clicks'.")
            if options.candidates or options.scores:
                raise RecgymError("a public log takes no 'candidates' or 'scores'.")
            return public.read(files, builder)
    return plain.read(path, builder)
