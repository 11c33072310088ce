"""Give the clone as much knowledge as it needs to earn the log's CTR.

The incumbent's result is known. What the clone still lacks of it is knowledge that the log did not
show, and leaving that out would flatter every challenger.
"""

import math
from dataclasses import replace

import numpy as np

from recgym.config import DAY
from recgym.features.events import Events
from recgym.simulators.draws import FIXED_SEED
from recgym.simulators.fitting.preferences import Preferences
from recgym.simulators.fitting.visits import is_anonymous
from recgym.simulators.posterior import Posterior
from recgym.simulators.traffic import record_traffic
from recgym.simulators.world import Simulator

_DAYS = 6  # that are compared; in the day before them, readers' memories fill
_REQUESTS = (30_000, 120_000)  # to simulate in a round: as many as the log has, within these
# A gap that no insight closes shows that the fit has missed what the policy knew, and then its
# click model understates by several times as much how far articles differ.
_DOUBT_PER_GAP = 5.0
_LATER_DAYS, _FEWEST_DAYS, _CLEAR = 4, 4, 1.5  # the last in standard errors
_SEEDS = (FIXED_SEED, FIXED_SEED + 1)
_CHANCE = 0.015  # by how much the log of a week's CTR differs from a simulation's by luck
_LEAST_MISSED, _SHARE_MISSED = 0.003, 0.03  # of private knowledge, in the log of the CTR
_FIRST_STEP, _GROWTH, _TRIES = 0.1, 6, 4  # of insight
_ROOM, _ROOM_PER_GAIN = 0.6, 6.0  # for insight, in the part of the order that is unexplained


def match_ctr(
    world: Simulator, events: Events, is_incumbent: np.ndarray, preferences: Preferences | None
) -> Simulator:
    """Move `logged_insight` until the clone earns the incumbent's CTR on the log's last days.

    A small gap may be luck, the more so the less private knowledge the `preferences` found; with
    None the insight stays. Nor can the incumbent have known more than its order leaves room for.
    What is left moves the appeal of all articles alike, which every agent faces.
    """
    opening = max(world.start, world.end - (_DAYS + 1) * DAY)
    start = opening + min(DAY, (world.end - opening) / 4)
    is_compared = is_incumbent & (events.time >= start)
    if not events.clicks[is_compared].any():
        return world
    wanted, readers = _log_ctr(events, is_compared), _count_readers(events, opening)

    def changed(insight: float, shift: float) -> Simulator:
        parameters = world.parameters.model_copy(update={"logged_insight": insight})
        timeline = replace(world.timeline, appeal=world.timeline.appeal + np.float32(shift))
        return replace(world, parameters=parameters, timeline=timeline)

    def shortfall(trial: Simulator, seed: int) -> float:
        trial = replace(trial, posterior=Posterior())  # with its parameters as fitted
        traffic = record_traffic(trial, readers, opening, world.end, seed).events
        return wanted - _log_ctr(traffic, traffic.time >= start)

    def at_logs_volume(insight: float, seed: int) -> float:
        """With no background, whose clicks would make the counters sharper than the log's were."""
        alone = world.parameters.model_copy(
            update={"logged_insight": insight, "background_readers": 1}
        )
        return shortfall(replace(world, parameters=alone), seed)

    insight = world.parameters.logged_insight
    gaps = [at_logs_volume(insight, seed) for seed in _SEEDS]
    gap, gains = float(np.mean(gaps)), {insight: 0.0}
    noise = math.hypot(_CHANCE, events.clicks[is_compared].sum() ** -0.5)
    owed = _owed(gap, noise, preferences.private_knowledge) if preferences else 0.0
    room = _ROOM + _ROOM_PER_GAIN * preferences.hidden.gain.value if preferences else 0.0
    for _ in range(_TRIES):
        lack = owed - gains[insight]
        if abs(lack) > _LEAST_MISSED and (insight < room or lack < 0):
            insight = min(_next_insight(gains, owed), room)
            gains[insight] = gaps[0] - at_logs_volume(insight, _SEEDS[0])
    insight = min(gains, key=lambda own: abs(gains[own] - owed))

    elasticity = _elasticity(events, is_compared)
    whole = _log_ctr(events, is_incumbent & (events.time >= world.start))
    shift = (gap - gains[insight]) / elasticity
    left = np.mean([shortfall(changed(insight, shift), seed) for seed in _SEEDS])
    matched = changed(insight, shift + (left + whole - wanted) / elasticity)
    return _with_doubt(matched, _DOUBT_PER_GAP * max(0.0, owed - gains[insight] - 2 * noise))


