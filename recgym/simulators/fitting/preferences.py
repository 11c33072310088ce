"""What readers like: each article's appeal, each reader's tastes, and what tires them.

Unlike the forecast, this reads the whole log at once. The old policy's opinions are the prior, and
the clicks overrule them. Since they enter the model, what the policy knew does not pass for an
effect of position or of repeats.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from recgym.features.events import Events, rows_of
from recgym.simulators.evidence import Terms
from recgym.simulators.fitting.arms import Arms
from recgym.simulators.fitting.article_effects import ArticleEffects
from recgym.simulators.fitting.click_model import SHAPE, shape_of
from recgym.simulators.fitting.clicks import (
    AFFINITIES,
    BUMPS,
    HELD,
    ClickLikelihood,
    Column,
    find_free,
    own_columns,
)
from recgym.simulators.fitting.cloning import Clone
from recgym.simulators.fitting.effects import Effects
from recgym.simulators.fitting.hidden import HiddenKnowledge, Measure, infer_knowledge
from recgym.simulators.fitting.reader_effects import ReaderEffects
from recgym.simulators.fitting.regression import Regression
from recgym.simulators.fitting.spells import Spells
from recgym.simulators.parameters import FATIGUE_TERMS, MAX_SLATE_SIZE, Parameters, position_weights
from recgym.threads import one_torch_thread

STEPS = (5, 4, 4, 4, 4, 5, 10)  # in each round, after which the spreads are learned anew
_CROWDINGS, _NUDGE = (0.05, 3.0), 0.05
_LEAST_LUCK = 0.3
_OVERSHOOT = 1.5  # the effects adapt to the last crowding, which slows its steps


@dataclass(frozen=True)
class Preferences:
    learned: dict[str, Any]
    """The parameters that the log could tell."""
    standard_errors: dict[str, float]
    leverage: dict[str, float]
    logged_utility: float
    """The `base_utility` of the incumbent's rows, their hidden gain included."""
    hidden: HiddenKnowledge
    private_knowledge: float
    """The standard deviation of the utility that the clone's private opinions foretell."""
    appeal: np.ndarray  # (3, the timeline's rows): its mean, its error, and the late appeal
    taste: np.ndarray  # (2, the walk's readers + 1, NUM_TOPICS) mean and error; last, a stranger's
    affinity_weights: np.ndarray


