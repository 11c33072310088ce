"""MovieLens (Harper and Konstan 2015), in each of its three layouts."""

from pathlib import Path
from typing import Any

import pandas as pd

from recgym.logs.builder import LogBuilder
from recgym.logs.files import find_files, starts_with
from recgym.logs.tables import blame, read_fixed

_RATINGS = ["user_id", "item_id", "rating", "time"]
_LAYOUTS: dict[str, dict[str, Any]] = {
    ".data": {"sep": "\t"},
    ".dat": {"sep": "::", "engine": "python", "encoding": "latin-1"},
    ".csv": {"header": 0},
}
_GENRES_100K = """unknown Action Adventure Animation Children's Comedy Crime Documentary Drama
    Fantasy Film-Noir Horror Musical Mystery Romance Sci-Fi Thriller War Western"""


def find(path: Path) -> list[Path]:
    files = find_files(path, "u.data", "ratings.dat", "ratings.csv")
    return [file for file in files if file.suffix != ".csv" or starts_with(file, b"userId,movieId")]


def read(files: list[Path], builder: LogBuilder) -> None:
    (file,) = files
    builder.assume("Each MovieLens rating is a click, and a request numbered by its line.")
    films = file.with_name("u.item" if file.name == "u.data" else f"movies{file.suffix}")
    if films.is_file():
        with blame(films.name):
            builder.catalogue.add_table(_read_films(films))
    with blame(file.name):
        for ratings in read_fixed(file, names=_RATINGS, **_LAYOUTS[file.suffix]):
            # Many of a user's ratings share one second, and only the file's order parts them.
            builder.add_impressions(ratings.assign(request_id=ratings.index + 1, clicked=1))


def _read_films(path: Path) -> pd.DataFrame:
    """A film's topic is the first of its genres."""
    if path.name == "u.item":
        genres = _GENRES_100K.split()
        names = ["item_id", "title", "release", "video_release", "url", *genres]
        films = pd.concat(read_fixed(path, names=names, sep="|", encoding="latin-1"))
        return films[names[:2]].assign(topic=films[genres].fillna(0).idxmax(axis="columns"))
    names = ["item_id", "title", "topic"]
    films = pd.concat(read_fixed(path, names=names, dtype="str", **_LAYOUTS[path.suffix]))
    return films.assign(topic=films["topic"].str.replace(r"\|.*", "", regex=True))
