"""A second opinion: what a log alone says about policies."""

from recgym.experiments.estimates.comparison import Estimates, estimate

__all__ = ["Estimates", "estimate"]