@one_torch_thread()
def fit_preferences(
    events: Events,
    terms: Terms,
    clone: Clone,
    spells: Spells,
    arms: Arms,
    importance: np.ndarray | None,
    settled: Mapping[str, Any],
    rng: np.random.Generator,
) -> Preferences:
    """Parameters in `settled` keep their values, so that the rest are fitted around them.

    `importance` (rows,) has the weights, from propensities, that make the rows look random.
    """
    given, choices = Parameters.parse(settled, "assume"), terms.choices
    free, given_click = find_free(terms, settled), given.click_share is not None
    articles = ArticleEffects(events, terms, clone, spells)
    readers = ReaderEffects(terms, clone, given, free)
    luck = np.zeros(len(choices.clicked), np.float32)
    if clone.opinions.luck.any():
        luck = clone.opinions.luck[rows_of(events.offsets, choices.queries.requests)]
    usual_luck = float(luck[luck != 0].mean()) if luck.any() else 0.0
    columns = own_columns(terms, given, free) | {
        "age": Column(articles.age),
        "depth": Column(terms.depth),
        "depth x age": Column(terms.depth * articles.age),
        # Noise that does not last is chance, and any weight on it would be an error of form.
        "luck": Column((luck - usual_luck) * (luck != 0), 5 * clone.opinions.persistence + HELD),
        "random": Column(choices.queries.spread(arms.is_random & ~arms.is_incumbent), 2.0),
        "others": Column(choices.queries.spread(~arms.is_random & ~arms.is_incumbent), 2.0),
    }
    used = {name: own for name, own in columns.items() if own.values.any()}
    # Without the requests that had no click, random ones cannot be seen to earn less.
    has_random_rows = "random" in used and not given_click
    _, spreads, means, bounds = zip(*used.values(), strict=True)
    guess = given.base_utility if given_click else math.log(choices.clicked.mean())
    effects = readers.effects | articles.effects
    effects |= {
        "reader hints": readers.hints,
        "level": Effects.weights([guess], 3.0),
        "weights": Effects.weights(means, np.array(spreads)),
        "shape": Effects.weights(shape_of(given), [2.0 if "extra_clicks" in free else HELD, HELD]),
    }
    regression = Regression(
        ClickLikelihood(terms, given),
        effects,
        (articles.spell, articles.design | {"level": np.ones((len(spells), 1))}),
        (readers.cell, readers.design),
        np.stack([own.values for own in used.values()], axis=1, dtype=np.float32),
    )
    # Against inferred slates the model learns popularity, whatever the chances of the draw.
    offered = 0 if choices.offer_chance is None else np.log(choices.offer_chance)
    regression.offset = -offered

    def surprises() -> np.ndarray:
        return articles.surprises(rng) + readers.surprises(rng)

    for number, steps in enumerate(STEPS, 1):
        regression.model.improve(steps, learn_spreads=number < len(STEPS))
        # A row's mean weight is that of its mean utility plus half the variance.
        variances = articles.variances()[articles.spell] + readers.variances()[readers.cell]
        regression.offset = (variances / 2 - offered).astype(np.float32)
        if number == 2:
            articles.try_favour()
        if number == 4:
            articles.settle_favour()
        if number > 1:
            effects["weights"].hold_within(*np.transpose(bounds))
        if has_random_rows and "luck" in used and 2 < number < len(STEPS):
            _follow_random_traffic(regression, list(used), usual_luck)
        if "crowding" in free and 1 < number < len(STEPS) - 1:
            step = _step_for_draws(regression, surprises())[1]
            crowding = math.exp(effects["shape"].values[1]) + _OVERSHOOT * step
            effects["shape"].fix(1, math.log(np.clip(crowding, *_CROWDINGS)))

    found = {name: own.mean for name, own in columns.items()}
    weights = effects["weights"].values.clip(*np.transpose(bounds))
    found |= zip(used, weights.tolist(), strict=True)
    errors = dict(zip(used, regression.standard_errors().tolist(), strict=True))
    measured = None
    if has_random_rows:
        measured = Measure(-found["random"], errors["random"])
    elif importance is not None and not given_click:
        measured = _weigh_gain(regression, importance, found["luck"] * columns["luck"].values)
    hidden = infer_knowledge(clone.opinions.persistence, usual_luck, found["luck"], measured)

    values: dict[str, Any] = found | readers.spreads()
    values |= zip(SHAPE, np.exp(effects["shape"].values).tolist(), strict=True)
    values["position_bumps"] = [math.exp(found.get(name, 0)) for name in BUMPS]
    appeal, level = articles.tabulate(found, values["taste_spread"])
    level += effects["level"].values[0] + values["appetite_spread"] ** 2 / 2
    if not given_click:
        level += _step_for_draws(regression, surprises(), holds_crowding=True)[0]
    if has_random_rows and hidden.pair_spread:
        level += _level_for_pairs(regression, used["random"].values, hidden.pair_spread, rng)
    unplaced = 0.0
    if choices.position.any():  # the engine's attention averages 1
        bumps = values["position_bumps"]
        level -= math.log(position_weights(found["position_decay"], bumps)[1] / bumps[0])
    elif not given_click:  # the rows had the attention of an average place in their slates
        size = min(round(np.diff(terms.walk.offsets).mean()), MAX_SLATE_SIZE)
        attention = position_weights(given.position_decay, given.position_bumps)[1 : size + 1]
        unplaced = math.log(attention.mean())
    drawn, is_clicked = [name for name in used if name in free], choices.clicked > 0
    return Preferences(
        {name: values[name] for name in sorted(free)},
        {name: errors[name] for name in drawn} | _position_error(free, regression, used),
        {
            name: float(used[name].values[is_clicked].mean())
            for name in drawn
            if name in FATIGUE_TERMS
        },
        float(level),
        hidden,
        math.hypot(articles.foretold(), readers.foretold(), hidden.gain.value),
        appeal - np.array([unplaced, 0, 0], np.float32)[:, None],
        readers.tabulate(),
        np.array([found[name] for name in AFFINITIES]),
    )


