"""How far each assumed parameter might be from its value, and a world in which it is."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import cycle, islice
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit

from recgym.config import DAY
from recgym.errors import RecgymError
from recgym.features.articles import TICK
from recgym.simulators import Simulator
from recgym.simulators.parameters import Parameters
from recgym.simulators.taste import APPETITE
from recgym.simulators.traffic import record_traffic


class Range(NamedTuple):
    low: float
    high: float
    is_factor: bool = False
    """The ends multiply the world's own value."""


PLAUSIBLE = {
    "click_share": Range(0.15, 0.6),
    "exposure_exponent": Range(0.25, 0.75),
    "candidates": Range(0.5, 1.5),
    "position_decay": Range(0.1, 1.0),
    "extra_clicks": Range(0.5, 2, is_factor=True),
    "times_seen": Range(-1.2, -0.2),
    "seen_this_visit": Range(-0.6, 0),
    "already_read": Range(-3, -0.5),
    "topic_recently_shown": Range(-1, 0),
    "appetite_spread": Range(0, 0.6),
    "taste_spread": Range(0.2, 1.0),
    "leave_after_click": Range(0.67, 1.5, is_factor=True),
    "leave_after_skip": Range(0.67, 1.5, is_factor=True),
    "return_rates": Range(0.5, 2),
    "churn": Range(0, 0.01),
    "new_readers": Range(0, 0.05),
    "disappointment": Range(0, 0.8),
    "skip_aversion": Range(0, 1.0),
    "bounce_aversion": Range(0, 1.5),
    "monotony_aversion": Range(0, 1.5),
    "background_readers": Range(0.5, 2, is_factor=True),
}
"""Judgements, set wide around the built-in worlds' values. For the tables, the value is the power
of the logged exposure by which `candidates` are drawn, and a factor on the `return_rates`."""
_TABLES = ("candidates", "return_rates")
_NEED_TOPICS = ("taste_spread", "taste_turnover", "topic_recently_shown", "monotony_aversion")
_CALIBRATION_READERS, _CALIBRATION_DAYS, _CALIBRATION_ROUNDS = 1000, 3, 3


def assumed_in(world: Simulator) -> list[str]:
    """The parameters and tables that were not fitted, and that have something to act on."""
    idle = {*(() if world.topics else _NEED_TOPICS)}
    idle |= set() if world.timeline.bounce.any() else {"bounce_aversion"}
    return [
        row["name"]
        for row in world.describe()
        if row["source"] == "assumed" and row["name"] not in idle
    ]


def open_assumptions(world: Simulator) -> list[str]:
    """Those with a plausible range, but for any that the log bounds and each seed draws."""
    drawn = world.posterior.standard_errors
    return [name for name in assumed_in(world) if name in PLAUSIBLE and name not in drawn]


def plausible_value(world: Simulator, name: str, share: float) -> Any:
    """At `share` of the way through a parameter's range, stretched to hold its own value."""
    low, high, is_factor = PLAUSIBLE[name]
    value = 1 if name in _TABLES else getattr(world.parameters, name)
    if value is None:
        raise RecgymError(f"'{world.name}' assumes no {name}, so it cannot be varied.")
    if not is_factor:
        return float(f"{np.interp(share, (0, 1), (min(low, value), max(high, value))):.3g}")
    factor = low * (high / low) ** share
    if isinstance(value, tuple):
        return [min(round(factor * chance, 4), 1) for chance in value]
    if isinstance(value, int):
        return min(max(round(factor * value), 1), 100_000)
    return float(f"{factor * value:.3g}")


def draw_jointly(
    world: Simulator, names: Iterable[str], listed: Mapping[str, Sequence[float]], count: int
) -> list[dict[str, Any]]:
    """A Latin hypercube: every draw moves every parameter, and each parameter covers its range.

    A parameter in `listed` takes those values, with more than `count` draws if it needs them.
    """
    count = max([count, *map(len, listed.values())])
    shares = np.linspace(0, 1, count).tolist()
    columns = {name: [plausible_value(world, name, share) for share in shares] for name in names}
    columns |= {name: list(islice(cycle(values), count)) for name, values in listed.items()}
    for name in columns if len(columns) > 1 else ():
        np.random.default_rng(list(name.encode())).shuffle(columns[name])
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def describe_changes(changes: Mapping[str, Any]) -> str:
    def first_of(value: Any) -> str:
        values = value if isinstance(value, list) else [value]
        return f"{values[0]:g}{'...' * (len(values) > 1)}"

    return ", ".join(f"{name} = {first_of(value)}" for name, value in changes.items())


