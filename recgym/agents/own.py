"""A user's own class or function as an agent, named by its import path."""

import hashlib
import inspect
import sys
from collections.abc import Callable, Mapping
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, Self

import numpy as np
from pydantic import ConfigDict, Field, model_validator

from recgym.agents.base import Agent, AgentSettings, Info, Observation, as_fault
from recgym.agents.orders import best_first
from recgym.envs.feed import ActionReader, Feed
from recgym.errors import RecgymError, suggest
from recgym.features.events import Events
from recgym.snapshots import Snapshots
from recgym.yaml_files import plain_name

_SUPPLIED = ("rng", "feed")


class OwnSettings(AgentSettings):
    """`type` is `file.py:name` or `package.module:name`. Any other key is an argument of it."""

    model_config = ConfigDict(extra="allow")
    folder: Path = Field(default_factory=Path.cwd)
    """Where the file or module is looked for: by default beside the YAML file that names it."""

    source_sha256: str = ""
    """Of that one file, so that no stored result or checkpoint outlives an edit to it."""

    @model_validator(mode="before")
    @classmethod
    def _locate(cls, values: Any) -> Any:
        source, _, name = str(values.get("type")).rpartition(":")
        folder = Path(str(values.get("folder", "."))).expanduser().absolute()
        path = folder / Path(f"{source.removesuffix('.py')}.py").expanduser()
        if source.endswith(".py") or path.is_file():
            folder, source = path.parent, str(path)
        with as_fault():
            file = getattr(_import(source, folder), "__file__", None)
        checksum = hashlib.sha256(Path(file).read_bytes()).hexdigest() if file else ""
        return values | {"type": f"{source}:{name}", "folder": folder, "source_sha256": checksum}

    @model_validator(mode="after")
    def _check_target(self) -> Self:
        with as_fault():
            self.arguments(self.target())
        return self

    def target(self) -> Any:
        source, _, name = self.type.rpartition(":")
        module = _import(source, self.folder)
        if not callable(target := getattr(module, name, None)):
            public = [key for key, value in vars(module).items() if callable(value)]
            raise RecgymError(
                f"{source} has no class or function '{name}'. {suggest(name, public)}"
            )
        if isinstance(target, type) and not hasattr(target, "score"):
            raise RecgymError(f"the class {name} needs a method score(self, observation).")
        if isinstance(target, type) and issubclass(target, Agent):
            if _defined_by_user(target) & {"score", "_score", "_rank", "act"} == {"score"}:
                raise RecgymError(f"{name} subclasses Agent, so name its method _score, not score.")
            for method in sorted(target.__abstractmethods__):
                raise RecgymError(f"the class {name} needs a method {method}.")
        return target

    def arguments(self, target: Any) -> dict[str, Any]:
        """The other keys, under the names that `target` has for them."""
        given = self.model_extra or {}
        if isinstance(target, type) and issubclass(target, Agent):
            values = {"type": self.type, "name": self.name, **given}
            return {"settings": target.Settings.parse(values, target.__name__)}
        parameters = [*inspect.signature(target).parameters.values()]
        parameters = parameters if isinstance(target, type) else parameters[1:]
        named = {
            plain_name(each.name): each
            for each in parameters
            if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
            and each.name not in _SUPPLIED
        }
        given = {named[key].name if key in named else key: given[key] for key in given}
        for each in named.values():
            if each.default is each.empty and each.name not in given:
                raise RecgymError(f"the key '{each.name}' is missing.")
        if all(each.kind != each.VAR_KEYWORD for each in parameters):
            for key in given.keys() - {each.name for each in named.values()}:
                advice = suggest(key, named) if named else "It takes no settings."
                raise RecgymError(f"unknown key '{key}'. {advice}")
        return given


def _defined_by_user(kind: type) -> set[str]:
    theirs = (base for base in kind.__mro__ if not base.__module__.startswith("recgym."))
    return {name for base in theirs for name in vars(base)}


def _import(source: str, folder: Path) -> ModuleType:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))  # last, so that it hides no installed package
    if source.endswith(".py") and (path := Path(source)).is_file():
        module = _run_file(path, path.read_bytes())
        sys.modules[module.__name__] = module
        return module
    if source.endswith(".py") or not all(map(str.isidentifier, source.split("."))):
        raise RecgymError(f"there is no file {source}.")
    try:
        return import_module(source)
    except ModuleNotFoundError as error:
        if not f"{source}.".startswith(f"{error.name}."):  # its own imports are at fault
            raise
        raise RecgymError(f"'{source}' is neither installed nor in {folder}.") from None


@cache
def _run_file(path: Path, source: bytes) -> ModuleType:
    """Once for each version of the file, so that an edit takes effect in a notebook too."""
    module = ModuleType(f"recgym_own_{path.stem}")
    module.__file__, sys.modules[module.__name__] = str(path), module
    exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    return module