def _step_for_draws(
    regression: Regression, surprises: np.ndarray, holds_crowding: bool = False
) -> np.ndarray:
    """Newton's step in the level and in `crowding`, by the likelihood under draws of the truth.

    The posterior's means follow the very clicks that they are to explain, and would make clicks
    seem to rise faster with a slate's weight than they do.
    """
    log_extra, log_crowding = regression.model.effects["shape"].values

    def slopes(shift: float, change: float) -> np.ndarray:
        crowding = math.exp(log_crowding) + change
        shape = np.array([log_extra, math.log(crowding)])
        fits = [regression.refer(sign * surprises + shift, shape) for sign in (1, -1)]
        own = [(fit.slope.sum(dtype="f8"), fit.shape_slope[1] / crowding) for fit in fits]
        return np.sum(own, axis=0)

    here = slopes(0, 0)
    by_level = (here - slopes(_NUDGE, 0)) / _NUDGE
    if holds_crowding:
        return np.array([np.clip(here[0] / by_level[0], -1, 1), 0])
    by_crowding = (here - slopes(0, _NUDGE)) / _NUDGE
    return np.linalg.solve(np.column_stack([by_level, by_crowding]), here).clip(-0.5, 0.5)


def _follow_random_traffic(regression: Regression, names: list[str], usual_luck: float) -> None:
    """Where random rows lack clearly more than luck explains, raise its weight towards that.

    The policy's picks were then equalised by what it knew, and the articles differ more than
    their clicks suggest.
    """
    weights, errors = regression.model.effects["weights"], regression.standard_errors()
    random, luck = names.index("random"), names.index("luck")
    lack = -weights.values[random] - weights.values[luck] * usual_luck
    if usual_luck > _LEAST_LUCK and lack > 2 * errors[random]:
        weights.fix(luck, weights.values[luck] + lack / usual_luck / 2)


def _position_error(
    free: set[str], regression: Regression, used: Mapping[str, Column]
) -> dict[str, float]:
    """With the bumps held, since they would make up for any decay."""
    if "position_decay" not in free:
        return {}
    kept = [index for index, name in enumerate(used) if name not in BUMPS]
    return {"position_decay": float(regression.standard_errors(kept)[0])}


def _level_for_pairs(
    regression: Regression, is_random: np.ndarray, spread: float, rng: np.random.Generator
) -> float:
    """The shift at which random slates keep their clicks, once pairs differ by this `spread`."""
    pairs = spread * (rng.normal(size=len(is_random)) - spread / 2)
    shape = regression.model.effects["shape"].values
    plain, paired, nudged = (
        regression.refer(regression.offset + own, shape).slope[is_random].sum()
        for own in (0, pairs, pairs + _NUDGE)
    )
    return float(np.clip(_NUDGE * (paired - plain) / (paired - nudged), 0, 1))


def _weigh_gain(regression: Regression, importance: np.ndarray, of_luck: np.ndarray) -> Measure:
    """How much less utility the rows have once they are weighted to look like random picks."""
    fit, extra = regression.latest, importance - 1
    information = importance @ fit.curvature
    shortfall = -(extra @ fit.slope + (importance * fit.curvature) @ of_luck) / information
    return Measure(float(shortfall), float(np.linalg.norm(extra * fit.slope) / information))
