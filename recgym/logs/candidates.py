"""The articles that each request could have shown."""

import numpy as np
import pandas as pd

from recgym.errors import RecgymError
from recgym.logs import values
from recgym.logs.catalogue import Catalogue
from recgym.logs.vocabulary import Vocabulary

_ATTRIBUTES = ("topic", "published")


class Candidates:
    def __init__(self, requests: Vocabulary, catalogue: Catalogue) -> None:
        self._requests, self._articles, self._catalogue = requests, Vocabulary(), catalogue
        self._parts: list[pd.DataFrame] = []
        self._attributes: list[pd.DataFrame] = []
        self.columns: list[str] = []

    def add(self, table: pd.DataFrame) -> None:
        ledger, scores = self._catalogue.ledger, self._catalogue.options.scores
        for name in ("request_id", "item_id"):
            table = ledger.drop(table, table[name].isna(), f"candidates without {name}")
        if self._parts and (odd := {*self.columns} ^ {*table.columns}) & {*scores, *_ATTRIBUTES}:
            raise RecgymError(f"only some files of candidates have the column '{min(odd)}'.")
        self.columns = list(table.columns)
        part = {
            "request_id": self._requests.encode(table["request_id"]),
            "item_id": self._articles.encode(table["item_id"]),
        } | {name: values.parse_scores(table[name]).to_numpy() for name in scores if name in table}
        self._parts.append(pd.DataFrame(part))
        attributes = table.filter(_ATTRIBUTES).assign(item_id=part["item_id"]).drop_duplicates()
        self._attributes.append(self._catalogue.parse(attributes))

    def build(self, ids: pd.Index | None, places: np.ndarray | None) -> pd.DataFrame | None:
        """`places` says where each code of a request lies among the log's `ids`."""
        if not self._parts:
            return None
        if ids is None or places is None:
            raise RecgymError("it has a table of candidates, so it needs a column 'request_id'.")
        ledger, table = self._catalogue.ledger, pd.concat(self._parts, ignore_index=True)
        table["request_id"] = places[table["request_id"]]
        table = ledger.drop(table, table["request_id"] < 0, "candidates of unknown requests")
        articles, article_places = self._articles.sort(table["item_id"].to_numpy())
        attributes = pd.concat(self._attributes).groupby("item_id").agg("min")
        for name, column in attributes.dropna(axis="columns", how="all").items():
            column = column.astype("category") if name == "topic" else column
            table[name] = column.reindex(table["item_id"]).array
        table["item_id"] = article_places[table["item_id"]]
        # Sorted, so that the file's order tells nothing.
        keys = table["request_id"].to_numpy(np.int64) << 32 | table["item_id"].to_numpy()
        rows = np.unique(keys, return_index=True)[1]
        ledger.dropped["repeated candidates"] += len(table) - len(rows)
        table = table.iloc[rows].reset_index(drop=True)
        return table.assign(
            request_id=pd.Categorical.from_codes(table["request_id"], ids),
            item_id=pd.Categorical.from_codes(table["item_id"], articles.astype("str")),
        )
