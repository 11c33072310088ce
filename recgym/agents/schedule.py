"""Updates that fall due on the simulated clock."""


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
