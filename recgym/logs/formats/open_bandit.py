"""The Open Bandit Dataset (Saito et al. 2020)."""

from pathlib import Path

from recgym.errors import RecgymError
from recgym.logs.builder import LogBuilder
from recgym.logs.files import find_files, starts_with
from recgym.logs.log import ANONYMOUS
from recgym.logs.tables import blame, read_fixed, tidy

_HEADER = b"timestamp,item_id,position,click,propensity_score,user_feature_0"
_ROWS = {"time": "timestamp", "clicked": "click", "propensity": "propensity_score"}
_ITEMS = {"item_id": "item_id", "topic": "item_feature_1"}


def find(path: Path) -> list[Path]:
    files = find_files(path, "*.csv", "*/*.csv", "*/*/*.csv")
    return [file for file in files if file.is_file() and starts_with(file, _HEADER, b"," + _HEADER)]


def read(files: list[Path], builder: LogBuilder) -> None:
    if len(files) > 1:
        names = ", ".join("/".join(file.parts[-3:-1]) for file in files)
        raise RecgymError(f"it holds an Open Bandit log for each of {names}. Name one folder.")
    builder.assume("Open Bandit has no reader ids: each row is an anonymous reader of its own.")
    if (items := files[0].with_name("item_context.csv")).is_file():
        with blame(items.name):
            for batch in read_fixed(items, usecols=list(_ITEMS.values())):
                builder.catalogue.add_table(tidy(batch, _ITEMS, _ITEMS))
    for batch in read_fixed(files[0], usecols=[*_ROWS.values(), "item_id", "position"]):
        ids = {"request_id": batch.index, "user_id": ANONYMOUS + batch.index.astype("str")}
        builder.add_impressions(tidy(batch, _ROWS, _ROWS).assign(**ids))
