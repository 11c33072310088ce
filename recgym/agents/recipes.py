"""Agents by name, from YAML, and from disk."""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any, TypeAlias

import gymnasium as gym

from recgym import storage
from recgym.agents.base import KIND, Agent, AgentSettings, feed_of
from recgym.config import resolve_recipe
from recgym.envs.feed import Feed
from recgym.errors import RecgymError, suggest
from recgym.features.columns import COLUMNS

AgentLike: TypeAlias = str | Path | Mapping[str, Any] | AgentSettings
Env: TypeAlias = gym.Env | gym.vector.VectorEnv

# Imported on use, so that the baselines need no torch.
_TYPES = {
    "collaborative": ("collaborative", "CollaborativeAgent"),
    "dbgd": ("online", "DBGDAgent"),
    "drn": ("drn", "DRNAgent"),
    "hlinucb": ("hlinucb", "HLinUCBAgent"),
    "lints": ("linear", "LinTSAgent"),
    "linucb": ("linear", "LinUCBAgent"),
    "logged": ("baselines", "LoggedAgent"),
    "oracle": ("baselines", "OracleAgent"),
    "pdgd": ("online", "PDGDAgent"),
    "random": ("baselines", "RandomAgent"),
    "ranking": ("ranking", "RankingAgent"),
    "slateq": ("slateq", "SlateQAgent"),
    "trending": ("baselines", "TrendingAgent"),
}


def class_of(kind: object, where: str = "an agent") -> type[Agent]:
    if kind is None:
        raise RecgymError(f"{where}: give 'extends' (a recipe) or 'type' ({', '.join(_TYPES)}).")
    if str(kind) not in _TYPES:
        raise RecgymError(f"{where}: unknown type '{kind}'. {suggest(kind, _TYPES)}")
    module, name = _TYPES[str(kind)]
    return getattr(import_module(f"recgym.agents.{module}"), name)


def agent_settings(recipe: AgentLike) -> AgentSettings:
    """The checked settings of a recipe name, a YAML file or a mapping."""
    if isinstance(recipe, AgentSettings):
        return recipe
    if recipe in ("hashtag-cnn", "image-tag-cnn"):
        raise RecgymError(f"'{recipe}' recommends tags, and runs only offline.")
    values = resolve_recipe(KIND, recipe)
    values.setdefault("name", values.get("type"))
    where = f"agent '{values['name']}'" if values["name"] else "an agent"
    if "type" not in values:
        for key in values.keys() - {"name"}:
            if (advice := suggest(key, ["extends", "type"])).startswith("Did"):
                raise RecgymError(f"{where}: unknown key '{key}'. {advice}")
    return class_of(values.get("type"), where).Settings.parse(values, where)


def make_agent(recipe: AgentLike, env: Env, *, seed: int = 0) -> Agent:
    """A new, untrained agent for an environment. `recgym.train` gives a trained one."""
    settings = agent_settings(recipe)
    agent = class_of(settings.type, settings.name)(settings, feed_of(env), seed)
    agent.attach(env)
    return agent


def load_agent(folder: str | Path, env: Env | None = None, *, seed: int = 0) -> Agent:
    """A saved agent. With no `env`, it acts in the mode and sizes that it was trained with."""
    folder = Path(folder).expanduser()
    saved, weights = storage.load(folder, KIND)
    where = str(folder / f"{KIND}.json")
    if saved.get("columns") != {group: list(names) for group, names in COLUMNS.items()}:
        raise RecgymError(f"{where}: the agent was trained on other features than these.")
    try:
        kind = class_of(saved["settings"].get("type"), where)
        agent = kind(
            kind.Settings.parse(saved["settings"], where), Feed.parse(saved["feed"], where), seed
        )
        agent.load_weights(weights)
    except (KeyError, AttributeError, RuntimeError):
        raise RecgymError(f"{where} is damaged: its settings do not fit its weights.") from None
    if env is not None:
        agent.attach(env)
    return agent
