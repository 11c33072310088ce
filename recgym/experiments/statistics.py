"""Intervals over seeds, and paired differences and ratios between agents."""

import math
from collections import Counter
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from recgym.experiments.metrics import RULES_COST, SEGMENT_METRICS, base_of, describe_metric

CONFIDENCE = 0.95
Z = float(ndtri((1 + CONFIDENCE) / 2))  # standard deviations to either side


class Estimate(NamedTuple):
    mean: float
    margin: float
    """Half the width of the interval; NaN with a single seed."""

    @property
    def low(self) -> float:
        return self.mean - self.margin

    @property
    def high(self) -> float:
        return self.mean + self.margin

    @property
    def is_clear_of_zero(self) -> bool:
        return bool(abs(self.mean) > self.margin)

    def widened(self, margin: float) -> "Estimate":
        """By an independent source of error."""
        return Estimate(self.mean, math.hypot(self.margin, margin))


def estimate(values: np.ndarray | pd.Series, comparisons: int = 1) -> Estimate:
    """From one value per seed, leaving out seeds in which it is undefined.

    The interval is widened (Bonferroni) so that those of all the `comparisons` hold at once.
    """
    values = np.asarray(values, float)
    values = values[~np.isnan(values)]
    if len(values) < 2:
        return Estimate(float(values[0]) if len(values) else math.nan, math.nan)
    quantile = stdtrit(len(values) - 1, 1 - (1 - CONFIDENCE) / 2 / max(comparisons, 1))
    return Estimate(float(values.mean()), float(quantile * values.std(ddof=1) / len(values) ** 0.5))


def sampling_margin(errors: np.ndarray, comparisons: int = 1) -> float:
    """From what each of some independent groups adds to a figure's error."""
    return estimate(errors * len(errors), comparisons).margin if len(errors) else 0.0


def by_seed(results: pd.DataFrame, metric: str) -> pd.DataFrame:
    """One world's results, with a row per seed and a column per agent, in the scenario's order."""
    rows = results[results["metric"] == metric]
    table = rows.pivot(index="seed", columns="agent", values="value")
    return table.reindex(columns=results["agent"].unique())


class Contrast(NamedTuple):
    agent: str
    baseline: str
    difference: Estimate
    lift: Estimate
    """The ratio of the two means, less 1; NaN if the baseline's is 0."""
    obstacles: tuple[str, ...] = ()
    """Why the world cannot tell the two apart, whatever the intervals say."""

    @property
    def is_clear(self) -> bool:
        return self.difference.is_clear_of_zero and not self.obstacles


Compare = Callable[[str, str, str, str, int], Contrast]
"""From a world, a metric, an agent, its baseline and the number of comparisons."""


def contrast(table: pd.DataFrame, agent: str, baseline: str, comparisons: int) -> Contrast:
    """From `by_seed`. The two are paired, since a seed gives both the same site and luck.

    The lift's interval is by the delta method, so a seed that scales both alike adds nothing to it.
    """
    gaps = table[agent] - table[baseline]
    difference, base = estimate(gaps, comparisons), table[baseline][gaps.notna()]
    level = float(base.mean()) or math.nan
    residuals = (gaps - difference.mean * base / level) / level
    lift = Estimate(difference.mean / abs(level), estimate(residuals, comparisons).margin)
    return Contrast(agent, baseline, difference, lift)


def _over_seeds(results: pd.DataFrame) -> Compare:
    def compare(world: str, metric: str, agent: str, baseline: str, comparisons: int) -> Contrast:
        table = by_seed(results[results["world"] == world], metric)
        return contrast(table, agent, baseline, comparisons)

    return compare


def ladder(results: pd.DataFrame, metric: str, compare: Compare | None = None) -> list[Contrast]:
    """Each agent of one world against the next best. Any two might have met, so every pair is
    corrected for."""
    table, compare = by_seed(results, metric), compare or _over_seeds(results)
    is_less_better = describe_metric(metric).sign < 0
    names = table.mean().dropna().sort_values(ascending=is_less_better, kind="stable").index
    return [
        compare(results["world"].iloc[0], metric, better, worse, math.comb(len(names), 2))
        for better, worse in pairwise(names)
    ]


def against_baseline(
    results: pd.DataFrame, baseline: str, compare: Compare | None = None
) -> dict[tuple[str, str, str], Contrast]:
    """By world, metric and agent.

    A metric's intervals hold at once over all worlds and agents; so do those of its segments.
    """
    tables = {
        (world, metric): by_seed(own, metric).dropna(axis=1, how="all")
        for world, own in results.groupby("world", sort=False)
        for metric in own["metric"].unique()
        if metric != RULES_COST  # which is a difference already
    }
    families = {
        (world, metric, agent): (base_of(metric), metric in SEGMENT_METRICS)
        for (world, metric), table in tables.items()
        for agent in table
        if agent != baseline and baseline in table
    }
    sizes = Counter(families.values())
    compare = compare or _over_seeds(results)
    return {
        (world, metric, agent): compare(world, metric, agent, baseline, sizes[family])
        for (world, metric, agent), family in families.items()
    }


def format_estimate(value: Estimate, metric: str, signed: bool = False) -> str:
    return _format(value, describe_metric(metric).style, signed)


def format_lift(lift: Estimate) -> str:
    return _format(lift, ".1%", signed=True)


def format_share(share: float) -> str:
    return f"{100 * share + 0:.3g}%"


def _format(value: Estimate, style: str, signed: bool) -> str:
    if np.isnan(value.mean):
        return "n/a"
    mean = f"{value.mean:{'+' * signed}{style}}"
    return mean if np.isnan(value.margin) else f"{mean} ± {value.margin:{style}}"


def summary_table(results: pd.DataFrame) -> pd.DataFrame:
    """Text for each agent (rows) and each metric of the whole site (columns), in one world."""
    return pd.DataFrame(
        {
            metric: {
                agent: format_estimate(estimate(values), metric)
                for agent, values in by_seed(results, metric).items()
            }
            for metric in results["metric"].unique()
            if metric not in SEGMENT_METRICS
        }
    )


def describe_contrast(pair: Contrast, metric: str) -> str:
    """Whether a difference stands clear of the noise and the doubt."""
    gap = format_estimate(pair.difference, metric, signed=True)
    if "%" in gap:
        gap = f"{gap.replace('%', '')} points"
    both = f"{pair.agent} against {pair.baseline}"
    if pair.obstacles:
        simulated = gap if np.isnan(pair.lift.mean) else f"{pair.lift.mean:+.1%}"
        return f"{both}: cannot tell ({simulated} in simulation), as {pair.obstacles[0]}"
    if np.isnan(pair.difference.margin):
        return f"{both}: {gap}; no interval from under two seeds"
    if not pair.is_clear:
        return f"{both}: no clear difference ({gap})"
    verb = "beats" if pair.difference.mean * describe_metric(metric).sign > 0 else "trails"
    size = "" if np.isnan(pair.lift.mean) else f" by {abs(pair.lift.mean):.1%}"
    return f"{pair.agent} {verb} {pair.baseline}{size} ({gap})"
