"""Fit both sides of a log's slates: why they were shown, and why they were clicked."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from recgym.features.events import Events
from recgym.logs import Log
from recgym.simulators.evidence import Evidence, Terms
from recgym.simulators.fitting.arms import Arms
from recgym.simulators.fitting.candidates import find_candidates
from recgym.simulators.fitting.checks import check_choices
from recgym.simulators.fitting.cloning import Clone, clone_policy
from recgym.simulators.fitting.preferences import Preferences, fit_preferences
from recgym.simulators.fitting.propensities import availability, importance
from recgym.simulators.fitting.sampling import choices_of
from recgym.simulators.fitting.spells import Spells
from recgym.simulators.posterior import Posterior


@dataclass(frozen=True)
class SlateFit:
    terms: Terms
    clone: Clone
    preferences: Preferences
    learned: dict[str, Any]
    """The parameters that the log could tell."""
    posterior: Posterior
    knows_candidates: bool
    note: str


def fit_slates(
    log: Log,
    evidence: Evidence,
    offers: Events | None,
    arms: Arms,
    readers: np.ndarray,
    settled: Mapping[str, Any],
    rng: np.random.Generator,
    on_stage: Callable[[str], object],
) -> SlateFit:
    events, is_click_only = evidence.events, evidence.exponent is not None
    available = None if is_click_only else availability(log, events)
    live, exposure, note = find_candidates(
        events, None if is_click_only else offers, available, arms, rng
    )
    choices = choices_of(events, readers, live, bool(settled.get("click_share")), rng)
    check_choices(log, choices)
    terms = evidence.terms(choices)
    stories = (live.ticks, live.article), (terms.ticks, choices.queries.articles)
    spells = Spells(events.born, *stories)

    on_stage("Cloning the old policy")
    clone = Clone.of_chance(events, live, spells)
    if not is_click_only:
        is_sampled = arms.is_incumbent & np.isin(events.reader, readers)
        requests = np.flatnonzero(is_sampled | arms.is_random & ~arms.is_incumbent)
        clone = clone_policy(
            events, requests, arms.is_random[requests], live, exposure, spells, rng
        )

    on_stage("Fitting the click model")
    weights = None if available is None else importance(available, events, choices)
    preferences = fit_preferences(events, terms, clone, spells, arms, weights, settled, rng)
    hidden, learned = preferences.hidden, dict(preferences.learned)
    has_skips = not settled.get("click_share")  # without them, nothing measures a level
    kinds: dict[Any, Any] = {
        "random traffic": has_skips and arms.has_random_traffic,
        "propensities": has_skips and available is not None,
        "order": clone.opinions.luck.any(),
    }
    posterior = Posterior(
        evidence=next((kind for kind in kinds if kinds[kind]), "none"),
        standard_errors=preferences.standard_errors,
        leverage=preferences.leverage,
    )
    if posterior.evidence != "none":
        clone = clone.sharpened(hidden.sharpening)
        learned |= {"pair_spread": hidden.pair_spread, "logged_pair_weight": hidden.pair_weight}
        posterior.standard_errors["pair_spread"] = hidden.gain.error / hidden.leverage
        posterior.leverage["pair_spread"] = hidden.leverage
    if not is_click_only:
        learned["logged_policy"] = clone.weights
    return SlateFit(terms, clone, preferences, learned, posterior, exposure != "showings", note)
