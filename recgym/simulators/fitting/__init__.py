"""From a log to a world."""

from recgym.simulators.fitting.assembly import fit

__all__ = ["fit"]
