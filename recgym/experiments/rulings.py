"""Whether one challenger is to be shipped, and why."""

import math
from typing import NamedTuple

from recgym.experiments.decision import Decision
from recgym.experiments.standings import Standing
from recgym.experiments.statistics import contrast, format_lift, format_share
from recgym.experiments.study import Comparison, Study
from recgym.experiments.vouching import is_checked

SHIP, DO_NOT_SHIP, CANNOT_TELL = "ship", "do not ship", "cannot tell"
_MAX_NAMED = 3  # changed worlds, in one sentence


class Ruling(NamedTuple):
    word: str
    reasons: list[str]
    """Sentences."""


class Hearing:
    """One challenger's case."""

    def __init__(
        self, study: Study, decision: Decision, name: str, standings: list[list[Standing]]
    ) -> None:
        """`standings` has those of each of the study's comparisons."""
        self._study, self._decision, self._name = study, decision, name
        self._baseline = study.plan.baseline
        self._worlds = list(zip(study.comparisons, standings, strict=True))
        self._bars = {name: -allowed for name, allowed in decision.guardrails.items()}
        """The lift that each guardrail must reach."""

    def rule(self) -> Ruling:
        rounds = (own for each, _ in self._worlds for own in (each.main, *each.variants))
        if {self._name, self._baseline} & {run.agent for own in rounds for run in own.failures}:
            return Ruling(CANNOT_TELL, ["Some of its runs, or the baseline's, failed."])
        findings = [
            finding
            for each, (given, *_) in self._worlds
            for finding in (
                self._judge_lift(each, given),
                *(self._judge_guardrail(each, given, metric) for metric in self._bars),
            )
        ]
        words = {word for word, _ in findings}
        if DO_NOT_SHIP in words:
            return Ruling(DO_NOT_SHIP, [text for word, text in findings if word == DO_NOT_SHIP])
        reasons = [text for _, text in findings]
        if CANNOT_TELL in words:
            return Ruling(CANNOT_TELL, reasons)
        if losses := self._find_losses():
            return Ruling(CANNOT_TELL, reasons + losses)
        return Ruling(SHIP, reasons + self._describe_survival())

    def _judge_lift(self, each: Comparison, given: Standing) -> tuple[str, str]:
        metric, least = self._decision.metric, self._decision.least_lift
        lift, its_lift = given.lifts[metric][self._name], f"Its lift in {metric}{self._in(given)}"
        if cause := self._find_obstacle(each, given, metric):
            simulated = "" if math.isnan(lift.mean) else f" is {lift.mean:+.1%} in simulation, but"
            return CANNOT_TELL, f"{its_lift}{simulated} cannot be judged: {cause}."
        opening, bar = (
            f"{its_lift} is {format_lift(lift)}",
            f"the least lift of {format_share(least)}",
        )
        if lift.low > least:
            return SHIP, f"{opening}, clearly above {bar}."
        if lift.high < least:
            return DO_NOT_SHIP, f"{opening}, clearly below {bar}."
        return (
            CANNOT_TELL,
            f"{opening}, not clearly above {bar}{self._advise(each, given, metric)}.",
        )

    def _judge_guardrail(self, each: Comparison, given: Standing, metric: str) -> tuple[str, str]:
        lift, bar = given.lifts[metric][self._name], self._bars[metric]
        guardrail = f"guardrail on {metric}{self._in(given)}"
        if cause := self._find_obstacle(each, given, metric):
            return CANNOT_TELL, f"The {guardrail} cannot be judged: {cause}."
        figures = f"{guardrail}: {format_lift(lift)}, where {format_share(bar)} is allowed"
        if lift.low >= bar:
            return SHIP, f"It keeps the {figures}."
        if lift.high < bar:
            return DO_NOT_SHIP, f"It breaks the {figures}."
        return CANNOT_TELL, f"It may break the {figures}{self._advise(each, given, metric)}."

    def _find_obstacle(self, each: Comparison, given: Standing, metric: str) -> str:
        if math.isnan(given.lifts[metric][self._name].margin):
            return "too few readers count towards it, or the baseline's is 0"
        causes = [*each.intervals.contrast(metric, self._name, self._baseline, 1).obstacles]
        if not causes and not is_checked(each.case.grounds, metric):
            causes.append(f"the checks that vouch for {metric} could not be measured")
        return "; and ".join(causes)

    def _advise(self, each: Comparison, given: Standing, metric: str) -> str:
        """On how much more seeds can do."""
        lifts = given.lifts[metric]
        noise = contrast(each.main.by_seed(metric), self._name, self._baseline, len(lifts)).lift
        doubt = math.sqrt(max(lifts[self._name].margin ** 2 - noise.margin**2, 0))
        if each.case.is_synthetic:
            return "; more seeds would narrow that"
        return f"; more seeds could narrow that to ± {doubt:.1%}"

    def _find_losses(self) -> list[str]:
        """A changed world counts against it only where the change, and not noise, did the harm."""
        decision, name, losses = self._decision, self._name, []
        bars = [(decision.metric, decision.least_lift), *self._bars.items()]
        for metric, bar in bars:
            lost = [
                own
                for _, (given, *changed) in self._worlds
                for own in changed
                if (lift := own.lifts[metric][name]).mean < bar
                and lift.high < given.lifts[metric][name].mean
            ]
            lost.sort(key=lambda own: own.lifts[metric][name].mean)
            places = [self._place(own, metric) for own in lost[:_MAX_NAMED]]
            places += [f"and {len(lost) - _MAX_NAMED} more"] * (len(lost) > _MAX_NAMED)
            if lost:
                losses.append(
                    f"But its lift in {metric} falls below {format_share(bar)} with "
                    f"{'; '.join(places)}."
                )
        return losses

    def _describe_survival(self) -> list[str]:
        metric, name = self._decision.metric, self._name
        changed = [own for _, standings in self._worlds for own in standings[1:]]
        changed = [own for own in changed if not math.isnan(own.lifts[metric][name].mean)]
        if not changed:
            return []
        lowest = self._place(min(changed, key=lambda own: own.lifts[metric][name].mean), metric)
        if len(changed) == 1:
            return [f"It survives with {lowest}."]
        return [f"It survives in all {len(changed)} changed worlds, and is lowest with {lowest}."]

    def _place(self, own: Standing, metric: str) -> str:
        return f"{own.label}{self._in(own)} ({own.lifts[metric][self._name].mean:+.1%})"

    def _in(self, standing: Standing) -> str:
        return self._study.place_of(standing.case)
