"""Globo's news portal clicks (Moreira et al. 2019)."""

from pathlib import Path

import pandas as pd

from recgym.logs.plain import LogBuilder
from recgym.logs.tables import read_table

_CLICKS = {"user_id": "user_id", "item_id": "click_article_id", "time": "click_timestamp"}
_ARTICLES = {"item_id": "article_id", "topic": "category_id", "published": "created_at_ts"}


def matches(path: Path) -> bool:
    return any(path.glob("**/clicks_hour_*.csv"))


def read(path: Path, builder: LogBuilder) -> None:
    for folder in (path, path.resolve().parent):
        if (folder / "articles_metadata.csv").is_file():
            table = read_table(folder / "articles_metadata.csv", expected=_ARTICLES.values())
            builder.add_articles(table, _ARTICLES)
    names = [*_CLICKS.values(), "session_id"]
    files = sorted(path.glob("**/clicks_hour_*.csv"))
    clicks = pd.concat(pd.read_csv(file, usecols=names, dtype="int64") for file in files)
    builder.assumed += [
        f"Globo marks {clicks['session_id'].nunique():,} visits, and removed those of one click.",
        "Times are kept as logged, but Globo stamps the last click of a visit exactly 30 s after "
        "the one before, and a few clicks weeks after their visit began.",
    ]
    builder.add_impressions(clicks.drop(columns="session_id"), _CLICKS)
