"""Rows as requests: one time for each, in time order, with each article once."""

import numpy as np
import pandas as pd

from recgym.errors import RecgymError
from recgym.logs.ledger import Columns, Ledger, take

MAX_POSITION = 10_000
MAX_REQUEST_SPAN = np.timedelta64(30, "m")


def align_times(rows: Columns, request_ids: pd.Index, ledger: Ledger) -> None:
    """Check that each request id is one request, and give its rows their earliest time."""
    request, time = rows["request_id"], rows["time"]

    def refuse(is_bad: np.ndarray, fault: str) -> None:
        raise RecgymError(f"request_id '{request_ids[request[is_bad.argmax()]]}' {fault}")

    reader = np.empty(len(request_ids), np.int32)
    reader[request] = rows["user_id"]
    if (is_shared := reader[request] != rows["user_id"]).any():
        refuse(is_shared, "has several readers; expected an id that no other reader has used.")
    starts = np.full(len(request_ids), time.max())
    np.minimum.at(starts.view("i8"), request, time.view("i8"))
    rows["time"] = starts[request]
    is_late = time - rows["time"] > MAX_REQUEST_SPAN
    if is_late.mean() > 0.01:
        refuse(is_late, "should name one request, but its rows lie over 30 minutes apart.")
    moved = (time != rows["time"]) & ~is_late
    ledger.changed["rows were moved to the earliest time of their request"] += int(moved.sum())
    ledger.drop_in_place(rows, is_late, "rows long after their request")


def number_requests(rows: Columns) -> None:
    """Make a request of a reader's rows at one time."""
    take(rows, np.lexsort((rows["user_id"], rows["time"])))
    is_start = (np.diff(rows["time"].view("i8")) != 0) | (np.diff(rows["user_id"]) != 0)
    rows["request_id"] = np.cumsum(np.append(False, is_start), dtype=np.int32)


def check_agents(rows: Columns, ids: dict[str, pd.Index]) -> None:
    agents = np.empty(len(ids["request_id"]), rows["agent"].dtype)
    agents[rows["request_id"]] = rows["agent"]
    if (differs := agents[rows["request_id"]] != rows["agent"]).any():
        row = differs.argmax()
        first, second = ids["agent"][[rows["agent"][row], agents[rows["request_id"][row]]]]
        raise RecgymError(
            f"the request of reader '{ids['user_id'][rows['user_id'][row]]}' at "
            f"{pd.Timestamp(rows['time'][row])} has the agents '{first!s:.60}' and "
            f"'{second!s:.60}'. The column 'agent' names the one policy that served a request."
        )


def arrange(rows: Columns, ledger: Ledger) -> None:
    """Sort by time, request, position and article, so that the file's order tells nothing."""
    starts = np.empty(rows["request_id"].max() + 1, rows["time"].dtype)
    starts[rows["request_id"]] = rows.pop("time")
    turns = np.argsort(np.argsort(starts, kind="stable"))  # (requests,)

    def turn_and(name: str) -> np.ndarray:
        return turns[rows["request_id"]] * (int(rows[name].max()) + 1) + rows[name]

    take(rows, np.argsort(turn_and("item_id")))
    _merge_repeats(rows, ledger)
    if "position" in rows:
        take(rows, np.argsort(turn_and("position"), kind="stable"))
    rows["time"] = starts[rows["request_id"]]


def _merge_repeats(rows: Columns, ledger: Ledger) -> None:
    """An article counts once in a request, at its top position, clicked if any row says so."""
    is_same = (np.diff(rows["request_id"]) == 0) & (np.diff(rows["item_id"]) == 0)
    is_repeat, is_repeated = np.append(False, is_same), np.append(is_same, False)
    key = ["request_id", "item_id"]
    repeats = pd.DataFrame({name: rows[name][is_repeat | is_repeated] for name in rows})
    placing = [name for name in ("position", "propensity") if name in rows]
    repeats["group"] = (~repeats.duplicated(key)).cumsum()
    rules = {name: "first" if name in placing else "max" for name in rows}
    merged = repeats.sort_values(["group", *placing]).groupby("group").agg(rules)
    for name in rows:
        rows[name][is_repeated & ~is_repeat] = merged[name]
    ledger.drop_in_place(rows, is_repeat, "repeats within a request")
