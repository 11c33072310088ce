"""Agents by name, from YAML, and from disk."""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any, TypeAlias

import gymnasium as gym

from recgym import storage
from recgym.agents.base import KIND, Agent, AgentSettings, feed_of
from recgym.agents.catalogue import Catalogue
from recgym.agents.own import OwnAgent, OwnSettings, build_own
from recgym.config import is_import_path, resolve_recipe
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
    "drn-plus": ("plus", "PlusAgent"),
    "hlinucb": ("hlinucb", "HLinUCBAgent"),
    "lints": ("linear", "LinTSAgent"),
    "linucb": ("linear", "LinUCBAgent"),
    "logged": ("baselines", "LoggedAgent"),
    "oracle": ("baselines", "OracleAgent"),
    "pdgd": ("online", "PDGDAgent"),
    "random": ("baselines", "RandomAgent"),
    "ranking": ("ranking", "RankingAgent"),
    "sb3": ("..sb3.agents", "SB3Agent"),
    "slateq": ("slateq", "SlateQAgent"),
    "trending": ("baselines", "TrendingAgent"),
}


def class_of(kind: object, where: str = "an agent") -> type[Agent]:
    if kind is None:
        raise RecgymError(f"{where}: give 'extends' (a recipe) or 'type' ({', '.join(_TYPES)}).")
    if is_import_path(kind):
        return OwnAgent
    if str(kind) not in _TYPES:
        raise RecgymError(f"{where}: unknown type '{kind}'. {suggest(kind, _TYPES)}")
    module, name = _TYPES[str(kind)]
    return getattr(import_module(module if module[0] == "." else f".{module}", __package__), name)


def agent_settings(recipe: AgentLike) -> AgentSettings:
    """The checked settings of a recipe name, a YAML file, an import path or a mapping."""
    if isinstance(recipe, AgentSettings):
        return recipe
    if recipe in ("hashtag-cnn", "image-tag-cnn"):
        raise RecgymError(f"'{recipe}' recommends tags, and runs only offline.")
    values = resolve_recipe(KIND, {"type": recipe} if is_import_path(recipe) else recipe)
    values.setdefault("name", values.get("type") and str(values["type"]).rpartition(":")[2])
    where = f"agent '{values['name']}'" if values["name"] else "an agent"
    if "type" not in values:
        for key in values.keys() - {"name"}:
            if (advice := suggest(key, ["extends", "type"])).startswith("Did"):
                raise RecgymError(f"{where}: unknown key '{key}'. {advice}")
    return class_of(values.get("type"), where).Settings.parse(values, where)


def make_agent(recipe: AgentLike, env: Env, *, seed: int = 0) -> Agent:
    """A new, untrained agent for an environment. `recgym.train` gives a trained one."""
    settings = agent_settings(recipe)
    agent = _build(settings, feed_of(env), seed)
    agent.attach(env)
    return agent


def load_agent(
    folder: str | Path,
    env: Env | None = None,
    *,
    seed: int = 0,
    device: str | None = None,
    any_world: bool = False,
    trust_code: bool = False,
) -> Agent:
    """A saved agent. With no `env`, it acts in the mode and sizes that it was trained with.

    Args:
        device: For its networks. They load on the CPU, wherever they were trained.
        any_world: Accept a world whose topics or articles are not those it was trained on.
        trust_code: Import the file or module that a user's own agent names. Nothing else runs code.
    """
    folder = Path(folder).expanduser()
    saved, weights = storage.load(folder, KIND)
    where = str(folder / f"{KIND}.json")
    try:
        _check_columns(saved["columns"], where)
        values = saved["settings"] | ({"device": device} if device else {})
        if is_import_path(values["type"]) and not trust_code:
            raise RecgymError(
                f"{where}: this agent is the code {values['type']!r:.200}, which loading would "
                "run. If you trust it, pass trust_code=True."
            )
        settings = class_of(values["type"], where).Settings.parse(values, where)
        agent = _build(settings, Feed.parse(saved["feed"], where), seed)
        if device and isinstance(agent, OwnAgent):
            raise RecgymError("An own agent loads on the device that it was saved on: give none.")
        agent.catalogue, agent.any_world = Catalogue.restore(saved["catalogue"], weights), any_world
        agent.load_weights(weights)
    except (KeyError, AttributeError, RuntimeError) as error:
        raise RecgymError(f"{where} is damaged: its settings do not fit its weights.") from error
    if env is not None:
        agent.attach(env)
    return agent


def _build(settings: AgentSettings, feed: Feed, seed: int) -> Agent:
    if isinstance(settings, OwnSettings):
        return build_own(settings, feed, seed)
    return class_of(settings.type, settings.name)(settings, feed, seed)


def _check_columns(saved: dict[str, list[str]], where: str) -> None:
    theirs, ours = (
        [f"{group}.{name}" for group in columns for name in columns[group]]
        for columns in (saved, COLUMNS)
    )
    if theirs != ours:
        names = ", ".join(sorted(set(theirs) ^ set(ours))) or "their order"
        raise RecgymError(
            f"{where}: the agent was trained on other features than this version of recgym has. "
            f"They differ in {names:.200}. Train it again."
        )
