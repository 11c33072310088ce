"""From whatever the user calls data to one of the zoo's four kinds."""

import os
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from recgym.errors import RecgymError
from recgym.features.columns import NUM_TOPICS
from recgym.features.events import encode, to_seconds
from recgym.logs import Log, read_log, values
from recgym.logs.tables import blame, read_batches, read_table, tidy
from recgym.zoo.data import libfm
from recgym.zoo.data.impressions import Impressions
from recgym.zoo.data.interactions import Interactions, first_of_each_pair
from recgym.zoo.data.posts import Posts, encode_texts, folded, posts_of, vocabulary_of

Data: TypeAlias = Interactions | Impressions | libfm.LibFM | Posts
DataLike: TypeAlias = Data | Log | pd.DataFrame | str | Path
_OWN_COLUMNS = ("review", "text", "image", "tags")
_TRIPLE = ("head", "relation", "tail")
_PEEKED_ROWS = 100
_MAX_VALUES = 1000  # a column of the article table with more is no category


def read_data(
    source: DataLike,
    *,
    triples: pd.DataFrame | str | Path | None = None,
    auxiliary: DataLike | None = None,
    **reading: Any,
) -> Data:
    """Read data once, for several models.

    Args:
        source: Anything that `recgym.read_log` reads, libFM files, or a table of ratings, reviews,
            or tagged texts or images.
        triples: A knowledge graph: a table with `head`, `relation` and `tail`.
        auxiliary: Clicks or ratings in a second domain, by the same users.
        reading: The options of `recgym.read_log`.
    """
    reading = {name: value for name, value in reading.items() if value is not None}
    columns = dict(reading.pop("columns", {}))
    of_triples = {
        name: columns.pop(name) for name in _TRIPLE if name in columns and triples is not None
    }
    data = _read(source, reading := reading | ({"columns": columns} if columns else {}))
    if triples is None and auxiliary is None:
        return data
    if not isinstance(data, Interactions):
        raise RecgymError("Triples and a second domain go with a log of clicks only, or ratings.")
    if triples is not None:
        with blame("the triples" if isinstance(triples, pd.DataFrame) else triples):
            table = _table(triples, reading.get("encoding"), [*_TRIPLE, *of_triples.values()])
            data = replace(data, graph=_graph(tidy(table, of_triples, _TRIPLE), data.item_ids))
    if auxiliary is not None:
        reading.pop("articles", None)
        data = replace(data, auxiliary=_second_domain(_read(auxiliary, reading), data))
    return data


def _read(source: Any, reading: dict[str, Any]) -> Data:
    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    is_libfm = path is not None and path.exists() and libfm.files_in(path)
    if is_libfm or isinstance(source, Data):
        if any(reading.values()):
            raise RecgymError("The options for reading a log do not apply to this data.")
        return libfm.read_libfm(path) if path else source
    if _is_own_table(source, reading):
        return _read_own_table(source, reading)
    log = read_log(source, **reading)
    if log.impressions["clicked"].all():
        return _interactions(log, pd.factorize(log.impressions["request_id"])[0])
    return _impressions(log)


def _headers(reading: dict[str, Any]) -> list[str]:
    return [*_OWN_COLUMNS, "user_id", "item_id", "time", *reading.get("columns", {}).values()]


def _is_own_table(source: Any, reading: dict[str, Any]) -> bool:
    """Whether its first rows show posts, reviews or untimed pairs, none of which is a log."""
    try:
        if isinstance(source, str | os.PathLike) and Path(source).expanduser().is_file():
            path, encoding = Path(source).expanduser(), reading.get("encoding")
            batches: Any = read_batches(path, encoding, _headers(reading), _PEEKED_ROWS)
            with closing(batches):
                source = next(batches, None)
        if not isinstance(source, pd.DataFrame):
            return False
        names = set(tidy(source.head(0), reading.get("columns", {}), ()))
    except RecgymError:  # the reader of logs says what is wrong
        return False
    if "item_id" not in names:
        return bool({"tags", "text", "image"} & names)
    is_timed = "time" in names or "time" in reading.get("columns", {})
    return "user_id" in names and "clicked" not in names and ("review" in names or not is_timed)


def _table(source: Any, encoding: str | None, headers: Any) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return source
    return read_table(Path(source).expanduser(), encoding, headers)


def _read_own_table(source: Any, reading: dict[str, Any]) -> Data:
    columns, path = reading.get("columns", {}), None if isinstance(source, pd.DataFrame) else source
    with blame(path):
        table = _table(source, reading.get("encoding"), _headers(reading))
        table = tidy(table, columns, set(columns) & {*_OWN_COLUMNS, "time"}).dropna(how="all")
        is_timed = "time" in table
        if "item_id" not in table:
            return _posts(table, Path(path or "").expanduser().parent, reading)
        # As a log with a request for each row, whose id leads back to the row's review.
        rows = table.drop(columns="review", errors="ignore").assign(request_id=table.index)
        reading = reading | {"columns": {key: columns[key] for key in columns if key not in table}}
        rows = rows if is_timed else rows.assign(time=pd.Timestamp(2000, 1, 1))
        try:
            log = read_log(rows, **reading)
        except RecgymError as error:
            raise RecgymError(str(error).removeprefix("DataFrame: ")) from None
    words = None
    if "review" in table:
        reviews = table["review"].fillna("").loc[log.impressions["request_id"]]
        words = encode_texts(reviews, vocabulary_of(reviews))
    data = _interactions(log, np.zeros(len(log.impressions)), words)
    return data if is_timed else replace(data, time=None)


