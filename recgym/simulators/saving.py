"""Keeping a world on disk."""

import json
from dataclasses import fields, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from recgym import storage
from recgym.config import DAY
from recgym.errors import RecgymError
from recgym.features import events as log_events
from recgym.features.columns import MAX_ARTICLE_INDEX, NUM_TOPICS
from recgym.features.company import NUM_INPUTS
from recgym.features.events import Events
from recgym.simulators.appeal import AppealNetwork
from recgym.simulators.engine import MAX_TRAITS, MEMBER
from recgym.simulators.news import ARTICLE_COLUMNS, MAX_LIVE_ARTICLES, ROW_COLUMNS, Timeline
from recgym.simulators.newsroom import Newsroom
from recgym.simulators.parameters import Parameters
from recgym.simulators.posterior import Posterior
from recgym.simulators.traits import NUM_AFFINITIES, TraitModel
from recgym.simulators.world import Simulator

KIND = "simulator"
_PARTS = {
    "timeline": Timeline,
    "appeal_network": AppealNetwork,
    "trait_model": TraitModel,
    "events": Events,
}
_ID_FIELDS = ("user_ids", "item_ids")


def is_saved(source: object) -> bool:
    return isinstance(source, str | Path) and (Path(source).expanduser() / f"{KIND}.json").is_file()


def anonymise(world: Simulator) -> Simulator:
    """Without the log or any reader's own counts. Members keep their drawn rate and taste."""
    if world.trait_model is None:
        return world
    rng = np.random.default_rng(0)
    population = world.population.copy()
    population["reader"] = -1
    # An article's traits move with each reader who clicks it, so beside the affinities they would
    # give the clicks away. Only their mean in each topic is kept, as part of the taste.
    timeline, dimensions = world.timeline, world.timeline.traits.shape[1]
    topic = timeline.topic[timeline.article]
    for own in np.unique(topic[topic > 0]):
        uses = np.bincount(timeline.version[topic == own], minlength=len(timeline.traits))
        population["taste"][:, own] += population["affinity"][:, :dimensions] @ (
            uses @ timeline.traits / uses.sum()
        )
    population["affinity"] = 0
    timeline = replace(
        timeline, version=np.zeros_like(timeline.version), traits=timeline.traits[:1, :0]
    )
    population["away"] = DAY * rng.exponential(np.minimum(1 / population["return_rate"], 7))
    # Made-up records, of about the same size, that reflect the taste as the real ones did.
    shares = population["topic_shown"].sum(axis=0) / max(population["shown"].sum(), 1)
    rate = population["clicks"].sum() / max(population["shown"].sum(), 1)
    shown = np.round(population["shown"] * rng.lognormal(0, 0.5, len(population)), -1)
    liking = np.exp(population["taste"] - world.parameters.taste_spread**2 / 2)
    population["shown"], population["topic_shown"] = shown, shown[:, None] * shares
    population["topic_clicks"] = rng.poisson(rate * population["topic_shown"] * liking)
    unsorted = rng.poisson(rate * shown * max(0, 1 - shares.sum()))
    population["clicks"] = population["topic_clicks"].sum(axis=1) + unsorted
    model = world.trait_model
    model = replace(
        model, reader_vectors=model.reader_vectors[:0], title_vectors=model.title_vectors[:0]
    )
    return replace(world, timeline=timeline, population=population, trait_model=model, events=None)


def save_simulator(world: Simulator, folder: Path) -> None:
    values = {f"population.{name}": world.population[name] for name in MEMBER.names or ()}
    for section in _PARTS:
        if (part := getattr(world, section)) is not None:
            names = getattr(part, "_fields", None) or [field.name for field in fields(part)]
            values |= {f"{section}.{name}": getattr(part, name) for name in names}
    for key in {f"events.{name}" for name in _ID_FIELDS} & values.keys():
        values[key] = np.frombuffer(json.dumps(list(values[key])).encode(), np.uint8)
    arrays = {key: value for key, value in values.items() if isinstance(value, np.ndarray)}
    settings = {
        "name": world.name,
        "about_readers": world.about_readers,
        "notes": world.notes,
        "findings": world.findings,
        "errors": world.errors,
        "checks": world.checks,
        "backtests": world.backtests,
        "posterior": world.posterior.model_dump(),
        "newsroom": world.newsroom and world.newsroom.model_dump(mode="json"),
        "habits_from_reads": world.habits_from_reads,
        "today": world.today,
        "timezone": world.timezone,
        "topics": world.topics,
        "parameters": world.describe(),
        "scalars": {key: value for key, value in values.items() if key not in arrays},
    }
    storage.save(folder, KIND, settings, arrays)


def load_saved(folder: Path) -> Simulator:
    return _load_saved(folder.resolve(), (folder / f"{KIND}.json").read_bytes())


@lru_cache(maxsize=2)
def _load_saved(folder: Path, manifest: bytes) -> Simulator:
    """`manifest` is only part of the cache's key."""
    settings, arrays = storage.load(folder, KIND)
    try:
        world = _assemble(settings, arrays, str(folder / f"{KIND}.json"))
        is_sound = _is_sound(world)
    except RecgymError:
        raise
    except (KeyError, TypeError, ValueError, IndexError, AttributeError):
        is_sound = False
    if not is_sound:
        raise RecgymError(f"The world in {folder} is damaged: its parts do not fit together.")
    return world


