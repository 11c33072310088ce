"""The plain schema: one row per article shown. Other formats are reshaped to it, and end here."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from recgym.errors import RecgymError
from recgym.logs import values
from recgym.logs.log import Log
from recgym.logs.tables import is_nested, plain_header, tidy

REQUIRED = ("user_id", "item_id", "time")
OPTIONAL = ("clicked", "request_id", "position", "propensity", "read_time", "rating")
ATTRIBUTES = ("topic", "published", "title")
MAX_POSITION = 10_000
MAX_REQUEST_SPAN = pd.Timedelta(minutes=30)


@dataclass
class LogBuilder:
    """Checks tables, and keeps count of everything that it drops or assumes on the way."""

    name: str
    timezone: str = "UTC"
    time_format: str | None = None
    dropped: dict[str, int] = field(default_factory=dict)
    assumed: list[str] = field(default_factory=list)
    reads: pd.DataFrame | None = None
    attributes: pd.DataFrame = field(default_factory=pd.DataFrame)
    """Indexed by the text of `item_id`, so that tables match whichever type each gave its ids."""

    def add_articles(self, table: pd.DataFrame, columns: Mapping[str, str]) -> None:
        if plain_header(columns.get("item_id")) not in map(plain_header, table.columns):
            columns = {**columns, "item_id": "item_id"}
        table = tidy(table, columns, ["item_id"]).dropna(how="all")
        _refuse_lists(table)
        table = self._drop(table, table["item_id"].isna(), "articles without item_id")
        table["item_id"] = values.parse_ids(table["item_id"])
        is_repeat = table["item_id"].duplicated()
        self._drop(table, is_repeat, "repeated articles")
        self._keep_attributes(table.dropna(how="all", axis="columns") if len(table) else table)

    def add_impressions(self, table: pd.DataFrame, columns: Mapping[str, str]) -> None:
        table = tidy(table, columns, [*REQUIRED, *(name for name in OPTIONAL if name in columns)])
        _refuse_lists(table)
        table = self._drop(table, table.isna().all(axis="columns"), "empty rows")
        for name in REQUIRED:
            table[name] = values.blank_placeholders(table[name])
            table = self._drop(table, table[name].isna(), f"rows without {name}")
        if table.empty:
            reasons = "".join(f"; {count:,} {reason}" for reason, count in self.dropped.items())
            raise RecgymError(f"the log is empty: it has no usable rows{reasons}.")
        table = table.drop(
            columns=[name for name in table if name != "clicked" and table[name].isna().all()]
        )
        for name in ("user_id", "item_id"):
            table[name] = values.parse_ids(table[name])
        table["time"] = values.parse_times(table["time"], self.timezone, self.time_format)
        self._parse_feedback(table)
        table = self._find_requests(table)
        order = ["time", "request_id", "position", "item_id"]
        table = table.sort_values([name for name in order if name in table], kind="stable")
        self._split_off_attributes(table)
        schema = ["request_id", *REQUIRED, "clicked", *OPTIONAL[2:]]
        self.impressions = self._merge_repeats(table[[name for name in schema if name in table]])

    def build(self) -> Log:
        ids = self.impressions["item_id"].drop_duplicates().sort_values().reset_index(drop=True)
        articles = self.attributes.reindex(ids.astype("str")).reset_index(drop=True)
        unknown = int(articles.isna().all(axis="columns").sum())
        if unknown and len(articles.columns):
            self.assumed.append(f"{unknown:,} of {len(ids):,} articles have no attributes.")
        if "published" not in articles:
            self.assumed.append("No publication times: an article's first showing stands in.")
        articles.insert(0, "item_id", ids)
        return Log(
            self.impressions,
            articles,
            self.reads,
            self.name,
            self.timezone,
            self.dropped,
            tuple(self.assumed),
        )

    def _drop(self, table: pd.DataFrame, rows: pd.Series, reason: str) -> pd.DataFrame:
        if rows.any():
            self.dropped[reason] = self.dropped.get(reason, 0) + int(rows.sum())
        return table[~rows]

    def _parse_feedback(self, table: pd.DataFrame) -> None:
        if "clicked" in table:
            table["clicked"] = values.parse_clicks(table["clicked"])
        else:
            table["clicked"] = np.int8(1)
            self.assumed.append("No 'clicked' column: every row is a click.")
        if "position" in table:
            position = values.parse_numbers(table["position"])
            is_place = position.between(0, MAX_POSITION) & (position % 1 == 0)
            expected = f"a whole number from 0 to {MAX_POSITION}"
            values.refuse_where(~is_place, table["position"], expected)
            if position.min() == 0:
                is_stray = (position == 0) & (10 * (position == 0).sum() < (position == 1).sum())
                values.refuse_where(is_stray, table["position"], "1 or more, like the other rows")
                position += 1
                self.assumed.append("Positions count from 0: each was raised by 1.")
            table["position"] = position.astype("int16")
        if "propensity" in table:
            propensity = values.parse_numbers(table["propensity"])
            is_probability = propensity.between(0, 1, inclusive="right")
            values.refuse_where(~is_probability, table["propensity"], "a number in (0, 1]")
            table["propensity"] = propensity
        for name in table.columns.intersection(["read_time", "rating"]):
            numbers = values.parse_numbers(table[name])
            values.refuse_where(table[name].notna() & ~(numbers >= 0), table[name], "a number")
            table[name] = numbers.where(table["clicked"] == 1).astype("float32")

    def _find_requests(self, table: pd.DataFrame) -> pd.DataFrame:
        if "request_id" not in table:
            table["request_id"] = table.groupby(["time", "user_id"]).ngroup()
            self.assumed.append(
                "No 'request_id' column: a reader's rows at one time are a request."
            )
            return table
        values.refuse_where(table["request_id"].isna(), table["request_id"], "an id in every row")
        table["request_id"] = values.parse_ids(table["request_id"])
        requests = table.groupby("request_id", sort=False)
        is_shared = requests["user_id"].transform("first") != table["user_id"]
        values.refuse_where(is_shared, table["request_id"], "an id that no other reader has used")
        start = requests["time"].transform("min")
        is_late = table["time"] - start > MAX_REQUEST_SPAN
        if is_late.mean() > 0.01:
            expected = "an id for one request, but its rows lie over 30 minutes apart"
            values.refuse_where(is_late, table["request_id"], expected)
        if moved := int(((start != table["time"]) & ~is_late).sum()):
            self.assumed.append(f"{moved:,} rows were moved to the earliest time of their request.")
        return self._drop(table.assign(time=start), is_late, "rows long after their request")

    def _merge_repeats(self, table: pd.DataFrame) -> pd.DataFrame:
        """An article counts once in a request, at its top position, clicked if any row says so."""
        key = ["request_id", "item_id"]
        is_repeat = table.duplicated(key)
        if is_repeat.any():
            table["clicked"] = table.groupby(key)["clicked"].transform("max")
        return self._drop(table, is_repeat, "repeats within a request").reset_index(drop=True)

    def _split_off_attributes(self, table: pd.DataFrame) -> None:
        articles = table.groupby("item_id")
        others = table.columns.drop([*REQUIRED, *OPTIONAL, *ATTRIBUTES], errors="ignore")
        unused = [
            name
            for name in others
            if is_nested(table[name]).any() or articles[name].nunique().max() > 1
        ]
        if unused:
            self.assumed.append(f"Columns not used: {', '.join(unused)}.")
        kept = [*(name for name in ATTRIBUTES if name in table), *others.drop(unused)]
        table, is_first = table.copy(deep=False), ~table["item_id"].duplicated()
        # These two feed features, so only what was there at an article's first showing counts.
        for name in sorted({"topic", "published"} & set(kept)):
            if not table["clicked"].all() and table[name][table["clicked"] == 0].isna().all():
                raise RecgymError(
                    f"column '{name}' is filled only in rows with a click, which would give the "
                    "clicks away. Move it to an article table (--articles)."
                )
            if late := int(articles[name].count().gt(0).sum() - table[name][is_first].count()):
                self.assumed.append(f"{late:,} articles had no {name} when first shown: left out.")
            table[name] = table[name].where(is_first)
        self._keep_attributes(table[["item_id", *kept]])

    def _keep_attributes(self, table: pd.DataFrame) -> None:
        """Keep the first value given for each article."""
        if "published" in table:
            try:
                published = values.parse_times(table["published"], self.timezone)
            except RecgymError:
                published = values.parse_times(table["published"], self.timezone, self.time_format)
            table = table.assign(published=published)
        if "topic" in table:
            table = table.assign(topic=values.parse_ids(table["topic"].dropna()).astype("str"))
        attributes = table.groupby("item_id").first()
        attributes.index = attributes.index.astype("str")
        self.attributes = pd.concat([self.attributes, attributes]).groupby(level=0).first()


def _refuse_lists(table: pd.DataFrame) -> None:
    for name in table.columns.intersection([*REQUIRED, *OPTIONAL, *ATTRIBUTES]):
        values.refuse_where(is_nested(table[name]), table[name], "one value, not a list")
