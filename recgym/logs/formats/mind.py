"""MIND, the Microsoft News Dataset (Wu et al. 2020)."""

from pathlib import Path

import pandas as pd

from recgym.logs.plain import LogBuilder


def matches(path: Path) -> bool:
    return (path / "behaviors.tsv").is_file()


def read(path: Path, builder: LogBuilder) -> None:
    if (path / "news.tsv").is_file():
        builder.add_articles(
            _read(path / "news.tsv", ["item_id", "topic", "subtopic", "title"]), {}
        )
    requests = _read(path / "behaviors.tsv", ["request_id", "user_id", "time", "history", "shown"])
    requests["time"] = pd.to_datetime(requests["time"], format="%m/%d/%Y %I:%M:%S %p")
    shown = requests["shown"].str.split().explode()
    rows = requests[["request_id", "user_id", "time"]].take(shown.index)
    builder.assumed += [
        "MIND shuffles each request, so positions are unknown.",
        "MIND's reading histories have no times, and are not used.",
    ]
    builder.add_impressions(
        rows.assign(item_id=shown.str[:-2].to_numpy(), clicked=shown.str[-1].to_numpy()), {}
    )


def _read(path: Path, names: list[str]) -> pd.DataFrame:
    return pd.read_csv(path, sep="\t", names=names, usecols=range(len(names)), quoting=3)
