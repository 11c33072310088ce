"""An agent's offline score, and its plot against what happens once the agent serves the site."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from recgym.agents import make_agent
from recgym.agents.base import Agent, AgentSettings, Observation
from recgym.agents.baselines import OracleAgent
from recgym.agents.production import ProductionAgent
from recgym.envs import RecNewsLiveEnv
from recgym.experiments import statistics
from recgym.experiments.logged_requests import (
    HELD_OUT_SHARE,
    Ranking,
    held_out_start,
    one_thread,
    score_in_order,
)
from recgym.experiments.pages import COLOURS, plot
from recgym.features.events import Events, rows_of
from recgym.ranks import mean_group_auc

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_HELD_OUT = 20_000  # requests
_GROUPS = 50  # of readers, between which the sampling of the log is measured
MEANINGS = {
    "offline_auc": (
        "Mean per-request AUC on the held-out end of the world's log. A fresh agent is pre-trained "
        "on the rest, and scores each request before it learns from it."
    ),
    "offline_ctr": "On that log, the share of the agent's top five articles that were clicked.",
    "offline_precision@5": "A logged request's clicks among the agent's top five, divided by five.",
    "offline_dcg": "The DCG of the agent's top five, averaged over the logged requests.",
    "offline_ndcg": (
        "That DCG divided by the best that the request's clicks allow, averaged over requests "
        "with a click."
    ),
    "offline_ils": "ILS of each reader's logged clicks among the agent's top five.",
    "warm_up_auc": (
        "Mean per-request AUC on the slates that the logged policy showed in the warm-up, each "
        "scored before the agent could learn from it."
    ),
}


class Scores(NamedTuple):
    metrics: dict[str, float]
    sampling: dict[str, list[float]]
    """What each group of readers adds to a metric's error. All agents have the same groups."""


def score_held_out(site: RecNewsLiveEnv, settings: AgentSettings, seed: int) -> Scores:
    """A fresh agent's `offline_` metrics on the log before the site's start. Those that read a
    live site have none."""
    agent, rng = make_agent(settings, site, seed=seed), np.random.default_rng([seed, 1])
    log = site.simulator.log_before(site.start)
    if isinstance(agent, OracleAgent | ProductionAgent) or not len(log.time):
        return Scores({}, {})
    first = held_out_start(log, HELD_OUT_SHARE, MAX_HELD_OUT)
    with one_thread(agent):
        agent.pretrain(log.before(log.time[first]))
        scores = score_in_order(agent, log, first, rng)
    return measure_ranking(log.select(np.arange(first, len(log.time))), scores, rng)


def measure_ranking(log: Events, scores: np.ndarray, rng: np.random.Generator) -> Scores:
    """One reader's requests are alike, so it is readers that the log is a sample of."""
    group = np.unique(log.reader, return_inverse=True)[1] % _GROUPS
    sums: dict[str, list[tuple[float, float]]] = {}
    for own in range(group.max() + 1):
        requests = np.flatnonzero(group == own)
        ranking = Ranking(log.select(requests), scores[rows_of(log.offsets, requests)], rng)
        for name, (parts, wholes) in ranking.measures().items():
            sums.setdefault(f"offline_{name}", []).append((parts.sum(), wholes.sum()))
    measured = Scores(dict.fromkeys(sums, math.nan), {})
    for name in sums:
        parts, wholes = np.array(sums[name], float).T
        if total := wholes.sum():
            measured.metrics[name] = value = float(parts.sum() / total)
            measured.sampling[name] = ((parts - value * wholes) / total).tolist()
    return measured


class OfflineScore:
    """The metric `warm_up_auc`, which an oracle has too."""

    def __init__(self, agent: Agent) -> None:
        self._agent, self._requests = agent, 0
        self._rows = [(np.zeros(0, int), np.zeros(0, bool), np.zeros(0))]

    def predict(self, observation: Observation, info: Mapping[str, Any] | None = None) -> None:
        self._scores = self._agent.score(observation, info)

    def record(self, info: Mapping[str, Any]) -> None:
        """Add the step that followed the last prediction."""
        rows, positions = np.nonzero(info["slate"][: info["requests"]] >= 0)
        scores = self._scores[rows, info["slate"][rows, positions]]
        self._rows.append(
            (self._requests + rows, info["slate_clicks"][rows, positions] > 0, scores)
        )
        self._requests += info["requests"]

    def metrics(self) -> dict[str, float]:
        return {"warm_up_auc": mean_group_auc(*map(np.concatenate, zip(*self._rows, strict=True)))}


def metric_in(results: pd.DataFrame) -> str | None:
    """The AUC to plot, if the results have one."""
    names = set(results["metric"])
    return next((name for name in ("offline_auc", "warm_up_auc") if name in names), None)


def points_of(results: pd.DataFrame) -> pd.DataFrame:
    """Each agent's mean `auc` and `clicks` per reader, the fewest clicks first."""
    if (auc := metric_in(results)) is None:
        return pd.DataFrame(columns=["auc", "clicks"])
    metrics = {"auc": auc, "clicks": "clicks_per_reader"}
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
