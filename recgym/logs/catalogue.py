"""What is known of each article, from article tables and from the log's own rows."""

import numpy as np
import pandas as pd

from recgym.errors import RecgymError
from recgym.logs import values
from recgym.logs.ledger import Ledger
from recgym.logs.log import ATTRIBUTES
from recgym.logs.options import Description
from recgym.logs.tables import is_nested


class Catalogue:
    def __init__(self, options: Description, ledger: Ledger) -> None:
        self.options, self.ledger = options, ledger
        self.tables: list[pd.DataFrame] = []
        self.sightings: dict[str, pd.DataFrame] = {}
        """For each column of the log: when each article was first shown with each value."""
        self.unused: list[str] = []

    def add_table(self, table: pd.DataFrame) -> None:
        table = self.ledger.drop(table, table["item_id"].isna(), "articles without item_id")
        self.tables.append(self.parse(table).assign(item_id=values.as_text(table["item_id"])))

    def add_rows(self, attributes: pd.DataFrame, showings: pd.DataFrame) -> None:
        """`showings` has each row's `item_id` as a code, its `time`, and if it was `clicked`."""
        for name, cells in self.parse(
            attributes.drop(columns=self.unused, errors="ignore")
        ).items():
            if not is_nested(cells).any():
                seen = pd.concat([self.sightings.pop(name, None), showings.assign(value=cells)])
                seen = seen.groupby(["item_id", "value"], dropna=False, sort=False).min()
                seen = seen.reset_index()
                if name in ATTRIBUTES or seen.dropna(subset="value")["item_id"].is_unique:
                    self.sightings[name] = seen
                    continue
            self.sightings.pop(name, None)
            self.unused.append(name)

    def build(self, ids: pd.Index, places: np.ndarray) -> pd.DataFrame:
        """One row for each of `ids`. `places` says where each code lies among them."""
        articles = pd.DataFrame(index=range(len(ids)))
        if self.tables:
            table = pd.concat(self.tables, ignore_index=True)
            self.ledger.dropped["repeated articles"] += int(table["item_id"].duplicated().sum())
            place = ids.astype("str").get_indexer(table.pop("item_id"))
            self.ledger.dropped["articles never shown"] += int((place < 0).sum())
            table = table.dropna(axis="columns", how="all")[place >= 0]
            articles = table.groupby(place[place >= 0]).first().reindex(articles.index)
        for name, seen in self.sightings.items():
            if seen["value"].notna().any():
                first = self._first_values(name, seen.assign(item_id=places[seen["item_id"]]))
                first = first.reindex(articles.index)
                articles[name] = articles[name].combine_first(first) if name in articles else first
        notes = self.ledger.assumed
        if self.unused:
            notes.append(f"Columns not used: {', '.join(self.unused)}.")
        if len(articles.columns) and (unknown := articles.isna().all(axis="columns").sum()):
            notes.append(f"{unknown:,} of {len(ids):,} articles have no attributes.")
        if "published" not in articles:
            notes.append("No publication times: an article's first showing stands in.")
        articles.insert(0, "item_id", ids)
        return articles

    def _first_values(self, name: str, seen: pd.DataFrame) -> pd.Series:
        known = seen = seen[seen["item_id"] >= 0]
        # These feed features, so only what was there at an article's first showing counts.
        if name in ATTRIBUTES:
            if not seen["clicked"].all() and seen["value"][~seen["clicked"]].isna().all():
                raise RecgymError(
                    f"column '{name}' is filled only in rows with a click, which would give the "
                    "clicks away. Move it to an article table (--articles)."
                )
            known = seen[seen["time"] == seen.groupby("item_id")["time"].transform("min")]
        known = known.dropna(subset="value").sort_values(
            "value", key=lambda cells: cells.astype(str)
        )
        known = known.drop_duplicates("item_id")
        change = f"values of '{name}' were left out, as not the one at the article's first showing"
        self.ledger.changed[change] += int(seen["value"].count()) - len(known)
        return known.set_index("item_id")["value"]

    def parse(self, table: pd.DataFrame) -> pd.DataFrame:
        table = table.copy(deep=False)
        if "published" in table:
            published, timezone = table["published"], self.options.timezone
            try:
                table["published"] = values.parse_times(
                    published, timezone, self.options.time_format
                )
            except RecgymError:  # `time_format` may be meant for `time` alone
                if not self.options.time_format:
                    raise
                table["published"] = values.parse_times(published, timezone)
        if "topic" in table:
            table["topic"] = values.as_text(table["topic"])
        return table
