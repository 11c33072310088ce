"""An agent's offline score, and its plot against what happens once the agent serves the site."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from recgym.agents.base import Agent, AgentSettings, Observation
from recgym.experiments import statistics
from recgym.experiments.pages import COLOURS, plot
from recgym.ranks import mean_group_auc

if TYPE_CHECKING:
    from matplotlib.axes import Axes

METRIC = "offline_auc"
MEANING = (
    "Mean per-request AUC on the slates that the logged policy showed in the warm-up, each scored "
    "before the agent could learn from it."
)


class OfflineScore:
    def __init__(self, agent: Agent) -> None:
        self._agent, self._requests = agent, 0
        self._rows = [(np.zeros(0, int), np.zeros(0, bool), np.zeros(0))]

    def predict(self, observation: Observation) -> None:
        self._scores = self._agent.score(observation)

    def record(self, info: Mapping[str, Any]) -> None:
        """Add the step that followed the last prediction."""
        rows, positions = np.nonzero(info["slate"][: info["requests"]] >= 0)
        scores = self._scores[rows, info["slate"][rows, positions]]
        self._rows.append(
            (self._requests + rows, info["slate_clicks"][rows, positions] > 0, scores)
        )
        self._requests += info["requests"]

    def metrics(self) -> dict[str, float]:
        return {METRIC: mean_group_auc(*map(np.concatenate, zip(*self._rows, strict=True)))}


def points_of(results: pd.DataFrame) -> pd.DataFrame:
    """Each agent's mean `auc` and `clicks` per reader, the fewest clicks first."""
    metrics = {"auc": METRIC, "clicks": "clicks_per_reader"}
    means = {name: statistics.by_seed(results, metrics[name]).mean() for name in metrics}
    return pd.DataFrame(means).dropna().sort_values("clicks", kind="stable")


def agreement(points: pd.DataFrame) -> float | None:
    """Spearman's correlation of the two, if there are enough different points to give one."""
    if len(points) < 3 or points.nunique().min() < 2:
        return None
    return points["auc"].rank().corr(points["clicks"].rank())


def plot_points(points: pd.DataFrame, agents: list[AgentSettings]) -> str:
    """Names stand in a column, in the order of the clicks, since many points nearly coincide."""
    families = pd.Series({agent.name: _family(agent) for agent in agents})
    colours = {name: COLOURS[index % len(COLOURS)] for index, name in enumerate(families.unique())}

    def draw(axes: "Axes") -> None:
        for family, own in points.groupby(families, sort=False):
            axes.scatter(own["auc"], own["clicks"], 22, colours[family], label=family, zorder=3)
        for place, (name, auc, clicks) in enumerate(points.itertuples()):
            colour = colours[families[name]]
            line = {"arrowstyle": "-", "color": colour, "alpha": 0.3, "lw": 0.6, "relpos": (0, 0.5)}
            axes.annotate(
                name[:30],
                (auc, clicks),
                (1.1, (place + 0.5) / len(points)),
                textcoords="axes fraction",
                arrowprops=line,
                color=colour,
                fontsize=8.5,
                va="center",
            )
        axes.set(xlabel="Offline AUC", ylabel="Simulated clicks per reader")
        axes.legend(loc="upper left", frameon=False)

    return plot(draw, (8, max(3.8, 0.7 + 0.15 * len(points))))


def _family(agent: AgentSettings) -> str:
    if not hasattr(agent, "ranker"):
        return "other"
    from recgym import zoo

    return zoo.find(agent.ranker).family


MEANINGS = {METRIC: MEANING}


def metric_in(results: pd.DataFrame) -> str | None:
    return METRIC if METRIC in set(results["metric"]) else None
