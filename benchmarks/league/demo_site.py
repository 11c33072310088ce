"""recgym's own engine and `demo` recipe, behind the league's desk."""

from typing import NamedTuple

import numpy as np
from desk import (
    CANDIDATES,
    SLATE,
    Catalogue,
    assign_rule,
    catalogue_of,
    choose,
    open_tick,
    record,
)
from periods import CLOSING, LOG_END, OPENING

import recgym
from recgym.compiled import kernel
from recgym.config import DAY
from recgym.features.articles import TICK, TICKS_PER_DAY
from recgym.features.events import offsets_of
from recgym.features.readers import visit_number
from recgym.simulators import engine
from recgym.simulators.choice import click_probabilities
from recgym.simulators.news import News as Stories
from recgym.simulators.news import Timeline, draw_candidates
from recgym.simulators.randomness import derive

PAIR_SPREADS = {}
_OFFER = 700  # a random stream


class News(NamedTuple):
    catalogue: Catalogue
    stories: Stories
    exposure: np.ndarray  # (stories,)
    bounce: np.ndarray  # (articles,)


class Crowd(NamedTuple):
    members: engine.Crowd
    slates: engine.Slates
    chances: np.ndarray  # (SLATE,) working space

    @property
    def profiles(self):
        return self.members.profiles


def create(rng, size, pair_spread):
    assert not pair_spread
    world = _world(rng, LOG_END + TICKS_PER_DAY - OPENING, size)
    days = (CLOSING - OPENING) / TICKS_PER_DAY
    newcomers = rng.poisson(world.parameters.new_readers * size * days)
    arrivals = np.sort(rng.uniform(OPENING, CLOSING, newcomers)) * TICK
    members = engine.new_crowd(world.laws, world.population, size + newcomers, 1, CANDIDATES)
    engine.enrol_site(members, int(rng.integers(2**62)), world.start, arrivals)
    return _news(world.timeline), Crowd(members, engine.new_slates(1, SLATE), np.zeros(SLATE))


def continue_news(news, rng):
    """The articles that are live at the log's end live on, and later ones come from a new world."""
    fresh = _world(rng, CLOSING - LOG_END, 1).timeline
    stories, catalogue = news.stories, news.catalogue
    kept = np.searchsorted(catalogue.born, LOG_END * TICK)
    skipped = np.searchsorted(fresh.born, OPENING * TICK)
    ticks = np.repeat(np.arange(len(stories.offsets) - 1), np.diff(stories.offsets)) + OPENING
    old = np.flatnonzero((ticks >= LOG_END) & (stories.stories["article"] < kept))
    new = np.flatnonzero(fresh.article >= skipped)
    ticks = np.append(ticks[old] - LOG_END, fresh.ticks[new] - OPENING)
    order = np.argsort(ticks + rng.random(len(ticks)) / 2)

    def rows(earlier, later):
        return np.append(earlier[old], later[new])[order]

    return _news(
        Timeline.of(
            LOG_END,
            offsets_of(np.bincount(ticks)),
            article=rows(stories.stories["article"], fresh.article + np.int32(kept - skipped)),
            appeal=rows(stories.stories["appeal"], fresh.appeal),
            exposure=rows(news.exposure, fresh.exposure),
            born=np.append(
                catalogue.born[:kept], fresh.born[skipped:] + (LOG_END - OPENING) * TICK
            ),
            topic=np.append(catalogue.topic[:kept], fresh.topic[skipped:]),
            bounce=np.append(news.bounce[:kept], fresh.bounce[skipped:]),
        )
    )


def rekey(crowd, rng):
    crowd.members.minds["key"] = rng.integers(2**62, size=len(crowd.profiles))


def describe(news, crowd):
    stories, members = news.stories.stories, crowd.members
    articles, first_rows = np.unique(stories["article"], return_index=True)
    quality = np.zeros(len(news.bounce))
    quality[articles] = stories["appeal"][first_rows]
    readers = members.population[members.minds["member"]]
    return {"quality": quality, "readers": readers, "laws": members.laws}


def _world(rng, ticks, size):
    """Readers begin with no record, so that the site knows of them only what its log shows."""
    recipe = {
        "extends": "demo",
        "seed": int(rng.integers(2**62)),
        "timeline": f"{ticks // TICKS_PER_DAY}d",
        "readers": {"population": size, "past_clicks": 0},
    }
    world = recgym.load_simulator(recipe)
    assert world.timeline.first_tick == OPENING
    return world


def _news(timeline):
    catalogue = catalogue_of(timeline.born, timeline.topic, lifetime=DAY)
    return News(catalogue, timeline.to_news(CANDIDATES), timeline.exposure, timeline.bounce)


@kernel
def serve(news, crowd, desk, first_tick, end_tick):
    for tick in range(first_tick, end_tick):
        open_tick(desk, tick)
        for reader in range(len(crowd.members.minds)):
            while crowd.members.minds[reader].time < (tick + 1) * TICK:
                _request(news.stories, crowd, desk, reader, tick)


@kernel
def _request(stories, crowd, desk, reader, tick):
    members, slates, row = crowd.members, crowd.slates, np.int64(0)
    mind, profile = members.minds[reader], members.profiles[reader]
    time, drawn, scratch = mind.time, members.drawn[row], members.scratch[0]
    visit = visit_number(profile, time)
    turn = profile.visit_requests if visit == profile.visits else 0
    key = mind.request_key = derive(derive(mind.key, visit), turn)
    mind.candidates = draw_candidates(stories, time, derive(key, _OFFER), drawn)
    for place in range(CANDIDATES):
        desk.offer[place] = stories.stories[np.uint32(drawn[place])].article
    if assign_rule(desk, reader, key):
        engine.set_mood(members, reader, scratch)
        for place in range(CANDIDATES):
            utility = engine.story_utility(members, stories, reader, drawn[place], scratch)
            desk.utility[place] = utility
    choose(desk, profile, time, key)

    for position in range(SLATE):
        slates.places[row, position] = desk.order[position]
    clicks = engine.respond(members, stories, reader, slates, row, scratch)
    click_probabilities(members.laws[0], scratch.weights[:SLATE], False, crowd.chances)
    expected = 0.0
    for position in range(SLATE):
        desk.clicked[position] = slates.clicked[row, position]
        desk.read_time[position] = slates.read_time[row, position]
        expected += crowd.chances[position]
    record(desk, reader, time, tick, clicks, expected)
