"""Scenarios: running agents on a site, measuring them, and reporting."""

from recgym.experiments.evaluation import evaluate
from recgym.experiments.runner import run
from recgym.experiments.training import train

__all__ = ["evaluate", "run", "train"]
