"""A site whose readers scan a slate from the top, and may stop at any point.

The chance of a click is a product of bounded factors, interests are Dirichlet, articles wane
linearly, candidates are an even draw from the newest, visits keep to each reader's waking hours,
and their length is drawn in advance. None of that is the engine's code or form.
"""

import math
from typing import NamedTuple

import numpy as np
from desk import (
    CANDIDATES,
    MAX_ARTICLES,
    SLATE,
    Catalogue,
    assign_rule,
    catalogue_of,
    choose,
    open_tick,
    record,
    track,
)
from draws import pair_term, stratified, vary
from periods import CLOSING, LOG_END, OPENING
from scipy.special import betaincinv

from recgym.compiled import kernel
from recgym.config import DAY, HOUR
from recgym.features.articles import TICK
from recgym.features.readers import PROFILE
from recgym.simulators.randomness import below, derive, exponential, uniform

TOPICS, PER_DAY, SHELF, WAKING_HOURS = 8, 160, 130, 16.5
PAIR_SPREADS = {"pair-weak": 0.4, "pair-strong": 0.8}  # of the log of a factor whose mean is 1
_MAX_CHANCE = 0.95
_OFFER, _CLICK, _GO_ON, _PAUSE, _LENGTH, _ARRIVAL = range(-6, 0)  # random streams

ARTICLE = np.dtype([("born", "f8"), ("topic", "i4"), ("quality", "f4"), ("life", "f4")])
"""`life` is the seconds until it is down to a fifth."""
READER = np.dtype(
    [
        ("liking", "f4", TOPICS + 1),  # a factor for each topic, keenness included
        ("visits_per_day", "f4"),
        ("wakes", "f4"),  # hour of the day
        ("visit", "i4"),
        ("turn", "i4"),  # requests so far in the visit
        ("key", "i8"),
    ]
)


class News(NamedTuple):
    catalogue: Catalogue
    articles: np.ndarray  # (articles,) ARTICLE
    topic_shares: np.ndarray  # (TOPICS,)


class Crowd(NamedTuple):
    laws: np.ndarray  # (1,)
    pair_spread: float
    readers: np.ndarray  # (readers,) READER
    profiles: np.ndarray  # (readers,) PROFILE, which no reader's behaviour depends on
    due: np.ndarray  # (readers,) the time of the next request
    seen: np.ndarray  # (readers, articles) showings, negated once the article is read
    shelf: np.ndarray  # (SHELF,) working space
    pull: np.ndarray  # (articles,) quality x freshness in this tick


def create(rng, size, pair_spread):
    shares = rng.dirichlet([4] * TOPICS)
    articles = _publish(rng, shares, OPENING * TICK - DAY, LOG_END * TICK)
    readers = np.zeros(size, READER)
    interest, keenness = rng.dirichlet([1.2] * TOPICS, size), rng.uniform(0.5, 1.5, (size, 1))
    readers["liking"][:, 1:] = keenness * (0.25 + 3 * interest)
    readers["visits_per_day"] = rng.gamma(2.5, 1, size)
    readers["wakes"] = rng.normal(6.5, 1.5, size)
    laws = vary(rng, level=1.05, tiring=0.6, rereading=0.1, stays_after_click=0.25, gives_up=0.12)
    crowd = Crowd(
        laws,
        pair_spread,
        readers,
        np.zeros(size, PROFILE),
        np.zeros(size),
        np.zeros((size, MAX_ARTICLES), np.int8),
        np.zeros(SHELF, np.int32),
        np.zeros(MAX_ARTICLES, np.float32),
    )
    rekey(crowd, rng)
    crowd.due[:] = [_next_visit(reader, float(OPENING * TICK)) for reader in readers]
    return _news(np.append(np.zeros(1, ARTICLE), articles), shares), crowd


def continue_news(news, rng):
    later = _publish(rng, news.topic_shares, LOG_END * TICK, CLOSING * TICK)
    return _news(np.append(news.articles, later), news.topic_shares)


def rekey(crowd, rng):
    crowd.readers["key"] = rng.integers(2**62, size=len(crowd.readers))


def describe(news, crowd):
    return {"articles": news.articles, "readers": crowd.readers, "laws": crowd.laws}


