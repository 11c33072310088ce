"""A scenario file: which agents to compare, in which world, for how long."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

from pydantic import Field, field_validator

from recgym.agents.base import AgentSettings
from recgym.agents.recipes import agent_settings
from recgym.config import resolve_recipe
from recgym.errors import RecgymError
from recgym.experiments.protocol import Replication

ScenarioLike: TypeAlias = str | Path | Mapping[str, Any]


class Scenario(Replication):
    name: str = "scenario"
    about: str = ""
    simulator: Any = None
    workers: int | None = Field(None, ge=1)
    """Processes; one per core if unset."""
    agents: list[Any] = Field(min_length=1)

    @field_validator("simulator")
    @classmethod
    def _check_given(cls, simulator: Any) -> Any:
        if not simulator:
            raise ValueError("it is empty; name a world, or leave the key out for the demo")
        return simulator


def load_scenario(
    source: ScenarioLike, overrides: Mapping[str, Any]
) -> tuple[Scenario, list[AgentSettings]]:
    where = "the scenario" if isinstance(source, Mapping) else str(source)
    scenario = Scenario.parse(resolve_recipe("scenario", source) | dict(overrides), where)
    try:
        agents = [agent_settings(recipe) for recipe in scenario.agents]
    except RecgymError as error:
        raise RecgymError(f"{where}: {error}") from None
    name, count = Counter(agent.name for agent in agents).most_common(1)[0]
    if count > 1:
        raise RecgymError(f"{where}: {count} agents are called '{name}'. Give each its own name.")
    return scenario, agents
