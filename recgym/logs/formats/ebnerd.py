"""EB-NeRD, the Ekstra Bladet News Recommendation Dataset (Kruse et al. 2024).

Only what was known when a request was made is used. The `next_*` and `total_*` columns come from
the future, and `read_time` and `scroll_percentage` from after the request.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from recgym.errors import RecgymError
from recgym.logs import values
from recgym.logs.builder import LogBuilder
from recgym.logs.files import find_files
from recgym.logs.tables import blame, read_batches, tidy

_ARTICLES = {
    "article_id": "item_id",
    "category_str": "topic",
    "published_time": "published",
    "title": "title",
}
_REQUESTS = {
    "impression_id": "request_id",
    "user_id": "user_id",
    "impression_time": "time",
    "article_ids_inview": "shown",
    "article_ids_clicked": "clicks",
}
_HISTORIES = {"user_id": "user_id", "article_id_fixed": "item_id", "impression_time_fixed": "time"}
_BATCH_ROWS = 100_000  # each holds lists


def find(path: Path) -> list[Path]:
    """The challenge's `test` split has no clicks."""
    files = find_files(path, "behaviors.parquet", "*/behaviors.parquet")
    return [file for file in files if file.parent.name != "test" or len(files) == 1]


def read(files: list[Path], builder: LogBuilder) -> None:
    builder.assume("EB-NeRD shuffles each request, so positions are unknown.")
    for batch in _read(files[0].resolve().parents[1] / "articles.parquet", _ARTICLES):
        builder.catalogue.add_table(tidy(batch, {}, ()))
    for file in files:
        for requests in _read(file, _REQUESTS):
            rows = requests[["request_id", "user_id", "time"]]
            for name, add in (("shown", builder.add_impressions), ("clicks", builder.add_clicks)):
                articles = _unnest(requests[name])
                add(rows.loc[articles.index].assign(item_id=articles).reset_index(drop=True))
    builder.reads = _read_histories([file.with_name("history.parquet") for file in files])


def _read_histories(files: list[Path]) -> pd.DataFrame | None:
    """The splits' reading histories, which overlap, as one table."""
    parts = []
    for file in files:
        if batches := list(_read(file, _HISTORIES)):
            readers = pd.concat(batches)
            articles = _unnest(readers["item_id"]).astype("int64")
            times = _unnest(readers["time"]).astype(values.TIME_DTYPE)
            user_ids = readers["user_id"].loc[articles.index].astype("int64")
            reads = {"user_id": user_ids, "item_id": articles, "time": times}
            parts.append(pd.DataFrame(reads).assign(until=times.max()))
    if not parts:
        return None
    reads = pd.concat(parts, ignore_index=True)
    reads["until"] = reads.groupby("user_id")["until"].transform("max")
    return reads.drop_duplicates().sort_values(["time", "user_id", "item_id"], ignore_index=True)


def _read(path: Path, names: dict[str, str]) -> Iterator[pd.DataFrame]:
    """Batches of the named columns, or none if there is no such file."""
    with blame(f"{path.parent.name}/{path.name}"):
        for batch in read_batches(path, rows=_BATCH_ROWS) if path.is_file() else ():
            if missing := [name for name in names if name not in batch]:
                raise RecgymError(f"there is no column '{missing[0]}'.")
            yield batch[list(names)].rename(columns=names)


def _unnest(column: pd.Series) -> pd.Series:
    """A column of lists as one flat column, indexed by the row that each value came from."""
    lists = column.dropna()
    flat = np.concatenate(lists.tolist() or [[]])
    return pd.Series(flat, lists.index.repeat([len(cell) for cell in lists]))
