"""The one builder that every format ends in.

It takes batches of rows with the schema's column names and keeps only compact arrays of them, so a
log's text is never all in memory.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow

from recgym.errors import RecgymError, suggest
from recgym.logs import requests, values
from recgym.logs.candidates import Candidates
from recgym.logs.catalogue import Catalogue
from recgym.logs.clicks import credit_clicks
from recgym.logs.ledger import Columns, Ledger
from recgym.logs.log import ANONYMOUS, IDS, IMPRESSION_COLUMNS, MEASURES, REQUIRED, Log
from recgym.logs.options import SECONDS_PER_UNIT, Description
from recgym.logs.vocabulary import Vocabulary
from recgym.yaml_files import plain_name

_GAP = -1  # an empty cell, in a column of integers
_NAMED = (*IDS, "agent")  # columns whose cells are names


class LogBuilder:
    def __init__(self, options: Description, on_stage: Callable[[str], object]) -> None:
        self.options, self.on_stage = options, on_stage
        self.ledger = Ledger()
        self.catalogue = Catalogue(options, self.ledger)
        self.reads: pd.DataFrame | None = None
        self.mapped: set[str] = set()
        """The names in `options.columns` that a table of articles or clicks has supplied."""
        self._vocabularies = {name: Vocabulary() for name in _NAMED}
        self.candidates = Candidates(self._vocabularies["request_id"], self.catalogue)
        self._columns = (*IMPRESSION_COLUMNS, *options.scores)
        self._impressions: list[Columns] = []
        self._clicks: list[Columns] = []
        self._elsewhere: list[Columns] = []

    def add_impressions(self, table: pd.DataFrame) -> None:
        table = self._name_anonymous(table)
        for name in REQUIRED:
            table = self.ledger.drop(table, table[name].isna(), f"rows without {name}")
        rows = self._parse(table)
        if self._impressions and (odd := rows.keys() ^ self._impressions[0].keys()):
            raise RecgymError(f"only some of the log's files have the column '{min(odd)}'.")
        self._impressions.append(rows)
        if len(attributes := table.drop(columns=list(rows)).columns):
            clicked = rows.get("clicked", 1) == 1
            showings = {"item_id": rows["item_id"], "time": rows["time"], "clicked": clicked}
            self.catalogue.add_rows(table[attributes], pd.DataFrame(showings, table.index))
        done = sum(len(part["time"]) for part in self._impressions)
        self.on_stage(f"Reading the log: {done:,} rows")

    def require_scores(self, headers: Iterable[object]) -> None:
        """Each must be among the log's `headers`, unless the table of candidates had it."""
        for name in self.options.scores:
            if name not in self.candidates.columns and name not in map(plain_name, headers):
                advice = suggest(name, [*headers, *self.candidates.columns])
                raise RecgymError(f"there is no column of scores '{name}'. {advice}")

    def add_clicks(self, table: pd.DataFrame) -> None:
        """Clicks apart from impressions: `item_id`, with `request_id` or `user_id` and `time`."""
        if "clicked" in table:
            is_miss = values.parse_clicks(table["clicked"]) == 0
            table = self.ledger.drop(table, is_miss, "click rows with clicked = 0")
        table = table.reindex(columns=[*IDS, "time", *MEASURES])
        if self.options.anonymous is not None:
            is_lost = self._is_anonymous(table["user_id"]) & table["request_id"].isna()
            values.refuse_where(is_lost, table["request_id"], "one, to place an anonymous click")
        self._clicks.append(self._parse(table))

    def add_showings_elsewhere(self, table: pd.DataFrame) -> None:
        """Rows that a filter left out. Their clicks must not go to a row that it kept."""
        self._elsewhere.append(self._parse(table[list(REQUIRED)].dropna()))

    def build(self, name: str) -> Log:
        self.on_stage("Sorting the log")
        rows = _join(self._impressions)
        for key in ("user_id", "item_id") if rows else ():
            is_missing = np.isin(rows[key], self._vocabularies[key].placeholders())
            self.ledger.drop_in_place(rows, is_missing, f"rows without {key}")
        if not len(rows.get("time", ())):
            counts = "".join(f"; {n:,} {reason}" for reason, n in (+self.ledger.dropped).items())
            raise RecgymError(f"the log is empty: it has no usable rows{counts}.")
        self._settle_gaps(rows)
        self._settle_positions(rows)
        if "request_id" in rows:
            requests.align_times(rows, self._vocabularies["request_id"].words, self.ledger)
        ids, places = {}, {}
        for key in (key for key in _NAMED if key in rows):
            ids[key], places[key] = self._vocabularies.pop(key).sort(rows[key])
            rows[key] = places[key][rows[key]]
        candidates = self.candidates.build(ids.get("request_id"), places.get("request_id"))
        if "request_id" not in rows:
            requests.number_requests(rows)
            ids["request_id"] = pd.RangeIndex(rows["request_id"][-1] + 1)
            self.assume("No 'request_id' column: a reader's rows at one time are a request.")
        if "agent" in rows:
            requests.check_agents(rows, ids)
        pyarrow.default_memory_pool().release_unused()
        requests.arrange(rows, self.ledger)
        if self._clicks:
            self._credit_clicks(rows, places)
        for key in rows.keys() & MEASURES:
            is_unclicked = rows["clicked"] == 0
            change = f"values of '{key}' were left out, as their rows have no click"
            self.ledger.changed[change] += int((rows[key][is_unclicked] > 0).sum())
            rows[key][is_unclicked] = np.nan
        articles = self.catalogue.build(ids["item_id"], places["item_id"])
        labelled = {
            key: _label(rows.pop(key), ids.get(key)) for key in self._columns if key in rows
        }
        return Log(
            pd.DataFrame(labelled, copy=False),
            articles,
            self.reads,
            name,
            self.options.timezone,
            dict(+self.ledger.dropped),
            self.ledger.notes(),
            candidates,
        )

    def assume(self, *notes: str) -> None:
        self.ledger.assumed += notes

    def _is_anonymous(self, user_ids: pd.Series) -> pd.Series:
        spellings = [*(self.options.anonymous or ()), *map(str.lower, values.PLACEHOLDERS), ""]
        return values.as_cells(user_ids).isin(spellings)

    def _name_anonymous(self, table: pd.DataFrame) -> pd.DataFrame:
        if self.options.anonymous is None:
            return table
        is_anonymous = self._is_anonymous(table["user_id"])
        change = "rows are anonymous: each of their requests has a reader id of its own"
        self.ledger.changed[change] += int(is_anonymous.sum())
        if "request_id" in table:
            request = values.as_text(table["request_id"][is_anonymous]).fillna("")
        else:
            times = table["time"][is_anonymous].dropna()
            request = pd.Series(self._parse_column(times).view("i8"), times.index)
        named = ANONYMOUS + request.astype("str")
        return table.assign(user_id=values.as_text(table["user_id"]).mask(is_anonymous, named))

    def _parse(self, table: pd.DataFrame) -> Columns:
        return {name: self._parse_column(table[name]) for name in self._columns if name in table}

    def _parse_column(self, cells: pd.Series) -> np.ndarray:
        name, options = cells.name, self.options
        if name in _NAMED:
            return self._vocabularies[name].encode(cells)
        if name == "time":
            return values.parse_times(cells, options.timezone, options.time_format).to_numpy()
        if name in options.scores:
            return values.parse_scores(cells).to_numpy()
        filled = values.blank_placeholders(cells).dropna()
        if name == "clicked":
            return values.parse_clicks(filled).reindex(cells.index, fill_value=_GAP).to_numpy()
        numbers = _parse_quantities(filled).reindex(cells.index)
        if name == "position":
            return numbers.fillna(_GAP).to_numpy(np.int16)
        if name == "read_time":
            numbers = numbers * SECONDS_PER_UNIT[options.read_time_unit]
        return numbers.to_numpy(np.float32 if name in MEASURES else np.float64)

    def _settle_gaps(self, rows: Columns) -> None:
        """A column with no value at all is no column. Few columns may have only some."""
        for name in [name for name in rows if name not in REQUIRED]:
            column = rows[name]
            is_gap = np.isnan(column) if column.dtype.kind == "f" else column == _GAP
            gaps = int(is_gap.sum())
            if gaps == len(column) and name != "clicked":
                del rows[name]
                self.assume(f"The column '{name}' is empty.")
            elif name == "clicked" and (column == 1).any() and not (column == 0).any():
                column[is_gap] = 0  # as a join with a table of clicks leaves it
                self.ledger.changed["empty cells in 'clicked' were read as 0"] += gaps
            elif gaps and name not in MEASURES:
                reader = self._vocabularies["user_id"].words[rows["user_id"][is_gap.argmax()]]
                raise RecgymError(
                    f"column '{name}' is empty in {gaps:,} of {len(column):,} rows, first for "
                    f"reader '{reader}' at {pd.Timestamp(rows['time'][is_gap.argmax()])}. "
                    "Fill it in, or leave those rows or the column out."
                )
        if "clicked" not in rows:
            rows["clicked"] = np.full(len(rows["time"]), not self._clicks, np.int8)
            if not self._clicks:
                self.assume("No 'clicked' column: every row is a click.")

    def _settle_positions(self, rows: Columns) -> None:
        if "position" in rows and (zeros := (rows["position"] == 0).sum()):
            if 10 * zeros < (rows["position"] == 1).sum():
                raise RecgymError(f"'position' counts from 1, but is 0 in {zeros:,} rows.")
            rows["position"] += 1
            self.assume("Positions count from 0: each was raised by 1.")

    def _credit_clicks(self, rows: Columns, places: dict[str, np.ndarray]) -> None:
        clicks, elsewhere = _join(self._clicks), _join(self._elsewhere)
        clicks["has_request"] = (clicks["request_id"] >= 0) & ("request_id" in places)
        for table in (clicks, elsewhere):
            table |= {key: places[key][table[key]] for key in places.keys() & table.keys()}
        credit_clicks(rows, pd.DataFrame(clicks), elsewhere, self.ledger)


def _parse_quantities(cells: pd.Series) -> pd.Series:
    numbers = values.parse_numbers(cells)
    if cells.name == "position":
        is_valid = numbers.between(0, requests.MAX_POSITION) & (numbers % 1 == 0)
        expected = f"a whole number from 0 to {requests.MAX_POSITION}"
    elif cells.name == "propensity":
        is_valid, expected = numbers.between(0, 1, inclusive="right"), "a number in (0, 1]"
    else:
        is_valid, expected = numbers.between(0, 1e12), "a number from 0"
        values.refuse_thousands(cells)
    values.refuse_where(~is_valid, cells, expected)
    return numbers


def _join(parts: list[Columns]) -> Columns:
    names = list(parts[0]) if parts else []
    return {name: np.concatenate([part.pop(name) for part in parts]) for name in names}


def _label(column: np.ndarray, ids: pd.Index | None) -> Any:
    """Places as ids. Text is categorical, so that each spelling is held once."""
    if ids is None:
        return column
    if ids.dtype.kind == "i":
        return ids.to_numpy()[column]
    return pd.Categorical.from_codes(column, ids)
