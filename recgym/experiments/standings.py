"""How a decision's challengers stand against the baseline, in each world and each changed one."""

import math
from typing import NamedTuple

from recgym.experiments.assumptions import describe_changes
from recgym.experiments.decision import Decision
from recgym.experiments.metrics import describe_metric
from recgym.experiments.plan import Case, Variant
from recgym.experiments.statistics import Estimate, contrast
from recgym.experiments.study import Comparison, Round

Lifts = dict[str, dict[str, Estimate]]  # by metric and agent


class Standing(NamedTuple):
    """Lifts are over the baseline, and positive is better."""

    case: Case
    variant: Variant | None
    lifts: Lifts
    winner: str | None

    @property
    def label(self) -> str:
        return self.variant.label if self.variant else "as given"

    @property
    def assumptions(self) -> str:
        return describe_changes(self.variant.values) if self.variant else ""


def find_standings(
    each: Comparison, decision: Decision, baseline: str, rivals: list[str]
) -> list[Standing]:
    """In the world as given, and then in each of its variants."""
    metrics = (decision.metric, *decision.guardrails)

    def stand(variant: Variant | None, lifts: Lifts) -> Standing:
        for metric, own in lifts.items():
            sign = describe_metric(metric).sign
            lifts[metric] = {name: own[name]._replace(mean=sign * own[name].mean) for name in own}
        means = {name: lift.mean for name, lift in lifts[decision.metric].items()}
        means = {name: mean for name, mean in means.items() if not math.isnan(mean)}
        winner = max([baseline, *means], key=lambda name: means.get(name, 0))
        return Standing(each.case, variant, lifts, winner if means else None)

    # An agent must pass everywhere, so only the choice between agents needs correcting for.
    given = {
        metric: {
            name: each.intervals.contrast(metric, name, baseline, len(rivals)).lift
            for name in rivals
        }
        for metric in metrics
    }
    changed = [
        {
            metric: {name: _lift_in(own, each.main, metric, name, baseline) for name in rivals}
            for metric in metrics
        }
        for own in each.variants
    ]
    return list(map(stand, [None, *each.case.variants], [given, *changed]))


def _lift_in(changed: Round, main: Round, metric: str, agent: str, baseline: str) -> Estimate:
    """The lift as given, moved by what the change did to it under the same seeds.

    A changed world may have a single seed, so its noise is taken from the world as given.
    """
    table = main.by_seed(metric)
    given, before, after = (
        contrast(own, agent, baseline, 1).lift
        for own in (table, table.loc[list(changed.seeds)], changed.by_seed(metric))
    )
    noise = given.margin * math.sqrt(len(main.seeds) / len(changed.seeds))
    return Estimate(given.mean + after.mean - before.mean, noise)
