"""A scenario file: which agents to compare, in which worlds, and what to decide."""

from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import Field, field_validator, model_validator

from recgym.agents.base import AgentSettings
from recgym.agents.recipes import agent_settings
from recgym.config import Config, naming_the_file, resolve_recipe
from recgym.errors import RecgymError, suggest
from recgym.experiments.decision import Decision, MetricName
from recgym.experiments.protocol import FIRST_TUNING_SEED, Replication, seeds_from
from recgym.experiments.sweeps import Sweep, assign, check_sweep, split_agent_path
from recgym.simulators.parameters import OneOrMore
from recgym.yaml_files import plain_name

ScenarioLike: TypeAlias = str | Path | Mapping[str, Any]


class Tuning(Config):
    metric: MetricName = Field("ctr", description="The metric by which a setting is chosen.")
    seeds: Annotated[tuple[int, ...], *seeds_from(FIRST_TUNING_SEED)] = Field(
        (1000, 1001, 1002), description="A count from 1000, or a list."
    )


class Scenario(Replication):
    name: str = Field("scenario", description="The report's title.")
    about: str = Field("", description="A line for the report.")
    simulator: Annotated[list[Any], OneOrMore] = Field(
        ["demo"], description="A built-in name, a saved world's folder or a recipe; or a list."
    )
    agents: list[Any] = Field(
        min_length=1, description="Names of recipes or zoo models, YAML files, or mappings."
    )
    baseline: str | None = Field(None, description="The agent that the others are compared with.")
    design: Literal["separate", "split"] = Field(
        "separate", description="A copy of the site for each agent, or an A/B split of one."
    )
    sweep: Sweep = Field({}, description="Values to try, by path, such as env.slate_size: [5, 10].")
    tuning: Tuning | None = Field(
        None, description="Report only each agent's best swept settings, chosen on other seeds."
    )
    decision: Decision | None = Field(None, description="Ask which agent to ship.")
    workers: int | None = Field(None, ge=1, le=10_000, description="By default, one per core.")

    @field_validator("simulator")
    @classmethod
    def _check_given(cls, worlds: list[Any]) -> list[Any]:
        if not worlds or not all(worlds):
            raise ValueError("it is empty; name a world, or leave the key out for the demo")
        return worlds

    @field_validator("tuning", "decision", mode="before")
    @classmethod
    def _take_defaults(cls, block: Any) -> Any:
        """A block with nothing under it is still asked for; `false` turns an inherited one off."""
        return None if block is False else {} if block is None or block is True else block

    @field_validator("sweep", mode="before")
    @classmethod
    def _check_flat(cls, sweep: Any) -> Any:
        for key, inner in sweep.items() if isinstance(sweep, Mapping) else ():
            if isinstance(inner, Mapping) and inner:
                raise ValueError(f"write each path as one key, like '{key}.{next(iter(inner))}'")
        return {} if sweep is None else sweep

    @field_validator("sweep")
    @classmethod
    def _check_sweep(cls, sweep: Sweep) -> Sweep:
        return check_sweep(sweep)

    @model_validator(mode="after")
    def _check_blocks(self) -> Self:
        if self.tuning and (shared := set(self.tuning.seeds) & set(self.seeds)):
            raise ValueError(
                f"seed {min(shared)} is in both seeds and tuning.seeds, and results on the seeds "
                "that chose a setting would flatter it"
            )
        if self.decision:
            if len(self.seeds) < 2:
                raise ValueError("a decision needs intervals, and so at least 2 seeds")
            if self.baseline and self.decision.baseline not in (None, self.baseline):
                raise ValueError("baseline and decision.baseline differ; give one of them")
        return self

    @property
    def named_baseline(self) -> str | None:
        return (self.decision and self.decision.baseline) or self.baseline

    @property
    def main_metric(self) -> str:
        return self.decision.metric if self.decision else "ctr"

    @property
    def headline_metrics(self) -> list[str]:
        """An agent that brings readers back can gain clicks with no gain in CTR."""
        return list(dict.fromkeys([self.main_metric, "ctr", "clicks_per_reader"]))


def name_source(source: ScenarioLike) -> str:
    return "the scenario" if isinstance(source, Mapping) else str(source)


def load_scenario(
    source: ScenarioLike, overrides: Mapping[str, Any]
) -> tuple[Scenario, list[AgentSettings]]:
    """The scenario with `overrides` (values by path) laid over it, and its agents before sweeps."""
    where, values = name_source(source), resolve_recipe("scenario", source)
    for path, value in overrides.items():
        values = _override(values, path, value)
    with naming_the_file("scenario", source):
        scenario = Scenario.parse(values, where)
    try:
        agents = [_check_agent(recipe) for recipe in scenario.agents]
        names = [agent.name for agent in agents]
        check_distinct(names, "agents")
        for path in scenario.sweep:
            split_agent_path(path, names)
        baseline = scenario.named_baseline
        if baseline is not None and baseline not in names:
            raise RecgymError(f"the baseline '{baseline}' is no agent. {suggest(baseline, names)}")
    except RecgymError as error:
        raise RecgymError(f"{where}: {error}") from None
    return scenario, agents


def check_distinct(names: Iterable[str], what: str) -> None:
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise RecgymError(f"{count} {what} are called '{name}'. Give each its own name.")


def _check_agent(recipe: Any) -> AgentSettings:
    with naming_the_file("agent", recipe):
        return agent_settings(recipe)


def _override(values: dict[str, Any], path: str, value: Any) -> dict[str, Any]:
    """It ends any sweep of its path. Inside a recipe or a swept block, it is a sweep of one."""
    root, _, rest = path.partition(".")
    root, sweep = plain_name(root), values.get("sweep") or {}
    if not isinstance(sweep, Mapping):
        return values  # which is then refused
    if root == "sweep" and rest:
        return values | {"sweep": {**sweep, rest: value}}
    sweep = {key: sweep[key] for key in sweep if plain_name(key) != plain_name(path)}
    is_in_swept = any(plain_name(path).startswith(f"{plain_name(key)}.") for key in sweep)
    if is_in_swept or (root in ("agents", "simulator") and rest):
        return values | {"sweep": sweep | {path: [value]}}
    return assign(values | {"sweep": sweep}, path, value)
