"""Fit each part of a world, and record which parts the log could speak to."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from recgym.errors import check_seed
from recgym.features.articles import TICK
from recgym.features.events import commonest_topics, encode, index_ids
from recgym.logs import LogLike, read_log
from recgym.simulators.evidence import Evidence
from recgym.simulators.fitting.arms import find_arms
from recgym.simulators.fitting.articles import appraise, fit_read_times, weigh_prior
from recgym.simulators.fitting.calibration import calibrate
from recgym.simulators.fitting.candidates import encode_offers
from recgym.simulators.fitting.checks import check_effects, check_fittable, settle
from recgym.simulators.fitting.choice import fit_choice
from recgym.simulators.fitting.habits import fit_habits, uses_reads
from recgym.simulators.fitting.matching import match_ctr, match_later_days
from recgym.simulators.fitting.period import main_period
from recgym.simulators.fitting.population import make_population
from recgym.simulators.fitting.returns import Habits
from recgym.simulators.fitting.sampling import sample_readers
from recgym.simulators.fitting.slates import fit_slates
from recgym.simulators.fitting.traits import fit_traits
from recgym.simulators.fitting.visits import is_anonymous, lacks_single_clicks
from recgym.simulators.parameters import REFERENCE_CANDIDATES, Parameters
from recgym.simulators.world import Simulator

_BACKGROUND_VISITS = (400, 3000)  # per day: the least and the most


def fit(
    log: LogLike,
    *,
    seed: int = 0,
    assume: Mapping[str, Any] | None = None,
    titles: str | None = None,
    on_stage: Callable[[str], object] = lambda stage: None,
) -> Simulator:
    """Fit a world to a log.

    Args:
        assume: Parameters to set by hand, such as `{"click_share": 0.2}`. They are marked assumed.
        titles: A sentence-transformers model, by name or folder, through which the articles' titles
            add to taste. It needs the `titles` extra.
        on_stage: Called with a few words as each stage begins.
    """
    assume = Parameters.parse(assume or {}, "assume").model_dump(exclude_unset=True)
    rng, log = np.random.default_rng(check_seed(seed)), main_period(read_log(log))
    topics = commonest_topics(log)
    offers = encode_offers(log, topics)
    events = encode(log, topics, offers)
    if log.reads is not None:
        events = replace(events, user_ids=index_ids(log.reads["user_id"], events.user_ids)[1])
    check_fittable(log, events)
    settled, notes = settle(log, events, assume)
    given = Parameters.parse(settled, "assume")
    click_share = given.click_share

    on_stage("Finding each article's life and kind")
    evidence = Evidence(events, fit_traits(log, events, titles, rng), given)
    events, learned_topics = evidence.events, len(evidence.model.centroids)
    check_effects(log, events, assume)
    arms, sample = find_arms(log, events), sample_readers(events, rng)
    slates = fit_slates(log, evidence, offers, arms, sample, settled, rng, on_stage)
    terms, preferences = slates.terms, slates.preferences

    on_stage("Fitting the forecast")
    of_logged_rows = preferences.learned | {"base_utility": preferences.logged_utility}
    choice = fit_choice(terms, evidence.history, of_logged_rows | settled, rng)

    on_stage("Fitting articles, visits and returns")
    timeline = appraise(slates, evidence, choice, rng)
    # Each anonymous request has a reader of its own, who would seem never to come back.
    is_named = ~is_anonymous(events.user_ids[sample])
    readers = sample[is_named | ~is_named.any()]
    from_reads = uses_reads(log, events, click_share)
    habits, steps = fit_habits(log, events, readers, settled, from_reads, rng)
    learned = slates.learned | choice.learned | habits.learned | fit_read_times(events)
    if not click_share:  # or else the slates are assumed to be of the usual size
        learned["prior_clicks"] = weigh_prior(timeline)
        size = round(events.sizes[arms.is_incumbent].mean())
        learned["logged_slate_size"] = min(size, REFERENCE_CANDIDATES)
    background = _background_readers(habits, len(events.user_ids) / len(sample))
    parameters = Parameters.parse(background | learned | settled, "the fitted world")
    tables = {
        "appeal": True,
        "life_cycles": True,
        "candidates": slates.knows_candidates,
        "logged_opinions": slates.knows_candidates,
        "topics": bool(topics or learned_topics),
        "bounces": "read_time" in learned,
        "taste": "taste_spread" in learned or preferences.affinity_weights.any(),
        "haste": habits.haste is not None,
        "return_rates": habits.has_returns,
    }
    free = (
        learned.keys() | (set() if click_share else {"logged_insight", "later_appeal"})
    ) - settled.keys()
    fitted = free - ({"base_utility", "leave_after_skip"} if click_share else set())
    notes += filter(None, [arms.note, slates.note])
    if log.candidates is not None and offers is None:
        notes.append("The table of candidates was not used, as it covers too few of the hours.")
    if len(sample) < len(events.user_ids):
        notes.append(
            f"Clicks and habits were fitted on {len(sample):,} of the {len(events.user_ids):,} "
            "readers, each one whole; the articles' counts are from all."
        )
    if learned_topics:
        notes.append(f"The log has no topics, so {learned_topics} were learned from co-reading.")
    elif not topics:
        notes.append("The log has no topics, and too little co-reading to learn them from.")
    if lacks_single_clicks(steps):
        notes.append(
            "Hardly any visit has a single click, so such visits were probably removed from the "
            "log. The world lacks them too."
        )
    errors = slates.posterior.standard_errors | habits.standard_errors
    world = Simulator(
        name=log.name,
        parameters=parameters,
        fitted=frozenset(fitted | {name for name in tables if tables[name]}),
        timeline=timeline,
        population=make_population(readers, habits, slates, parameters),
        topics=topics or [f"co-read {number + 1}" for number in range(learned_topics)],
        today=float(timeline.end_tick * TICK),
        timezone=log.timezone,
        notes=(*log.assumed, *notes),
        appeal_network=choice.network,
        trait_model=replace(evidence.model, weights=choice.affinity_weights),
        events=replace(events),  # without its cached tallies
        habits_from_reads=from_reads,
        posterior=slates.posterior.model_copy(
            update={"standard_errors": {name: errors[name] for name in errors if name in free}}
        ),
    )
    if click_share:
        on_stage("Calibrating the requests between the clicks")
        return calibrate(world, steps, free)
    on_stage("Matching the old policy's CTR")
    known = preferences if "logged_insight" in free else None
    world = match_ctr(world, events, arms.is_incumbent, known)
    return match_later_days(world, events, arms.is_incumbent) if "later_appeal" in free else world


def _background_readers(habits: Habits, readers_per_sampled: float) -> dict[str, int]:
    """As many as make the site's own visits, within bounds."""
    rates = np.minimum(habits.return_rate, 20)
    visits = np.clip(rates[~habits.has_left].sum() * readers_per_sampled, *_BACKGROUND_VISITS)
    return {"background_readers": int(np.clip(visits / rates.mean(), 1, 20_000))}
