"""The record of everything that a read leaves out, changes or assumes."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

Columns = dict[str, np.ndarray]
"""A table as bare arrays, so that each can be replaced, and its memory freed, on its own."""


@dataclass
class Ledger:
    dropped: Counter[str] = field(default_factory=Counter)
    changed: Counter[str] = field(default_factory=Counter)
    assumed: list[str] = field(default_factory=list)

    def drop(self, table: pd.DataFrame, rows: pd.Series, reason: str) -> pd.DataFrame:
        self.dropped[reason] += int(rows.sum())
        return table[~rows] if rows.any() else table

    def drop_in_place(self, table: Columns, rows: np.ndarray, reason: str) -> None:
        self.dropped[reason] += int(rows.sum())
        if rows.any():
            take(table, ~rows)

    def notes(self) -> tuple[str, ...]:
        changes = (f"{count:,} {change}." for change, count in self.changed.items() if count)
        return (*self.assumed, *changes)


def take(table: Columns, rows: Any) -> None:
    for name in table:
        table[name] = table[name][rows]