def _assemble(settings: dict[str, Any], arrays: dict[str, np.ndarray], where: str) -> Simulator:
    sections: dict[str, dict[str, Any]] = {}
    for key, value in (arrays | settings["scalars"]).items():
        section, _, name = key.partition(".")
        if name in _ID_FIELDS:
            value = np.array(json.loads(value.tobytes()), object)
        sections.setdefault(section, {})[name] = value.copy() if key in arrays else value
    if "posterior" not in settings:
        _migrate_format_1(sections)
    columns = sections.pop("population")
    population = np.zeros(len(columns["return_rate"]), MEMBER)
    for name in MEMBER.names or ():
        population[name] = columns[name]
    rows = settings["parameters"]
    values = {row["name"]: row["value"] for row in rows if row["value"] is not None}
    return Simulator(
        name=str(settings["name"]),
        parameters=Parameters.parse(values, where),
        fitted=frozenset(row["name"] for row in rows if row["source"] == "fitted"),
        population=population,
        topics=list(settings["topics"]),
        today=float(settings["today"]),
        timezone=str(settings["timezone"]),
        notes=tuple(settings["notes"]),
        habits_from_reads=bool(settings["habits_from_reads"]),
        posterior=Posterior.parse(settings.get("posterior", {}), where),
        newsroom=Newsroom.parse(settings["newsroom"], where) if settings.get("newsroom") else None,
        backtests=[dict(backtest) for backtest in settings.get("backtests", [])],
        findings=list(settings["findings"]),
        errors={name: float(error) for name, error in settings.get("errors", {}).items()},
        checks=dict(settings.get("checks", {})),
        **{section: _PARTS[section](**sections[section]) for section in sections},
    )


def _migrate_format_1(sections: dict[str, dict[str, Any]]) -> None:
    """It holds one draw and no errors, and its logged policy knows nothing in private."""
    timeline, population = sections["timeline"], sections["population"]
    for name in ("appeal_error", "opinion"):
        timeline[name] = np.zeros_like(timeline["appeal"])
    for name in ("taste_error", "targeting"):
        population[name] = np.zeros_like(population["taste"])


def _is_sound(world: Simulator) -> bool:
    """Kernels check no index, so every index and size that comes from a file is checked here."""
    timeline, population, model = world.timeline, world.population, world.trait_model
    numbers = (population[name] for name in MEMBER.names or ())
    return bool(
        _catalogue_fits(timeline, ROW_COLUMNS, ARTICLE_COLUMNS)
        and isinstance(timeline.first_tick, int)
        and np.diff(timeline.offsets).max() <= MAX_LIVE_ARTICLES
        and _within(timeline.version, len(timeline.traits))
        and timeline.traits.ndim == 2
        and timeline.traits.shape[1] <= MAX_TRAITS
        and np.isfinite(timeline.exposure.max())
        and timeline.exposure.min() > 0
        and world.posterior.standard_errors.keys() <= set(Parameters.model_fields)
        and all(np.isfinite(column).all() for column in numbers)
        and population["return_rate"].min() > 0
        and population["away"].min() >= 0
        and _within(population["entrant"], len(population))
        and timeline.topic.max() <= len(world.topics) < NUM_TOPICS
        and (not world.newsroom or list(world.newsroom.articles.topics) == world.topics)
        and world.start <= world.today <= world.last_moment
        and (model is None) == (world.appeal_network is None)
        and (model is None or _model_fits(model, world.appeal_network, world.events))
        and (world.events is None or _log_fits(world.events, population))
    )


def _within(indices: np.ndarray, stop: int) -> bool:
    return indices.dtype == np.int32 and 0 <= indices.min() <= indices.max() < stop


def _catalogue_fits(
    part: Timeline | Events, by_row: tuple[str, ...], by_article: tuple[str, ...]
) -> bool:
    return (
        part.offsets.dtype == np.int64
        and part.offsets[0] == 0
        and np.diff(part.offsets).min() > 0
        and all(getattr(part, name).shape == (part.offsets[-1],) for name in by_row)
        and all(getattr(part, name).shape == (len(part.born),) for name in by_article)
        and _within(part.article, min(len(part.born), MAX_ARTICLE_INDEX))
        and _within(part.topic, NUM_TOPICS)
    )


def _log_fits(events: Events, population: np.ndarray) -> bool:
    return (
        _catalogue_fits(events, log_events.ROW_COLUMNS, ("topic", "topic_from", "item_ids"))
        and events.time.shape == events.reader.shape == events.sizes.shape
        and bool((np.diff(events.time) >= 0).all())
        and _within(events.reader, len(events.user_ids))
        and _within(population["reader"], len(events.user_ids))
        and events.position.min() >= 0
        and 0 <= events.clicked.min() <= events.clicked.max() <= 1
    )


def _model_fits(model: TraitModel, network: Any, events: Events | None) -> bool:
    hidden, (readers, dimensions) = len(network.hidden_bias), model.reader_vectors.shape
    sizes = (len(events.user_ids), len(events.born)) if events else (0, 0)
    return (
        (network.hidden_weight.shape, network.output_weight.shape)
        == ((NUM_INPUTS, hidden), (hidden, 2))
        and (readers, len(model.title_vectors)) == sizes
        and model.title_vectors.shape[1] == model.title_axes.shape[1]
        and len(model.centroids) < NUM_TOPICS
        and (not len(model.centroids) or model.centroids.shape[1] == dimensions)
        and model.weights.shape == (NUM_AFFINITIES,)
    )
