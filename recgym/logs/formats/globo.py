"""Clicks on Globo's news portal (Moreira et al. 2019)."""

from pathlib import Path

import pandas as pd

from recgym.logs.builder import LogBuilder
from recgym.logs.files import find_files, unpacked
from recgym.logs.tables import blame, read_fixed, tidy

_CLICKS = {"user_id": "user_id", "item_id": "click_article_id", "time": "click_timestamp"}
_ARTICLES = {"item_id": "article_id", "topic": "category_id", "published": "created_at_ts"}
_METADATA = "articles_metadata.csv"


def find(path: Path) -> list[Path]:
    hours = find_files(path, *(f"{'clicks/' * depth}clicks_hour_*.csv" for depth in range(3)))
    if hours or not (path / "clicks.zip").is_file():
        return hours
    is_alone = len(find_files(path, "*")) == 1
    return [path / "clicks.zip"] if is_alone or (path / _METADATA).is_file() else []


def read(files: list[Path], builder: LogBuilder) -> None:
    # The article table lies above the hourly files, or beside the zip that they came in.
    folders = [*files[0].resolve().parents[:3], Path(builder.options.path).expanduser().parent]
    if folder := next((folder for folder in folders if (folder / _METADATA).is_file()), None):
        with blame(_METADATA):
            for batch in read_fixed(folder / _METADATA):
                builder.catalogue.add_table(tidy(batch, _ARTICLES, _ARTICLES))
    visits: set[int] = set()
    with unpacked(files[0]) as content:
        for file in find_files(content, "**/clicks_hour_*.csv") if content.is_dir() else files:
            with blame(file.name):
                for batch in read_fixed(file, usecols=[*_CLICKS.values(), "session_id"]):
                    visits.update(pd.unique(batch.pop("session_id")).tolist())
                    builder.add_impressions(tidy(batch, _CLICKS, _CLICKS))
    builder.assume(
        f"Globo marks {len(visits):,} visits, and removed those of one click.",
        "Times are kept as logged, but Globo stamps the last click of a visit exactly 30 s after "
        "the one before, and a few clicks weeks after their visit began.",
    )
