"""`recgym.estimate`: choose the method that a log allows, and apply it to each policy."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import Field

from recgym.agents import AgentLike
from recgym.config import Config
from recgym.errors import RecgymError
from recgym.experiments.estimates.agents import LoggedSite
from recgym.experiments.estimates.choices import find_obstacle
from recgym.experiments.estimates.judge import THE_LOG, Judge
from recgym.experiments.logged_requests import HELD_OUT_SHARE, held_out_start
from recgym.features.events import format_time
from recgym.logs import Log, LogLike, read_log
from recgym.simulators import SimulatorLike, load_simulator
from recgym.simulators.parameters import MAX_SLATE_SIZE

_BASELINES = ("random", "trending")
_MAX_RANKED = 200_000  # requests
_COLUMNS = ("policy", "measure", "value", "low", "high", "effective_size")


@dataclass(frozen=True)
class Estimates:
    method: str
    """`propensities` or `ranking`."""
    requests: int
    """How many were judged."""
    table: pd.DataFrame
    """A row for each `policy` and `measure`: its `value`, the `low` and `high` ends of its 95%
    interval, and its `effective_size`. The first three are NaN where the log cannot tell."""
    notes: list[str]
    """What the figures mean, and why any are missing."""


class _Request(Config):
    top: int = Field(ge=1, le=MAX_SLATE_SIZE)
    held_out: float | None = Field(gt=0, le=1)
    seed: int = Field(ge=0)


def estimate(
    log: LogLike,
    agents: Sequence[AgentLike] = (),
    *,
    scores: Sequence[str] = (),
    simulator: SimulatorLike = None,
    top: int = 1,
    held_out: float | None = None,
    ranking: bool = False,
    seed: int = 0,
) -> Estimates:
    """Compare policies on a log alone, with no simulation.

    Args:
        agents: Recipes or saved agents. With no `scores` either, they are `random` and `trending`.
        scores: Columns by which to rank. A `Log` must have been read with them.
        simulator: The world of a saved agent or of `logged`. Only later requests are judged.
        top: With propensities, how many of each request's top positions the policies fill.
        held_out: The share of the requests, from the end, to judge. The default is 0.2, or all of
            them if they have propensities and no agent needs pre-training.
        ranking: Compare by AUC and nDCG, even if the log has propensities.
    """
    request = _Request.parse({"top": top, "held_out": held_out, "seed": seed}, "estimate")
    agents = [agents] if isinstance(agents, str | Path | dict) else list(agents)
    scores = [scores] if isinstance(scores, str) else list(scores)
    world = None if simulator is None else load_simulator(simulator)
    if scores and not isinstance(log, Log):
        log = read_log(log, scores=scores, timezone=world.timezone if world else None)
    log = world.read_log(log) if world else read_log(log)
    site = LoggedSite(log, world)
    if site.events.clicked.all():
        raise RecgymError("Every row of the log is a click, so it cannot tell policies apart.")
    admitted = [site.admit(each, seed) for each in (agents if agents or scores else _BASELINES)]
    names = [THE_LOG, *(agent.settings.name for agent, _ in admitted), *scores]
    if (repeat := Counter(names).most_common(1)[0])[1] > 1:
        raise RecgymError(f"{repeat[1]} policies are called '{repeat[0]}'. Give each its own name.")

    obstacle = "Propensities are left aside." if ranking else find_obstacle(log, site.events)
    if obstacle and request.top > 1:
        raise RecgymError(f"{obstacle} So rankings are compared, which takes no --top.")
    untrained = [agent for agent, needs_training in admitted if needs_training]
    share = request.held_out or (HELD_OUT_SHARE if obstacle or untrained else 1)
    most = _MAX_RANKED if obstacle and not held_out else None
    first = held_out_start(site.events, share, most)
    first = max(first, int(np.searchsorted(site.events.time, world.today)) if world else 0)
    if first == len(site.events.time):
        raise RecgymError("The log has no requests later than those that the world was fitted on.")
    if untrained and not first:
        raise RecgymError("No earlier requests are left on which to pre-train: hold out fewer.")

    judge = Judge(log, site.events, first, [agent for agent, _ in admitted], untrained, seed)
    if obstacle:
        rows, notes = judge.rank(scores, obstacle)
    else:
        rows, notes = judge.weigh(scores, site.simulator.topics, request.top)
    count, since = len(site.events.time) - first, format_time(site.events.time[first], "m")
    judged = f"Judged on the last {count:,} requests, from {since}." if first else ""
    if untrained:
        judged += " Agents that learn were pre-trained on those before."
    return Estimates(
        "ranking" if obstacle else "propensities",
        count,
        pd.DataFrame(rows, columns=_COLUMNS),
        [judged or f"Judged on all {count:,} requests.", *notes],
    )
