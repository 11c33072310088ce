"""Finding a world by name, and keeping one on disk."""

import json
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from recgym import storage
from recgym.config import built_in_recipes, is_yaml, resolve_recipe
from recgym.errors import RecgymError
from recgym.features.columns import NUM_TOPICS
from recgym.features.events import Events
from recgym.simulators.appeal import NUM_INPUTS, AppealNetwork
from recgym.simulators.engine import MEMBER
from recgym.simulators.news import Timeline
from recgym.simulators.parameters import Parameters
from recgym.simulators.synthetic import WorldRecipe, synthesise
from recgym.simulators.world import Simulator

SimulatorLike: TypeAlias = Simulator | str | Path | Mapping[str, Any] | None
KIND = "simulator"
_ID_FIELDS = ("user_ids", "item_ids")


def load_simulator(source: SimulatorLike = None) -> Simulator:
    """A world from a saved folder, a built-in name, a recipe file or a recipe mapping.

    With no `source`, it is the built-in `demo` world.
    """
    if isinstance(source, Simulator):
        return source
    if isinstance(source, str | Path):
        path = Path(source).expanduser()
        manifest = path / f"{KIND}.json"
        if manifest.is_file():
            return _load_saved(path.resolve(), manifest.read_bytes())
        if str(source) not in built_in_recipes(KIND) and not is_yaml(path):
            raise RecgymError(
                f"Unknown simulator '{source}': it is neither a folder with a saved world nor a "
                f"built-in one ({', '.join(built_in_recipes(KIND))})."
            )
    values = resolve_recipe(KIND, "demo" if source is None else source)
    recipe = WorldRecipe.parse(values, f"simulator '{values.get('name', 'synthetic')}'")
    return _synthesise(recipe.model_dump_json())


@lru_cache(maxsize=4)
def _synthesise(recipe: str) -> Simulator:
    return synthesise(WorldRecipe.model_validate(json.loads(recipe)))


def save_simulator(world: Simulator, folder: Path) -> None:
    sections: dict[str, dict[str, Any]] = {
        "timeline": dict(vars(world.timeline)),
        "population": {name: world.population[name] for name in MEMBER.names or ()},
    }
    if world.appeal_network is not None:
        sections["appeal"] = world.appeal_network._asdict()
    if world.events is not None:
        sections["log"] = vars(world.events) | {
            name: np.frombuffer(json.dumps(list(getattr(world.events, name))).encode(), np.uint8)
            for name in _ID_FIELDS
        }
    settings = {
        "name": world.name,
        "notes": world.notes,
        "first_tick": sections["timeline"].pop("first_tick"),
        "today": world.today,
        "timezone": world.timezone,
        "topics": world.topics,
        "parameters": world.describe(),
    }
    arrays = {
        f"{section}.{name}": array
        for section, named in sections.items()
        for name, array in named.items()
    }
    storage.save(folder, KIND, settings, arrays)


@lru_cache(maxsize=2)
def _load_saved(folder: Path, manifest: bytes) -> Simulator:
    """`manifest` is only part of the cache's key."""
    settings, arrays = storage.load(folder, KIND)
    try:
        world = _assemble(settings, arrays, str(folder / f"{KIND}.json"))
        is_sound = _is_sound(world)
    except RecgymError:
        raise
    except (KeyError, TypeError, ValueError, IndexError):
        is_sound = False
    if not is_sound:
        raise RecgymError(f"The world in {folder} is damaged: its parts do not fit together.")
    return world


def _assemble(settings: dict[str, Any], arrays: dict[str, np.ndarray], where: str) -> Simulator:
    def section(prefix: str) -> dict[str, Any]:
        names = (name for name in arrays if name.startswith(f"{prefix}."))
        return {name.partition(".")[2]: np.array(arrays[name]) for name in names}

    population = np.zeros(len(arrays["population.return_rate"]), MEMBER)
    for name, column in section("population").items():
        population[name] = column
    appeal, log = section("appeal"), section("log")
    for name in _ID_FIELDS if log else ():
        log[name] = np.array(json.loads(log[name].tobytes()), object)
    rows = settings["parameters"]
    values = {row["name"]: row["value"] for row in rows if row["value"] is not None}
    return Simulator(
        name=str(settings["name"]),
        parameters=Parameters.parse(values, where),
        fitted=frozenset(row["name"] for row in rows if row["source"] == "fitted"),
        timeline=Timeline(int(settings["first_tick"]), **section("timeline")),
        population=population,
        topics=list(settings["topics"]),
        today=float(settings["today"]),
        timezone=str(settings["timezone"]),
        notes=tuple(settings["notes"]),
        appeal_network=AppealNetwork(**appeal) if appeal else None,
        events=Events(**log) if log else None,
    )


def _is_sound(world: Simulator) -> bool:
    """Kernels check no index, so every index that comes from a file is checked here."""

    def within(indices: np.ndarray, stop: int) -> bool:
        return indices.dtype == np.int32 and 0 <= indices.min() <= indices.max() < stop

    def catalogue_fits(part: Timeline | Events, *columns: np.ndarray) -> bool:
        return (
            part.offsets[0] == 0
            and np.diff(part.offsets).min() > 0
            and all(column.shape == (part.offsets[-1],) for column in (part.article, *columns))
            and within(part.article, len(part.born))
            and within(part.topic, NUM_TOPICS)
            and part.topic.shape == part.born.shape
        )

    timeline, events, network = world.timeline, world.events, world.appeal_network
    return bool(
        catalogue_fits(timeline, timeline.appeal, timeline.exposure)
        and np.isfinite(timeline.exposure.sum())
        and timeline.exposure.min() > 0
        and world.population["return_rate"].min() > 0
        and len(world.topics) < NUM_TOPICS
        and world.start <= world.today
        and (
            events is None
            or (
                catalogue_fits(events, events.clicked, events.position)
                and events.time.shape == events.reader.shape == events.sizes.shape
                and within(events.reader, len(events.user_ids))
                and len(events.item_ids) == len(events.born)
                and events.position.min() >= 0
            )
        )
        and (
            network is None
            or network.hidden_weight.shape
            == (NUM_INPUTS, len(network.hidden_bias))
            == (NUM_INPUTS, len(network.output_weight))
        )
    )
