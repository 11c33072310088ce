"""Carry out a plan: tune, compare, and compare again wherever the plan doubts the result."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import pandas as pd

from recgym.agents.base import AgentSettings
from recgym.agents.recipes import class_of
from recgym.errors import RecgymError
from recgym.experiments import statistics
from recgym.experiments.intervals import Intervals
from recgym.experiments.jobs import Failure, Job, Result
from recgym.experiments.metrics import RULES_COST, describe_metric
from recgym.experiments.plan import Case, Plan
from recgym.experiments.protocol import Protocol
from recgym.experiments.trial import Outcome, tabulate
from recgym.experiments.worlds import WorldPlan

Outcomes = dict[tuple[str, int], Outcome]  # by agent and seed
DoJobs = Callable[[Sequence[Job], Mapping[str, WorldPlan]], Mapping[str, Result]]
"""From jobs, and their worlds by key, to results by key."""


class FailedRun(NamedTuple):
    world: str
    agent: str
    seed: int
    message: str
    details: str


@dataclass
class Round:
    """Some agents under some seeds, in one world."""

    name: str
    world: WorldPlan
    protocol: Protocol
    agents: dict[str, AgentSettings]
    seeds: Sequence[int]
    is_split: bool = False
    formats: tuple[str, ...] = ()
    outcomes: Outcomes = field(default_factory=dict)
    failures: list[FailedRun] = field(default_factory=list)

    def jobs(self) -> list[tuple[list[str], Job]]:
        """Each with its agents' names. Learners come first, so that short runs fill the gaps."""
        if self.is_split:
            failed = {failure.agent for failure in self.failures}
            groups = [[name for name in self.agents if name not in failed]]
        else:
            groups = [[name] for name in sorted(self.agents, key=self._is_quick)]
        return [
            (names, Job(self.world.key, self.protocol, agents, seed, self.formats))
            for names in groups
            if (agents := tuple(self.agents[name] for name in names))
            for seed in self.seeds
        ]

    def collect(self, jobs: list[tuple[list[str], Job]], results: Mapping[str, Result]) -> bool:
        """Whether it is finished. A split site is run again without an agent that failed in it."""
        outcomes: Outcomes = {}
        known = len(self.failures)
        for names, job in jobs:
            if isinstance(result := results[job.key], Failure):
                blamed = names if result.culprit is None else [names[result.culprit]]
                self.failures += [
                    FailedRun(self.name, name, job.seed, *result[:2]) for name in blamed
                ]
            else:
                outcomes |= {(name, job.seed): own for name, own in zip(names, result, strict=True)}
        order = ((name, seed) for name in self.agents for seed in self.seeds)
        self.outcomes = {key: outcomes[key] for key in order if key in outcomes}
        return not self.is_split or len(self.failures) == known

    def results(self) -> pd.DataFrame:
        return tabulate({(self.name, *key): outcome for key, outcome in self.outcomes.items()})

    def by_seed(self, metric: str) -> pd.DataFrame:
        """A row per seed and a column per agent; NaN where there is no value."""
        values = {key: outcome.metrics.get(metric) for key, outcome in self.outcomes.items()}
        columns = {name: [values.get((name, seed)) for seed in self.seeds] for name in self.agents}
        return pd.DataFrame(columns, index=self.seeds, dtype=float)

    def showings_of(self, agent: str) -> pd.DataFrame:
        """A row per seed, and a column for each of `Showings.means`."""
        own = {seed: run.showings for (name, seed), run in self.outcomes.items() if name == agent}
        return pd.DataFrame(own).T

    def _is_quick(self, name: str) -> bool:
        return not class_of(self.agents[name].type).learns


@dataclass
class Comparison:
    """All that was run in one case."""

    case: Case
    main: Round
    tuning: Round | None
    chosen: dict[str, str]
    """For each tuned agent, the label of its best settings."""
    without_rules: Round | None
    variants: list[Round]
    """In the order of the case's."""

    @cached_property
    def intervals(self) -> Intervals:
        return Intervals(self.main, self.case.grounds)

    def rounds(self) -> list[Round]:
        return [own for own in (self.tuning, self.main, self.without_rules, *self.variants) if own]


