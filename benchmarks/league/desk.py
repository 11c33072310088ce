"""The site's side of a request: recgym's features, a ranking rule, and the bookkeeping.

Nothing here says how readers behave. A generator fills `Desk.offer`, calls `choose`, fills
`Desk.clicked`, and calls `record`.
"""

from typing import NamedTuple

import numpy as np
from periods import CLOSING, OPENING

from recgym.compiled import kernel
from recgym.features.articles import (
    TALLY,
    TICK,
    Counters,
    new_counters,
    observe_article,
    slide_to,
)
from recgym.features.columns import ARTICLE_WIDTH, NUM_TOPICS, PAIR_WIDTH, Observations, allocate
from recgym.features.events import count_showing, offsets_of
from recgym.features.readers import observe_pair, observe_reader, record_request, visit_number
from recgym.simulators.randomness import derive, uniform

SLATE, CANDIDATES = 10, 50
MAX_ARTICLES, MAX_RULES = 4096, 4
QUANTILES = (np.arange(4096) + 0.5) / 4096
_GUMBEL = (-np.log(-np.log(QUANTILES))).astype(np.float32)
_LANES = 64  # the candidates, padded so that comparing them all takes whole vector instructions
_HOURLY_REQUESTS = 8  # room per reader, about five times the busiest hour's
_NOISE, _LOTTERY = 900, 901  # random streams

RULE = np.dtype(
    [
        ("article", "f4", ARTICLE_WIDTH),
        ("pair", "f4", PAIR_WIDTH),
        ("noise", "f4"),  # on Gumbel noise
        ("insight", "f4"),  # on the reader's true utility
        ("topics", "f4", NUM_TOPICS),
        ("ids", "f4", MAX_ARTICLES),
    ]
)
"""The weights of a linear score. The ten highest are shown, and ties fall in candidate order."""

REQUEST = np.dtype(
    [
        ("time", "f8"),
        ("reader", "i4"),
        ("rule", "i4"),
        ("expected_clicks", "f4"),
        ("offer", "i2", CANDIDATES),
        ("articles", "i4", SLATE),
        ("clicked", "i1", SLATE),
        ("read_time", "u2", SLATE),
    ]
)


class Catalogue(NamedTuple):
    """In order of publication. Article 0 is padding."""

    born: np.ndarray  # (articles,) seconds
    topic: np.ndarray  # (articles,) from 1
    first: np.ndarray  # (ticks since the opening,) the oldest live article
    stop: np.ndarray  # (ticks since the opening,) one past the newest


class Desk(NamedTuple):
    catalogue: Catalogue
    tally: np.ndarray  # (rows,) TALLY: each live article in each tick
    offsets: np.ndarray  # (ticks since the opening,) where the tick's rows begin
    counters: Counters
    rules: np.ndarray  # (MAX_RULES,) RULE
    rule_of: np.ndarray  # (readers,)
    exploring: np.ndarray  # (1,) the share of requests that go to rule 1 whoever asks
    expected_clicks: np.ndarray  # (readers,)
    requests: np.ndarray  # (readers,)
    journal: np.ndarray  # (room,) REQUEST
    shown: Observations  # (room, SLATE), beside the journal
    switches: np.ndarray  # (5,) indexed by the constants below
    features: np.ndarray  # (articles, ARTICLE_WIDTH) in this tick
    merit: np.ndarray  # (MAX_RULES, articles) the part of a score that is the same for all readers
    offer: np.ndarray  # (CANDIDATES,) articles, in random order
    utility: np.ndarray  # (CANDIDATES,) about the log of the click chance, if the rule has insight
    keys: np.ndarray  # (_LANES,)
    order: np.ndarray  # (CANDIDATES,) places in the offer, best first
    articles: np.ndarray  # (SLATE,) this and the next three describe the slate
    topics: np.ndarray
    clicked: np.ndarray
    read_time: np.ndarray
    pair: np.ndarray  # (PAIR_WIDTH,)


ENTRIES, KEEPS_JOURNAL, KEEPS_SHOWN, RULES_IN_USE, CURRENT_RULE = range(5)


def catalogue_of(born, topic, *, lifetime=None, shelf=None):
    """An article is live for `lifetime` seconds, or else while among the `shelf` newest."""
    times = np.arange(OPENING, CLOSING) * float(TICK)
    stop = np.searchsorted(born, times, "right")
    first = stop - shelf if shelf else np.searchsorted(born, times - lifetime, "right")
    assert len(born) <= MAX_ARTICLES
    return Catalogue(born, topic.astype(np.int32), first.clip(min=1), stop)


def new_desk(catalogue, readers, first_tick, end_tick):
    """With a blank tally of these ticks."""
    ticks = np.arange(OPENING, CLOSING)
    sizes = (catalogue.stop - catalogue.first) * ((first_tick <= ticks) & (ticks < end_tick))
    offsets, articles, room = offsets_of(sizes), len(catalogue.born), _HOURLY_REQUESTS * readers
    tally = np.zeros(offsets[-1], TALLY)
    tally["tick"] = np.repeat(ticks, sizes)
    tally["article"] = np.arange(len(tally)) + np.repeat(catalogue.first - offsets[:-1], sizes)
    return Desk(
        catalogue,
        tally,
        offsets,
        new_counters(articles, tally),
        rules=np.zeros(MAX_RULES, RULE),
        rule_of=np.zeros(readers, np.int64),
        exploring=np.zeros(1),
        expected_clicks=np.zeros(readers),
        requests=np.zeros(readers),
        journal=np.zeros(room, REQUEST),
        shown=allocate(room, SLATE),
        switches=np.zeros(5, np.int64),
        features=np.zeros((articles, ARTICLE_WIDTH), np.float32),
        merit=np.zeros((MAX_RULES, articles), np.float32),
        offer=np.zeros(CANDIDATES, np.int32),
        utility=np.zeros(CANDIDATES, np.float32),
        keys=np.full(_LANES, np.iinfo(np.int32).min, np.int32),
        order=np.zeros(CANDIDATES, np.int32),
        articles=np.zeros(SLATE, np.int32),
        topics=np.zeros(SLATE, np.int32),
        clicked=np.zeros(SLATE, np.int8),
        read_time=np.zeros(SLATE, np.uint16),
        pair=np.zeros(PAIR_WIDTH, np.float32),
    )


