"""One reader's request: what the site presents, and how the reader responds.

Episodes, the live site and the background traffic are all loops over these kernels.
"""

import math
from typing import NamedTuple

import numpy as np

from recgym.compiled import MIN_ROWS_PER_THREAD, kernel
from recgym.features.columns import ARTICLE_WIDTH, NUM_TOPICS, PAIR_WIDTH, Observations
from recgym.features.events import count_showing
from recgym.features.readers import (
    PROFILE,
    observe_pair,
    observe_reader,
    record_request,
    visit_depth,
    visit_number,
)
from recgym.simulators.choice import draw_clicks, draw_read_time, utility, weight
from recgym.simulators.news import MAX_CANDIDATES, News, draw_candidates
from recgym.simulators.parameters import MAX_SLATE_SIZE, SKIP_RECENCY
from recgym.simulators.randomness import below, derive, normal
from recgym.simulators.taste import taste_at
from recgym.simulators.visits import next_request, next_visit

MAX_TRAITS = 32
MEMBER = np.dtype(
    [
        ("return_rate", "f4"),  # visits per day away
        ("haste", "f4"),  # factor on the chance that a visit ends
        ("away", "f4"),  # seconds since their last request, when a run starts
        ("reader", "i4"),  # their index in the fitted log, or -1
        ("entrant", "i4"),  # the member whom a newcomer in this place resembles
        ("appetite", "f4"),  # utility for any article
        ("taste", "f4", NUM_TOPICS),  # utility for each topic, less the population's mean
        ("affinity", "f4", MAX_TRAITS),  # utility per unit of each trait
        ("taste_error", "f4", NUM_TOPICS),  # posterior standard deviations; appetite's is first
        ("targeting", "f4", NUM_TOPICS),  # the logged policy's private score for each topic
        ("clicks", "f4"),  # this and the rest are the site's record from before a run
        ("shown", "f4"),
        ("topic_clicks", "f4", NUM_TOPICS),
        ("topic_shown", "f4", NUM_TOPICS),
    ]
)
"""One of the population from which simulated readers are copied."""

MIND = np.dtype(
    [
        ("time", "f8"),  # of the waiting request; infinity once the reader has left for good
        ("key", "i8"),
        ("request_key", "i8"),
        ("member", "i4"),
        ("candidates", "i4"),
        ("skips", "f4"),  # recent requests with no click, and all of them, both discounted
        ("requests", "f4"),
    ]
)
"""A simulated reader's state beyond the site's profile of them. Agents never see it."""

