"""How far a fitted world can be trusted: the days after its fit, simulated beside real."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from recgym import storage
from recgym.errors import RecgymError, check_seed
from recgym.experiments.publishing import check_folder, publish
from recgym.experiments.validation.articles import check_articles
from recgym.experiments.validation.clicks import check_clicks
from recgym.experiments.validation.figures import Figure
from recgym.experiments.validation.findings import conclude, state_findings
from recgym.experiments.validation.habits import check_habits
from recgym.experiments.validation.held_out import HELD_OUT_INPUTS, HeldOut
from recgym.experiments.validation.incumbent import check_incumbent
from recgym.experiments.validation.marks import mark
from recgym.experiments.validation.report import render_fidelity
from recgym.features.events import format_time
from recgym.logs import LogLike
from recgym.progress import progress_bar
from recgym.simulators import Simulator, SimulatorLike, load_simulator
from recgym.simulators.saving import is_saved

__all__ = ["check_validation", "validate"]

_FILES = ("fidelity.json", "report.html", "simulated.parquet")
_ERRORS = ("ctr_error", "calibration_error", "volume_error")


def validate(
    simulator: SimulatorLike,
    log: LogLike,
    *,
    out: str | Path | None = None,
    seed: int = 0,
    progress: bool = True,
) -> dict[str, Any]:
    """Simulate up to a week after a world's fit under its logged policy, and compare with the log.

    The findings and marks are kept with the world, and in its folder if it is given as one, so
    that later reports and verdicts heed them.

    Args:
        log: The site's log. It may be just the part after the fit.
        out: A folder for `fidelity.json`, `report.html` and `simulated.parquet`.

    Returns:
        What `fidelity.json` holds. Each figure comes with `_baseline`, `_floor` and the `_limit`
        at which it passes. `checks` marks it `passed`, `failed` or `not measured`, and
        `not_measured` says why it was not.
    """
    rng, world = np.random.default_rng(check_seed(seed)), check_validation(simulator, out)
    with progress_bar(progress) as update:
        update("Simulating the days after the fit")
        days = HeldOut(world, world.read_log(log), rng)
        update("Comparing them with the log")
        figures: dict[str, Figure] = {}
        for check in (check_clicks, check_incumbent, check_habits, check_articles):
            figures |= check(days, rng)
    marks = {name: mark(name, figure) for name, figure in figures.items()}
    world.findings[:] = state_findings(figures, marks, days)
    world.errors.clear()
    world.errors.update(
        {name: float(figures[name].value) for name in _ERRORS if np.isfinite(figures[name].value)}
    )
    world.checks.clear()
    world.checks.update({name: marks[name].word for name in marks})
    fidelity: dict[str, Any] = {
        "recgym": "fidelity",
        "format": storage.format_of("fidelity"),
        "world": world.name,
        "start": format_time(days.window.start),
        "end": format_time(days.window.end),
        "held_out_inputs": HELD_OUT_INPUTS,
        "conclusion": conclude(world),
        "checks": dict(world.checks),
    }
    for name, figure in figures.items():
        fidelity |= figure.to_json(name, marks[name].limit)
    fidelity["not_measured"] = {name: marks[name].lack for name in marks if marks[name].lack}
    fidelity["findings"] = world.verdict
    if out is not None:
        contents = (
            json.dumps(fidelity, indent=1, allow_nan=False).encode(),
            render_fidelity(world, fidelity, figures).encode(),
            days.simulated_log().to_parquet(index=False),
        )
        publish(Path(out).expanduser(), dict(zip(_FILES, contents, strict=True)))
    if isinstance(simulator, str | Path) and is_saved(simulator):
        try:
            world.save(simulator)
        except (RecgymError, OSError) as error:
            fidelity["findings"].append(
                f"These findings could not be saved with the world: {error}"
            )
    return fidelity


def check_validation(simulator: SimulatorLike, out: str | Path | None) -> Simulator:
    """The world, unless it or the output folder is of no use."""
    world = load_simulator(simulator)
    if world.appeal_network is None:
        raise RecgymError(f"'{world.name}' is synthetic, so it has no real days to be checked on.")
    if world.events is None:
        raise RecgymError(
            f"'{world.name}' was saved without its log, which validation needs. Validate the full "
            "world. A copy keeps the findings: load_simulator(FULL).save(COPY, anonymous=True)."
        )
    if out is not None:
        check_folder(Path(out).expanduser(), _FILES)
    return world
