"""Adding later ticks to a timeline."""

from dataclasses import replace

import numpy as np

from recgym.errors import RecgymError
from recgym.features.columns import MAX_ARTICLE_INDEX
from recgym.features.events import offsets_of, rows_of
from recgym.features.readers import PROFILE
from recgym.simulators.news import ARTICLE_COLUMNS, ROW_COLUMNS, Timeline, arrange

MEMORY_SLOTS = PROFILE["memory"].shape[0]
Rows = dict[str, np.ndarray]
"""Columns of one length: `tick` and `ROW_COLUMNS`, or else `ARTICLE_COLUMNS`."""


def rows_in(timeline: Timeline) -> Rows:
    return {"tick": timeline.ticks} | {name: getattr(timeline, name) for name in ROW_COLUMNS}


def take(rows: Rows, index: np.ndarray | slice) -> Rows:
    return {name: column[index] for name, column in rows.items()}


def join(parts: list[Rows]) -> Rows:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


class Sequel:
    """Collects whole lives, so that where it is cut changes nothing before the cut.

    A column that is left out holds zeros.
    """

    def __init__(self, timeline: Timeline) -> None:
        self._timeline, self._articles = timeline, len(timeline.born)
        self._catalogues = [{name: getattr(timeline, name) for name in ARTICLE_COLUMNS}]
        self._lives: list[Rows] = []

    def carry_on(self, rows: Rows, rng: np.random.Generator) -> None:
        """Add later rows of articles that have their indices."""
        size = len(rows["tick"])
        own = {"tick": rows["tick"], "luck": rng.random(size)}
        self._lives.append(own | self._complete(rows, ROW_COLUMNS, size))

    def publish(self, catalogue: Rows, rows: Rows, rng: np.random.Generator) -> None:
        """Add new articles. In `rows`, an `article` is a place in `catalogue`."""
        self.carry_on(rows | {"article": rows["article"] + self._articles}, rng)
        self._list(catalogue, len(catalogue["born"]))

    def skip(self, indices: int) -> None:
        self._list({}, indices)

    def until(self, end_tick: int) -> Timeline:
        timeline = self._timeline
        later = join([take(part, part["tick"] < end_tick) for part in self._lives])
        if len(later["tick"]):
            later = take(later, arrange(later["tick"], later["exposure"], later["luck"]))
        ticks = later["tick"] - timeline.end_tick
        added = np.bincount(ticks, minlength=end_tick - timeline.end_tick)
        sizes = np.append(np.diff(timeline.offsets), added)
        columns = {name: np.append(getattr(timeline, name), later[name]) for name in ROW_COLUMNS}
        if not added.all():  # while nothing is live, the last pool stands
            standing = np.maximum.accumulate(np.where(sizes > 0, np.arange(len(sizes)), 0))
            columns, sizes = take(columns, rows_of(offsets_of(sizes), standing)), sizes[standing]
        changes: dict = columns | join(self._catalogues)
        return replace(timeline, offsets=offsets_of(sizes), **changes)

    def _list(self, catalogue: Rows, size: int) -> None:
        self._catalogues.append(self._complete(catalogue, ARTICLE_COLUMNS, size))
        self._articles += size
        if self._articles > MAX_ARTICLE_INDEX:
            raise RecgymError(f"So long a run would need over {MAX_ARTICLE_INDEX:,} articles.")

    def _complete(self, columns: Rows, names: tuple[str, ...], size: int) -> Rows:
        kinds = {name: getattr(self._timeline, name).dtype for name in names}
        return {
            name: columns[name].astype(kind, copy=False)
            if name in columns
            else np.zeros(size, kind)
            for name, kind in kinds.items()
        }
