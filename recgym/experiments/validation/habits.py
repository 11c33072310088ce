"""How well simulated readers' visits match the real ones.

Everything here is measured on clicks alone, which every log has. The baseline is a site with one
constant rate of return and geometric visits.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, cross_val_predict

from recgym.config import DAY, HOUR, MINUTE
from recgym.experiments.validation.figures import (
    BASELINE,
    EARLIER,
    REAL,
    SIMULATED,
    Figure,
    Samples,
    compare,
    cumulative,
    kolmogorov_smirnov,
    relative_errors,
    shares,
    total_variation,
)
from recgym.experiments.validation.held_out import HeldOut, Window, clicks_of
from recgym.features.events import format_time
from recgym.simulators.fitting.population import MAX_MEMBERS
from recgym.simulators.fitting.visits import MIN_CASES, cut_visits, is_anonymous, read_steps
from recgym.simulators.visits import WEEK

HABIT_FIGURES = (
    "return_gap_ks",
    "visit_length_tv",
    "daily_rhythm_tv",
    "volume_error",
    "reader_auc",
)
_MAX_CLASSIFIED = 5000  # readers of each kind
_MIN_CLASSIFIED = 100


def check_habits(days: HeldOut, rng: np.random.Generator) -> dict[str, Figure]:
    world, events = days.world, days.events
    if world.habits_from_reads:
        if days.log.reads is None:
            lack = "visits were fitted on reading histories, and this log has none"
            return dict.fromkeys(HABIT_FIGURES, Figure(lack=lack))
        real = read_steps(days.log, events.user_ids)
    else:
        real = clicks_of(events).assign(until=days.window.end)
        real = real[~is_anonymous(events.user_ids)[real["reader"]]]
    window = Window(
        days.window.start, min(days.window.end, real["until"].max() if len(real) else 0)
    )
    if window.end - window.start < HOUR:
        lack = "the log does not tell its readers apart"
        if len(real):
            lack = (
                f"visits were fitted on the reading histories, which end at "
                f"{format_time(window.end, 'm')}; the clicks are a sparser record. Fit on less"
            )
        return dict.fromkeys(HABIT_FIGURES, Figure(lack=lack))

    # A reader whose record has stopped would pass for one who stays away.
    stopped = real.loc[real["until"] < window.end, "reader"]
    draws = [own[~own["reader"].isin(stopped)] for own in map(clicks_of, days.draws)]
    earlier = window.earlier(real["time"].to_numpy())
    sources = {REAL: (real, window), SIMULATED: (draws[0], window)}
    sources[BASELINE] = _constant_hazard(real, window, rng), window
    if earlier:
        sources[EARLIER] = real, earlier
    steps = {source: _cut(*sources[source]) for source in sources}
    periods = {"habits_period": str(window), "habits_floor_period": str(earlier or "none")}

    def each(measure: Callable[[pd.DataFrame], Any]) -> Samples:
        return {source: np.asarray(measure(steps[source])) for source in steps}

    gaps = each(lambda rows: rows.loc[rows["ends"], "gap"].dropna() / HOUR)
    lengths = each(lambda rows: rows.loc[rows["ends"], "depth"])
    hours = each(lambda rows: rows["time"] % DAY // HOUR)
    members = world.population["reader"]
    drawn = np.array([_cut(own, window)["reader"].isin(members).sum() for own in draws])
    volumes = {REAL: steps[REAL]["reader"].isin(members).sum(), SIMULATED: drawn.mean()}
    usual = Window(max(real["time"].min(), window.start - WEEK), window.start)
    volumes[BASELINE] = _members_clicks(real, members, usual, window)
    if earlier:
        # Members were chosen for having come by then, so all readers are the fair comparison.
        volumes[EARLIER] = volumes[REAL] * len(steps[EARLIER]) / max(1, len(steps[REAL]))
    return {
        "return_gap_ks": compare(gaps, kolmogorov_smirnov, cumulative, "returns", periods),
        "visit_length_tv": compare(lengths, total_variation, _lengths, "visits"),
        "daily_rhythm_tv": compare(
            hours,
            total_variation,
            lambda sample: (np.arange(24), 100 * shares(sample, 24)),
            "clicks",
        ),
        "volume_error": _volume(volumes, drawn.std(ddof=1)),
        "reader_auc": _classify(steps, rng),
    }


def _cut(clicks: pd.DataFrame, window: Window) -> pd.DataFrame:
    is_counted = window.holds(clicks["time"]) & (clicks.get("until", np.inf) >= window.end)
    return cut_visits(clicks.loc[is_counted, ["reader", "time", "clicks"]])


def _members_clicks(real: pd.DataFrame, members: np.ndarray, past: Window, window: Window) -> float:
    """What the members would click in `window` if they kept to their rate in `past`."""
    clicks = (past.holds(real["time"]) & real["reader"].isin(members)).sum()
    return clicks * (window.end - window.start) / (past.end - past.start) if clicks else math.nan


def _constant_hazard(real: pd.DataFrame, window: Window, rng: np.random.Generator) -> pd.DataFrame:
    past = Window(max(real["time"].min(), window.start - WEEK), window.start)
    steps = _cut(real, past)
    if steps.empty:
        return steps
    readers, visits = steps["reader"].nunique(), steps["starts"].sum()
    kept = min(readers, MAX_MEMBERS)
    count = rng.poisson(
        visits * kept / readers * (window.end - window.start) / (past.end - past.start)
    )
    lengths = rng.geometric(visits / len(steps), count)
    clicks = pd.DataFrame(
        {
            "reader": rng.integers(kept, size=count) + 2**40,
            "time": rng.uniform(*window, count),
            "clicks": 1,
        }
    )
    clicks = clicks.loc[clicks.index.repeat(lengths)]
    return clicks.assign(time=clicks["time"] + MINUTE * clicks.groupby(level=0).cumcount())


def _lengths(sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.arange(1, 13), 100 * shares(sample, 13)[1:13]


def _volume(volumes: dict[str, float], spread: float) -> Figure:
    """`spread` is the standard deviation of the simulated volume between draws of the news."""
    if volumes[REAL] < MIN_CASES:
        return Figure(lack=f"the world's readers made fewer than {MIN_CASES} clicks on these days")
    real, simulated = int(volumes[REAL]), int(volumes[SIMULATED])
    figure = relative_errors(volumes, clicks_real=real, clicks_simulated=simulated)
    return replace(figure, chance=float(np.fmax(2 * spread / real, figure.chance)))


def _classify(steps: dict[str, pd.DataFrame], rng: np.random.Generator) -> Figure:
    """The cross-validated AUC of telling each source's readers from the real ones."""
    profiles = {source: _summarise_readers(steps[source]) for source in steps}

    def auc(source: str) -> float:
        size = min(len(profiles[REAL]), len(profiles.get(source, ())), _MAX_CLASSIFIED)
        if size < _MIN_CLASSIFIED:
            return math.nan
        rows = pd.concat([profiles[name].sample(size, random_state=rng) for name in (REAL, source)])
        is_real = np.arange(len(rows)) < size
        model = HistGradientBoostingClassifier(max_iter=50, max_depth=4, random_state=0)
        # A reader's real days and simulated days stay in one fold.
        scores = cross_val_predict(
            model, rows, is_real, groups=rows.index, cv=GroupKFold(3), method="predict_proba"
        )
        return float(roc_auc_score(is_real, scores[:, 1]))

    if math.isnan(value := auc(SIMULATED)):
        return Figure(lack=f"fewer than {_MIN_CLASSIFIED} readers clicked")
    return Figure(value, auc(BASELINE), auc(EARLIER))


def _summarise_readers(steps: pd.DataFrame) -> pd.DataFrame:
    angle = 2 * np.pi * (steps["time"] % DAY) / DAY
    steps = steps.assign(
        day=steps["time"] // DAY,
        absence=np.log(steps["gap"].where(steps["ends"])),
        sine=np.sin(angle),
        cosine=np.cos(angle),
    )
    return (
        steps.groupby("reader")
        .agg(
            clicks=("clicks", "sum"),
            visits=("starts", "sum"),
            longest_visit=("depth", "max"),
            days=("day", "nunique"),
            absence=("absence", "mean"),
            absence_spread=("absence", "std"),
            sine=("sine", "mean"),
            cosine=("cosine", "mean"),
        )
        .fillna(-1)
    )
