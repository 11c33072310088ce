"""Share jobs between workers, any of which may die."""

import os
import threading
import time
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import loky

from recgym.errors import RecgymError
from recgym.experiments.jobs import Failure, Job, Result, Worker, pack
from recgym.experiments.keys import versions
from recgym.experiments.worlds import WorldPlan

ATTEMPTS = 3
_JOIN_SECONDS = 10
ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "MKL", "OPENBLAS", "NUMBA")}
# Where psutil can be imported, loky would take a loaded world for a leak and replace the worker.
_SETTINGS = ONE_THREAD | {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"}
_DIED = "Its worker died each time, perhaps for lack of memory."


class WorkerDied(Exception):
    pass


class Slot(ABC):
    """A way to reach one `Worker`."""

    site_key: object = None
    seed: int | None = None

    @abstractmethod
    def call(self, method: str, *arguments: Any) -> Any:
        """Raises `WorkerDied`."""

    def load(self, world: WorldPlan, threads: int) -> None:
        self.call("load", pack(world), threads)

    def run(self, job: Job, exports: Path | None) -> Result:
        return self.call("run", job, exports)

    def close(self) -> None:  # noqa: B027 (this process has nothing to stop)
        pass


class _ThisProcess(Slot):
    def __init__(self) -> None:
        self._worker = Worker()

    def call(self, method: str, *arguments: Any) -> Any:
        return getattr(self._worker, method)(*arguments)

    def load(self, world: WorldPlan, threads: int) -> None:
        self._worker.load(world, threads)


class Process(Slot):
    def __init__(self) -> None:
        self._pool = loky.ProcessPoolExecutor(
            1, initializer=_end_with_parent, initargs=(os.getpid(),), env=_SETTINGS
        )

    def call(self, method: str, *arguments: Any) -> Any:
        try:
            return self._pool.submit(_call_worker, method, *arguments).result()
        except loky.BrokenProcessPool:
            raise WorkerDied from None

    def close(self) -> None:
        self._pool.shutdown(kill_workers=True)


_worker = cache(Worker)


def _call_worker(method: str, *arguments: Any) -> Any:
    return getattr(_worker(), method)(*arguments)


def _end_with_parent(parent: int) -> None:
    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


class Crew:
    """Does a list of jobs. A thread feeds each worker, and the caller's thread may be one too."""

    def __init__(
        self,
        jobs: Sequence[Job],
        worlds: Mapping[str, WorldPlan],
        exports: Callable[[Job], Path | None],
        on_done: Callable[[Job, Result], object],
    ) -> None:
        self._worlds, self._exports, self._on_done = worlds, exports, on_done
        self._waiting: dict[tuple[object, int | None], deque[Job]] = {}
        for job in jobs:
            self._waiting.setdefault((job.site_key, job.seed), deque()).append(job)
        self._retries: deque[Job] = deque()
        self._deaths: Counter[Job] = Counter()
        self._slots: list[Slot] = []
        self._left, self._is_closed, self._threads = len(jobs), False, 1
        self._error: BaseException | None = None
        self._changed = threading.Condition()

    def work(
        self, open_slot: Callable[[], Slot], others: int, here: bool, threads: int = 1
    ) -> None:
        """With so many `others`, and in this process too if `here`, which saves a copy of torch."""
        self._threads = threads
        feeders = [
            threading.Thread(target=self._feed, args=(open_slot,), daemon=True)
            for _ in range(others)
        ]
        try:
            for feeder in feeders:
                feeder.start()
            if here:
                self._slots.append(slot := _ThisProcess())
                while job := self._take(slot):
                    self._do(slot, job)
            with self._changed:
                self._changed.wait_for(lambda: not self._left or self._error)
            if self._error:
                raise self._error
        finally:
            with self._changed:
                self._is_closed = True
                self._changed.notify_all()
            for opened in list(self._slots):
                opened.close()
            for feeder in filter(threading.Thread.is_alive, feeders):
                feeder.join(_JOIN_SECONDS)  # so that none calls a cluster that has been left

    def _feed(self, open_slot: Callable[[], Slot]) -> None:
        try:
            while slot := self._start(open_slot):
                if not self._serve(slot):
                    return
        except BaseException as error:
            with self._changed:
                self._error = self._error or error
                self._changed.notify_all()

    def _start(self, open_slot: Callable[[], Slot]) -> Slot | None:
        """A worker takes no job until it is ready, which on a busy cluster may be never."""
        for _ in range(ATTEMPTS):
            with self._changed:
                if self._is_closed:
                    return None
                self._slots.append(slot := open_slot())
            try:
                theirs = slot.call("versions")
            except WorkerDied as error:
                cause = str(error)
                continue
            if differences := [name for name in versions() if theirs.get(name) != versions()[name]]:
                raise RecgymError(
                    f"A worker has another version of {', '.join(differences)}, so its results "
                    "could differ. Install the same recgym and libraries on every machine."
                )
            return slot
        raise RecgymError(f"A worker could not be started. {cause}".strip())

    def _serve(self, slot: Slot) -> bool:
        """Whether the worker died."""
        while job := self._take(slot):
            try:
                self._do(slot, job)
            except WorkerDied:
                slot.close()
                with self._changed:
                    self._slots.remove(slot)
                    self._deaths[job] += 1
                    if self._deaths[job] < ATTEMPTS:
                        self._retries.append(job)
                        self._changed.notify_all()
                    else:
                        self._finish(job, Failure(_DIED))
                return True
        return False

    def _take(self, slot: Slot) -> Job | None:
        """One in the draw or the world that the slot holds, or else where the fewest others are."""
        # A job that may have killed a worker is kept out of this process.
        may_retry = not isinstance(slot, _ThisProcess)
        with self._changed:
            if may_retry:
                self._changed.wait_for(lambda: self._waiting or self._retries or self._is_closed)
            if self._is_closed or self._error:
                return None
            if may_retry and self._retries:
                return self._retries.popleft()
            if not self._waiting:
                return None
            key = slot.site_key, slot.seed
            if key not in self._waiting:
                worlds = Counter(other.site_key for other in self._slots)
                draws = Counter((other.site_key, other.seed) for other in self._slots)
                near = [own for own in self._waiting if own[0] == slot.site_key]
                key = min(near or self._waiting, key=lambda own: (worlds[own[0]], draws[own]))
            slot.seed = key[1]
            job = self._waiting[key].popleft()
            if not self._waiting[key]:
                del self._waiting[key]
            return job

    def _do(self, slot: Slot, job: Job) -> None:
        if slot.site_key != job.site_key:
            slot.site_key = job.site_key
            slot.load(self._worlds[job.world_key], self._threads)
        self._finish(job, slot.run(job, self._exports(job)))

    def _finish(self, job: Job, result: Result) -> None:
        with self._changed:
            if not self._is_closed:
                self._on_done(job, result)
                self._left -= 1
                self._changed.notify_all()