def build_own(settings: OwnSettings, feed: Feed, seed: int) -> Agent:
    target = settings.target()
    if not isinstance(target, type):
        from recgym.agents.production import ProductionAgent  # which needs pandas

        return ProductionAgent(settings, feed, seed)
    if issubclass(target, Agent):
        defined, changes = _defined_by_user(target), dict[str, Any]()
        if defined & {"learn", "pretrain"} and "learns" not in defined:
            changes["learns"] = True
        if "_propensities" not in defined:  # the user's code may draw at random
            changes["_propensities"] = Wrapper._propensities
        checked = type(target.__name__, (_Checked, target), changes)
        return checked(settings.arguments(target)["settings"], feed, seed)
    return OwnAgent(settings, feed, seed)


def supply(agent: Agent, target: Callable[..., Any]) -> dict[str, Any]:
    """The recipe's arguments, and the agent's `rng` and `feed` if `target` asks for them."""
    asked = inspect.signature(target).parameters
    # Only the part of a site's settings that is saved with an agent.
    feed = Feed(**{name: getattr(agent.feed, name) for name in Feed.model_fields})
    offered = dict(zip(_SUPPLIED, (agent.rng, feed), strict=True))
    return agent.settings.arguments(target) | {key: offered[key] for key in offered if key in asked}


def checked_scores(agent: Agent, returned: Any, is_real: np.ndarray) -> np.ndarray:
    """What a user's code gave for the candidates in `is_real`, as floats of the same shape."""
    fault = f"Agent '{agent.settings.name}' returned a bad action: "
    returned = returned.detach().cpu() if hasattr(returned, "detach") else returned
    try:
        scores = None if returned is None else np.asarray(returned, np.float64)
    except (TypeError, ValueError):
        scores = None
    if scores is None:
        raise RecgymError(f"{fault}it must be an array of scores, not {returned!r:.80}.")
    if scores.shape != is_real.shape:
        raise RecgymError(
            f"{fault}it has shape {scores.shape}, but one score for each candidate has shape "
            f"{is_real.shape}."
        )
    if missing := np.count_nonzero(np.isnan(scores) & is_real):
        raise RecgymError(f"{fault}the scores of {missing} candidates are NaN.")
    return scores


class _Checked(Agent):
    """Put before a user's subclass of `Agent`."""

    def act(self, observation: Observation, *arguments: Any, **options: Any) -> Any:
        own = self._renumber(observation) if isinstance(observation, Mapping) else observation
        action = super().act(own, *arguments, **options)
        try:
            ActionReader(self.feed, *np.shape(observation["mask"])[:-1]).read(action)
        except RecgymError as error:
            raise RecgymError(
                f"Agent '{self.settings.name}' returned a bad action: {error}"
            ) from None
        return action

    def pretrain(self, log: Events) -> None:
        self._meet_log(log)
        super().pretrain(log)

    def learn(self, observation: Observation, info: Info) -> None:
        super().learn(*self._meet_step(observation, info))

    def _score(self, batch: Observation) -> np.ndarray:
        return checked_scores(self, super()._score(batch), batch["mask"] > 0)  # type: ignore[safe-super]


class Wrapper(Agent):
    """Around a user's code, which holds `rng` and may draw from it."""

    Settings = OwnSettings

    @property
    def rng(self) -> np.random.Generator:
        return self._rng

    @rng.setter
    def rng(self, rng: np.random.Generator) -> None:
        """In place, so that a new seed reaches that code."""
        self._rng: np.random.Generator = getattr(self, "_rng", rng)
        self._rng.bit_generator.state = rng.bit_generator.state

    def _propensities(self, batch: Observation, slate: np.ndarray) -> None:
        return None


class OwnAgent(Wrapper):
    """Wraps an object that has `score`, and perhaps `learn` and `pretrain`."""

    def __init__(self, settings: OwnSettings, feed: Feed, seed: int) -> None:
        super().__init__(settings, feed, seed)
        target = settings.target()
        self.own = target(**supply(self, target))
        self._snapshots = Snapshots(self.own)
        self._can_explore = "explore" in inspect.signature(self.own.score).parameters

    @property
    def learns(self) -> bool:  # type: ignore[override]
        return hasattr(self.own, "learn") or hasattr(self.own, "pretrain")

    def pretrain(self, log: Events) -> None:
        if hasattr(self.own, "pretrain"):
            self._meet_log(log)
            self.own.pretrain(log)

    def learn(self, observation: Observation, info: Info) -> None:
        if hasattr(self.own, "learn"):
            self.own.learn(*self._meet_step(observation, info))

    def weights(self) -> dict[str, np.ndarray]:
        return self._snapshots.take()

    def load_weights(self, weights: dict[str, np.ndarray]) -> None:
        self._snapshots.restore(weights)

    def _score(self, batch: Observation, explore: bool = False) -> np.ndarray:
        options = {"explore": explore} if self._can_explore else {}
        return checked_scores(self, self.own.score(batch, **options), batch["mask"] > 0)

    def _rank(self, batch: Observation, explore: bool) -> np.ndarray:
        return best_first(self._score(batch, explore), batch["mask"])
