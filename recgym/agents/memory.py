"""Replay memory: the slates that were shown, each linked to the same reader's next request."""

from typing import NamedTuple, Self

import numpy as np

from recgym.agents.base import Observation
from recgym.compiled import kernel
from recgym.features.columns import ACTIVENESS_COLUMN, PER_CANDIDATE, Observations, allocate
from recgym.features.events import Events, offsets_of, rows_of
from recgym.features.replay import Queries, replay

_UNKNOWN = -1


class Transitions(NamedTuple):
    """Observations here hold only the articles shown, in the order shown."""

    shown: Observation
    clicked: np.ndarray  # (batch, slate_size)
    position: np.ndarray  # (batch, slate_size) from 1, or 0 where the log does not say
    following: Observation  # meaningless where the reader never returned
    returned: np.ndarray  # (batch,)
    activeness: np.ndarray  # (batch,) at the next request, or 0


class ReplayMemory:
    """A ring of the latest `capacity` requests, at about 1 kB each for slates of ten."""

    def __init__(self, capacity: int, slate_size: int) -> None:
        self._shown = allocate(capacity, slate_size)._asdict()
        self._clicked, self._position = np.zeros((2, capacity, slate_size), np.int16)
        self._time = np.zeros(capacity)
        self._following = np.zeros(capacity, np.int64)
        self._latest = np.zeros(0, np.int64)  # (readers,) serial number of their latest request
        self._added = 0

    @classmethod
    def of_log(cls, log: Events, capacity: int, slate_size: int, rng: np.random.Generator) -> Self:
        """The log's latest requests. A longer slate is cut to a random `slate_size` of its rows."""
        requests = np.arange(len(log.time))[-capacity:]
        rows, sizes = rows_of(log.offsets, requests), log.sizes[requests]
        place = np.arange(len(rows)) - np.repeat(offsets_of(sizes)[:-1], sizes)
        shuffled = np.argsort(np.repeat(requests, sizes) + rng.random(len(rows)) / 2)
        rows, sizes = rows[np.sort(shuffled[place < slate_size])], np.minimum(sizes, slate_size)
        observed, _ = replay(log, Queries(requests, offsets_of(sizes), log.article[rows]))

        memory, is_real = cls(len(requests), slate_size), np.arange(slate_size) < sizes[:, None]
        for key, values in observed._asdict().items():
            memory._shown[key][is_real if key in PER_CANDIDATE else ...] = values
        memory._clicked[is_real], memory._position[is_real] = log.clicked[rows], log.position[rows]
        memory._link(log.reader[requests].astype(np.int64), log.time[requests])
        return memory

    def add(
        self,
        observation: Observation,
        places: np.ndarray,
        clicked: np.ndarray,
        readers: np.ndarray,
        times: np.ndarray,
    ) -> None:
        """Store the first `len(readers)` rows of a batch. `places` is -1 for an empty position."""
        rows = np.arange(len(readers))
        slots, places = self._link(readers, times), places[: len(rows)]
        for key in Observations._fields:
            index = (rows[:, None], places) if key in PER_CANDIDATE else slice(len(rows))
            self._shown[key][slots] = observation[key][index]
        self._shown["mask"][slots] = places >= 0
        self._clicked[slots] = clicked[: len(rows)]
        self._position[slots] = np.arange(1, places.shape[1] + 1)

    def settled(self, given_up_before: float) -> np.ndarray:
        """The slots whose reader has been back, or has been away since before that time."""
        filled = slice(self._added)
        has_returned = self._following[filled] != _UNKNOWN
        return np.flatnonzero(has_returned | (self._time[filled] < given_up_before))

    def fetch(self, slots: np.ndarray) -> Transitions:
        following = self._following[slots]
        returned = following != _UNKNOWN
        after = {key: values.take(following, axis=0) for key, values in self._shown.items()}
        return Transitions(
            {key: values.take(slots, axis=0) for key, values in self._shown.items()},
            self._clicked[slots],
            self._position[slots],
            after,
            returned,
            after["reader"][:, ACTIVENESS_COLUMN] * returned,
        )

    def _link(self, readers: np.ndarray, times: np.ndarray) -> np.ndarray:
        missing = readers.max(initial=0) + 1 - len(self._latest)
        if missing > 0:
            self._latest = np.pad(self._latest, (0, 2 * missing), constant_values=_UNKNOWN)
        slots = (self._added + np.arange(len(readers))) % len(self._time)
        _link(readers, self._added, self._latest, self._following)
        self._time[slots] = times
        self._added += len(readers)
        return slots


@kernel
def _link(readers: np.ndarray, serial: int, latest: np.ndarray, following: np.ndarray) -> None:
    capacity = len(following)
    for reader in readers:
        previous = latest[reader]
        if previous != _UNKNOWN and serial - previous < capacity:
            following[previous % capacity] = serial % capacity
        following[serial % capacity] = _UNKNOWN
        latest[reader] = serial
        serial += 1
