"""MovieLens (Harper and Konstan 2015)."""

from pathlib import Path

import pandas as pd

from recgym.logs.plain import LogBuilder


def matches(path: Path) -> bool:
    return (path / "u.data").is_file()


def read(path: Path, builder: LogBuilder) -> None:
    if (path / "u.item").is_file():
        films = pd.read_csv(path / "u.item", sep="|", header=None, encoding="latin-1")
        genres = pd.read_csv(path / "u.genre", sep="|", header=None)[0]
        topic = genres.to_numpy()[films.iloc[:, 5:].to_numpy().argmax(axis=1)]
        builder.add_articles(
            pd.DataFrame({"item_id": films[0], "title": films[1], "topic": topic}), {}
        )
    names = ["user_id", "item_id", "rating", "time"]
    builder.assumed.append("Every rating counts as a click.")
    builder.add_impressions(pd.read_csv(path / "u.data", sep="\t", names=names), {})
