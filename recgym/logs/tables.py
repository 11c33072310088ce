"""A file or DataFrame as a table with the schema's column names."""

import glob
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pandas as pd
import pyarrow
from pandas.api.types import infer_dtype

from recgym.errors import RecgymError, suggest


@contextmanager
def blame(source: object) -> Iterator[None]:
    """Put the name of the file being read in front of any complaint about it."""
    try:
        yield
    except RecgymError as error:
        raise RecgymError(f"{source}: {error}") from None


def read_table(path: Path, encoding: str = "utf-8") -> pd.DataFrame:
    """A Parquet file, or delimited text with every cell kept as it was typed."""
    if not path.is_file():
        raise RecgymError("no such file.")
    if path.stat().st_size == 0:
        raise RecgymError("the file is empty.")
    try:
        if path.suffix.lower() in (".parquet", ".pq"):
            return pd.read_parquet(path)
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
            return database.execute(
                "from read_csv(?, header=true, all_varchar=true, comment='', encoding=?, "
                "hive_partitioning=false)",
                [glob.escape(str(path.resolve())), encoding],
            ).df()
    except (duckdb.Error, pyarrow.ArrowException, OSError, UnicodeError) as error:
        lines = [line for line in str(error).split("Possible")[0].splitlines() if line.strip()]
        advice = " Name its encoding with --encoding." if "unicode" in str(error).lower() else ""
        raise RecgymError(f"cannot be read as a table. {' '.join(lines):.400}{advice}") from None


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
        if infer_dtype(cells) == "string":
            text = cells.astype("str").str.strip()
            table[name] = text.mask(text == "")
    return table


def plain_header(header: object) -> str:
    return re.sub(r"[\s_-]+", "_", str(header).strip().lower())
