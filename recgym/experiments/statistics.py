"""Intervals over seeds."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from recgym.experiments.metrics import SEGMENT_METRICS, describe_metric

CONFIDENCE = 0.95


class Estimate(NamedTuple):
    mean: float
    margin: float
    """Half the width of the Student-t interval; NaN with a single seed."""

    @property
    def is_clear_of_zero(self) -> bool:
        return abs(self.mean) > self.margin


def estimate(values: np.ndarray | pd.Series) -> Estimate:
    """From one value per seed, leaving out seeds in which it is undefined."""
    values = pd.Series(values, dtype=float).dropna()
    return Estimate(values.mean(), stdtrit(len(values) - 1, (1 + CONFIDENCE) / 2) * values.sem())


def by_seed(results: pd.DataFrame, metric: str) -> pd.DataFrame:
    """One row per seed and one column per agent, in the scenario's order."""
    rows = results[results["metric"] == metric]
    return rows.pivot(index="seed", columns="agent", values="value")[rows["agent"].unique()]


class Step(NamedTuple):
    better: str
    worse: str
    difference: Estimate
    lift: float
    """The mean difference as a share of the worse agent's mean."""


def ladder(results: pd.DataFrame, metric: str) -> list[Step]:
    """Each agent against the next best. Differences are paired: seeds share readers and luck."""
    table = by_seed(results, metric)
    means = table.mean().sort_values(ascending=False, kind="stable")
    return [
        Step(better, worse, gap := estimate(table[better] - table[worse]), gap.mean / means[worse])
        for better, worse in zip(means.index[:-1], means.index[1:], strict=True)
        if means[worse] > 0
    ]


def format_estimate(value: Estimate, metric: str, signed: bool = False) -> str:
    if np.isnan(value.mean):
        return "n/a"
    style = describe_metric(metric).style
    mean = f"{value.mean:{'+' * signed}{style}}"
    return mean if np.isnan(value.margin) else f"{mean} ± {value.margin:{style}}"


def summary_table(results: pd.DataFrame) -> pd.DataFrame:
    """Text for each agent (rows) and metric (columns)."""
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


def describe_step(step: Step, metric: str) -> str:
    """Whether a difference stands clear of the noise between seeds."""
    gap = format_estimate(step.difference, metric, signed=True)
    if "%" in gap:
        gap = f"{gap.replace('%', '')} points"
    if np.isnan(step.difference.margin):
        return f"{step.better} against {step.worse}: {gap}; one seed gives no interval"
    if not step.difference.is_clear_of_zero:
        return f"{step.better} against {step.worse}: no clear difference ({gap})"
    return f"{step.better} beats {step.worse} by {step.lift:.1%} ({gap})"