@dataclass
class Study:
    plan: Plan
    comparisons: list[Comparison]

    @cached_property
    def results(self) -> pd.DataFrame:
        return tabulate(
            {
                (each.case.name, *key): outcome
                for each in self.comparisons
                for key, outcome in each.main.outcomes.items()
            }
        )

    @cached_property
    def differences(self) -> dict[tuple[str, str, str], statistics.Contrast]:
        return statistics.against_baseline(self.results, self.plan.baseline, self.compare)

    def compare(
        self, world: str, metric: str, agent: str, baseline: str, comparisons: int
    ) -> statistics.Contrast:
        return self.comparison_of(world).intervals.contrast(metric, agent, baseline, comparisons)

    def comparison_of(self, world: str) -> Comparison:
        return next(each for each in self.comparisons if each.case.name == world)

    def place_of(self, case: Case) -> str:
        """Words that name a world in a sentence, unless it is the only one."""
        return f" in {case.name}" if len(self.comparisons) > 1 else ""

    @property
    def failures(self) -> list[FailedRun]:
        return [run for each in self.comparisons for own in each.rounds() for run in own.failures]

    @property
    def export_notes(self) -> list[str]:
        notes = (
            f"{agent}: {note}"
            for each in self.comparisons
            for (agent, _), outcome in each.main.outcomes.items()
            for note in outcome.notes
        )
        return list(dict.fromkeys(notes))

    def describe_failures(self) -> list[str]:
        """A sentence for each agent and cause."""
        groups: dict[tuple[str, str], list[FailedRun]] = {}
        for run in self.failures:
            groups.setdefault((run.agent, run.message), []).append(run)
        return [
            f"{agent} failed in {len(runs)} run{'s' * (len(runs) > 1)}, first in {runs[0].world} "
            f"under seed {runs[0].seed}. {message}"
            for (agent, message), runs in groups.items()
        ]


class RunsFailed(RecgymError):
    """Raised once every other run has finished and the output is written."""

    results: pd.DataFrame


def conduct(plan: Plan, do_jobs: DoJobs, formats: tuple[str, ...] = ()) -> Study:
    tunings = [_plan_tuning(plan, case) for case in plan.cases]
    _complete(filter(None, tunings), do_jobs)
    comparisons = [
        _plan_comparison(plan, case, tuning, formats)
        for case, tuning in zip(plan.cases, tunings, strict=True)
    ]
    rounds = (own for each in comparisons for own in each.rounds() if own is not each.tuning)
    _complete(rounds, do_jobs)
    for each in comparisons:
        if each.without_rules:
            _add_cost_of_rules(each.main.outcomes, each.without_rules.outcomes)
    return Study(plan, comparisons)


def _complete(rounds: Iterable[Round], do_jobs: DoJobs) -> None:
    while pending := [(own, own.jobs()) for own in rounds]:
        worlds = {own.world.key: own.world for own, _ in pending}
        results = do_jobs([job for _, jobs in pending for _, job in jobs], worlds)
        rounds = [own for own, jobs in pending if not own.collect(jobs, results)]


def _plan_tuning(plan: Plan, case: Case) -> Round | None:
    if not (tuning := plan.scenario.tuning):
        return None
    tried = {label: own[label] for own in plan.agents.values() if len(own) > 1 for label in own}
    return Round(case.name, case.world, case.protocol.online_only(), tried, tuning.seeds)


def _plan_comparison(
    plan: Plan, case: Case, tuning: Round | None, formats: tuple[str, ...]
) -> Comparison:
    scenario, chosen = plan.scenario, {}
    if tuning and scenario.tuning:
        metric = scenario.tuning.metric
        scores = tuning.by_seed(metric).mean(skipna=False) * describe_metric(metric).sign
        scores = scores.fillna(float("-inf"))  # settings that failed under any seed come last
        chosen = {
            name: scores[list(own)].idxmax() for name, own in plan.agents.items() if len(own) > 1
        }
    agents = {name: own[chosen.get(name, name)] for name, own in plan.agents.items()}

    def plan_round(name: str, world: WorldPlan, protocol: Protocol) -> Round:
        return Round(name, world, protocol, agents, scenario.seeds, scenario.design == "split")

    main = replace(plan_round(case.name, case.world, case.protocol), formats=formats)
    online, without_rules = case.protocol.online_only(), None
    if online.has_rules:
        without_rules = plan_round(f"{case.name} without rules", case.world, online.without_rules())
    variants = [
        replace(
            plan_round(f"{case.name}, {own.label}", own.world, online),
            agents={name: agents[name] for name in plan.contenders},
            seeds=own.seeds,
        )
        for own in case.variants
    ]
    return Comparison(case, main, tuning, chosen, without_rules, variants)


def _add_cost_of_rules(ruled: Outcomes, free: Outcomes) -> None:
    for key in ruled.keys() & free.keys():
        metrics = ruled[key].metrics
        cost = free[key].metrics["clicks_per_reader"] - metrics["clicks_per_reader"]
        ruled[key] = replace(ruled[key], metrics=metrics | {RULES_COST: cost})
