"""The worlds of a scenario: checked at once, loaded or fitted once, and built where needed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from recgym.config import Config, built_in_recipes, is_yaml, naming_the_file, resolve_recipe
from recgym.errors import RecgymError, suggest
from recgym.experiments.assumptions import change_world
from recgym.experiments.keys import key_of
from recgym.experiments.refits import fit_like, resample
from recgym.experiments.sweeps import assign_all
from recgym.logs import Log, read_log
from recgym.simulators import Simulator, load_simulator
from recgym.simulators.loading import KIND, FitRecipe
from recgym.simulators.parameters import Parameters
from recgym.simulators.saving import is_saved
from recgym.simulators.synthetic import WorldRecipe, synthesise
from recgym.yaml_files import plain_keys

Origin = WorldRecipe | FitRecipe | Simulator | Path


@dataclass(frozen=True, eq=False)
class WorldPlan:
    """All that a worker needs to build a world, with no disk."""

    base: WorldRecipe | Simulator
    base_key: str
    """Of the base, and of any log."""
    changes: Mapping[str, Any] = field(default_factory=dict)
    log: Log | None = None
    titles: str | None = None
    refit: int = 0
    """Unless 0, the base is fitted again to the bootstrap sample of `log` that has this number."""

    @cached_property
    def key(self) -> str:
        return key_of(self.base_key, self.changes, self.refit)

    def describe(self) -> dict[str, Any]:
        if isinstance(self.base, WorldRecipe):
            return self.base.model_dump(mode="json")
        return {"name": self.base.name, "key": self.base_key, "parameters": dict(self.changes)}

    def build(self) -> Simulator:
        """A world with nothing cached, so that no earlier run can have a say in it."""
        world = synthesise(self.base) if isinstance(self.base, WorldRecipe) else replace(self.base)
        if self.refit:
            assert self.log is not None
            world = fit_like(world, resample(self.log, self.refit), self.titles, self.refit)
        return change_world(world, self.changes) if self.changes else world


class _Changes(Config):
    """What a scenario may change in a world that is already fitted."""

    name: str = ""
    parameters: Parameters = Parameters()


class WorldRequest(NamedTuple):
    origin: Origin
    name: str
    """Empty if the world's own is to be used."""
    parameters: dict[str, Any]


def check_world(source: Any, changes: Mapping[str, Any]) -> WorldRequest:
    """A world of a scenario with `changes` by path, checked as far as it can be without loading."""
    values = plain_keys(source) if isinstance(source, Mapping) else {"extends": source}
    origin = values.get("extends")
    if isinstance(origin, Simulator) or is_saved(origin):
        del values["extends"]
        origin = origin if isinstance(origin, Simulator) else Path(str(origin)).expanduser()
        return _with_changes(origin, assign_all(values, changes))
    if isinstance(source, str | Path) and not is_yaml(source):
        source = _built_in(source)
    with naming_the_file(KIND, source):
        values = assign_all(resolve_recipe(KIND, source), changes)
        if "fit_from" not in values:
            recipe = WorldRecipe.parse(values, f"simulator '{values.get('name', 'synthetic')}'")
            return WorldRequest(recipe, recipe.name, {})
        later = {"name": values.get("name", ""), "parameters": values.pop("parameters", {})}
        return _with_changes(FitRecipe.find(values), later)


def _built_in(source: str | Path) -> str:
    if str(source) not in (names := built_in_recipes(KIND)):
        raise RecgymError(
            f"Unknown simulator '{source}': it is neither a folder with a saved world nor a "
            f"built-in one. {suggest(Path(source).name, names)}"
        )
    return str(source)


def _with_changes(origin: Origin, values: dict[str, Any]) -> WorldRequest:
    changes = _Changes.parse(values, "a fitted or saved simulator")
    return WorldRequest(origin, changes.name, changes.parameters.model_dump(exclude_unset=True))


class Loader:
    """Loads or fits each origin once."""

    def __init__(self, given_log: Callable[[], Log] | None, on_stage: Callable[[str], Any]) -> None:
        """`given_log` reads the log for a recipe that names none."""
        self._given_log, self._on_stage = given_log, on_stage
        self._plans: dict[Any, WorldPlan] = {}
        self._logs: dict[Path | None, Log] = {}

    def plan(self, request: WorldRequest) -> WorldPlan:
        origin = request.origin
        name = key_of(origin) if isinstance(origin, Config) else origin
        if name not in self._plans:
            self._plans[name] = self._load(origin)
        return replace(self._plans[name], changes=request.parameters)

    def _load(self, origin: Origin) -> WorldPlan:
        if isinstance(origin, WorldRecipe):
            return WorldPlan(origin, key_of(origin))
        log, titles = None, None
        if isinstance(origin, FitRecipe):
            log, titles = self._read(origin), origin.titles
            world = origin.fit(log, on_stage=self._on_stage)
            if origin.until and log is not None:
                log = log.before(origin.until)
        else:
            world = load_simulator(origin)
        # Validating a world changes no result.
        key = key_of(replace(world, findings=[], errors={}, checks={}), log, titles)
        return WorldPlan(world, key, log=log, titles=titles)

    def _read(self, recipe: FitRecipe) -> Log | None:
        if (path := recipe.fit_from) not in self._logs:
            self._on_stage("Reading the log")
            if path is not None:
                self._logs[path] = read_log(path)
            elif self._given_log is not None:
                self._logs[path] = self._given_log()
        return self._logs.get(path)
