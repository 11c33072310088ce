"""Fit each part of a world, and record which parts the log could speak to."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import logit

from recgym.config import DAY, HOUR
from recgym.errors import RecgymError, check_seed
from recgym.features.articles import TICK
from recgym.features.columns import NUM_TOPICS
from recgym.features.events import Events, encode
from recgym.features.replay import replay, shown_in
from recgym.logs import Log, LogLike, read_log
from recgym.simulators.engine import MEMBER
from recgym.simulators.fitting.articles import fit_timeline
from recgym.simulators.fitting.choice import fit_choice
from recgym.simulators.fitting.period import main_period
from recgym.simulators.fitting.policy import clone_logged_policy
from recgym.simulators.fitting.visits import fit_habits
from recgym.simulators.parameters import Parameters
from recgym.simulators.world import Simulator

MIN_CLICKS = 20
MAX_TRAINING_IMPRESSIONS = 2_000_000
MAX_MEMBERS = 20_000
ASSUMED_CLICK_SHARE = 0.3
# No real feed is clicked this often: such a log has had its other requests removed.
_SHARE_OF_A_FILTERED_LOG = 0.98
_CALIBRATION_ROUNDS = 4


def fit(
    log: LogLike,
    *,
    seed: int = 0,
    assume: Mapping[str, Any] | None = None,
    on_stage: Callable[[str], object] = lambda stage: None,
) -> Simulator:
    """Fit a world to a log.

    Args:
        assume: Parameters to set by hand, such as `{"click_share": 0.2}`. They are marked assumed.
        on_stage: Called with a few words as each stage begins.
    """
    Parameters.parse(assume or {}, "assume")
    assume = dict(assume or {})
    rng, log = np.random.default_rng(check_seed(seed)), main_period(read_log(log))
    topics = _commonest_topics(log)
    events = encode(log, topics)
    _check_fittable(log, events)
    notes = list(log.assumed)
    defaults: dict[str, Any] = {"background_readers": np.clip(len(events.user_ids), 200, 2000)}
    click_share = None
    if np.mean(events.clicks > 0) >= _SHARE_OF_A_FILTERED_LOG:
        defaults["click_share"] = ASSUMED_CLICK_SHARE
        click_share = Parameters.parse(defaults | assume, "assume").click_share
        notes.append(
            "The log kept only requests with a click. Their share is assumed, and so is that a "
            "visit is as likely to end after any other request."
        )
    if (click_share is None and "click_share" in defaults | assume) or (
        click_share and "base_utility" in assume
    ):
        raise RecgymError(
            "assume: use click_share for a log that kept only requests with a click, and "
            "base_utility for any other."
        )

    on_stage("Fitting the click model")
    requests = _sample_whole_readers(events, rng)
    if len(requests) < len(events.time):
        notes.append(
            f"The click model was fitted on {len(requests):,} requests of sampled readers."
        )
    if click_share:
        requests = requests[events.clicks[requests] > 0]
    observed, profiles = replay(events, shown_in(events, requests))
    network, learned = fit_choice(events, requests, observed.pair, bool(click_share), rng)

    on_stage("Fitting articles, visits and returns")
    timeline = fit_timeline(events, network, rng)
    habits = fit_habits(log, events, click_share, rng)
    learned |= habits.learned
    learned["logged_policy"] = clone_logged_policy(events, timeline, rng)
    tables = {"appeal", "life_cycles"}
    tables |= {"return_rates"} if habits.has_returns else set()
    tables |= {"taste"} if "topic_lift" in learned else set()
    rests_on_click_share = {"base_utility", "leave_after_skip"} if click_share else set()
    if not topics:
        notes.append("The log has no topics, so its readers differ in habits but not in taste.")
    world = Simulator(
        name=log.name,
        parameters=Parameters.parse(defaults | learned | assume, "the fitted world"),
        fitted=frozenset((learned.keys() - assume.keys() - rests_on_click_share) | tables),
        timeline=timeline,
        population=_make_population(profiles, habits.return_rates, click_share, rng),
        topics=topics,
        today=float(timeline.end_tick * TICK),
        timezone=log.timezone,
        notes=tuple(notes),
        appeal_network=network,
        events=events,
    )
    if click_share:
        on_stage("Calibrating the share of requests with a click")
        world = _calibrate(world, click_share, keep_extra_clicks="extra_clicks" in assume)
    return world


def _commonest_topics(log: Log) -> list[str]:
    if "topic" not in log.articles:
        return []
    counts = log.articles["topic"].value_counts().sort_index()
    return list(counts.sort_values(ascending=False, kind="stable").index[: NUM_TOPICS - 1])


def _check_fittable(log: Log, events: Events) -> None:
    clicks = int(events.clicked.sum())
    if clicks == len(events.clicked):
        lack = (
            "every row is a click, and fitting needs the articles that were shown but not clicked. "
            "If a column tells them apart, name it with --column clicked=NAME"
        )
    elif clicks < MIN_CLICKS:
        lack = f"it has {clicks} clicks, and at least {MIN_CLICKS} are needed"
    elif events.time[-1] - events.time[0] < HOUR:
        lack = "it spans less than an hour"
    elif not (events.time % DAY).any():
        lack = "its times are dates, with no time of day"
    elif _share_within_a_second(events) > 0.5:
        lack = (
            "most requests come within a second of the same reader's last, so they look like rows "
            "of one request. Give those rows one request_id"
        )
    elif events.sizes.max() == 1 and events.clicked.mean() >= _SHARE_OF_A_FILTERED_LOG:
        lack = "nearly every row is a click, with nothing shown beside it"
    else:
        return
    raise RecgymError(f"{log.name} cannot be fitted: {lack}.")


def _share_within_a_second(events: Events) -> float:
    order = np.argsort(events.reader, kind="stable")
    is_same_reader = np.diff(events.reader[order]) == 0
    return float(np.mean(is_same_reader & (np.diff(events.time[order]) < 1)))


def _sample_whole_readers(events: Events, rng: np.random.Generator) -> np.ndarray:
    order = rng.permutation(len(events.user_ids))
    shown = np.bincount(events.reader, events.sizes)[order]
    chosen = order[np.cumsum(shown) - shown < MAX_TRAINING_IMPRESSIONS]
    return np.flatnonzero(np.isin(events.reader, chosen))


def _make_population(
    profiles: np.ndarray,
    return_rates: np.ndarray,
    click_share: float | None,
    rng: np.random.Generator,
) -> np.ndarray:
    chosen = rng.permutation(len(profiles))[:MAX_MEMBERS]
    population = np.zeros(len(chosen), MEMBER)
    population["return_rate"] = return_rates[chosen]
    for name in ("clicks", "topic_clicks"):
        population[name] = profiles[name][chosen]
    for name in ("shown", "topic_shown"):
        population[name] = profiles[name][chosen] / (click_share or 1)
    return population


def _calibrate(world: Simulator, click_share: float, keep_extra_clicks: bool) -> Simulator:
    """Shift all utilities until the logged policy gets a click in `click_share` of its requests.

    Such a log fixes only the product extra_clicks * exp(base_utility), so that is held.
    """
    for _ in range(_CALIBRATION_ROUNDS):
        simulated = world.background(min(world.end, world.start + 7 * DAY)).click_share
        shift = logit(click_share) - logit(np.clip(simulated, 0.001, 0.999))
        changes = {"base_utility": float(world.parameters.base_utility + shift)}
        if not keep_extra_clicks:
            changes["extra_clicks"] = float(world.parameters.extra_clicks * np.exp(-shift))
        world = replace(world, parameters=world.parameters.model_copy(update=changes))
    return world
