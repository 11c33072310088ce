"""Updates that fall due on the simulated clock."""

from typing import Annotated

from pydantic import BeforeValidator

from recgym.config import Period

# YAML reads `off` as False.
Interval = Annotated[
    Period | None,
    BeforeValidator(lambda value: None if value is False or value == "off" else value),
]
"""A period, or `off`."""


class Schedule:
    def __init__(self, period: float | None) -> None:
        """`period` is in seconds; None is never."""
        self._period = period
        self._last: float | None = None

    def is_due(self, time: float) -> bool:
        """True once each time that the clock passes a multiple of the period."""
        if self._period is None:
            return False
        previous, self._last = self._last, time // self._period
        return previous is not None and self._last > previous
