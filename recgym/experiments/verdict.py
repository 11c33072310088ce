"""Whether any agent has shown enough to be shipped, and if not, what would settle it."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from recgym.experiments.decision import Decision
from recgym.experiments.metrics import OF_CLICKS, base_of, describe_metric
from recgym.experiments.real_test import size_random_traffic, size_test
from recgym.experiments.rulings import CANNOT_TELL, SHIP, Hearing, Ruling
from recgym.experiments.standings import Standing, find_standings
from recgym.experiments.statistics import Estimate, Z, contrast
from recgym.experiments.study import Study
from recgym.experiments.vouching import describe_backtests, describe_departures


@dataclass
class Verdict:
    recommended: str | None
    leader: str
    """The recommended agent, or else the most promising."""
    headline: str
    rulings: dict[str, Ruling]
    """By challenger, the leader first."""
    standings: list[Standing]
    flips: list[str] = field(default_factory=list)
    hidden_knowledge: str = ""
    random_traffic: str = ""
    random_requests: int | None = None
    test: str = ""
    readers_per_arm: int | None = None
    caveats: list[str] = field(default_factory=list)

    @property
    def agents(self) -> dict[str, str]:
        return {name: ruling.word for name, ruling in self.rulings.items()}

    @property
    def reasons(self) -> list[str]:
        return [
            f"{name}: {own.word}. {' '.join(own.reasons)}" for name, own in self.rulings.items()
        ]

    @property
    def advice(self) -> list[str]:
        return list(filter(None, [self.hidden_knowledge, self.random_traffic, self.test]))

    def summary(self) -> dict[str, Any]:
        keys = ("recommended", "headline", "agents", "reasons", "flips", "hidden_knowledge")
        keys_of_advice = ("random_traffic", "random_requests", "test", "readers_per_arm", "caveats")
        return {key: getattr(self, key) for key in (*keys, *keys_of_advice)}

    def sentences(self) -> list[str]:
        return [self.headline, *self.reasons, *self.flips, *self.advice, *self.caveats]


class Judge:
    def __init__(self, study: Study, decision: Decision) -> None:
        self._study, self._decision, self._baseline = study, decision, study.plan.baseline
        self._rivals = [name for name in study.plan.contenders if name != self._baseline]
        self._standings = [
            find_standings(each, decision, self._baseline, self._rivals)
            for each in study.comparisons
        ]
        self._given = [standings[0] for standings in self._standings]

    def decide(self) -> Verdict:
        study, baseline = self._study, self._baseline
        ranked = sorted(self._rivals, key=self._mean_lift, reverse=True)
        rulings = {
            name: Hearing(study, self._decision, name, self._standings).rule() for name in ranked
        }
        passed = [name for name in ranked if rulings[name].word == SHIP]
        undecided = [name for name in ranked if rulings[name].word == CANNOT_TELL]
        undecided = [name for name in undecided if self._is_worth_a_test(name)]
        leader = (passed or undecided or ranked)[0]
        for other in passed[1:]:
            rulings[other].reasons.append(self._compare_with(leader, other))
        verdict = Verdict(
            recommended=leader if passed else None,
            leader=leader,
            headline=self._headline(leader)
            if passed
            else f"No agent is recommended over {baseline}.",
            rulings={leader: rulings[leader]} | rulings,
            standings=[own for standings in self._standings for own in standings],
            flips=self._find_flips(),
            caveats=self._list_caveats(leader if passed else None),
        )
        if passed or undecided:
            verdict.hidden_knowledge = self._describe_hidden_knowledge(leader)
        if undecided and not passed:
            self._add_tests(verdict)
        return verdict

    def _headline(self, name: str) -> str:
        if all(standing.case.is_synthetic for standing in self._given):
            return f"In simulation, choose {name} over {self._baseline}."
        return f"Ship {name}, in place of {self._baseline}."

    def _lift(self, standing: Standing, name: str) -> Estimate:
        return standing.lifts[self._decision.metric].get(name, Estimate(0, 0))

    def _mean_lift(self, name: str) -> float:
        mean = np.mean([self._lift(standing, name).mean for standing in self._given])
        return float(np.nan_to_num(mean, nan=-np.inf))

    def _is_worth_a_test(self, name: str) -> bool:
        """Not if it never ran, or if it clearly loses even in simulation, which flatters it."""
        metric = self._decision.metric
        tables = (each.main.by_seed(metric) for each in self._study.comparisons)
        signed = (table * describe_metric(metric).sign for table in tables)
        return name in set(self._study.results["agent"]) and not any(
            contrast(table, name, self._baseline, 1).lift.high < 0 for table in signed
        )

    def _compare_with(self, leader: str, other: str) -> str:
        metric, pairs = self._decision.metric, math.comb(len(self._rivals) + 1, 2)
        gaps = (
            each.intervals.contrast(metric, leader, other, pairs)
            for each in self._study.comparisons
        )
        sign = describe_metric(metric).sign
        if all(gap.is_clear and gap.difference.mean * sign > 0 for gap in gaps):
            return f"It is behind {leader}."
        return f"It is not clearly behind {leader}."

    def _against_incumbent(self, name: str) -> Standing | None:
        """The fitted world with its lowest lift in clicks, if that is over the logged policy."""
        is_logged = self._study.comparisons[0].main.agents[self._baseline].type == "logged"
        if not is_logged or base_of(self._decision.metric) not in OF_CLICKS:
            return None
        fitted = (own for own in self._given if not own.case.is_synthetic)
        known = (own for own in fitted if not math.isnan(self._lift(own, name).mean))
        return min(known, key=lambda own: self._lift(own, name).mean, default=None)

    def _describe_hidden_knowledge(self, name: str) -> str:
        standing = self._against_incumbent(name)
        if standing is None or (lift := self._lift(standing, name).mean) <= 0:
            return ""
        grounds = standing.case.grounds
        if grounds.evidence != "none":
            bound = (
                f"From the log's {grounds.evidence}, the fit already credits it with "
                f"{math.expm1(grounds.hidden_gain):.1%} ± {Z * grounds.hidden_gain_error:.1%} "
                "in the odds of a click."
            )
        elif grounds.is_vouched_for:
            bound = "Only the backtest bounds that."
        else:
            bound = "Nothing in this log bounds that."
        return (
            f"The lift of {name}{self._study.place_of(standing.case)} would be gone if "
            f"hidden knowledge, of which reader wants which article, earned {self._baseline} a "
            f"further {lift:.1%} in clicks. {bound}"
        )

    def _add_tests(self, verdict: Verdict) -> None:
        study, name = self._study, verdict.leader
        verdict.readers_per_arm, verdict.test = size_test(
            study, self._decision, name, self._mean_lift(name)
        )
        standing = self._against_incumbent(name)
        if standing is None or standing.case.grounds.evidence == "random traffic":
            return
        lift, least = self._lift(standing, name), self._decision.least_lift
        if lift.low <= least < lift.mean:
            each = study.comparison_of(standing.case.name)
            verdict.random_requests, verdict.random_traffic = size_random_traffic(
                each, self._baseline, lift.mean - least
            )

    def _find_flips(self) -> list[str]:
        flips: dict[tuple[str, str, bool], list[str]] = {}
        for standings in self._standings:
            for own in standings:
                before = (standings if own.variant else self._given)[0].winner
                if before and own.winner and own.winner != before:
                    lost, won = self._lift(own, before), self._lift(own, own.winner)
                    key = before, own.winner, won.widened(lost.margin).low > lost.mean
                    place = f"with {own.label}" * bool(own.variant) + self._study.place_of(own.case)
                    flips.setdefault(key, []).append(place.strip())
        return [
            f"The winner flips from {before} to {after}{', by no clear margin,' * (not is_clear)} "
            f"{'; '.join(places)}."
            for (before, after, is_clear), places in flips.items()
        ]

    def _list_caveats(self, recommended: str | None) -> list[str]:
        cases, caveats = [standing.case for standing in self._given], []
        if made_up := [case.name for case in cases if case.is_synthetic]:
            subject = "Every world here" if len(made_up) == len(cases) > 1 else ", ".join(made_up)
            caveats.append(f"{subject} is synthetic, and says nothing about any real site.")
        if unvaried := sorted({name for case in cases for name in case.unvaried}):
            caveats.append(f"Assumed, and left unvaried by the scenario: {', '.join(unvaried)}.")
        for each in self._study.comparisons:
            caveats += describe_backtests(each.case.grounds)
            if recommended and not each.case.is_synthetic:
                material = each.intervals.material(
                    self._decision.metric, recommended, self._baseline
                )
                caveats += describe_departures(each.case.grounds, recommended, material)
        return list(dict.fromkeys(caveats))