def _posts(table: pd.DataFrame, folder: Path, reading: dict[str, Any]) -> Posts:
    if table.empty or "tags" not in table or not {"text", "image"} & set(table):
        raise RecgymError("a table of posts needs rows, a column 'tags', and 'text' or 'image'.")
    for name in reading.keys() - {"columns", "encoding", "timezone", "time_format"}:
        raise RecgymError(f"a table of posts takes no '{name}'.")
    if "time" not in table:
        return posts_of(table, folder, None)
    values.refuse_where(table["time"].isna(), table["time"], "a time in every row")
    timing = reading.get("timezone", "UTC"), reading.get("time_format")
    return posts_of(
        table, folder, to_seconds(values.parse_times(table["time"], *timing).to_numpy())
    )


def _impressions(log: Log) -> Impressions:
    topics = log.articles.reindex(columns=["topic"])["topic"].dropna().value_counts(sort=False)
    names = list(
        topics.sort_index().sort_values(ascending=False, kind="stable").index[: NUM_TOPICS - 1]
    )
    return Impressions(encode(log, names), np.array(names, object), log.timezone)


def _interactions(log: Log, request: np.ndarray, words: np.ndarray | None = None) -> Interactions:
    table = log.impressions
    (user, user_ids), (item, item_ids) = (
        pd.factorize(table[name], sort=True) for name in ("user_id", "item_id")
    )
    times = to_seconds(table["time"].to_numpy())
    rows, item_ids = first_of_each_pair(user, item, times, request), item_ids.astype("str")
    articles = log.articles.set_index(log.articles["item_id"].astype("str")).reindex(item_ids)
    topic, topic_names = pd.factorize(articles.reindex(columns=["topic"])["topic"], sort=True)
    is_rated = "rating" in table and table["rating"].notna().all()
    return Interactions(
        user=user[rows] + 1,
        item=item[rows] + 1,
        user_ids=np.array(["", *user_ids.astype("str")], object),
        item_ids=np.array(["", *item_ids], object),
        topic=np.append(0, topic + 1),
        topic_names=np.array(["", *topic_names], object),
        facts=_facts(articles.drop(columns=["item_id", "title", "published"], errors="ignore")),
        time=times[rows],
        rating=table["rating"].to_numpy(np.float32)[rows] if is_rated else None,
        words=None if words is None else words[rows],
    )


def _facts(articles: pd.DataFrame) -> np.ndarray:
    """From the columns whose values, or lists of values, several items share."""
    facts, taken = [np.zeros((0, 3), int)], 0
    for _, column in articles.reset_index(drop=True).items():
        cells = column.explode().dropna().astype("str")
        value, names = pd.factorize(cells, sort=True)
        if column.dtype.kind != "M" and 0 < len(names) <= min(_MAX_VALUES, len(cells) - 1):
            relation = np.full(len(cells), len(facts) - 1)
            facts.append(np.stack([cells.index + 1, relation, taken + value], 1))
            taken += len(names)
    return np.unique(np.concatenate(facts), axis=0)


def _graph(table: pd.DataFrame, item_ids: np.ndarray) -> np.ndarray:
    table = table[list(_TRIPLE)].dropna(how="all")
    for name in _TRIPLE:
        values.refuse_where(table[name].isna(), table[name], "a name in every row")
    heads, relations, tails = (values.parse_ids(table[name]).astype("str") for name in _TRIPLE)
    heads, tails = (
        names.where(names.isin(item_ids), names.map(folded)) for names in (heads, tails)
    )
    entities = pd.Index(pd.unique(np.concatenate([item_ids, heads, tails])))
    columns = (
        entities.get_indexer(heads),
        pd.factorize(relations.map(folded))[0],
        entities.get_indexer(tails),
    )
    graph = np.stack(columns, 1)
    if not (graph[:, [0, 2]] < len(item_ids)).any():
        raise RecgymError(f"no head or tail is one of the data's items, such as '{item_ids[-1]}'.")
    return graph


def _second_domain(other: Data, data: Interactions) -> Interactions:
    if not isinstance(other, Interactions):
        raise RecgymError("A second domain is a log of clicks only, or ratings.")
    user = pd.Index(data.user_ids).get_indexer(other.user_ids)[other.user]
    if not (user > 0).any():
        raise RecgymError("The second domain has no user in common with the data.")
    rows = np.argsort(user, kind="stable")
    return replace(other, user=user, user_ids=data.user_ids).select(rows[user[rows] > 0])
