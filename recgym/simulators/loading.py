"""Finding a world by name: a saved one, a synthetic one, or one to be fitted by a recipe."""

import json
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeAlias

from recgym.config import Config, built_in_recipes, is_yaml, resolve_recipe
from recgym.errors import RecgymError
from recgym.simulators.saving import KIND, is_saved, load_saved
from recgym.simulators.synthetic import WorldRecipe, synthesise
from recgym.simulators.world import Simulator

SimulatorLike: TypeAlias = Simulator | str | Path | Mapping[str, Any] | None


class FitRecipe(Config):
    """How to fit a log. `fit_from` is the log, and the rest are as for `recgym fit`."""

    name: str = ""
    about: str = ""
    fit_from: Path | None
    until: str | None = None
    assume: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies defaults)
    titles: str | None = None
    seed: int = 0

    @classmethod
    def find(cls, source: object) -> "FitRecipe":
        values = resolve_recipe(KIND, source)
        where = f"simulator '{values.get('name', 'fitted')}'"
        if "fit_from" not in values:
            raise RecgymError(f"{where} is synthetic, and no recipe for fitting a log.")
        return cls.parse(
            values | ({"until": str(values["until"])} if values.get("until") else {}), where
        )

    def fit(self, log: Any = None, **options: Any) -> Simulator:
        from recgym.logs import read_log
        from recgym.simulators.fitting import fit

        if log is None and self.fit_from is None:
            raise RecgymError(
                f"The simulator '{self.name}' is fitted from a log that you fetch yourself. "
                f"{self.about} Then run: recgym fit LOG --recipe {self.name} --out DIR"
            )
        log = read_log(self.fit_from if log is None else log)
        log = log.before(self.until) if self.until else log
        return fit(log, seed=self.seed, assume=self.assume, titles=self.titles, **options)


def load_simulator(source: SimulatorLike = None) -> Simulator:
    """A world from a saved folder, a built-in name, a recipe file or a recipe mapping.

    With no `source`, it is the built-in `demo` world.
    """
    if isinstance(source, Simulator):
        return source
    if isinstance(source, str | Path):
        if is_saved(source):
            return load_saved(Path(source).expanduser())
        if str(source) not in built_in_recipes(KIND) and not is_yaml(source):
            raise RecgymError(
                f"Unknown simulator '{source}': it is neither a folder with a saved world nor a "
                f"built-in one ({', '.join(built_in_recipes(KIND))})."
            )
    values = resolve_recipe(KIND, "demo" if source is None else source)
    if "fit_from" in values:
        return FitRecipe.find(values).fit()
    recipe = WorldRecipe.parse(values, f"simulator '{values.get('name', 'synthetic')}'")
    return _synthesise(recipe.model_dump_json())


@lru_cache(maxsize=4)
def _synthesise(recipe: str) -> Simulator:
    return synthesise(WorldRecipe.model_validate(json.loads(recipe)))