_BLOCK = 8
SCRATCH = np.dtype(
    [
        ("ranks", "i8", MAX_CANDIDATES + _BLOCK),
        ("leaders", "i8", MAX_CANDIDATES // _BLOCK + 1),
        ("weights", "f8", MAX_SLATE_SIZE),
        ("visit", "i8"),
        ("depth", "f8"),
        ("fetched", "f8"),  # never read; it keeps the loads that warm the cache
        ("taste", "f4", NUM_TOPICS),
        ("topics", "i4", MAX_SLATE_SIZE),
        ("pair", "f4", PAIR_WIDTH),
    ]
)
# Random streams.
_PAIRS, _READING, _CANDIDATES, _CLICKS, _LEAVING, _RETURNING, _POPULATION = range(-7, 0)
_TAKEN = np.iinfo(np.int64).min


class Crowd(NamedTuple):
    """Simulated readers, and the working space to serve a batch of them."""

    laws: np.ndarray  # (1,) LAWS
    population: np.ndarray  # (members,) MEMBER
    profiles: np.ndarray  # (readers,) PROFILE
    minds: np.ndarray  # (readers,) MIND
    drawn: np.ndarray  # (batch, candidates + 1) the story rows on offer in each request
    scratch: np.ndarray  # (threads,) SCRATCH


class Slates(NamedTuple):
    places: np.ndarray  # (batch, slate_size) the candidate shown in each position; -1 for none
    articles: np.ndarray  # (batch, slate_size) its article index; 0 for none
    clicked: np.ndarray  # (batch, slate_size)
    read_time: np.ndarray  # (batch, slate_size) seconds; 0 for no click


def new_crowd(
    laws: np.ndarray, population: np.ndarray, readers: int, batch: int, num_candidates: int
) -> Crowd:
    return Crowd(
        laws,
        population,
        np.zeros(readers, PROFILE),
        np.zeros(readers, MIND),
        np.zeros((batch, num_candidates + 1), np.int32),
        np.zeros(batch // MIN_ROWS_PER_THREAD + 1, SCRATCH),
    )


def new_slates(batch: int, slate_size: int) -> Slates:
    shape = batch, slate_size
    blanks = (np.zeros(shape, kind) for kind in (np.int32, np.int8, np.uint16))
    return Slates(np.full(shape, -1, np.int32), *blanks)


@kernel
def enrol(crowd: Crowd, reader: int, member: int, is_new: bool, key: int, time: float) -> None:
    """Make a reader with a blank profile a copy of `member`, whose first request is at `time`."""
    mind, profile, model = crowd.minds[reader], crowd.profiles[reader], crowd.population[member]
    mind.time, mind.key, mind.member = time, key, model.entrant if is_new else member
    mind.skips = mind.requests = 0
    if is_new:
        return
    profile.clicks, profile.shown = model.clicks, model.shown
    for topic in range(NUM_TOPICS):
        profile.topic_clicks[topic] = model.topic_clicks[topic]
        profile.topic_shown[topic] = model.topic_shown[topic]


@kernel
def enrol_site(crowd: Crowd, key: int, start: float, arrivals: np.ndarray) -> int:
    """Fill a site with consecutive members, each yet to visit, and return the first of them.

    The last readers are newcomers, who first come at `arrivals`.
    """
    first, regulars = (
        below(key, _POPULATION, len(crowd.population)),
        len(crowd.minds) - len(arrivals),
    )
    for reader in range(len(crowd.minds)):
        member, reader_key = (first + reader) % len(crowd.population), derive(key, reader)
        model, is_new = crowd.population[member], reader >= regulars
        if is_new:
            time = arrivals[reader - regulars]
        else:
            wait_key = derive(reader_key, _RETURNING)
            time = next_visit(crowd.laws[0], start - model.away, start, model.return_rate, wait_key)
        enrol(crowd, reader, member, is_new, reader_key, max(start, time))
    return first


@kernel
def present(crowd: Crowd, news: News, reader: int, out: Observations, row: int) -> None:
    """Draw the candidates for a reader's waiting request, and write its observation."""
    mind, profile, drawn = crowd.minds[reader], crowd.profiles[reader], crowd.drawn[row]
    visit = visit_number(profile, mind.time)
    earlier_requests = profile.visit_requests if visit == profile.visits else 0
    mind.request_key = derive(derive(mind.key, visit), earlier_requests)
    mind.candidates = draw_candidates(news, mind.time, derive(mind.request_key, _CANDIDATES), drawn)
    observe(crowd, news, reader, out, row)


@kernel
def observe(crowd: Crowd, news: News, reader: int, out: Observations, row: int) -> None:
    """Write the observation of a waiting request whose candidates have been drawn."""
    mind, profile, drawn = crowd.minds[reader], crowd.profiles[reader], crowd.drawn[row]
    visit, count = visit_number(profile, mind.time), np.int64(mind.candidates)
    articles, topics, mask = out.candidates[row], out.topics[row], out.mask[row]
    features, pairs = out.article[row], out.pair[row]
    # A short loop first, so that the cache misses of all the candidates overlap.
    for place in range(count):
        story = news.stories[np.uint32(drawn[place])]
        articles[place], topics[place], mask[place] = story.article, story.topic, 1
    observe_reader(profile, mind.time, out, row)
    for place in range(count):
        story = news.stories[np.uint32(drawn[place])]
        for column in range(ARTICLE_WIDTH):
            features[place, column] = story.features[column]
        observe_pair(profile, visit, story.article, story.topic, pairs[place])
    for place in range(count, len(mask)):
        articles[place] = topics[place] = mask[place] = 0
        for column in range(ARTICLE_WIDTH):
            features[place, column] = 0
        for column in range(PAIR_WIDTH):
            pairs[place, column] = 0


@kernel
def first_illegal(actions: np.ndarray, are_scores: bool, num_candidates: int) -> int:
    """The first row that holds NaN or, among picks, something that is no place; or else -1."""
    for row in range(len(actions)):
        faults = 0
        if are_scores:
            for column in range(actions.shape[1]):
                faults += math.isnan(actions[row, column])
        else:
            for pick in actions[row]:
                faults += not (0 <= pick < num_candidates and pick == int(pick))
        if faults:
            return row
    return -1


@kernel
def _block_maximum(ranks: np.ndarray, block: int) -> int:
    best = _TAKEN
    for offset in range(_BLOCK):
        best = max(best, ranks[np.uint64(block * _BLOCK + offset)])
    return best


@kernel
def choose_slate(
    action: np.ndarray, are_scores: bool, count: int, scratch: np.record, places: np.ndarray
) -> None:
    """Turn scores or picks into places among the `count` real candidates."""
    ranks = scratch.ranks
    if not are_scores:
        for position in range(len(places)):
            pick = int(action[position])
            for above in range(position):
                pick = -1 if places[above] == pick else pick
            places[position] = pick if pick < count else -1
        return
    for index in range(count):
        # Integers in the order of the floats, so that one can lie below even minus infinity.
        bits = np.float64(action[index] + 0.0).view(np.int64)
        ranks[index] = bits ^ ((bits >> 63) & ~_TAKEN)
    # The best of each block is kept, so a pick costs one pass over those and one over its block.
    blocks, leaders = (count + _BLOCK - 1) // _BLOCK, scratch.leaders
    for index in range(count, blocks * _BLOCK):
        ranks[index] = _TAKEN
    for index in range(blocks):
        leaders[index] = _block_maximum(ranks, index)
    for position in range(len(places)):
        if position >= count:
            places[position] = -1
            continue
        best, block = _TAKEN, 0
        for other in range(blocks):
            block = other if leaders[other] > best else block
            best = max(best, leaders[other])
        place = 0
        for offset in range(_BLOCK):
            other = (block + 1) * _BLOCK - 1 - offset
            place = other if ranks[np.uint64(other)] == best else place
        places[position], ranks[place] = place, _TAKEN
        leaders[block] = _block_maximum(ranks, block)


@kernel
def set_mood(crowd: Crowd, reader: int, scratch: np.record) -> None:
    """Work out what `story_utility` needs of a reader, once for a request."""
    mind, profile = crowd.minds[reader], crowd.profiles[reader]
    scratch.visit, scratch.depth = visit_number(profile, mind.time), visit_depth(profile, mind.time)
    taste_at(crowd.laws[0], crowd.population, mind.member, mind.time, scratch.taste)


@kernel
def pair_affinity(mind: np.record, article: int) -> float:
    """A standard normal that lasts for this reader and this article."""
    return normal(derive(mind.key, _PAIRS), article)


@kernel
def story_utility(crowd: Crowd, news: News, reader: int, row: int, scratch: np.record) -> float:
    story, backstory = news.stories[np.uint32(row)], news.backstories[np.uint32(row)]
    observe_pair(crowd.profiles[reader], scratch.visit, story.article, story.topic, scratch.pair)
    taste, affinity = (
        scratch.taste[story.topic],
        crowd.population[crowd.minds[reader].member].affinity,
    )
    for trait in range(news.traits.shape[1]):
        taste += affinity[trait] * news.traits[np.uint32(backstory.version), trait]
    laws = crowd.laws[0]
    if laws.pair_spread:
        liking = pair_affinity(crowd.minds[reader], story.article) - laws.pair_spread / 2
        taste += np.float32(laws.pair_spread * liking)  # its factor averages 1
    return utility(laws, story.appeal, backstory.late_appeal, scratch.depth, taste, scratch.pair)


@kernel
def true_utilities(crowd: Crowd, news: News, readers: np.ndarray, out: np.ndarray) -> None:
    scratch = crowd.scratch[0]
    for row, reader in enumerate(readers):
        set_mood(crowd, reader, scratch)
        for place in range(crowd.minds[reader].candidates):
            story = crowd.drawn[row, place]
            out[row, place] = story_utility(crowd, news, reader, story, scratch)


@kernel
def respond(
    crowd: Crowd, news: News, reader: int, slates: Slates, row: int, scratch: np.record
) -> int:
    """Show `slates.places[row]`, draw the clicks and the next request's time; return the clicks."""
    laws, mind, profile = crowd.laws[0], crowd.minds[reader], crowd.profiles[reader]
    places, articles, clicked = slates.places[row], slates.articles[row], slates.clicked[row]
    weights, topics = scratch.weights[: len(places)], scratch.topics[: len(places)]
    drawn, read_time = crowd.drawn[row], slates.read_time[row]
    # A short loop first, so that the cache misses of all the articles overlap.
    fetched = np.float32(0)
    for place in places:
        shown = np.uint32(drawn[max(place, 0)])
        fetched += news.stories[shown].appeal + news.backstories[shown].late_appeal
    scratch.fetched = fetched
    set_mood(crowd, reader, scratch)
    for position, place in enumerate(places):
        if place < 0:
            articles[position] = topics[position] = weights[position] = 0
        else:
            story = drawn[place]
            articles[position], topics[position] = (
                news.stories[story].article,
                news.stories[story].topic,
            )
            appetite = story_utility(crowd, news, reader, story, scratch)
            weights[position] = weight(laws, appetite, position + 1)
    draw_clicks(laws, weights, derive(mind.request_key, _CLICKS), clicked)
    for position, place in enumerate(places):
        read_time[position] = 0
        if clicked[position]:
            key = derive(derive(mind.request_key, _READING), position)
            read_time[position] = draw_read_time(laws, news.backstories[drawn[place]].bounce, key)
    clicks = record_request(profile, mind.time, articles, topics, clicked, read_time)
    mind.skips = (1 - SKIP_RECENCY) * mind.skips + (clicks == 0)
    mind.requests = (1 - SKIP_RECENCY) * mind.requests + 1
    mind.time = next_request(
        laws,
        profile,
        crowd.population[mind.member],
        clicks > 0,
        mind.skips / mind.requests,
        derive(mind.request_key, _LEAVING),
        derive(derive(mind.key, profile.visits), _RETURNING),
    )
    return clicks


@kernel
def count_slate(tally: np.ndarray, drawn: np.ndarray, slates: Slates, row: int) -> None:
    """Add a slate to a tally that has one entry per story."""
    shown = clicks = 0
    clicked, read_time = slates.clicked[row], slates.read_time[row]
    for position, place in enumerate(slates.places[row]):
        shown += place >= 0
        clicks += clicked[position]
    for position, place in enumerate(slates.places[row]):
        if place >= 0:
            counts = tally[drawn[place]].counts
            count_showing(counts, clicked[position], read_time[position], clicks / shown)
