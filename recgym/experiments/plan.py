"""From a scenario to everything that has to be run, checked before any of it starts."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from recgym.agents.base import AgentSettings
from recgym.agents.recipes import agent_settings
from recgym.config import resolve_recipe
from recgym.errors import RecgymError
from recgym.experiments.assumptions import (
    check_changes,
    describe_changes,
    draw_jointly,
    open_assumptions,
)
from recgym.experiments.decision import Decision
from recgym.experiments.grounds import Grounds
from recgym.experiments.protocol import Protocol
from recgym.experiments.refits import log_within
from recgym.experiments.scenario import (
    Scenario,
    ScenarioLike,
    check_distinct,
    load_scenario,
    name_source,
)
from recgym.experiments.sweeps import assign_all, combinations, split_agent_path
from recgym.experiments.worlds import Loader, WorldPlan, WorldRequest, check_world
from recgym.logs import Log
from recgym.simulators import Simulator

MAX_RUNS = 20_000
JOINT_DRAWS = 5  # they share the seeds out, so together they cost one more comparison


class Variant(NamedTuple):
    """A world with its assumptions changed, or else a refit."""

    label: str
    values: dict[str, Any]
    world: WorldPlan
    seeds: tuple[int, ...]


@dataclass
class Case:
    """One world with one combination of the swept settings: a `world` of the results."""

    name: str
    world: WorldPlan
    protocol: Protocol
    start: float
    runs_past_timeline: bool
    notes: tuple[str, ...]
    parameters: list[dict[str, Any]]
    verdict: list[str]
    grounds: Grounds
    variants: list[Variant] = field(default_factory=list)
    unvaried: list[str] = field(default_factory=list)
    """Assumed parameters with a plausible range, which the decision left out."""

    @property
    def is_synthetic(self) -> bool:
        return not self.grounds.is_fitted


@dataclass(frozen=True)
class Plan:
    scenario: Scenario
    agents: dict[str, dict[str, AgentSettings]]
    """By name, the settings to choose between: one, unless the agent is tuned."""
    baseline: str
    cases: list[Case]

    @property
    def contenders(self) -> list[str]:
        """The baseline, and the agents that could be shipped."""
        return [
            name
            for name, choices in self.agents.items()
            if name == self.baseline or all(own.type != "oracle" for own in choices.values())
        ]

    def resolve(self) -> dict[str, Any]:
        """The scenario with every default and recipe written out, as plain data."""
        scenario = self.scenario.with_threads(None)
        values = scenario.model_dump(mode="json", exclude={"simulator", "agents", "workers"})
        return values | {
            "baseline": self.baseline,
            "simulator": {case.name: case.world.describe() for case in self.cases},
            "agents": [
                settings.model_dump(mode="json") | {"name": label}
                for choices in self.agents.values()
                for label, settings in choices.items()
            ],
        }

    def count_runs(self) -> dict[str, int]:
        """By purpose. A run is one agent, or one split site, under one seed."""
        scenario, tuning = self.scenario, self.scenario.tuning
        copies, contending = (
            1 if scenario.design == "split" else len(agents)
            for agents in (self.agents, self.contenders)
        )
        each = copies * len(scenario.seeds)
        changed = sum(len(variant.seeds) for case in self.cases for variant in case.variants)
        tried = sum(len(choices) for choices in self.agents.values() if len(choices) > 1)
        counts = {
            "for tuning": len(self.cases) * tried * len(tuning.seeds) if tuning else 0,
            "for the comparison": each * len(self.cases),
            "without the rules": each * sum(case.protocol.has_rules for case in self.cases),
            "for robustness": contending * changed,
        }
        return {purpose: count for purpose, count in counts.items() if count}


def make_plan(
    source: ScenarioLike,
    overrides: Mapping[str, Any],
    read_log: Callable[[], Log] | None = None,
    on_stage: Callable[[str], Any] = lambda stage: None,
) -> Plan:
    """With `read_log`, the world is fitted to that log, which is read once all else is checked."""
    if read_log is not None:
        overrides = {**overrides, "simulator": {"fit_from": None}}
    scenario, recipes = load_scenario(source, overrides)
    try:
        agents = _expand_agents(scenario, recipes)
        baseline = _find_baseline(scenario, recipes, agents)
        sweep = {
            path: own for path, own in scenario.sweep.items() if not path.startswith("agents.")
        }
        worlds = len(scenario.simulator) * math.prod(map(len, sweep.values()))
        copies = 1 if scenario.design == "split" else len(agents)
        _check_size(worlds * copies * len(scenario.seeds))
        requests = [
            _check_case(scenario, world, suffix, changes)
            for world in scenario.simulator
            for suffix, changes in combinations(sweep)
        ]
        loader = Loader(read_log, on_stage)
        cases = [_open_case(scenario, loader, on_stage, *request) for request in requests]
        check_distinct((case.name for case in cases), "worlds")
        plan = Plan(scenario, agents, baseline, cases)
        _check_size(sum(plan.count_runs().values()))
    except RecgymError as error:
        raise RecgymError(f"{name_source(source)}: {error}") from None
    return plan


def _check_size(runs: int) -> None:
    if runs > MAX_RUNS:
        raise RecgymError(f"it needs {runs:,} runs or more, over the limit of {MAX_RUNS:,}.")


def _expand_agents(
    scenario: Scenario, recipes: list[AgentSettings]
) -> dict[str, dict[str, AgentSettings]]:
    names = [recipe.name for recipe in recipes]
    targets = {path: split_agent_path(path, names) for path in scenario.sweep}
    agents = []
    for source, recipe in zip(scenario.agents, recipes, strict=True):
        name, choices = recipe.name, {recipe.name: recipe}
        if own := {
            at[1]: scenario.sweep[path] for path, at in targets.items() if at and at[0] == name
        }:
            is_checked = isinstance(source, AgentSettings)
            values = source.model_dump() if is_checked else resolve_recipe("agent", source)
            choices = {
                name + suffix: agent_settings(assign_all(values, changes))
                for suffix, changes in combinations(own)
            }
        if scenario.tuning:
            agents.append((name, choices))
        else:
            agents += [(label, {label: choices[label]}) for label in choices]
    check_distinct((name for name, _ in agents), "agents")
    if scenario.tuning and all(len(choices) == 1 for _, choices in agents):
        raise RecgymError("tuning has nothing to choose from: sweep some agents.NAME.SETTING.")
    return dict(agents)


def _find_baseline(
    scenario: Scenario, recipes: list[AgentSettings], agents: Mapping[str, Any]
) -> str:
    baseline = scenario.named_baseline
    if baseline is not None and baseline not in agents:
        raise RecgymError(
            f"the baseline '{baseline}' is swept, so it is several agents. Add 'tuning:' to have "
            "the best of them, or list one of them under another name."
        )
    if scenario.decision:
        if baseline is None:
            raise RecgymError("the key 'decision.baseline' is missing: name the agent to beat.")
        if all(recipe.name == baseline or recipe.type == "oracle" for recipe in recipes):
            raise RecgymError("a decision needs an agent other than the baseline and the oracle.")
    return baseline or next(iter(agents))


def _check_case(
    scenario: Scenario, world: Any, suffix: str, changes: dict[str, Any]
) -> tuple[WorldRequest, Protocol, str]:
    of_world = {path: changes[path] for path in changes if path.startswith("simulator.")}
    values = scenario.model_dump(
        mode="json", include=set(Protocol.model_fields), exclude_unset=True
    )
    values = assign_all(values, {path: changes[path] for path in changes if path not in of_world})
    request = check_world(world, {path.partition(".")[2]: of_world[path] for path in of_world})
    protocol = Protocol.parse(values, f"the sweep{suffix}")
    if protocol.env.observation != "dict":
        raise RecgymError("a scenario's agents read the Dict form: leave out 'env.observation'.")
    return request, protocol, suffix


def _open_case(
    scenario: Scenario,
    loader: Loader,
    on_stage: Callable[[str], Any],
    request: WorldRequest,
    protocol: Protocol,
    suffix: str,
) -> Case:
    plan = loader.plan(request)
    on_stage("Checking the worlds")
    world = plan.build()
    site = protocol.open_site(world)
    case = Case(
        name=(request.name or world.name) + suffix,
        world=plan,
        protocol=protocol,
        start=site.start,
        runs_past_timeline=site.end > world.end,
        notes=world.notes,
        parameters=world.describe(),
        verdict=world.verdict,
        grounds=Grounds.of(world),
    )
    if scenario.decision:
        _add_variants(case, world, scenario.decision, scenario.seeds)
    return case


def _add_variants(case: Case, world: Simulator, decision: Decision, seeds: tuple[int, ...]) -> None:
    plan, assumed = case.world, open_assumptions(world)
    chosen = assumed if decision.vary == "all" else decision.vary
    case.unvaried = [name for name in assumed if name not in {*chosen, *decision.ranges}]
    draws = draw_jointly(world, chosen, decision.ranges, min(JOINT_DRAWS, len(seeds)))
    distinct = [own for place, own in enumerate(draws) if own not in draws[:place]]
    for number, values in enumerate(distinct):
        check_changes(world, values)
        dealt = (
            seeds[turn % len(seeds)]
            for turn in range(max(len(seeds), len(draws)))
            if draws[turn % len(draws)] == values
        )
        label = describe_changes(values) if len(values) == 1 else f"joint draw {number + 1}"
        changed = replace(plan, changes={**plan.changes, **values})
        case.variants.append(Variant(label, values, changed, tuple(dict.fromkeys(dealt))))
    if case.is_synthetic:
        return
    if plan.log is None and (decision.refits or not world.checks):
        case.world = plan = replace(plan, log=log_within(world))
    if plan.log is None and decision.refits:
        raise RecgymError(
            f"'{case.name}' was saved without its log, so it cannot be fitted again. Use the full "
            "world, or set decision.refits to 0."
        )
    refits = range(1, decision.refits + 1)
    case.variants += [
        Variant(f"bootstrap refit {number}", {}, replace(plan, refit=number), seeds)
        for number in refits
    ]
