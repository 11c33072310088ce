"""The engine's click probabilities for a log's impressions."""

from dataclasses import replace

import numpy as np

from recgym.compiled import kernel
from recgym.errors import RecgymError
from recgym.features.articles import TICK
from recgym.features.columns import NUM_TOPICS
from recgym.features.events import Events, encode, merge
from recgym.logs import Log
from recgym.simulators.evidence import Choices, Evidence, logged_choices
from recgym.simulators.taste import taste_at
from recgym.simulators.traits import TraitModel
from recgym.simulators.world import Simulator


def predict(world: Simulator, log: Log, given_click: bool) -> np.ndarray:
    """(impressions,)"""
    if world.appeal_network is None:
        return _look_up_truth(world, encode(log, world.topics), given_click)
    evidence, asked = gather_evidence(world, log)
    events = evidence.events
    # A reader's taste shows in all their earlier slates, asked about or not.
    requests = np.flatnonzero(np.isin(events.reader, events.reader[asked]))
    probability = predict_choices(world, evidence, logged_choices(events, requests), given_click)
    return probability[np.repeat(np.isin(requests, asked), events.sizes[requests])]


def gather_evidence(world: Simulator, log: Log) -> tuple[Evidence, np.ndarray]:
    """From the log and the fitted requests that it lacks; and which requests are the log's."""
    assert world.trait_model is not None
    events = encode(log, world.topics, world.events)
    asked = np.arange(len(events.time))
    if world.events is not None:
        events, asked = merge(events, world.events)
    return Evidence(events, world.trait_model.extended_to(log, events), world.parameters), asked


def predict_choices(
    world: Simulator, evidence: Evidence, choices: Choices, given_click: bool
) -> np.ndarray:
    assert world.appeal_network is not None
    terms, laws = evidence.terms(choices), world.laws
    utilities = evidence.utilities(laws, world.appeal_network, terms)
    taste = terms.infer_taste(laws, utilities, world.parameters.click_share is not None).taste
    return terms.probabilities(laws, utilities + taste, given_click)


def _look_up_truth(world: Simulator, events: Events, given_click: bool) -> np.ndarray:
    """In a synthetic world's own log, ids are indices, so appeal and taste are known."""
    foreign = RecgymError(
        f"The synthetic world '{world.name}' can predict only for a log that it wrote with "
        "simulate_log. For any other log, a run's export included, fit a world first."
    )
    ids = (*events.item_ids[1:], *events.user_ids)
    if not all(name.isdecimal() and len(name) < 9 for name in ids):
        raise foreign
    if not world.start <= events.time[0] <= events.time[-1] < world.last_moment:
        raise foreign
    timeline = world.draw().news(world.start, (events.time[-1] // TICK + 1) * TICK)
    article = np.concatenate([[0], events.item_ids[1:].astype(int)])[events.article]
    rows = timeline.find(events.ticks, article)
    if (rows < 0).any():
        raise foreign
    catalogue = {name: getattr(timeline, name) for name in ("born", "topic", "topic_from")}
    events = replace(events, article=article.astype(np.int32), **catalogue)
    evidence = Evidence(events, TraitModel.blank(events), world.parameters)
    terms = evidence.terms(logged_choices(events, np.arange(len(events.time))))
    members = events.user_ids.astype(int)[events.reader] % len(world.population)
    taste, laws = np.empty(len(rows)), world.laws
    requests = members, events.time, events.offsets
    _true_tastes(laws, world.population, *requests, terms.topics, np.empty(NUM_TOPICS, "f4"), taste)
    appeal = np.stack([timeline.appeal[rows], timeline.late_appeal[rows]])
    return terms.probabilities(laws, terms.utilities(laws, appeal, taste), given_click)


@kernel
def _true_tastes(
    laws: np.ndarray,
    population: np.ndarray,
    members: np.ndarray,
    times: np.ndarray,
    offsets: np.ndarray,
    topics: np.ndarray,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    for request, member in enumerate(members):
        taste_at(laws[0], population, member, times[request], scratch)
        for row in range(offsets[request], offsets[request + 1]):
            out[row] = scratch[topics[row]]
