"""The Open Bandit Dataset (Saito et al. 2020)."""

from pathlib import Path

import pandas as pd

from recgym.errors import RecgymError
from recgym.logs.plain import LogBuilder

_ROWS = {"time": "timestamp", "clicked": "click", "propensity": "propensity_score"}


def matches(path: Path) -> bool:
    return bool(_find(path))


def read(path: Path, builder: LogBuilder) -> None:
    files = _find(path)
    if len(files) > 1:
        names = ", ".join(str(file.parent.relative_to(path)) for file in files)
        raise RecgymError(f"it holds several Open Bandit logs. Name one of: {names}.")
    items = pd.read_csv(files[0].with_name("item_context.csv"))
    builder.add_articles(items[["item_id", "item_feature_1"]], {"topic": "item_feature_1"})
    rows = pd.read_csv(files[0], usecols=[*_ROWS.values(), "item_id", "position"])
    builder.assumed.append("Open Bandit has no reader ids: each row is a reader of its own.")
    builder.add_impressions(rows.assign(user_id=rows.index, request_id=rows.index), _ROWS)


def _find(path: Path) -> list[Path]:
    folder = path if path.is_dir() else path.parent
    files = [
        file
        for context in sorted(folder.glob("**/item_context.csv"))
        for file in (context.with_name(f"{name}.csv") for name in ("all", "men", "women"))
    ]
    return [file for file in files if file.is_file() and (path.is_dir() or file == path)]
