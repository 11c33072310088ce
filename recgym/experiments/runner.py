"""Run a scenario: every agent under every seed."""

from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from recgym.agents.recipes import class_of
from recgym.errors import RecgymError
from recgym.experiments.output import check_output, write_output
from recgym.experiments.parallel import run_trials
from recgym.experiments.report import Comparison
from recgym.experiments.scenario import ScenarioLike, load_scenario
from recgym.experiments.trial import tabulate
from recgym.logs import LogLike, read_log
from recgym.progress import progress_bar
from recgym.simulators import SimulatorLike, load_simulator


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
        workers: How many processes, in place of the scenario's. It changes no result.

    Returns:
        One row per `world`, `agent`, `seed` and `metric`, with its `value`.
    """
    given = {"seeds": seeds, "workers": workers}
    overrides = {key: value for key, value in given.items() if value is not None}
    checked, agents = load_scenario(scenario, overrides)
    if log is not None and simulator is not None:
        raise RecgymError("Give a log or a simulator, not both.")
    if out is not None:
        out = Path(out).expanduser()
        check_output(out)
    with progress_bar(progress) as update:
        if log is not None:
            update("Reading the log")
            log = read_log(log)
            from recgym.simulators.fitting import fit  # it brings torch

            world = fit(log, on_stage=update)
        else:
            world = load_simulator(checked.simulator if simulator is None else simulator)
        update("Simulating the background traffic")
        start = checked.open_site(world).start
        # Learners first, so that the short trials fill the gaps at the end.
        slowest_first = sorted(agents, key=lambda agent: not class_of(agent.type).learns)
        trials = list(product(slowest_first, checked.seeds))
        report = partial(update, f"Running {len(trials)} trials")
        report(0)
        outcomes = run_trials(world, checked, trials, checked.workers, report)
        names = [agent.name for agent in agents]
        outcomes = {key: outcomes[key] for key in product(names, checked.seeds)}
        results = tabulate({(world.name, *key): outcomes[key] for key in outcomes})
        if out is not None:
            update("Writing the report")
            curves = {
                agent.name: np.stack(
                    [outcomes[agent.name, seed].curves["ctr"] for seed in checked.seeds]
                )
                for agent in agents
            }
            write_output(out, Comparison(checked, agents, world, start, results, curves))
    return results
