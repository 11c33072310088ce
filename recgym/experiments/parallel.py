"""Share trials between this process and its workers."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeAlias

import loky

from recgym.agents.base import AgentSettings
from recgym.errors import RecgymError
from recgym.experiments.protocol import Protocol
from recgym.experiments.trial import Outcome, run_trial
from recgym.simulators import Simulator

Trial: TypeAlias = tuple[AgentSettings, int]
_worker_world: list[Simulator] = []  # in a worker, the world and the traffic cached in it


def run_trials(
    world: Simulator,
    protocol: Protocol,
    trials: Sequence[Trial],
    processes: int | None,
    on_progress: Callable[[float], object],
) -> dict[tuple[str, int], Outcome]:
    """Outcomes by agent and seed. This process takes trials too, which saves a copy of torch."""
    queue, outcomes = deque(trials), {}
    workers = min(processes or loky.cpu_count(), len(trials)) - 1

    def work(run: Callable[[Trial], Outcome]) -> None:
        try:
            while trial := _pop(queue):
                outcomes[trial[0].name, trial[1]] = run(trial)
                on_progress(len(outcomes) / len(trials))
        finally:
            queue.clear()  # after a failure, nobody starts another

    def run_here(trial: Trial) -> Outcome:
        return run_trial(world, protocol, *trial)[1]

    def run_in_worker(trial: Trial) -> Outcome:
        try:
            return pool.submit(_run_in_worker, protocol, trial).result()
        except loky.BrokenProcessPool:
            raise RecgymError("A worker died, perhaps for lack of memory: try fewer.") from None

    if not workers:
        work(run_here)
        return outcomes
    pool = loky.ProcessPoolExecutor(workers, initializer=_receive_world, initargs=(world,))
    with ThreadPoolExecutor(workers) as threads:
        try:
            feeders = [threads.submit(work, run_in_worker) for _ in range(workers)]
            work(run_here)
            for feeder in feeders:
                feeder.result()
        finally:
            pool.shutdown(kill_workers=True)
    return outcomes


def _pop(queue: deque[Trial]) -> Trial | None:
    try:
        return queue.popleft()
    except IndexError:
        return None


def _receive_world(world: Simulator) -> None:
    _worker_world.append(world)


def _run_in_worker(protocol: Protocol, trial: Trial) -> Outcome:
    return run_trial(_worker_world[0], protocol, *trial)[1]
