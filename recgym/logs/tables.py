"""A file or DataFrame as batches of rows, with the schema's column names."""

import lzma
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd
import pyarrow
import pyarrow.parquet
from pandas.api.types import infer_dtype, is_list_like

from recgym.errors import RecgymError, suggest
from recgym.logs.files import copy_as_utf8, kind_of
from recgym.yaml_files import plain_name

MAX_ROWS = 1_000_000_000
BATCH_ROWS = 1_000_000
_MAX_TITLE_ROWS = 20
_HEAD_CHARACTERS = 65_536
_END = "\N{END OF TRANSMISSION}"
_OPEN_QUOTE = "its rows cannot be split into cells. Is a quote left open?"
_AS_TYPED: dict[str, Any] = {
    "header": False,
    "all_varchar": True,
    "na_values": ["", "NULL", "null", "\\N"],  # as warehouses export it
    "null_padding": True,
    "comment": "",
    "parallel": False,
}
# By default, integers with a gap become floats, which lose the last digits of a long id.
_EXACT_TYPES = {pyarrow.int64(): pd.Int64Dtype(), pyarrow.uint64(): pd.UInt64Dtype()}


@contextmanager
def blame(source: object) -> Iterator[None]:
    """Put the name of the file being read, if any, in front of any complaint about it."""
    try:
        yield
    except RecgymError as error:
        raise RecgymError(f"{source}: {error}" if source else str(error)) from None


def read_batches(
    path: Path, encoding: str | None = None, expected: Iterable[str] = (), rows: int | None = None
) -> Iterator[pd.DataFrame]:
    """Parquet, or JSON Lines or delimited text with every cell kept as it was typed.

    The index counts data rows from 0. In delimited text, the header is the early row with the most
    `expected` names, so a title may precede it.
    """
    rows, first = rows or BATCH_ROWS, 0
    with _explain_failure(encoding):
        if kind_of(path) == "parquet":
            batches = _read_parquet(path, rows)
        else:
            batches = _read_text(path, encoding, {plain_name(name) for name in expected}, rows)
        for batch in batches:
            yield batch.set_axis(range(first, first + len(batch)))
            first += len(batch)
            _check_rows(first)


def read_table(
    path: Path, encoding: str | None = None, expected: Iterable[str] = ()
) -> pd.DataFrame:
    if not path.is_file():
        raise RecgymError("no such file.")
    batches = list(read_batches(path, encoding, expected))
    if not batches:
        raise RecgymError("the file is empty.")
    return pd.concat(batches)


def read_fixed(path: Path, rows: int | None = None, **layout: Any) -> Iterator[pd.DataFrame]:
    """Batches of a public log's text file, given its `layout` in `pandas.read_csv`'s terms."""
    with _explain_failure(None), pd.read_csv(path, chunksize=rows or BATCH_ROWS, **layout) as file:
        yield from file


@contextmanager
def _explain_failure(encoding: str | None) -> Iterator[None]:
    try:
        yield
    except RecgymError:
        raise
    except UnicodeError:
        raise RecgymError(
            f"it is neither Parquet nor {encoding or 'UTF-8'} text. If it is text, name its "
            "encoding with --encoding, such as cp1252. Save a spreadsheet as CSV."
        ) from None
    except (
        duckdb.Error,
        pyarrow.ArrowException,
        lzma.LZMAError,
        EOFError,
        OSError,
        ValueError,
    ) as error:
        # DuckDB's advice is on its own options, and the file that it names is a scratch copy.
        reason = " ".join(
            re.sub(
                r'(?s)Possible.*|Try auto.*|Original Line:[^\n]*| in file "[^"]*"', "", str(error)
            ).split()
        )
        raise RecgymError(f"cannot be read as a table. {reason:.300}") from None


def _check_rows(rows: int) -> None:
    if rows > MAX_ROWS:
        raise RecgymError(f"it is over the limit of {MAX_ROWS:,} rows.")


def _read_parquet(path: Path, rows: int) -> Iterator[pd.DataFrame]:
    with pyarrow.parquet.ParquetFile(path, pre_buffer=False) as file:
        _check_rows(file.metadata.num_rows)
        names = [name for name in file.schema_arrow.names if not name.startswith("__index_level")]
        for batch in file.iter_batches(rows, columns=names):
            yield batch.to_pandas(ignore_metadata=True, types_mapper=_EXACT_TYPES.get)


