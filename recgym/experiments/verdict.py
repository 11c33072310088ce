"""Whether any agent has shown enough to be shipped, and if not, what would settle it."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from recgym.experiments.decision import Decision
from recgym.experiments.metrics import OF_RETURNS, SEGMENT_METRICS, describe_metric
from recgym.experiments.plan import Case, Variant
from recgym.experiments.real_test import size_test
from recgym.experiments.statistics import Estimate, contrast, format_lift, format_share
from recgym.experiments.study import Round, Study


class Standing(NamedTuple):
    """How the agents stand in one world. Lifts are over the baseline, and positive is better."""

    case: Case
    variant: Variant | None
    lifts: dict[str, dict[str, Estimate]]  # by metric and agent
    winner: str | None
    has_metric: bool
    """False if no reader counts towards it, as with `ctr_new` where none is new."""

    @property
    def label(self) -> str:
        return self.variant.label if self.variant else "as given"


@dataclass
class Verdict:
    recommended: str | None
    leader: str
    """The recommended agent, or else the one with the highest lift."""
    headline: str
    standings: list[Standing]
    reasons: list[str] = field(default_factory=list)
    flips: list[str] = field(default_factory=list)
    test: str = ""
    readers_per_arm: int | None = None
    caveats: list[str] = field(default_factory=list)

    def summary(self) -> dict[str, Any]:
        keys = ("recommended", "headline", "reasons", "flips", "test", "readers_per_arm", "caveats")
        return {key: getattr(self, key) for key in keys}

    def sentences(self) -> list[str]:
        return [
            self.headline,
            *self.reasons,
            *self.flips,
            *filter(None, [self.test]),
            *self.caveats,
        ]


def error_of(case: Case, metric: str) -> float | None:
    """The largest validated relative error that bears on a metric; None if there is none."""
    if case.is_synthetic:
        return 0.0
    names = ["ctr_error", "calibration_error"]
    if SEGMENT_METRICS.get(metric, metric) in OF_RETURNS:
        if "volume_error" not in case.grounds.errors:
            return None
        names.append("volume_error")
    return max(
        (case.grounds.errors[name] for name in names if name in case.grounds.errors), default=None
    )


class Judge:
    def __init__(self, study: Study, decision: Decision) -> None:
        self._study, self._decision, self._baseline = study, decision, study.plan.baseline
        self._rivals = [name for name in study.plan.contenders if name != self._baseline]
        self._standings = [
            self._stand(each.case, variant, own)
            for each in study.comparisons
            for variant, own in [
                (None, each.main),
                *zip(each.case.variants, each.variants, strict=True),
            ]
        ]
        self._given = [standing for standing in self._standings if not standing.variant]
        self._doubted = [own for own in self._standings if own.variant and own.has_metric]

    def decide(self) -> Verdict:
        ranked = sorted(self._rivals, key=self._mean_lift, reverse=True)
        objections = {name: self._object_to(name) for name in ranked}
        passed = [name for name in ranked if not objections[name]]
        leader, baseline = (passed or ranked)[0], self._baseline
        if passed:
            verdict = Verdict(
                leader, leader, f"Ship {leader}, in place of {baseline}.", self._standings
            )
            verdict.reasons = self._support(leader, passed[1:])
            if all(standing.case.is_synthetic for standing in self._given):
                verdict.headline = f"In simulation, choose {leader} over {baseline}."
        else:
            verdict = Verdict(
                None, leader, f"No agent is recommended over {baseline}.", self._standings
            )
            verdict.reasons = [f"{leader}: {objection}." for objection in objections[leader]]
            if leader in set(self._study.results["agent"]):  # or else all its runs failed
                verdict.readers_per_arm, verdict.test = size_test(
                    self._study, self._decision, leader
                )
        others = [name for name in ranked if name != leader and objections[name]]
        verdict.reasons += [f"{name}: {objections[name][0]}." for name in others]
        verdict.flips, verdict.caveats = self._find_flips(), self._list_caveats()
        return verdict

    def _stand(self, case: Case, variant: Variant | None, own: Round) -> Standing:
        lifts: dict[str, dict[str, Estimate]] = {}
        for metric in (self._decision.metric, *self._decision.guardrails):
            table = own.by_seed(metric) * describe_metric(metric).sign
            # An agent must pass everywhere, so only the choice between agents needs correcting for.
            lifts[metric] = {
                name: contrast(table, name, self._baseline, len(self._rivals)).lift
                for name in self._rivals
            }
        means = {name: lift.mean for name, lift in lifts[self._decision.metric].items()}
        means = {name: mean for name, mean in means.items() if not math.isnan(mean)}
        winner = max([self._baseline, *means], key=lambda name: means.get(name, 0))
        has_metric = bool(own.by_seed(self._decision.metric).notna().any(axis=None))
        return Standing(case, variant, lifts, winner if means else None, has_metric)

    def _lift(self, standing: Standing, name: str) -> Estimate:
        return standing.lifts[self._decision.metric][name]

    def _mean_lift(self, name: str) -> float:
        mean = np.mean([self._lift(standing, name).mean for standing in self._given])
        return float(np.nan_to_num(mean, nan=-np.inf))

    def _in(self, standing: Standing) -> str:
        return f" in {standing.case.name}" if len(self._given) > 1 else ""

    def _object_to(self, name: str) -> list[str]:
        """Why an agent cannot be recommended."""
        decision, least = self._decision, self._decision.least_lift
        rounds = (own for each in self._study.comparisons for own in (each.main, *each.variants))
        if {name, self._baseline} & {run.agent for own in rounds for run in own.failures}:
            return ["some of its runs, or the baseline's, failed"]
        if unknown := [
            f"its lift in {metric}{self._in(standing)} is not known, as too few readers count "
            "towards it or the baseline's is 0"
            for standing in self._given
            for metric, lifts in standing.lifts.items()
            if math.isnan(lifts[name].margin)
        ]:
            return unknown
        objections = []
        for standing in self._given:
            lift, error = self._lift(standing, name), error_of(standing.case, decision.metric)
            its_lift = f"its lift in {decision.metric}{self._in(standing)}, {format_lift(lift)},"
            if not lift.low > least:
                verb = "is below" if lift.high < least else "is not clearly above"
                objections.append(f"{its_lift} {verb} the least lift of {format_share(least)}")
            elif error is None:
                objections.append(
                    f"{its_lift} cannot be trusted, as the world's error is not known"
                )
            elif not lift.low > error:
                objections.append(
                    f"{its_lift} is not clearly above the world's error of {error:.1%}"
                )
            for metric, tolerance in decision.guardrails.items():
                if not (lift := standing.lifts[metric][name]).low >= -tolerance:
                    verb = "breaks" if lift.high < -tolerance else "is not shown to keep"
                    objections.append(
                        f"it {verb} the guardrail on {metric}{self._in(standing)}: "
                        f"{format_lift(lift)}, where {format_share(-tolerance)} is allowed"
                    )
        return objections or self._object_from_variants(name)

    def _object_from_variants(self, name: str) -> list[str]:
        doubted, least, objections = self._doubted, self._decision.least_lift, []
        if lost := [own for own in doubted if not self._lift(own, name).low > least]:
            where = self._name_some(lost, self._decision.metric, name)
            objections.append(f"its lift is not clearly above {format_share(least)} with {where}")
        for metric, tolerance in self._decision.guardrails.items():
            if lost := [own for own in doubted if own.lifts[metric][name].mean < -tolerance]:
                where = self._name_some(lost, metric, name)
                objections.append(f"it is past the guardrail on {metric} with {where}")
        return objections

    def _name_some(self, standings: list[Standing], metric: str, name: str) -> str:
        worst = sorted(standings, key=lambda own: own.lifts[metric][name].mean)[:3]
        named = [
            f"{own.label}{self._in(own)} ({format_lift(own.lifts[metric][name])})" for own in worst
        ]
        return "; ".join(named + [f"and {len(standings) - 3} more"] * (len(standings) > 3))

    def _support(self, name: str, runners_up: list[str]) -> list[str]:
        decision, reasons = self._decision, []
        for standing in self._given:
            error = error_of(standing.case, decision.metric)
            reasons.append(
                f"Its lift in {decision.metric}{self._in(standing)} is "
                f"{format_lift(self._lift(standing, name))}: clearly above the least lift of "
                f"{format_share(decision.least_lift)}"
                + (f" and the world's validated error of {error:.1%}." if error else ".")
            )
        if doubted := self._doubted:
            least = min(doubted, key=lambda own: self._lift(own, name).mean)
            reasons.append(
                f"It survives in all {len(doubted)} changed worlds. It is lowest with "
                f"{least.label}{self._in(least)}, at {format_lift(self._lift(least, name))}."
            )
        if decision.guardrails:
            reasons.append(f"It keeps the guardrails: {', '.join(decision.guardrails)}.")
        for other in runners_up:
            is_behind = all(self._beats(each.main, name, other) for each in self._study.comparisons)
            gap = "but is behind it" if is_behind else "with no clear difference between the two"
            reasons.append(f"{other} passes too, {gap}.")
        return reasons

    def _beats(self, own: Round, name: str, other: str) -> bool:
        table = own.by_seed(self._decision.metric) * describe_metric(self._decision.metric).sign
        return contrast(table, name, other, math.comb(len(self._rivals) + 1, 2)).difference.low > 0

    def _find_flips(self) -> list[str]:
        rounds = [own for each in self._study.comparisons for own in (each.main, *each.variants)]
        usual = {standing.case.name: standing.winner for standing in self._given}
        flips: dict[tuple[str, str, bool], list[str]] = {}
        for standing, own in zip(self._standings, rounds, strict=True):
            before = usual[standing.case.name] if standing.variant else self._given[0].winner
            if before and standing.winner and standing.winner != before:
                key = before, standing.winner, self._beats(own, standing.winner, before)
                place = f"with {standing.label}" * bool(standing.variant) + self._in(standing)
                flips.setdefault(key, []).append(place.strip())
        return [
            f"The winner flips from {before} to {after}{', by no clear margin,' * (not is_clear)} "
            f"{'; '.join(places)}."
            for (before, after, is_clear), places in flips.items()
        ]

    def _list_caveats(self) -> list[str]:
        cases, caveats = [standing.case for standing in self._given], []
        if made_up := [case.name for case in cases if case.is_synthetic]:
            subject = "Every world here" if len(made_up) == len(cases) > 1 else ", ".join(made_up)
            caveats.append(f"{subject} is synthetic, and says nothing about any real site.")
        if unvaried := sorted({name for case in cases for name in case.unvaried}):
            caveats.append(f"Assumed, and left unvaried by the scenario: {', '.join(unvaried)}.")
        if len(made_up) < len(cases) and not self._decision.refits:
            caveats.append("The scenario asked for no refits, so chance in the log is not covered.")
        return caveats
