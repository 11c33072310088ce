"""The real traffic that would settle a verdict: an A/B test, or random slates."""

import math

import numpy as np
from scipy.special import ndtri

from recgym.config import format_duration
from recgym.experiments.decision import Decision
from recgym.experiments.metrics import SEGMENT_METRICS
from recgym.experiments.statistics import CONFIDENCE, Z, format_share
from recgym.experiments.study import Comparison, Study

POWER = 0.8
_SMALLEST_EFFECT, _LARGEST_EFFECT = 0.001, 0.1  # for which a test is sized
_DETECTABLE = Z + float(ndtri(POWER))  # standard errors
_HIDDEN_GAINS = (0.02, 0.1)  # the least and the most for which random traffic is sized
_RANDOM_YIELD = 0.5  # a random slate's clicks, as a share of the incumbent's


def readers_needed(spread: float, effect: float) -> int:
    """In each arm, to find a relative `effect` on a metric of this relative `spread`."""
    return math.ceil(2 * (_DETECTABLE * spread / effect) ** 2)


def size_test(study: Study, decision: Decision, rival: str, lift: float) -> tuple[int | None, str]:
    """The readers in each arm, and the same in words. There are none if no spread was measured.

    `lift` is the rival's in simulation.
    """
    baseline, sizes = study.plan.baseline, []
    for metric, effect in [*decision.guardrails.items(), (decision.metric, decision.least_lift)]:
        effect = max(effect, _SMALLEST_EFFECT)
        for each in study.comparisons:
            outcomes = (each.main.outcomes.get((baseline, seed)) for seed in each.main.seeds)
            if spreads := [
                own.spreads[metric] for own in outcomes if own and metric in own.spreads
            ]:
                needed = _round_up(readers_needed(float(np.mean(spreads)), effect))
                sizes.append((needed, metric, effect, each.case.protocol.duration))
    if not sizes:
        return None, ""
    needed, metric, effect, duration = max(sizes)
    segment = f"{metric.rpartition('_')[2]} " if metric in SEGMENT_METRICS else ""
    words = (
        f"A real A/B test would settle it: {rival} against {baseline} for "
        f"{format_duration(duration)}, with {needed:,} {segment}readers in each arm, counting "
        f"those who never come. That finds a change of {format_share(effect)} in {metric} with "
        f"{POWER:.0%} power at the {1 - CONFIDENCE:.0%} level, if readers vary as they do in the "
        "simulation."
    )
    alone = max((size[0] for size in sizes if size[1] == decision.metric), default=needed)
    if alone < needed:
        words += f" For {decision.metric} alone, {alone:,} would do."
    least, likely = max(decision.least_lift, _SMALLEST_EFFECT), min(lift, _LARGEST_EFFECT)
    if likely > 2 * least:
        fewer = _round_up(math.ceil(alone * (least / likely) ** 2))
        words += f" A lift of {likely:.0%} would show with {fewer:,}."
    return needed, words


def size_random_traffic(each: Comparison, incumbent: str, gain: float) -> tuple[int | None, str]:
    """The random requests whose clicks would reveal such a hidden `gain`, and that in words."""
    clicks, requests = (
        each.main.by_seed(metric)[incumbent].mean()
        for metric in ("clicks_per_reader", "requests_per_reader")
    )
    if not clicks / requests > 0:
        return None, ""
    gain = float(np.clip(gain, *_HIDDEN_GAINS))
    needed = _round_up(math.ceil((_DETECTABLE / gain) ** 2 / (_RANDOM_YIELD * clicks / requests)))
    daily = each.case.grounds.requests_per_day
    share = f" ({needed / daily / 7:.1%} of a week's requests in the log)" if daily else ""
    return needed, (
        f"Random traffic would reveal a hidden gain of {gain:.0%} in {incumbent}: serve "
        f"{needed:,} requests{share} at random from the usual candidates, log them all with "
        "'random' in the column 'agent', and fit again."
    )


def _round_up(count: int) -> int:
    """To two digits."""
    step = 10 ** max(len(str(count)) - 2, 0)
    return math.ceil(count / step) * step
