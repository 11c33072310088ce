"""MIND, the Microsoft News Dataset (Wu et al. 2020)."""

import csv
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from recgym.logs import values
from recgym.logs.builder import LogBuilder
from recgym.logs.files import find_files
from recgym.logs.tables import blame, read_fixed, tidy

_NEWS = ["item_id", "topic", "subtopic", "title"]
_REQUESTS = ["request_id", "user_id", "time", "history", "shown"]
_BATCH_ROWS = 25_000  # of about 40 articles each


def find(path: Path) -> list[Path]:
    """The challenge's `test` split has no clicks."""
    files = find_files(path, "behaviors.tsv", "*/behaviors.tsv")
    return [file for file in files if not file.parent.name.endswith("test") or len(files) == 1]


def read(files: list[Path], builder: LogBuilder) -> None:
    builder.assume(
        "MIND shuffles each request, so positions are unknown.",
        "MIND's reading histories have no times, and are not used.",
    )
    if len(files) > 1:
        builder.assume("Each split numbers its own requests, so their ids start with its name.")
    for file in files:
        if file.with_name("news.tsv").is_file():
            with blame("news.tsv"):
                for news in _read(file.with_name("news.tsv"), _NEWS):
                    builder.catalogue.add_table(news)
        with blame(file.name):
            for requests in _read(file, _REQUESTS):
                if len(files) > 1:
                    requests["request_id"] = f"{file.parent.name}/" + requests["request_id"]
                _add_requests(requests, builder)


def _add_requests(requests: pd.DataFrame, builder: LogBuilder) -> None:
    is_labelled = requests["shown"].str.fullmatch(r"\S+-[01](?:\s+\S+-[01])*")
    expected = "articles with their clicks, such as N12-0 N34-1, which the test split lacks"
    values.refuse_where(~is_labelled, requests["shown"], expected)
    requests["time"] = values.parse_times(requests["time"], "UTC", "%m/%d/%Y %I:%M:%S %p")
    shown = requests["shown"].str.split().explode().astype("str")
    rows = requests.loc[shown.index, _REQUESTS[:3]]
    rows = rows.assign(item_id=shown.str[:-2], clicked=shown.str[-1])
    builder.add_impressions(rows.reset_index(drop=True))


def _read(path: Path, names: list[str]) -> Iterator[pd.DataFrame]:
    layout = {"sep": "\t", "quoting": csv.QUOTE_NONE, "dtype": "str", "keep_default_na": False}
    for batch in read_fixed(path, _BATCH_ROWS, names=names, usecols=range(len(names)), **layout):
        yield tidy(batch, {}, ())
