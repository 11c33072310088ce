"""A file or DataFrame as a table with the schema's column names."""

import io
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pandas as pd
import pyarrow
from pandas.api.types import infer_dtype, is_list_like

from recgym.errors import RecgymError, suggest

_MAX_TITLE_ROWS = 20
_HEAD_CHARACTERS = 65_536
_MISSING = ["", "NULL", "null", "\\N"]  # as warehouses export it
_READ_TEXT = """from read_csv(?, nullstr=?, header=false, all_varchar=true, null_padding=true,
    quote=?, escape=?, comment='', parallel=false)"""


@contextmanager
def blame(source: object) -> Iterator[None]:
    """Put the name of the file being read in front of any complaint about it."""
    try:
        yield
    except RecgymError as error:
        raise RecgymError(f"{source}: {error}") from None


def read_table(path: Path, encoding: str = "utf-8", expected: Iterable[str] = ()) -> pd.DataFrame:
    """A Parquet file, or delimited text with every cell kept as it was typed.

    In text, the header is the early row with the most `expected` names, so a title may precede it.
    """
    if not path.exists():
        raise RecgymError("no such file.")
    try:
        if path.is_dir() or {".parquet", ".pq"} & {suffix.lower() for suffix in path.suffixes[-2:]}:
            return pd.read_parquet(path)
        cells = _read_cells(path, encoding)
    except UnicodeError:
        raise RecgymError(
            f"it is neither Parquet nor {encoding} text (plain, .gz, .bz2 or .zst). If it is text, "
            "name its encoding with --encoding, such as cp1252."
        ) from None
    except (duckdb.Error, pyarrow.ArrowException, OSError) as error:
        reason = " ".join(str(error).split("Possible")[0].split())
        raise RecgymError(f"cannot be read as a table. {reason:.300}") from None
    if cells.empty:
        raise RecgymError("the file is empty.")
    names = {plain_header(name) for name in expected}
    top = cells.head(_MAX_TITLE_ROWS).map(plain_header).isin(names).sum(axis="columns").idxmax()
    header, rows = cells.loc[top], cells.loc[top + 1 :].reset_index(drop=True)
    beyond = rows.loc[:, header.last_valid_index() :].iloc[:, 1:].notna().any(axis="columns")
    if beyond.any():
        raise RecgymError(f"data row {beyond.idxmax() + 1} has more cells than the header.")
    return rows.loc[:, header.notna()].set_axis(header.dropna().tolist(), axis="columns")


def _read_cells(path: Path, encoding: str) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as scratch:
        # DuckDB finds the separator, but wants UTF-8 with one kind of line end.
        copy = Path(scratch, "table.csv")
        with (
            io.TextIOWrapper(pyarrow.input_stream(str(path)), encoding) as source,
            copy.open("w", encoding="utf-8") as target,
        ):
            target.write(head := source.read(_HEAD_CHARACTERS))
            shutil.copyfileobj(source, target)
        # In tab-separated text a quote is a character, and must not swallow the rows after it.
        quote = "" if head.count("\t") >= max(1, head.count("\n")) else '"'
        with duckdb.connect() as database:
            database.execute("set enable_progress_bar = false")  # it would draw on standard output
            result = database.sql(_READ_TEXT, params=[str(copy), _MISSING, quote, quote])
            cells = result.to_arrow_table().to_pandas()
    return cells if quote else cells.apply(_unquote)


def _unquote(cells: pd.Series) -> pd.Series:
    """Undo the quoting that spreadsheets apply to whole cells."""
    cells = cells.astype("str")
    is_quoted = cells.str.fullmatch('"(?:[^"]|"")*"')
    return cells.mask(is_quoted, cells.str[1:-1].str.replace('""', '"'))


def tidy(table: pd.DataFrame, columns: Mapping[str, str], required: Iterable[str]) -> pd.DataFrame:
    """Rename columns (`columns` maps schema names to the table's), and trim the text in cells."""
    if any(table.index.names):
        table = table.reset_index(drop=set(table.index.names) <= set(table.columns))
    headers = [plain_header(header) for header in table.columns]
    renames = {plain_header(theirs): ours for ours, theirs in columns.items()}
    displaced = {ours: f"unmapped_{ours}" for theirs, ours in renames.items() if theirs in headers}
    names = [(displaced | renames).get(header, header) for header in headers]
    for name in required:
        wanted = columns.get(name, name)
        if name not in names or plain_header(wanted) not in headers:
            raise RecgymError(
                f"there is no column '{wanted}'. {suggest(wanted, table.columns)} "
                f"Name the right one with --column {name}=NAME."
            )
    if repeated := [name for name in names if names.count(name) > 1]:
        raise RecgymError(f"more than one column is called '{repeated[0]}'.")
    table = table.set_axis(names, axis="columns").reset_index(drop=True)
    for name, cells in table.items():
        if isinstance(cells.dtype, pd.CategoricalDtype):
            table[name] = cells = pd.Series(cells.to_numpy())
        if infer_dtype(cells) == "bytes":  # such as UUIDs
            table[name] = cells.map(bytes.hex, na_action="ignore")
        elif infer_dtype(cells) == "string":
            text = cells.astype("str").str.strip()
            table[name] = text.mask(text == "")
    return table


def is_nested(cells: pd.Series) -> pd.Series:
    """Which cells hold a list or a mapping."""
    if cells.dtype.kind != "O" or isinstance(cells.dtype, pd.StringDtype):
        return pd.Series(False, cells.index)
    return cells.astype(object).map(is_list_like)


def plain_header(header: object) -> str:
    return re.sub(r"[\s_-]+", "_", str(header).strip().lower())
