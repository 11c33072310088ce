"""One run, and the process that does runs."""

import pickle
import traceback
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from recgym.agents import Agent
from recgym.agents.base import AgentSettings
from recgym.errors import RecgymError
from recgym.experiments.agent_files import fingerprint
from recgym.experiments.export import Exporter
from recgym.experiments.keys import key_of, versions
from recgym.experiments.offline import score_held_out
from recgym.experiments.protocol import Protocol
from recgym.experiments.trial import Outcome, Trial
from recgym.experiments.worlds import WorldPlan
from recgym.simulators import Simulator


@dataclass(frozen=True, eq=False)
class Job:
    world_key: str
    protocol: Protocol
    agents: tuple[AgentSettings, ...]
    """Several share one site."""
    seed: int
    formats: tuple[str, ...] = ()
    """Those in which its log is exported."""

    @cached_property
    def key(self) -> str:
        protocol = self.protocol.with_threads(None)
        agents = self.agents, self.fingerprints
        return key_of(versions(), self.world_key, protocol, agents, self.seed, self.formats)

    @cached_property
    def fingerprints(self) -> list[str]:
        return [fingerprint(agent) for agent in self.agents]

    def is_outdated(self) -> bool:
        """Whether an agent's files have changed since the key was made."""
        return self.fingerprints != [fingerprint(agent) for agent in self.agents]

    @property
    def site_key(self) -> tuple[str, float]:
        """Jobs with the same one can share a built world, and under one seed its draw too."""
        protocol = self.protocol
        return key_of(self.world_key, protocol.env.start), protocol.warm_up + protocol.duration


class Failure(NamedTuple):
    message: str
    details: str = ""
    culprit: int | None = None
    """Which of the job's agents failed, if that is known."""


Result = list[Outcome] | Failure


class Worker:
    """Holds one world at a time, so that its memory does not grow with the number of runs."""

    def __init__(self) -> None:
        self._world: Simulator | Failure | None = None
        self._threads = 1

    def versions(self) -> dict[str, str]:
        return versions()

    def load(self, plan: WorldPlan | bytes, threads: int) -> None:
        """`threads` are for the site's kernels, where they change no result."""
        self._world, self._threads = None, threads
        try:
            with threadpool_limits(1):
                self._world = (pickle.loads(plan) if isinstance(plan, bytes) else plan).build()
        except Exception as error:
            self._world = _describe(error, ())

    def run(self, job: Job, exports: Path | None) -> Result:
        assert self._world is not None
        if isinstance(self._world, Failure):
            return self._world
        try:
            # One thread also makes sums run in one order, whatever the machine.
            with threadpool_limits(1):
                return _carry_out(job, self._world, exports, self._threads)
        except (Exception, SystemExit) as error:
            return _describe(error, job.agents)


def _carry_out(job: Job, world: Simulator, exports: Path | None, threads: int) -> list[Outcome]:
    protocol = job.protocol.with_threads(job.protocol.env.threads or threads)
    trial, notes = Trial.begin(world, protocol, job.agents, job.seed), []
    if job.formats and exports:
        trial.watchers.append(exporter := Exporter(trial, exports, job.formats))
        trial.run()
        notes = exporter.close()
    else:
        trial.run()
    outcomes = [replace(trial.outcome(lot), notes=notes) for lot in range(len(job.agents))]
    if protocol.offline:
        for outcome, agent in zip(outcomes, job.agents, strict=True):
            metrics, sampling = score_held_out(trial.site, agent, job.seed)
            outcome.metrics.update(metrics)
            outcome.sampling.update(sampling)
    return outcomes


def pack(plan: WorldPlan) -> bytes:
    """For another process. Only a refit needs the log."""
    return pickle.dumps(plan if plan.refit else replace(plan, log=None))


def _describe(error: BaseException, agents: tuple[AgentSettings, ...]) -> Failure:
    actors = (frame.f_locals.get("self") for frame, _ in traceback.walk_tb(error.__traceback__))
    failed = [own.settings for own in actors if isinstance(own, Agent) and hasattr(own, "settings")]
    lots = [lot for lot, agent in enumerate(agents) if any(agent is own for own in failed)] or [
        lot for lot, agent in enumerate(agents) if any(agent.name == own.name for own in failed)
    ]
    culprit = lots[0] if len(lots) == 1 else None
    if isinstance(error, RecgymError):
        return Failure(str(error), "", culprit)
    details = "".join(traceback.format_exception(error))
    return Failure(f"{type(error).__name__}: {error}", details, culprit)
