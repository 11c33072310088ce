"""Clicks that were logged apart from what was shown."""

import numpy as np
import pandas as pd

from recgym.errors import RecgymError
from recgym.logs.ledger import Columns, Ledger
from recgym.logs.log import MEASURES
from recgym.logs.requests import MAX_REQUEST_SPAN


def credit_clicks(rows: Columns, clicks: pd.DataFrame, elsewhere: Columns, ledger: Ledger) -> None:
    """Mark the row that each click belongs to. Ids are places, -1 for one that is in no row.

    A click that `has_request` belongs to that request. Any other belongs to the latest showing of
    its article to its reader in the last 30 minutes, which may be one of those `elsewhere`.
    """
    by_request, by_time = clicks[clicks["has_request"]], clicks[~clicks["has_request"]]
    by_request = by_request.assign(key=_pairs(by_request, "request_id"))
    by_request = by_request.merge(_showings(rows, by_request, "request_id"), on="key")
    by_time = by_time.assign(key=_pairs(by_time, "user_id")).dropna(subset="time")
    showings = _showings(rows, by_time, "user_id")
    if elsewhere:
        others = _showings(elsewhere, by_time, "user_id").drop(columns="row")
        showings = pd.concat([others, showings]).sort_values("time", kind="stable")
    window = pd.Timedelta(MAX_REQUEST_SPAN)
    by_time = pd.merge_asof(
        by_time.sort_values("time"), showings, "time", by="key", tolerance=window
    )
    matched = pd.concat([by_request, by_time.dropna(subset="row")]).astype({"row": int})
    if len(clicks) and matched.empty:
        raise RecgymError(
            f"none of the {len(clicks):,} clicks is on an article that was shown. "
            "Check that clicks and impressions use the same ids and time zone."
        )
    clicked = matched.groupby("row")[list(MEASURES)].max()
    ledger.dropped["clicks on articles not shown"] += len(clicks) - len(matched)
    ledger.dropped["repeated clicks"] += len(matched) - len(clicked)
    rows["clicked"][clicked.index] = 1
    for name, measured in clicked.dropna(axis="columns", how="all").items():
        column = rows.setdefault(name, np.full(len(rows["time"]), np.nan, np.float32))
        column[clicked.index] = np.fmax(column[clicked.index], measured)


def _pairs(table: Columns | pd.DataFrame, owner: str) -> np.ndarray:
    """One number for each pair of an article and a request or reader; negative if either is."""
    return np.asarray(table[owner], np.int64) << 32 | np.asarray(table["item_id"])


def _showings(rows: Columns, clicks: pd.DataFrame, owner: str) -> pd.DataFrame:
    """The rows that show a clicked pair."""
    keys = _pairs(rows, owner)
    found = np.flatnonzero(pd.Series(keys, copy=False).isin(clicks["key"]))
    return pd.DataFrame({"key": keys[found], "row": found, "time": rows["time"][found]})
