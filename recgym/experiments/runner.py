"""Run a scenario, and keep each run as it finishes."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import loky
import pandas as pd

from recgym.errors import RecgymError, import_extra
from recgym.experiments.cluster import Actor, connect
from recgym.experiments.export import check_formats, check_size
from recgym.experiments.jobs import Failure, Job, Result
from recgym.experiments.keys import key_of, versions
from recgym.experiments.output import check_output, write_output
from recgym.experiments.parallel import Crew, Process
from recgym.experiments.plan import Case, Plan, make_plan
from recgym.experiments.refits import check_on_last_days
from recgym.experiments.scenario import ScenarioLike
from recgym.experiments.store import Store
from recgym.experiments.study import RunsFailed, Study, conduct
from recgym.experiments.verdict import Judge, Verdict
from recgym.experiments.worlds import WorldPlan
from recgym.logs import Log, LogLike, read_log
from recgym.progress import progress_bar
from recgym.simulators import Simulator, SimulatorLike


def run(
    scenario: ScenarioLike,
    *,
    out: str | Path | None = None,
    log: "LogLike | None" = None,
    simulator: SimulatorLike = None,
    seeds: int | list[int] | None = None,
    workers: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    export: str | Sequence[str] = (),
    ray: str | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Compare a scenario's agents.

    Args:
        scenario: A built-in name, a YAML file or a mapping.
        out: A folder for `results.csv`, `report.html` and the rest. Runs that finished there before
            are not done again, and different earlier results move to its `previous` folder.
        log: Fit a world to this log, and use it in place of the scenario's.
        simulator: Or use this world in its place.
        seeds: A count or a list, in place of the scenario's.
        workers: How many processes, in place of the scenario's. It changes no result.
        overrides: Other settings by path, such as `{"env.readers": 500}`.
        export: Also write each run's log to `out`: as `log` (the plain schema), `minari` or both.
        ray: Do the runs on the Ray cluster at this address, or start one if it is `local`.

    Returns:
        One row per `world`, `agent`, `seed` and `metric`, with its `value`. With a `decision`, its
        `attrs["verdict"]` has the verdict as `run.json` does.

    Raises:
        RunsFailed: After all else is done, if any run failed. Its `results` has the other runs'.
    """
    with progress_bar(progress) as update:
        runner = Runner(out, export, ray, update)
        reader = None if log is None else partial(read_log, log)
        plan = runner.plan(scenario, overrides or {}, reader, simulator, seeds, workers)
        study, verdict = runner.carry_out(plan)
    if verdict:
        study.results.attrs["verdict"] = verdict.summary()
    if study.failures:
        error = RunsFailed("\n".join(study.describe_failures()))
        error.results = study.results
        raise error
    return study.results


class Runner:
    def __init__(
        self,
        out: str | Path | None,
        export: str | Sequence[str],
        ray: str | None,
        update: Callable[..., None],
    ) -> None:
        self._out = None if out is None else Path(out).expanduser()
        self._formats = tuple(sorted({export} if isinstance(export, str) else set(export)))
        self._ray, self._update, self._store = ray, update, Store(self._out)
        self._done = self._total = self.reused = 0
        self._cluster_cores: int | None = None
        check_formats(self._formats)
        if self._out is not None:
            check_output(self._out)
        if ray is not None:
            import_extra("ray", "ray")

    def plan(
        self,
        scenario: ScenarioLike,
        overrides: Mapping[str, Any],
        read_log: Callable[[], Log] | None = None,
        simulator: SimulatorLike = None,
        seeds: int | list[int] | None = None,
        workers: int | None = None,
    ) -> Plan:
        if read_log is not None and simulator is not None:
            raise RecgymError("Give a log or a simulator, not both.")
        given = {"simulator": simulator, "seeds": seeds, "workers": workers}
        overrides = dict(overrides) | {key: own for key, own in given.items() if own is not None}
        plan = make_plan(scenario, overrides, read_log, self._update)
        for case in plan.cases:
            check_size(self._formats, case.protocol.env, case.protocol.duration)
        return plan

    def carry_out(self, plan: Plan) -> tuple[Study, Verdict | None]:
        decision, self._total = plan.scenario.decision, sum(plan.count_runs().values())
        if self._formats and self._out is None:
            raise RecgymError("An export needs a folder: give out.")
        if decision:
            checks: dict[str, Any] = {}
            plan = replace(plan, cases=[self._validate(case, checks) for case in plan.cases])
        with ExitStack() as stack:
            study = conduct(plan, partial(self._do, stack, plan.scenario.workers), self._formats)
        verdict = Judge(study, decision).decide() if decision else None
        if self._out is not None:
            self._update("Writing the report")
            write_output(self._out, study, verdict, self._store)
        return study, verdict

    def _validate(self, case: Case, checks: dict[str, Any]) -> Case:
        """Measure a fitted world's error, unless `recgym validate` has."""
        world, log, titles = case.world.base, case.world.log, case.world.titles
        if case.grounds.checks or log is None or not isinstance(world, Simulator):
            return case
        key = key_of(versions(), "validation", case.world.base_key)
        if not (check := checks.get(key) or self._store.read(key)):
            self._update("Checking the world against the last days of its log")
            self._store.write(key, check := check_on_last_days(world, log, titles))
        checks[key] = check
        verdict = replace(world, findings=check["findings"]).verdict
        grounds = replace(case.grounds, checks=check["checks"], errors=check["errors"])
        return replace(case, grounds=grounds, verdict=verdict)

    def _do(
        self,
        stack: ExitStack,
        workers: int | None,
        jobs: Sequence[Job],
        worlds: Mapping[str, WorldPlan],
    ) -> dict[str, Result]:
        results: dict[str, Result] = {}
        distinct = {job.key: job for job in jobs}
        for key, job in distinct.items():
            if found := self._store.find(job):
                results[key] = found
        pending = [job for key, job in distinct.items() if key not in results]
        self.reused += len(results)
        self._advance(len(jobs) - len(pending))
        if not pending:
            return results

        def keep(job: Job, result: Result) -> None:
            if job.is_outdated():
                result = Failure("Its files were changed during the run.")
            if isinstance(result, Failure):
                self._store.discard_draft(job)
            else:
                self._store.keep(job, result)
            results[job.key] = result
            self._advance(1)

        crew = Crew(pending, worlds, self._store.new_draft, keep)
        if self._ray is not None:
            if self._cluster_cores is None:
                cluster = connect(self._ray, workers or loky.cpu_count())
                self._cluster_cores = stack.enter_context(cluster)
            crew.work(Actor, min(workers or self._cluster_cores, len(pending)), here=False)
            return results
        # Unless the workers were counted out, cores beyond the runs go to the sites' kernels.
        threads = 1 if workers else max(1, loky.cpu_count() // len(pending))
        workers = workers or loky.cpu_count()
        # Users' own code might crash its process, so it runs in this one only if asked to.
        here = workers == 1 or not any(any(job.fingerprints) for job in pending)
        crew.work(Process, min(workers, len(pending)) - here, here, threads)
        return results

    def _advance(self, runs: int) -> None:
        self._done += runs
        self._total = max(self._total, self._done)
        self._update(f"{self._done:,} of {self._total:,} runs", self._done / self._total)
