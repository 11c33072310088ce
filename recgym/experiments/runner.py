"""Run a scenario: every agent under every seed."""

from collections.abc import Callable
from pathlib import Path
from uuid import UUID, uuid4

import joblib
import numpy as np
import pandas as pd

from recgym.agents.base import AgentSettings
from recgym.agents.recipes import class_of
from recgym.errors import RecgymError
from recgym.experiments.output import check_output, write_output
from recgym.experiments.progress import progress_bar
from recgym.experiments.report import Comparison
from recgym.experiments.scenario import ScenarioLike, load_scenario
from recgym.experiments.trial import Outcome, Protocol, run_trial, tabulate
from recgym.logs import LogLike, read_log
from recgym.simulators import Simulator, SimulatorLike, load_simulator

# A worker keeps the first copy of the world that it is sent, with the traffic cached in it.
_world_of_run: dict[UUID, Simulator] = {}


def run(
    scenario: ScenarioLike,
    *,
    out: str | Path | None = None,
    log: "LogLike | None" = None,
    simulator: SimulatorLike = None,
    seeds: int | list[int] | None = None,
    workers: int | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Compare a scenario's agents.

    Args:
        scenario: A built-in name, a YAML file or a mapping.
        out: A folder for `results.csv`, `report.html` and `run.json`. Any that it holds already
            move to its `previous` folder.
        log: Fit a world to this log, and use it in place of the scenario's.
        simulator: Or use this world in its place.
        seeds: A count or a list, in place of the scenario's.
        workers: How many processes; by default one per core. It changes no result.

    Returns:
        One row per `world`, `agent`, `seed` and `metric`, with its `value`.
    """
    checked, agents, folder = load_scenario(scenario, {} if seeds is None else {"seeds": seeds})
    if log is not None and simulator is not None:
        raise RecgymError("Give a log or a simulator, not both.")
    if workers is not None and workers < 1:
        raise RecgymError(f"workers must be at least 1, not {workers}.")
    if out is not None:
        out = Path(out).expanduser()
        check_output(out)
    with progress_bar(progress) as update:
        if log is not None:
            update("Reading the log")
            log = read_log(log)
            from recgym.simulators.fitting import fit  # it brings torch

            world = fit(log, on_stage=update)
        elif simulator is not None:
            world = load_simulator(simulator)
        else:
            world = load_simulator(checked.simulator, folder=folder)
        update("Simulating the background traffic")
        start = checked.open_site(world).start
        outcomes = _run_trials(world, checked, agents, checked.seeds, workers, update)
        results = tabulate(world, outcomes)
        if out is not None:
            update("Writing the report")
            curves = {
                agent.name: np.stack(
                    [outcomes[agent.name, seed].ctr_curve for seed in checked.seeds]
                )
                for agent in agents
            }
            write_output(out, Comparison(checked, agents, world, start, results, curves))
    return results


def _run_trials(
    world: Simulator,
    protocol: Protocol,
    agents: list[AgentSettings],
    seeds: tuple[int, ...],
    workers: int | None,
    update: Callable[..., None],
) -> dict[tuple[str, int], Outcome]:
    # Learners first, so that the short trials fill the gaps at the end.
    slowest_first = sorted(agents, key=lambda agent: not class_of(agent.type).learns)
    trials = [(agent, seed) for agent in slowest_first for seed in seeds]
    parallel = joblib.Parallel(
        min(workers or joblib.cpu_count(), len(trials)),
        return_as="generator_unordered",
        batch_size=1,
        max_nbytes=None,
    )
    run_id, outcomes = uuid4(), {}
    update(f"Running {len(trials)} trials", 0)
    try:
        calls = (joblib.delayed(_run)(run_id, world, protocol, *trial) for trial in trials)
        for key, outcome in parallel(calls):
            outcomes[key] = outcome
            update(f"Running {len(trials)} trials", len(outcomes) / len(trials))
    finally:
        _world_of_run.clear()
    return {(agent.name, seed): outcomes[agent.name, seed] for agent in agents for seed in seeds}


def _run(
    run_id: UUID, world: Simulator, protocol: Protocol, agent: AgentSettings, seed: int
) -> tuple[tuple[str, int], Outcome]:
    if run_id not in _world_of_run:
        _world_of_run.clear()
    world = _world_of_run.setdefault(run_id, world)
    return (agent.name, seed), run_trial(world, protocol, agent, seed)[1]