def _publish(rng, shares, start, end):
    count = round(PER_DAY * (end - start) / DAY)
    articles = np.zeros(count, ARTICLE)
    articles["born"] = np.sort(rng.uniform(start, end, count)).round()
    articles["topic"] = 1 + rng.choice(TOPICS, count, p=shares)
    articles["quality"] = betaincinv(1.3, 4, stratified(rng, count))
    articles["life"] = HOUR * (4 + 26 * stratified(rng, count))
    return articles


def _news(articles, shares):
    catalogue = catalogue_of(articles["born"].copy(), articles["topic"], shelf=SHELF)
    return News(catalogue, articles, shares)


@kernel
def serve(news, crowd, desk, first_tick, end_tick):
    for tick in range(first_tick, end_tick):
        first, stop = open_tick(desk, tick)
        for article in range(first, stop):
            own = news.articles[article]
            crowd.pull[article] = own.quality * max(
                0.2, 1 - 0.8 * (tick * TICK - own.born) / own.life
            )
        for index in range(len(crowd.due)):
            while crowd.due[index] < (tick + 1) * TICK:
                _request(crowd, desk, index, tick, first)


@kernel
def _request(crowd, desk, index, tick, first):
    reader, time, laws = crowd.readers[index], crowd.due[index], crowd.laws[0]
    visit_key = derive(reader.key, -1 - reader.visit)
    key, shelf = derive(visit_key, reader.turn), crowd.shelf
    offer_key = derive(key, _OFFER)
    for place in range(SHELF):
        shelf[place] = first + place
    for place in range(CANDIDATES):
        other = np.uint64(place + below(offer_key, place, SHELF - place))
        desk.offer[place], shelf[other] = shelf[other], shelf[place]
    if assign_rule(desk, index, key):
        for place in range(CANDIDATES):
            chance = _click_chance(crowd, desk.catalogue, index, desk.offer[place])
            desk.utility[place] = math.log(np.float32(chance + 1e-9))
    choose(desk, crowd.profiles[index], time, key)

    is_looking, looks, expected = True, 1.0, 0.0  # `looks` is the chance of getting this far
    for position in range(SLATE):
        article = desk.articles[position]
        chance = _click_chance(crowd, desk.catalogue, index, article)
        expected += looks * chance
        looks *= chance * laws.stays_after_click + (1 - chance) * (1 - laws.gives_up)
        is_clicked = is_looking and uniform(derive(key, _CLICK), position) < chance
        stays = laws.stays_after_click if is_clicked else 1 - laws.gives_up
        is_looking = is_looking and uniform(derive(key, _GO_ON), position) < stays
        desk.clicked[position] = is_clicked
        seen = crowd.seen[index, article]
        showings = min(abs(seen) + 1, 100)
        crowd.seen[index, article] = -showings if is_clicked or seen < 0 else showings
    record(desk, index, time, tick, track(desk, crowd.profiles[index], time), expected)

    length = 1
    for trial in range(14):
        length += uniform(derive(visit_key, _LENGTH), trial) < 0.35
    reader.turn += 1
    if reader.turn < length:
        crowd.due[index] = time + 10 + 60 * uniform(key, _PAUSE)
    else:
        reader.visit, reader.turn = reader.visit + 1, 0
        crowd.due[index] = _next_visit(reader, time)


@kernel
def _click_chance(crowd, catalogue, index, article):
    """If the reader gets as far as this article."""
    reader, laws, seen = crowd.readers[index], crowd.laws[0], crowd.seen[index, article]
    novelty = (laws.rereading if seen < 0 else 1.0) / (1 + laws.tiring * abs(seen))
    chance = laws.level * crowd.pull[article] * reader.liking[catalogue.topic[article]] * novelty
    spread = crowd.pair_spread
    if spread > 0:
        chance *= math.exp(np.float32(spread * (pair_term(reader.key, article) - spread / 2)))
    return min(chance, _MAX_CHANCE)


@kernel
def _next_visit(reader, time):
    """A Poisson process, thinned to the waking hours."""
    key, attempt = derive(derive(reader.key, -1 - reader.visit), _ARRIVAL), 0
    while True:
        time += exponential(key, attempt) * WAKING_HOURS * HOUR / reader.visits_per_day
        if (time / HOUR - reader.wakes) % 24 < WAKING_HOURS:
            return time
        attempt += 1
