"""The size of the real A/B test that would settle what the simulation could not."""

import math

import numpy as np
from scipy.special import ndtri

from recgym.config import format_duration
from recgym.experiments.decision import Decision
from recgym.experiments.metrics import SEGMENT_METRICS
from recgym.experiments.statistics import CONFIDENCE, format_share
from recgym.experiments.study import Study

POWER = 0.8
_SMALLEST_EFFECT = 0.001  # for which a test is sized


def readers_needed(spread: float, effect: float) -> int:
    """In each arm, to find a relative `effect` on a metric of this relative `spread`."""
    return math.ceil(2 * ((ndtri((1 + CONFIDENCE) / 2) + ndtri(POWER)) * spread / effect) ** 2)


def size_test(study: Study, decision: Decision, rival: str) -> tuple[int | None, str]:
    """The readers in each arm, and the same in words. There are none if no spread was measured."""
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
    return needed, words


def _round_up(count: int) -> int:
    """To two digits."""
    step = 10 ** max(len(str(count)) - 2, 0)
    return math.ceil(count / step) * step
