"""One self-contained HTML page about a run."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import yaml

from recgym.agents.base import AgentSettings
from recgym.config import DAY, HOUR
from recgym.experiments import offline, statistics
from recgym.experiments.metrics import METRICS
from recgym.experiments.pages import COLOURS, plot, render_page
from recgym.experiments.scenario import Scenario
from recgym.features.events import format_time
from recgym.simulators import Simulator

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_CURVES = 7
_DASHES = ("-", "--", ":", "-.")


@dataclass(frozen=True)
class Comparison:
    scenario: Scenario
    agents: list[AgentSettings]
    world: Simulator
    start: float
    results: pd.DataFrame
    curves: dict[str, np.ndarray]  # by agent, (seeds, points) CTR

    def resolved_scenario(self) -> dict[str, Any]:
        return self.scenario.model_dump(mode="json", exclude={"simulator", "agents", "workers"}) | {
            "simulator": self.world.name,
            "agents": [agent.model_dump(mode="json") for agent in self.agents],
        }


def render_report(comparison: Comparison) -> str:
    scenario, world, results = comparison.scenario, comparison.world, comparison.results
    baseline = comparison.agents[0].name
    curves = {name: comparison.curves[name] for name in _plotted(results)}
    gains = {name: curve - comparison.curves[baseline] for name, curve in curves.items()}
    points = offline.points_of(results) if scenario.offline else pd.DataFrame()
    return render_page(
        "report.html.jinja",
        scenario=scenario,
        world=world,
        start=format_time(comparison.start, "m"),
        runs_past_timeline=comparison.start + scenario.warm_up + scenario.duration > world.end,
        findings=[
            statistics.describe_step(step, "ctr") for step in statistics.ladder(results, "ctr")
        ],
        oracles=[agent.name for agent in comparison.agents if agent.type == "oracle"],
        table=statistics.summary_table(results),
        metrics={name: METRICS[name].meaning for name in METRICS}
        | ({offline.METRIC: offline.MEANING} if scenario.offline else {}),
        offline_plot=len(points) > 1 and offline.plot_points(points, comparison.agents),
        agreement=offline.agreement(points),
        plotted=len(curves),
        baseline=baseline,
        ctr_plot=_plot_curves(curves, scenario, "CTR (%)"),
        gain_plot=len(gains) > 1 and _plot_curves(gains, scenario, "CTR gain (percentage points)"),
        settings=yaml.safe_dump(
            comparison.resolved_scenario(), sort_keys=False, allow_unicode=True
        ),
    )


def _plotted(results: pd.DataFrame) -> list[str]:
    """Every agent or, of too many to tell apart, a few from the best to the worst."""
    ctr = statistics.by_seed(results, "ctr").mean()
    places = np.linspace(0, len(ctr) - 1, _MAX_CURVES).round().astype(int)
    return [name for name in ctr.index if name in ctr.sort_values().index[places]]


def _plot_curves(curves: dict[str, np.ndarray], scenario: Scenario, label: str) -> str:
    def draw(axes: "Axes") -> None:
        lines = [_draw(axes, curve, scenario, index) for index, curve in enumerate(curves.values())]
        axes.set_ylabel(label)
        axes.figure.legend(lines, list(curves), loc="outside upper center", ncols=4, frameon=False)

    return plot(draw, (7, 3.8))


def _draw(axes: "Axes", curve: np.ndarray, scenario: Scenario, index: int) -> Any:
    unit, name = (DAY, "Days") if scenario.duration >= 2 * DAY else (HOUR, "Hours")
    edges = np.minimum(np.arange(curve.shape[1] + 1) * scenario.curve_interval, scenario.duration)
    middles = (edges[:-1] + edges[1:]) / 2 / unit
    mean, margin = 100 * np.array([statistics.estimate(point) for point in curve.T]).T
    dashes, colour = divmod(index, len(COLOURS))
    axes.set(xlabel=f"{name} since the agents took over", xlim=(0, edges[-1] / unit))
    axes.fill_between(
        middles, mean - margin, mean + margin, color=COLOURS[colour], alpha=0.18, lw=0
    )
    return axes.plot(middles, mean, _DASHES[dashes % 4], color=COLOURS[colour], marker=".")[0]
