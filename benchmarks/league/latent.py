"""A site whose readers have tastes that topics only partly explain.

Each position is examined on its own, with a drop at the fold and a rise at the end. An examined
article is clicked with a probit chance. Quality is skewed, and each article goes stale at its own
pace. Wear comes only from examined showings, and drains away within hours. Candidates favour recent
articles, a click buys more patience, and satisfied readers return sooner. None of that is the
engine's code or form.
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
from scipy.special import gammaincinv

from recgym.compiled import kernel
from recgym.config import DAY, HOUR
from recgym.features.articles import TICK
from recgym.features.readers import PROFILE
from recgym.simulators.randomness import derive, uniform

TOPICS, DIMENSIONS, PER_DAY, LIFETIME = 10, 4, 200, 30 * HOUR
PAIR_SPREADS = {"pair-weak": 0.2, "pair-strong": 0.45}  # in probits
EXAMINATION = np.array([0.95, 0.9, 0.8, 0.52, 0.48, 0.45, 0.3, 0.27, 0.27, 0.36])
_BASE, _READ_PENALTY = -1.98, 1.2  # probits
_LOG_PER_PROBIT = 1.9  # the slope of log(chance) at usual chances
_TICKETS = 2048  # in a tick's lottery for candidates
_OFFER, _EXAMINE, _CLICK, _PAUSE, _PATIENCE, _ARRIVAL = range(-6, 0)  # random streams

ARTICLE = np.dtype(
    [
        ("born", "f8"),
        ("topic", "i4"),
        ("quality", "f4"),  # probits
        ("pace", "f4"),  # seconds until half of `staleness` is lost
        ("prominence", "f4"),  # a factor on its tickets
        ("vector", "f4", DIMENSIONS),
    ]
)
READER = np.dtype(
    [
        ("vector", "f4", DIMENSIONS),
        ("liking", "f4", TOPICS + 1),  # probits for each topic, keenness included
        ("visits_per_day", "f4"),
        ("peak", "f4"),  # the hour at which they are likeliest to come
        ("satisfaction", "f4"),  # a running mean of whether a request had a click
        ("spent", "f4"),  # patience used in this visit
        ("visit", "i4"),
        ("turn", "i4"),
        ("key", "i8"),
    ]
)


class News(NamedTuple):
    catalogue: Catalogue
    articles: np.ndarray  # (articles,) ARTICLE
    topic_shares: np.ndarray  # (TOPICS,)
    centres: np.ndarray  # (TOPICS, DIMENSIONS)


class Crowd(NamedTuple):
    laws: np.ndarray  # (1,)
    pair_spread: float
    readers: np.ndarray  # (readers,) READER
    profiles: np.ndarray  # (readers,) PROFILE, which no reader's behaviour depends on
    due: np.ndarray  # (readers,) the time of the next request
    worn_until: np.ndarray  # (readers, articles) ticks since the opening; -1 once it is read
    pull: np.ndarray  # (articles,) probits in this tick
    weights: np.ndarray  # (articles,) this and the rest are working space
    tickets: np.ndarray  # (_TICKETS,)
    is_offered: np.ndarray  # (articles,)


def create(rng, size, pair_spread):
    shares, centres = rng.dirichlet([3] * TOPICS), rng.normal(0, 0.5, (TOPICS, DIMENSIONS))
    articles = _publish(rng, shares, centres, OPENING * TICK - 2 * DAY, LOG_END * TICK)
    laws = vary(rng, staleness=0.55, wear=0.6, recovery_hours=5, taste=0.16, refill=0.8)
    readers = np.zeros(size, READER)
    readers["vector"] = rng.normal(0, laws["taste"], (size, DIMENSIONS))
    favourites = rng.random((size, TOPICS)) < 0.2
    readers["liking"][:, 1:] = 0.4 * favourites + rng.normal(0, 0.15, (size, 1))
    readers["visits_per_day"] = 0.4 + 2.2 * rng.weibull(1.2, size)
    readers["peak"], readers["satisfaction"] = rng.normal(14, 3, size), 0.35
    crowd = Crowd(
        laws,
        pair_spread,
        readers,
        np.zeros(size, PROFILE),
        np.zeros(size),
        np.zeros((size, MAX_ARTICLES), np.int16),
        np.zeros(MAX_ARTICLES, np.float32),
        np.zeros(MAX_ARTICLES),
        np.zeros(_TICKETS, np.uint16),
        np.zeros(MAX_ARTICLES, np.bool_),
    )
    rekey(crowd, rng)
    crowd.due[:] = [_next_visit(reader, float(OPENING * TICK)) for reader in readers]
    return _news(np.append(np.zeros(1, ARTICLE), articles), shares, centres), crowd


def continue_news(news, rng):
    later = _publish(rng, news.topic_shares, news.centres, LOG_END * TICK, CLOSING * TICK)
    return _news(np.append(news.articles, later), news.topic_shares, news.centres)


def rekey(crowd, rng):
    crowd.readers["key"] = rng.integers(2**62, size=len(crowd.readers))


def describe(news, crowd):
    return {"articles": news.articles, "readers": crowd.readers, "laws": crowd.laws}


def _publish(rng, shares, centres, start, end):
    count = round(PER_DAY * (end - start) / DAY)
    articles, topics = np.zeros(count, ARTICLE), rng.choice(TOPICS, count, p=shares)
    days = rng.integers(start // DAY, end // DAY, count) + rng.triangular(0, 0.55, 1, count)
    articles["born"], articles["topic"] = np.sort(DAY * days).round(), 1 + topics
    articles["quality"] = 0.16 * (gammaincinv(4, stratified(rng, count)) - 4)
    articles["pace"] = HOUR * 2 * 10 ** stratified(rng, count)
    articles["prominence"] = 0.5 + stratified(rng, count)
    articles["vector"] = centres[topics] + rng.normal(0, 0.85, (count, DIMENSIONS))
    return articles


def _news(articles, shares, centres):
    catalogue = catalogue_of(articles["born"].copy(), articles["topic"], lifetime=LIFETIME)
    return News(catalogue, articles, shares, centres)


@kernel
def serve(news, crowd, desk, first_tick, end_tick):
    for tick in range(first_tick, end_tick):
        first, stop = open_tick(desk, tick)
        _age_articles(news, crowd, tick, first, stop)
        for index in range(len(crowd.due)):
            while crowd.due[index] < (tick + 1) * TICK:
                _request(news, crowd, desk, index, tick)


@kernel
def _age_articles(news, crowd, tick, first, stop):
    total = 0.0
    for article in range(first, stop):
        own = news.articles[article]
        age = tick * TICK - own.born
        crowd.pull[article] = (
            _BASE + own.quality + crowd.laws[0].staleness * own.pace / (own.pace + age)
        )
        total += own.prominence / (1 + (age / (8 * HOUR)) ** 2)
        crowd.weights[article] = total
    article = first
    for ticket in range(_TICKETS):
        while crowd.weights[article] < total * (ticket + 0.5) / _TICKETS:
            article += 1
        crowd.tickets[ticket] = article


@kernel
def _request(news, crowd, desk, index, tick):
    reader, time, laws = crowd.readers[index], crowd.due[index], crowd.laws[0]
    visit_key = derive(reader.key, -1 - reader.visit)
    key, now = derive(visit_key, reader.turn), tick - OPENING
    _draw_offer(crowd, derive(key, _OFFER), desk.offer)
    if assign_rule(desk, index, key):
        for place in range(CANDIDATES):
            probit = _probit(news, crowd, index, desk.offer[place], now)
            desk.utility[place] = _LOG_PER_PROBIT * probit
    choose(desk, crowd.profiles[index], time, key)

    expected = 0.0
    for position in range(SLATE):
        article = desk.articles[position]
        chance = math.erfc(np.float32(-_probit(news, crowd, index, article, now) / 2**0.5)) / 2
        expected += EXAMINATION[position] * chance
        is_examined = uniform(derive(key, _EXAMINE), position) < EXAMINATION[position]
        desk.clicked[position] = is_examined and uniform(derive(key, _CLICK), position) < chance
        until = crowd.worn_until[index, article]
        if desk.clicked[position]:
            crowd.worn_until[index, article] = -1
        elif is_examined and until >= 0:
            crowd.worn_until[index, article] = max(until, now) + _recovery_ticks(laws)
    clicks = track(desk, crowd.profiles[index], time)
    record(desk, index, time, tick, clicks, expected)

    reader.satisfaction += 0.1 * ((clicks > 0) - reader.satisfaction)
    reader.spent += 1 - laws.refill * 0.75 * (clicks > 0)
    reader.turn += 1
    if reader.spent < 8 * uniform(visit_key, _PATIENCE):
        crowd.due[index] = time + 8 + 40 * uniform(key, _PAUSE) + 50 * clicks
    else:
        reader.visit, reader.turn, reader.spent = reader.visit + 1, 0, 0
        crowd.due[index] = _next_visit(reader, time)


@kernel
def _draw_offer(crowd, key, offer):
    count = attempt = 0
    while count < CANDIDATES:
        article = crowd.tickets[np.uint64(derive(key, attempt) & (_TICKETS - 1))]
        offer[count] = article
        count += not crowd.is_offered[article]
        crowd.is_offered[article] = True
        attempt += 1
    # The likelier articles tend to come first, and would win a ranker's ties.
    for place in range(CANDIDATES):
        crowd.is_offered[offer[place]] = False
        other = np.uint64(uniform(key, -1 - place) * (place + 1))
        offer[place], offer[other] = offer[other], offer[place]


@kernel
def _recovery_ticks(laws):
    """For which one examined showing wears."""
    return int(laws.recovery_hours * HOUR / TICK)


@kernel
def _probit(news, crowd, index, article, now):
    reader, own, laws = crowd.readers[index], news.articles[article], crowd.laws[0]
    probit = crowd.pull[article] + reader.liking[own.topic]
    for dimension in range(DIMENSIONS):
        probit += reader.vector[dimension] * own.vector[dimension]
    if crowd.pair_spread > 0:
        probit += crowd.pair_spread * (pair_term(reader.key, article) - 1.2 * crowd.pair_spread)
    until = crowd.worn_until[index, article]
    owed = max(0, until - now)
    wear = 2 * laws.wear * owed / (owed + 3 * _recovery_ticks(laws))
    return probit - (_READ_PENALTY if until < 0 else wear)


@kernel
def _next_visit(reader, time):
    """Weibull waits, which come in bursts, thinned by a cosine around the reader's peak hour."""
    key, attempt = derive(derive(reader.key, -1 - reader.visit), _ARRIVAL), 0
    mean_wait = DAY / (2 * reader.visits_per_day * (0.65 + reader.satisfaction))
    while True:
        time += mean_wait * 0.93 * (-math.log(uniform(key, attempt))) ** 1.15
        angle = 2 * math.pi * (time / HOUR - reader.peak) / 24
        if uniform(key, attempt + 1) < 0.5 + 0.45 * math.cos(angle):
            return time
        attempt += 2
