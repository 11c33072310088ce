"""A site's own tables: impressions or events, and beside them clicks, articles and candidates."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path

import pandas as pd

from recgym.errors import RecgymError, suggest
from recgym.logs import tables, values
from recgym.logs.builder import LogBuilder
from recgym.logs.files import files_under, table_files, unpacked
from recgym.logs.log import REQUIRED, SCHEMA
from recgym.logs.options import Table
from recgym.logs.tables import blame, is_nested, tidy
from recgym.yaml_files import plain_name

_CLICK_HEADERS = re.compile(r"(is_?|was_?|has_?)?click(s|ed)?|label")
_EVENT_HEADERS = re.compile(r"(event|action|interaction)(_?(type|name))?|type")


def read(source: pd.DataFrame | Path, builder: LogBuilder) -> None:
    options = builder.options
    files = [] if isinstance(source, pd.DataFrame) else table_files(source)
    if files and (others := {*files_under(source)} - {*files}):
        builder.assume(f"{len(others):,} files were not read, such as {min(others).name}.")
    files, article_files = _set_apart(files, "articles")
    files, candidate_files = _set_apart(files, "candidates")
    files, click_files = _set_apart(files, "clicks")
    offers = [Table(path=file) for file in candidate_files]
    for table in [options.candidates] if options.candidates else offers:
        _read_candidates(table, builder)
    for file in () if options.articles else article_files:
        read_articles(Table(path=file), builder)
    clicks = [options.clicks] if options.clicks else [Table(path=file) for file in click_files]
    are_filtered = [_read_clicks(table, builder) for table in clicks]

    def add(batch: pd.DataFrame) -> None:
        wanted = [name for name in options.columns if name not in builder.mapped]
        required = [*REQUIRED, *wanted, *(["event"] if options.events else [])]
        builder.require_scores(batch.columns)
        whole = _tidy(batch, options.columns, required, builder)
        table = _filter(whole, options.columns, options.where, "rows", builder)
        if options.where and not all(are_filtered):
            builder.add_showings_elsewhere(whole.drop(index=table.index))
        if options.events:
            _add_events(table, builder)
            return
        if "event" in options.columns or not ("clicked" in table or clicks):
            _refuse_unmapped_clicks(table)
        builder.add_impressions(table)

    _for_each_batch(source, files, options.columns, add, builder)


def read_articles(table: Table, builder: LogBuilder) -> None:
    def add(batch: pd.DataFrame) -> None:
        columns = _inherited_columns(batch, table, builder)
        articles = _tidy(batch, columns, ["item_id", *table.columns], builder)
        builder.catalogue.add_table(_filter(articles, columns, table.where, "articles", builder))

    builder.on_stage("Reading the articles")
    _read_side_table(table, "the article table", add, builder)


def _read_clicks(table: Table, builder: LogBuilder) -> bool:
    """Says whether a filter applied: the table's own, or the log's if it has those columns."""
    where = dict(table.where)

    def add(batch: pd.DataFrame) -> None:
        columns, headers = _inherited_columns(batch, table, builder), set(map(plain_name, batch))
        if not where and headers >= set(map(plain_name, builder.options.where)):
            where.update(builder.options.where)
        required = ["item_id"] if "request_id" in {*columns, *headers} else REQUIRED
        clicks = _tidy(batch, columns, [*required, *table.columns], builder)
        builder.add_clicks(_filter(clicks, columns, where, "clicks", builder))

    builder.on_stage("Reading the clicks")
    _read_side_table(table, "the click table", add, builder)
    return bool(where)


def _read_candidates(table: Table, builder: LogBuilder) -> None:
    def add(batch: pd.DataFrame) -> None:
        columns = _inherited_columns(batch, table, builder)
        offers = _tidy(batch, columns, ["request_id", "item_id", *table.columns], builder)
        builder.candidates.add(_filter(offers, columns, table.where, "candidates", builder))

    builder.on_stage("Reading the candidates")
    _read_side_table(table, "the table of candidates", add, builder)


def _set_apart(files: list[Path], name: str) -> tuple[list[Path], list[Path]]:
    """In a folder, files whose names start with `name` are a side table, unless all do."""
    side = [file for file in files if file.name.lower().startswith(name)]
    others = [file for file in files if not file.name.lower().startswith(name)]
    return (others, side) if others else (files, [])


def _read_side_table(
    table: Table, label: str, add: Callable[[pd.DataFrame], None], builder: LogBuilder
) -> None:
    columns = builder.options.columns | table.columns
    if isinstance(table.path, pd.DataFrame):
        with blame(label):
            return _for_each_batch(table.path, [], columns, add, builder)
    with blame(table.path), unpacked(Path(table.path).expanduser()) as content:
        return _for_each_batch(content, table_files(content), columns, add, builder)


def _for_each_batch(
    source: pd.DataFrame | Path,
    files: list[Path],
    columns: Mapping[str, str],
    add: Callable[[pd.DataFrame], None],
    builder: LogBuilder,
) -> None:
    rows, expected = 0, [*SCHEMA, *columns.values()]
    if isinstance(source, pd.DataFrame):
        rows, table = len(source), tables.with_row_numbers(source)
        for first in range(0, rows, tables.BATCH_ROWS):
            add(table.iloc[first : first + tables.BATCH_ROWS])
    for file in files:
        part = file.relative_to(source)
        # A warehouse keeps a partition's value in its folder's name, such as page=front.
        partition = dict(folder.split("=", 1) for folder in part.parts[:-1] if "=" in folder)
        with blame(part if file != source else None):
            for batch in tables.read_batches(file, builder.options.encoding, expected):
                add(batch.assign(**partition))
                rows += len(batch)
    if not rows:
        raise RecgymError("it is empty: it has no rows.")


def _inherited_columns(batch: pd.DataFrame, table: Table, builder: LogBuilder) -> dict[str, str]:
    """A side table's own column names, and the log's where it has those too."""
    headers = set(map(plain_name, batch))
    shared = {
        ours: theirs
        for ours, theirs in builder.options.columns.items()
        if plain_name(theirs) in headers and ours not in table.columns
    }
    builder.mapped |= shared.keys() - {"request_id", "clicked", "position", "propensity"}
    return shared | table.columns


def _tidy(
    batch: pd.DataFrame, columns: Mapping[str, str], required: list[str], builder: LogBuilder
) -> pd.DataFrame:
    table = tidy(batch, columns, required)
    for name in table.columns.intersection(SCHEMA):
        values.refuse_where(is_nested(table[name]), table[name], "one value, not a list")
    for name in table.columns.intersection(["time", "published"]):
        table[name] = values.blank_placeholders(table[name])
    if table["item_id"].dtype == "str":  # as where exports were pasted end to end
        header = str(batch.columns[table.columns.get_loc("item_id")]).strip()
        is_header = table["item_id"] == header
        table = builder.ledger.drop(table, is_header, "repeated headers")
    return builder.ledger.drop(table, table.isna().all(axis="columns"), "empty rows")


def _filter(
    table: pd.DataFrame,
    columns: Mapping[str, str],
    where: Mapping[str, list[str]],
    noun: str,
    builder: LogBuilder,
) -> pd.DataFrame:
    renames = {plain_name(theirs): ours for ours, theirs in columns.items()}
    for header, kept in where.items():
        name = renames.get(plain_name(header), plain_name(header))
        if name not in table:
            raise RecgymError(f"there is no column '{header}' to filter. {suggest(header, table)}")
        is_other = ~values.as_cells(table[name]).isin(kept)
        table = builder.ledger.drop(table, is_other, f"{noun} with another {header}")
        table = table if name in SCHEMA else table.drop(columns=name)
    return table


def _add_events(table: pd.DataFrame, builder: LogBuilder) -> None:
    events, types = builder.options.events, values.as_cells(table["event"])
    is_listed = types.isin([name for names in events.values() for name in names])
    expected = "a type that 'events' lists as shown, clicked or ignored"
    values.refuse_where(~is_listed, table.pop("event"), expected)
    for name in events.get("ignored", ()):
        builder.ledger.dropped[f"'{name}' events"] += int((types == name).sum())
    clicks = table[types.isin(events["clicked"])]
    if events.get("shown"):
        builder.add_impressions(table[types.isin(events["shown"])])
        builder.add_clicks(clicks)
    else:
        builder.add_impressions(clicks)


def _refuse_unmapped_clicks(table: pd.DataFrame) -> None:
    """Without a `clicked` column every row is a click, unless another column says otherwise."""
    for name, cells in table.items():
        if (
            _CLICK_HEADERS.fullmatch(name)
            and values.as_cells(cells).isin(["0", "false", "no"]).any()
        ):
            raise RecgymError(
                f"there is no column 'clicked', but there is '{name}'. "
                f"If it marks the clicks, say so with --column clicked={name}."
            )
        if _EVENT_HEADERS.fullmatch(name):
            types = pd.Series(values.as_cells(cells.dropna()).unique())
            if len(types) > 1 and (name == "event" or types.str.contains("click").any()):
                raise RecgymError(
                    f"column '{name}' holds types of event ({', '.join(types[:5])}). In a YAML "
                    f"description, map them like this: columns: {{event: {name}}} and "
                    "events: {shown: view, clicked: click, ignored: like}."
                )
