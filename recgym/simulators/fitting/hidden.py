"""What the old policy knew of single reader-article pairs, which no column of its log holds.

The part of a slate's order that the clone cannot explain is either chance or such knowledge.
Knowledge lasts, so the same article comes out high for the same reader again, and it earns clicks.
Those two signs give an estimate that leans on the model's form. Random traffic and propensities
measure the same gain directly, and overrule it as far as their own noise allows.
"""

import math
from typing import NamedTuple

from recgym.simulators.fitting.order import NOISE_SPREAD

# Settled on sites whose truth is known. The clone takes noise for Gumbel, and a sum of many hidden
# reasons is nearer to normal, so the clicks show only a part of the gain.
_UNSEEN_FACTOR, _RELATIVE_ERROR = 2.0, 0.4
_CLEAR_PERSISTENCE = 0.05
_LEAST_ERROR = 0.01
_ASSUMED_SHARE, _LARGEST_SHARE = 0.5, 0.85  # of the noise's variance that lasts
_LEAST_LEVERAGE = 0.3


class Measure(NamedTuple):
    value: float
    error: float


class HiddenKnowledge(NamedTuple):
    gain: Measure
    """The utility that the policy's picks had over others with the same known qualities."""
    share: float
    """Of the variance of the clone's noise."""
    leverage: float
    """The gain from a unit of `pair_spread`."""

    @property
    def pair_spread(self) -> float:
        return min(self.gain.value / self.leverage, 3)

    @property
    def sharpening(self) -> float:
        """The factor on the clone's scores, once only the fresh part of its noise is the unit."""
        return (1 - self.share) ** -0.5

    @property
    def pair_weight(self) -> float:
        return NOISE_SPREAD * self.share**0.5 * self.sharpening


def infer_knowledge(
    persistence: float, luck: float, utility_of_luck: float, measured: Measure | None
) -> HiddenKnowledge:
    """`luck` is the mean noise of what was shown, in standard deviations."""
    weight = min(1, persistence / _CLEAR_PERSISTENCE)
    gain = _UNSEEN_FACTOR * weight * max(0, utility_of_luck) * max(0, luck)
    error = math.hypot(_RELATIVE_ERROR * gain, _LEAST_ERROR)
    # Showing only the winners weakens a correlation about as squaring does.
    share = min(persistence**0.5, _LARGEST_SHARE) if gain else 0.0
    if measured:
        # Where the two clearly disagree, the estimate's error was too small.
        error = max(error, 2 * (abs(measured.value - gain) - 2 * measured.error))
        trust = error**2 / (error**2 + measured.error**2)
        gain, error = max(0, gain + trust * (measured.value - gain)), error * (1 - trust) ** 0.5
        share = max(share, _ASSUMED_SHARE * min(1, gain / (4 * error + 1e-9)) ** 2)
    selection = luck if luck else 1.0  # with no order, about that of the best fifth
    return HiddenKnowledge(
        Measure(gain, error), share, max(share**0.5 * selection, _LEAST_LEVERAGE)
    )
