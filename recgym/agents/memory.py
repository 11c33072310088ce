"""Replay memory: the slates that were shown, each linked to the same reader's next request."""

import math
from typing import NamedTuple, Self

import numpy as np

from recgym.agents.base import Info, Observation
from recgym.compiled import kernel
from recgym.features.columns import PER_CANDIDATE, Observations, allocate
from recgym.features.events import Events, offsets_of, rows_of
from recgym.features.replay import Queries, replay

_UNKNOWN = -1


class Requests(NamedTuple):
    shown: Observation  # of only the articles shown, in the order shown
    clicked: np.ndarray  # (batch, slate_size)
    position: np.ndarray  # (batch, slate_size) from 1, or 0 where the log does not say


class ReplayMemory:
    """A ring of the latest `capacity` requests, at about 1 kB each for slates of ten."""

    def __init__(self, capacity: int, slate_size: int) -> None:
        self.shown = allocate(capacity, slate_size)._asdict()
        self.clicked = np.zeros((capacity, slate_size), np.int8)
        self.position = np.zeros((capacity, slate_size), np.int16)
        self.reader, self.time = np.zeros(capacity, np.int64), np.zeros(capacity)
        self.now = -math.inf
        """Nothing later is known."""
        self.has_every_request = True  # a log may leave out those without a click
        self.has_whole_slates = True
        self._following = np.zeros(capacity, np.int64)
        self._latest = np.zeros(0, np.int64)  # (readers,) serial number of their latest request
        self._added = 0

    def __len__(self) -> int:
        return min(self._added, len(self.time))

    @classmethod
    def of_log(cls, log: Events, capacity: int, slate_size: int, rng: np.random.Generator) -> Self:
        """The log's latest requests. A longer slate is cut to a random `slate_size` of its rows."""
        requests = np.arange(len(log.time))[-capacity:]
        rows, sizes = rows_of(log.offsets, requests), log.sizes[requests]
        if sizes.max() > slate_size:
            place = np.arange(len(rows)) - np.repeat(offsets_of(sizes)[:-1], sizes)
            shuffled = np.argsort(np.repeat(requests, sizes) + rng.random(len(rows)) / 2)
            rows, sizes = rows[np.sort(shuffled[place < slate_size])], np.minimum(sizes, slate_size)
        observed, _ = replay(log, Queries(requests, offsets_of(sizes), log.article[rows]))

        memory, is_real = cls(len(requests), slate_size), np.arange(slate_size) < sizes[:, None]
        for key, values in observed._asdict().items():
            memory.shown[key][is_real if key in PER_CANDIDATE else ...] = values
        memory.clicked[is_real], memory.position[is_real] = log.clicked[rows], log.position[rows]
        memory._link(log.reader[requests].astype(np.int64), log.time[requests])
        memory.now, memory.has_every_request = log.time[-1], not log.clicks.all()
        memory.has_whole_slates = bool((log.sizes[requests] == sizes).all())
        return memory

    def add_step(self, observation: Observation, info: Info, rows: np.ndarray | None = None) -> int:
        """Store these rows, or all, of a step of the live site, and return their number."""
        rows = np.arange(info["requests"]) if rows is None else rows
        slots = self._link(info["readers"][rows], info["request_time"][rows])
        source = Observations(*(observation[key] for key in Observations._fields))
        outcome = info["slate"], info["slate_clicks"]
        _store(
            source, *outcome, rows, slots, Observations(**self.shown), self.clicked, self.position
        )
        self.now = info["time"]
        return len(rows)

    def latest(self, requests: int) -> np.ndarray:
        """The slots of so many, oldest first."""
        return np.arange(self._added - min(requests, len(self)), self._added) % len(self.time)

    def settled(self, patience: float) -> np.ndarray:
        """The slots whose reader has been back, or has been away for over `patience` seconds."""
        has_returned = self._following[: len(self)] != _UNKNOWN
        return np.flatnonzero(has_returned | (self.time[: len(self)] < self.now - patience))

    def next_of(self, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The slots of the same readers' next requests, and whether there has been one."""
        following = self._following[slots]
        return following, following != _UNKNOWN

    def fetch(self, slots: np.ndarray) -> Requests:
        shown = {key: values.take(slots, axis=0) for key, values in self.shown.items()}
        return Requests(shown, self.clicked.take(slots, axis=0), self.position.take(slots, axis=0))

    def _link(self, readers: np.ndarray, times: np.ndarray) -> np.ndarray:
        missing = readers.max(initial=0) + 1 - len(self._latest)
        if missing > 0:
            self._latest = np.pad(self._latest, (0, 2 * missing), constant_values=_UNKNOWN)
        slots = np.arange(self._added, self._added + len(readers)) % len(self.time)
        _link(readers, self._added, self._latest, self._following)
        self.reader[slots], self.time[slots] = readers, times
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


@kernel
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for index in range(len(target)):
        target[index] = source[index]


@kernel
def _store(
    source: Observations,
    places: np.ndarray,
    clicks: np.ndarray,
    rows: np.ndarray,
    slots: np.ndarray,
    out: Observations,
    clicked: np.ndarray,
    positions: np.ndarray,
) -> None:
    for index, row in enumerate(rows):
        slot = slots[index]
        _copy(source.reader[row], out.reader[slot])
        _copy(source.context[row], out.context[slot])
        _copy(source.history[row], out.history[slot])
        _copy(source.history_topics[row], out.history_topics[slot])
        _copy(clicks[row], clicked[slot])
        for position in range(clicked.shape[1]):
            place = max(places[row, position], 0)
            out.mask[slot, position] = places[row, position] >= 0
            out.candidates[slot, position] = source.candidates[row, place]
            out.topics[slot, position] = source.topics[row, place]
            _copy(source.article[row, place], out.article[slot, position])
            _copy(source.pair[row, place], out.pair[slot, position])
            positions[slot, position] = position + 1
