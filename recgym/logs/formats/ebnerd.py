"""EB-NeRD, the Ekstra Bladet News Recommendation Dataset (Kruse et al. 2024).

Only what was known when a request was made is read. The `next_*` and `total_*` columns come from
the future, and `read_time` and `scroll_percentage` from after the request.
"""

from pathlib import Path

import numpy as np
import pandas as pd

from recgym.errors import RecgymError
from recgym.logs import values
from recgym.logs.plain import LogBuilder
from recgym.logs.tables import blame, read_table

_ARTICLE_COLUMNS = {
    "article_id": "item_id",
    "category_str": "topic",
    "published_time": "published",
    "title": "title",
}


def matches(path: Path) -> bool:
    return bool(find_splits(path))


def read(path: Path, builder: LogBuilder) -> None:
    if (articles := read_articles(path)) is not None:
        builder.add_articles(articles, {})
    builder.add_impressions(read_impressions(path, builder), {})
    builder.reads = read_histories(path)


def find_splits(folder: Path) -> list[Path]:
    """The folders that hold labelled requests. The challenge's `test` split has no clicks."""
    files = sorted(folder.glob("behaviors.parquet")) or sorted(folder.glob("*/behaviors.parquet"))
    return [file.parent for file in files if file.parent.name != "test" or len(files) == 1]


def read_articles(folder: Path) -> pd.DataFrame | None:
    path = find_splits(folder)[0].resolve().parent / "articles.parquet"
    if not path.is_file():
        return None
    return _read_columns(path, list(_ARTICLE_COLUMNS)).rename(columns=_ARTICLE_COLUMNS)


def read_impressions(folder: Path, builder: LogBuilder) -> pd.DataFrame:
    names = ["impression_id", "user_id", "impression_time"]
    names += ["article_ids_inview", "article_ids_clicked"]
    requests = pd.concat(
        [_read_columns(split / "behaviors.parquet", names) for split in find_splits(folder)],
        ignore_index=True,
    )
    shown = _unnest(requests, "article_ids_inview")
    clicks = _unnest(requests, "article_ids_clicked")
    distinct = pd.MultiIndex.from_arrays([clicks.index, clicks]).unique()
    clicked = pd.MultiIndex.from_arrays([shown.index, shown]).isin(distinct)
    dropped = {
        "repeated clicks": len(clicks) - len(distinct),
        "clicks on articles not shown": max(0, len(distinct) - int(clicked.sum())),
    }
    builder.dropped |= {reason: count for reason, count in dropped.items() if count}
    builder.assumed.append("EB-NeRD shuffles each request, so positions are unknown.")
    rows = requests[names[:3]].take(shown.index).set_axis(["request_id", "user_id", "time"], axis=1)
    return rows.assign(item_id=shown.to_numpy(), clicked=clicked)


def read_histories(folder: Path) -> pd.DataFrame | None:
    """The splits' reading histories, which overlap, as one table."""
    parts = []
    for path in (split / "history.parquet" for split in find_splits(folder)):
        if path.is_file():
            readers = _read_columns(path, ["user_id", "article_id_fixed", "impression_time_fixed"])
            articles = _unnest(readers, "article_id_fixed")
            times = _unnest(readers, "impression_time_fixed").astype(values.TIME_DTYPE)
            user_ids = readers["user_id"].take(articles.index).astype("int64")
            reads = {"user_id": user_ids, "item_id": articles.astype("int64"), "time": times}
            parts.append(pd.DataFrame(reads).assign(until=times.max()))
    if not parts:
        return None
    reads = pd.concat(parts, ignore_index=True)
    reads["until"] = reads.groupby("user_id")["until"].transform("max")
    return reads.drop_duplicates().sort_values(["time", "user_id", "item_id"], ignore_index=True)


def _read_columns(path: Path, names: list[str]) -> pd.DataFrame:
    with blame(f"{path.parent.name}/{path.name}"):
        table = read_table(path)
        if missing := [name for name in names if name not in table]:
            raise RecgymError(f"there is no column '{missing[0]}'.")
        if table.empty:
            raise RecgymError("the file is empty: it has no rows.")
    return table[names].reset_index(drop=True)


def _unnest(table: pd.DataFrame, name: str) -> pd.Series:
    """A column of lists as one flat column, indexed by the row that each value came from."""
    lists = table[name].dropna()
    return pd.Series(np.concatenate(lists.tolist() or [[]]), lists.index.repeat(lists.map(len)))