def _with_doubt(world: Simulator, error: float) -> Simulator:
    """With this error added to that of the hidden gain."""
    errors, leverage = world.posterior.standard_errors, world.posterior.leverage
    if "pair_spread" not in errors:
        return world
    own = math.hypot(errors["pair_spread"], error / leverage["pair_spread"])
    update = {"standard_errors": errors | {"pair_spread": own}}
    return replace(world, posterior=world.posterior.model_copy(update=update))


def match_later_days(world: Simulator, events: Events, is_incumbent: np.ndarray) -> Simulator:
    """Set `later_appeal` where the continued news clearly moves the incumbent's CTR.

    That happens on a standing catalogue, whose days are not made of separate news.
    """
    is_counted = is_incumbent & (events.time >= world.start)
    day = ((events.time - world.start) // DAY)[is_counted].astype(int)
    clicks, shown = (np.bincount(day, own[is_counted]) for own in (events.clicks, events.sizes))
    if np.count_nonzero(clicks) < _FEWEST_DAYS:
        return world
    daily = np.log((clicks + 0.5) / (shown + 1))
    chance = math.sqrt(np.cov(daily, aweights=shown) / (_LATER_DAYS * len(_SEEDS)))
    trial, readers = (
        replace(world, posterior=Posterior()),
        _count_readers(events, world.end - _DAYS * DAY),
    )
    start, end = world.end + DAY, world.end + (1 + _LATER_DAYS) * DAY
    later = (record_traffic(trial, readers, world.end, end, seed).events for seed in _SEEDS)
    gap = _log_ctr(events, is_counted) - np.mean(
        [_log_ctr(own, own.time >= start) for own in later]
    )
    clear = gap * max(0, 1 - (_CLEAR * chance) ** 2 / (gap**2 + 1e-12))
    update = {"later_appeal": float(np.clip(clear / _elasticity(events, is_counted), -5, 5))}
    return replace(world, parameters=world.parameters.model_copy(update=update))


def _elasticity(events: Events, is_counted: np.ndarray) -> float:
    """Of the CTR to appeal: a request that has its click gains less from more."""
    return float(np.mean(events.clicks[is_counted] == 0).clip(0.4))


def _count_readers(events: Events, start: float) -> int:
    """How many to simulate, for as many requests as the log has from `start`.

    Anonymous readers have one request each, and are members only where no reader is named.
    """
    readers, counts = np.unique(events.reader[events.time >= start], return_counts=True)
    is_named = ~is_anonymous(events.user_ids[readers])
    each = counts[is_named | ~is_named.any()].mean()
    return int(np.clip(np.clip(counts.sum(), *_REQUESTS) / each, 1, 100_000))


def _log_ctr(events: Events, is_counted: np.ndarray) -> float:
    return math.log((events.clicks[is_counted].sum() + 0.5) / (events.sizes[is_counted].sum() + 1))


def _owed(gap: float, noise: float, private_knowledge: float) -> float:
    """The part of a gap that is knowledge. One that luck cannot explain is nearly all that."""
    missed = max(_LEAST_MISSED + _SHARE_MISSED * private_knowledge, 2 * (gap - 2 * noise))
    return max(gap, 0) * missed**2 / (missed**2 + noise**2)


def _next_insight(gains: dict[float, float], owed: float) -> float:
    """By the secant from no insight to the latest try, with a limit on each step."""
    latest = list(gains)[-1]
    if not latest:
        return _FIRST_STEP
    factor = owed / gains[latest] if gains[latest] / owed > 1 / _GROWTH else _GROWTH
    return latest * factor