def check_changes(world: Simulator, changes: Mapping[str, Any]) -> Parameters:
    """The world's parameters after the changes."""
    given, where = world.parameters, f"simulator '{world.name}'"
    for name in ("click_share", "exposure_exponent"):
        if name in changes and None in (changes[name], getattr(given, name)):
            raise RecgymError(
                f"{where}: {name} takes a value if, and only if, the fit assumed one."
            )
    for name in changes.keys() & set(_TABLES):
        if not 0.01 <= changes[name] <= 4:
            raise RecgymError(f"{where}: {name} takes values from 0.01 to 4, not {changes[name]}.")
    own = {name: changes[name] for name in changes if name not in _TABLES}
    return Parameters.parse(given.model_dump() | own, where)


def change_world(world: Simulator, changes: Mapping[str, Any]) -> Simulator:
    """A copy with these parameters assumed, and with the tables that follow from them adjusted."""
    given, changed = world.parameters, check_changes(world, changes)
    timeline, population = world.timeline, world.population.copy()
    power = changes.get("candidates", 1)
    if (old := given.exposure_exponent) is not None and (new := changed.exposure_exponent) != old:
        assert new is not None
        popularity = timeline.appeal / np.float32(1 - old)
        exposure = np.exp(np.clip(popularity * np.float32(new), -20, 20))
        timeline = replace(timeline, appeal=popularity * np.float32(1 - new), exposure=exposure)
    if power != 1:
        exposure = (timeline.exposure.astype(float) ** power).clip(1e-30, 1e30)
        timeline = replace(timeline, exposure=exposure.astype(np.float32))
        if newsroom := world.newsroom:
            update = {"exposure_power": newsroom.exposure_power * power}
            world = replace(world, newsroom=newsroom.model_copy(update=update))
    population["return_rate"] *= changes.get("return_rates", 1)
    rng, topics = np.random.default_rng(0), slice(1, len(world.topics) + 1)
    if changed.taste_spread != given.taste_spread:
        taste = population["taste"][:, topics]
        taste[:] = _rescale(taste, given.taste_spread, changed.taste_spread, rng)
        population["taste_error"][:, topics] *= changed.taste_spread / (
            given.taste_spread or np.inf
        )
    if (spread := changed.appetite_spread) != given.appetite_spread:
        centred = population["appetite"] + given.appetite_spread**2 / 2
        population["appetite"] = (
            _rescale(centred, given.appetite_spread, spread, rng) - spread**2 / 2
        )
        population["taste_error"][:, APPETITE] *= spread / (given.appetite_spread or np.inf)
    errors = world.posterior.standard_errors
    errors = {name: errors[name] for name in errors if name not in changes}
    world = replace(
        world,
        posterior=world.posterior.model_copy(update={"standard_errors": errors}),
        parameters=changed,
        fitted=world.fitted - changes.keys(),
        timeline=timeline,
        population=population,
    )
    return (
        _keep_click_share(world) if changed.click_share and "base_utility" not in changes else world
    )


def _rescale(values: np.ndarray, old: float, new: float, rng: np.random.Generator) -> np.ndarray:
    return values * (new / old) if old else rng.normal(0, new, values.shape)


def _keep_click_share(world: Simulator) -> Simulator:
    """Shift all utilities, as the fit did, until `click_share` of the requests get a click."""
    start = max(world.start, world.end - _CALIBRATION_DAYS * DAY)
    first_tick = int(max(world.start, start - DAY) // TICK)
    recent = world.timeline.between(first_tick, world.timeline.end_tick)
    for seed in range(_CALIBRATION_ROUNDS):
        given, short = world.parameters, replace(world, timeline=recent)
        clicks = record_traffic(short, _CALIBRATION_READERS, start, world.end, seed).events.clicks
        share = (np.count_nonzero(clicks) + 0.5) / (len(clicks) + 1)
        shift = float(logit(given.click_share) - logit(share))
        update = {"base_utility": given.base_utility + shift}
        if "extra_clicks" in world.fitted:  # the log fixes only its product with exp(base_utility)
            update["extra_clicks"] = given.extra_clicks * float(np.exp(-shift))
        world = replace(world, parameters=given.model_copy(update=update))
    return world