def _read_text(
    path: Path, encoding: str | None, expected: set[str], rows: int
) -> Iterator[pd.DataFrame]:
    with tempfile.TemporaryDirectory() as scratch, duckdb.connect() as database:
        database.execute("set enable_progress_bar = false")  # it would draw on standard output
        # Unchecked, it keeps all that it has read in memory, and spills to the working folder.
        database.execute("set memory_limit = '512MB'; set temp_directory = ''")
        copy_as_utf8(path, copy := Path(scratch, "table"), encoding)
        with copy.open(encoding="utf-8") as file:
            head = file.read(_HEAD_CHARACTERS)
        if not head.strip():
            return
        if kind_of(path) == "json":
            keys = database.read_json(str(copy), sample_size=-1, maximum_depth=1).columns
            result = database.read_json(str(copy), columns=dict.fromkeys(keys, "varchar"))
            yield from (batch.to_pandas() for batch in result.to_arrow_reader(rows))
            return
        with copy.open("a", encoding="utf-8", newline="") as file:
            file.write(f"\n{_END}\n")
        # In tab-separated text a quote is a character, and must not swallow the rows after it.
        quote = "" if head.count("\t") >= max(1, head.count("\n")) else '"'
        result = database.read_csv(str(copy), quotechar=quote, escapechar=quote, **_AS_TYPED)
        batches = _until_end(batch.to_pandas() for batch in result.to_arrow_reader(rows))
        yield from _under_header(batches if quote else map(_unquote, batches), expected)


def _until_end(batches: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """DuckDB stops without a word at a quote that never closes, so a last line marks the end."""
    for cells in batches:
        if cells.iloc[-1, 0] == _END:
            yield cells.iloc[:-1]
            return
        yield cells
    raise RecgymError(_OPEN_QUOTE)


def _under_header(batches: Iterable[pd.DataFrame], expected: set[str]) -> Iterator[pd.DataFrame]:
    header, first = None, 0
    for cells in batches:
        if header is None:
            top = cells.head(_MAX_TITLE_ROWS).map(plain_name).isin(expected).sum(axis=1).idxmax()
            header, cells = cells.loc[top], cells.loc[top + 1 :].reset_index(drop=True)
            if header.count() == 1 and re.search("[,;\t|]", header.dropna().iloc[0]):
                raise RecgymError(_OPEN_QUOTE)
        beyond = cells.loc[:, header.last_valid_index() :].iloc[:, 1:].notna().any(axis=1)
        if beyond.any():
            row = first + beyond.idxmax() + 1
            raise RecgymError(f"data row {row} has more cells than the header.")
        yield cells.loc[:, header.notna()].set_axis(header.dropna().tolist(), axis="columns")
        first += len(cells)


def _unquote(table: pd.DataFrame) -> pd.DataFrame:
    """Undo the quoting that spreadsheets apply to whole cells."""
    for name, cells in table.items():
        quoted = cells[cells.str.startswith('"')]
        quoted = quoted[quoted.str.fullmatch('"(?:[^"]|"")*"')]
        table.loc[quoted.index, name] = quoted.str[1:-1].str.replace('""', '"')
    return table


def with_row_numbers(table: pd.DataFrame) -> pd.DataFrame:
    """A caller's DataFrame, indexed from 0. An index with a name becomes a column."""
    is_named = any(table.index.names) and not set(table.index.names) <= set(table.columns)
    return table.reset_index(drop=not is_named)


def tidy(table: pd.DataFrame, columns: Mapping[str, str], required: Iterable[str]) -> pd.DataFrame:
    """Rename columns (`columns` maps schema names to the table's), and trim the text in cells."""
    if table.index.name or not isinstance(table.index, pd.RangeIndex):
        table = with_row_numbers(table)
    headers = [plain_name(header) for header in table.columns]
    renames = {plain_name(theirs): ours for ours, theirs in columns.items()}
    displaced = {ours: f"unmapped_{ours}" for theirs, ours in renames.items() if theirs in headers}
    names = [(displaced | renames).get(header, header) for header in headers]
    for name in required:
        wanted = columns.get(name, name)
        if name not in names or plain_name(wanted) not in headers:
            raise RecgymError(
                f"there is no column '{wanted}'. {suggest(wanted, table.columns)} "
                f"Name the right one with --column {name}=NAME."
            )
    if repeated := [name for name in names if names.count(name) > 1]:
        raise RecgymError(f"more than one column is called '{repeated[0]}'.")
    table = table.set_axis(names, axis="columns")
    for name, cells in table.items():
        if isinstance(cells.dtype, pd.CategoricalDtype):
            exact = "Int64" if cells.cat.categories.dtype.kind == "i" else object
            table[name] = cells = cells.astype(exact).infer_objects()
        if infer_dtype(cells) == "bytes":  # such as UUIDs
            table[name] = cells.map(bytes.hex, na_action="ignore")
        elif infer_dtype(cells) == "string":
            text = cells.astype("str").str.strip()
            is_blank = text == ""
            table[name] = text.mask(is_blank) if is_blank.any() else text
    return table


def is_nested(cells: pd.Series) -> pd.Series:
    """Which cells hold a list or a mapping."""
    if cells.dtype.kind != "O" or isinstance(cells.dtype, pd.StringDtype):
        return pd.Series(False, cells.index)
    return cells.astype(object).map(is_list_like).astype(bool)