@kernel
def open_tick(desk, tick):
    """Work out the live articles' features, and return their range."""
    catalogue = desk.catalogue
    first, stop = catalogue.first[tick - OPENING], catalogue.stop[tick - OPENING]
    slide_to(desk.counters, desk.tally, tick)
    for article in range(first, stop):
        features = desk.features[article]
        observe_article(desk.counters.counts, article, catalogue.born[article], tick, features)
        for index in range(desk.switches[RULES_IN_USE]):
            rule = desk.rules[index]
            merit = rule.ids[article] + rule.topics[catalogue.topic[article]]
            for column in range(ARTICLE_WIDTH):
                merit += rule.article[column] * features[column]
            desk.merit[index, article] = merit
    return first, stop


@kernel
def assign_rule(desk, reader, key):
    """Settle which rule serves a request, and return whether it needs `Desk.utility`."""
    index = 1 if uniform(key, _LOTTERY) < desk.exploring[0] else desk.rule_of[reader]
    desk.switches[CURRENT_RULE] = index
    return desk.rules[index].insight != 0


@kernel
def choose(desk, profile, time, key):
    """Fill the slate from the offer."""
    index, keys, pair = desk.switches[CURRENT_RULE], desk.keys, desk.pair
    rule, visit, noise_key = desk.rules[index], visit_number(profile, time), derive(key, _NOISE)
    topic, merit, is_personal = desk.catalogue.topic, desk.merit[index], False
    for column in range(PAIR_WIDTH):
        is_personal |= rule.pair[column] != 0
    for place in range(CANDIDATES):
        article = np.uint32(desk.offer[place])
        score = merit[article] + rule.insight * desk.utility[place]
        if rule.noise > 0:
            score += rule.noise * _GUMBEL[np.uint64(derive(noise_key, place) & (len(_GUMBEL) - 1))]
        if is_personal:
            observe_pair(profile, visit, article, topic[article], pair)
            for column in range(PAIR_WIDTH):
                score += rule.pair[column] * pair[column]
        # Scores within +-128 in fixed point, with the place below them to break ties.
        keys[place] = np.int32(score * np.float32(2**18)) * _LANES + (_LANES - 1 - place)
    for place in range(CANDIDATES):
        own, better = keys[place], np.int32(0)
        for other in range(_LANES):
            better = np.int32(better + np.int32(keys[other] > own))
        desk.order[np.uint32(better)] = place
    for position in range(SLATE):
        desk.articles[position] = desk.offer[desk.order[position]]
        desk.topics[position] = topic[desk.articles[position]]
    if desk.switches[KEEPS_JOURNAL] and desk.switches[ENTRIES] == len(desk.journal):
        raise IndexError("The journal is full.")
    if desk.switches[KEEPS_SHOWN]:
        _observe_slate(desk, profile, time, visit)


@kernel
def _observe_slate(desk, profile, time, visit):
    shown, row = desk.shown, desk.switches[ENTRIES]
    observe_reader(profile, time, shown, row)
    for position in range(SLATE):
        article, topic = desk.articles[position], desk.topics[position]
        shown.candidates[row, position], shown.topics[row, position] = article, topic
        shown.mask[row, position] = 1
        for column in range(ARTICLE_WIDTH):
            shown.article[row, position, column] = desk.features[article, column]
        observe_pair(profile, visit, article, topic, shown.pair[row, position])


@kernel
def track(desk, profile, time):
    """Add the slate to the site's profile of its reader, and return its clicks."""
    return record_request(profile, time, desk.articles, desk.topics, desk.clicked, desk.read_time)


@kernel
def record(desk, reader, time, tick, clicks, expected_clicks):
    """Add the slate to the article counters, the totals and the journal."""
    base = desk.offsets[tick - OPENING] - desk.catalogue.first[tick - OPENING]
    for position in range(SLATE):
        counts = desk.tally[base + desk.articles[position]].counts
        count_showing(counts, desk.clicked[position], desk.read_time[position], clicks / SLATE)
    desk.expected_clicks[reader] += expected_clicks
    desk.requests[reader] += 1
    if not desk.switches[KEEPS_JOURNAL]:
        return
    entry = desk.journal[desk.switches[ENTRIES]]
    desk.switches[ENTRIES] += 1
    entry.time, entry.reader, entry.rule = time, reader, desk.switches[CURRENT_RULE]
    entry.expected_clicks = expected_clicks
    for place in range(CANDIDATES):
        entry.offer[place] = desk.offer[place]
    for position in range(SLATE):
        entry.articles[position] = desk.articles[position]
        entry.clicked[position] = desk.clicked[position]
        entry.read_time[position] = desk.read_time[position]
