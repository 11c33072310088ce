"""What a fitted world's answers rest on: its log's evidence, its checks and its backtests."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from recgym.config import DAY
from recgym.experiments.metrics import OF_CLICKS, base_of
from recgym.experiments.statistics import Z
from recgym.simulators import Simulator
from recgym.simulators.parameters import AVERSIONS
from recgym.simulators.posterior import hidden_gain

_LOOSEST_BACKTEST = 0.1
"""A half-width. A wider prediction could not miss, and a wider measurement could not tell."""


class Backtest(NamedTuple):
    """One arm of a past A/B test, on one metric."""

    metric: str
    miss: float
    """The log of the predicted ratio to the baseline, over the measured one."""
    noise: float
    """The standard error of the measured ratio's log."""
    is_missed: bool
    vouches: bool
    """It was not missed, and it was a real test: a precise one, in which the arms differed."""

    @classmethod
    def of(cls, row: Mapping[str, Any]) -> Self | None:
        """None if either lift lacks an interval."""
        keys = "predicted", "low", "high", "measured", "measured_low", "measured_high"
        values = [math.nan if row.get(key) is None else float(row[key]) for key in keys]
        if not all(map(math.isfinite, values)):
            return None
        predicted, low, high, measured, measured_low, measured_high = values
        margin, chance = (high - low) / 2, (measured_high - measured_low) / 2
        is_missed = abs(predicted - measured) > math.hypot(min(margin, _LOOSEST_BACKTEST), chance)
        is_telling = chance <= _LOOSEST_BACKTEST and max(abs(predicted), abs(measured)) > chance
        return cls(
            row["metric"],
            log_ratio(predicted) - log_ratio(measured),
            chance / Z / math.exp(log_ratio(measured)),
            is_missed,
            is_telling and not is_missed,
        )


@dataclass(frozen=True, kw_only=True)
class Grounds:
    """The defaults are those of a synthetic world, which is its own truth."""

    is_fitted: bool = False
    evidence: str = "none"
    fitted: frozenset[str] = frozenset()
    standard_errors: Mapping[str, float] = field(default_factory=dict)
    hidden_gain: float = 0.0
    hidden_gain_error: float = 0.0
    moves_returns: bool = True
    """Whether what readers are shown is known to change how soon they return."""
    requests_per_day: float | None = None
    """In its log."""
    checks: Mapping[str, str] = field(default_factory=dict)
    errors: Mapping[str, float] = field(default_factory=dict)
    backtests: tuple[Backtest, ...] = ()

    @classmethod
    def of(cls, world: Simulator) -> Self:
        aversions = {name for name in AVERSIONS if getattr(world.parameters, name)}
        if world.appeal_network is None:
            return cls(moves_returns=bool(aversions))
        gain, error = hidden_gain(world.parameters, world.posterior)
        times = None if world.events is None else world.events.time
        return cls(
            is_fitted=True,
            evidence=world.posterior.evidence,
            fitted=world.fitted,
            standard_errors=world.posterior.standard_errors,
            hidden_gain=gain,
            hidden_gain_error=error,
            moves_returns=bool(aversions & world.fitted),
            requests_per_day=None if times is None else len(times) * DAY / (times[-1] - times[0]),
            checks=dict(world.checks),
            errors=dict(world.errors),
            backtests=tuple(filter(None, map(Backtest.of, world.backtests))),
        )

    def backtests_of(self, metric: str) -> list[Backtest]:
        """Those of one metric of clicks speak for them all."""
        kin = OF_CLICKS if base_of(metric) in OF_CLICKS else (base_of(metric),)
        return [test for test in self.backtests if base_of(test.metric) in kin]

    @property
    def is_vouched_for(self) -> bool:
        tests = self.backtests_of("ctr")
        return any(test.vouches for test in tests) and not any(test.is_missed for test in tests)

    @property
    def knows_incumbent(self) -> bool:
        """Whether anything bounds what the old policy knew beyond its log."""
        return not self.is_fitted or self.evidence != "none" or self.is_vouched_for


def log_ratio(lift: float) -> float:
    return math.log(min(max(1 + lift, 0.01), 100))
