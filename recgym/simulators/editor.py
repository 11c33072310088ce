"""The editor stands between the engine and the agent, and makes every slate obey the rules.

Before the agent sees a request, it cuts the candidates that may not be shown, and adds any that a
full slate needs. Afterwards it fills the slate in the agent's order. A site without rules has no
editor, and runs none of this.
"""

from typing import NamedTuple

import numpy as np

from recgym.compiled import kernel
from recgym.features.columns import NUM_TOPICS, Observations
from recgym.simulators import engine
from recgym.simulators.engine import Crowd, Slates
from recgym.simulators.news import News, live_rows, shuffle
from recgym.simulators.randomness import derive, exponential

_EXTRAS, _ORDER = -200, -201  # random streams
_OPTION = np.dtype(
    [("priority", "f8"), ("story", "i4"), ("article", "i4"), ("topic", "i4"), ("is_taken", "?")],
    align=True,
)


class Rulebook(NamedTuple):
    """Rules as kernels read them."""

    max_age: float  # seconds
    unread: bool
    born: np.ndarray  # (articles,) seconds
    retired: np.ndarray  # (articles,) seconds; when each stops being live for good
    blocked: np.ndarray  # (articles,)
    caps: np.ndarray  # (NUM_TOPICS,)
    minimums: np.ndarray  # (NUM_TOPICS,)
    pinned_articles: np.ndarray  # (slate_size,) 0 for none
    pinned_topics: np.ndarray  # (slate_size,) 0 for none
    most_live: int  # articles in any one tick


class _Desk(NamedTuple):
    """Working space for one request."""

    options: np.ndarray  # (most_live,) _OPTION
    is_drawn: np.ndarray  # (most_live,) by a story's place in its tick
    filled: np.ndarray  # (NUM_TOPICS,) positions that each topic has so far
    needed: np.ndarray  # (NUM_TOPICS,) as much of each minimum as the options can meet
    plan: np.ndarray  # (slate_size,)
    open_topics: np.ndarray  # (slate_size,) as bits, those that each free position could take


class Editor:
    def __init__(self, book: Rulebook, readers: int) -> None:
        self.book, slate_size = book, len(book.pinned_topics)
        self.reads = np.zeros((readers, 2 * slate_size if book.unread else 0), np.int32)
        """Each reader's clicked articles, but for retired ones. A profile may forget some."""
        self.read_counts = np.zeros(readers, np.int64)
        self._desk = _Desk(
            np.zeros(book.most_live, _OPTION),
            np.zeros(book.most_live, bool),
            *np.zeros((2, NUM_TOPICS), np.int64),
            *np.zeros((2, slate_size), np.int64),
        )
        self.open_topics = np.zeros((0, slate_size), np.int64)
        """Of the latest slates. It is 0 for a position that a pin took."""

    def offer(
        self, crowd: Crowd, news: News, readers: np.ndarray, rows: np.ndarray, out: Observations
    ) -> None:
        """Revise the candidates and observations that the engine has just written to `rows`."""
        _offer(self.book, self._desk, self.reads, self.read_counts, crowd, news, readers, rows, out)

    def arrange(
        self, crowd: Crowd, news: News, readers: np.ndarray, actions: np.ndarray, are_scores: bool
    ) -> np.ndarray:
        """(requests, slate_size) the picks to serve in place of `actions`; -1 for none."""
        picks = np.empty((len(readers), len(self._desk.plan)))
        self.open_topics = np.empty(picks.shape, np.int64)
        arguments = crowd, news, readers, actions, are_scores, picks, self.open_topics
        _arrange(self.book, self._desk, *arguments)
        return picks

    def record(self, crowd: Crowd, readers: np.ndarray, slates: Slates) -> None:
        if self.book.unread:
            longest = _record(self.book, self.reads, self.read_counts, crowd, readers, slates)
            if longest + len(self._desk.plan) > self.reads.shape[1]:
                self.reads = np.concatenate([self.reads, np.zeros_like(self.reads)], axis=1)


@kernel
def _list_option(desk: _Desk, index: int, news: News, row: int, priority: float) -> None:
    option, story = desk.options[index], news.stories[row]
    option.story, option.article, option.topic = row, story.article, story.topic
    option.priority = priority


@kernel
def _take_best(desk: _Desk, count: int, topics: int) -> int:
    """The best option left among `topics`, a set of bits, or -1. The first of equals wins."""
    best, priority = -1, 0.0
    for index in range(count):
        option = desk.options[index]
        is_open = topics >> option.topic & 1 and not option.is_taken
        if is_open and (best < 0 or option.priority > priority):
            best, priority = index, option.priority
    if best >= 0:
        desk.options[best].is_taken = True
    return best


@kernel
def _plan_slate(book: Rulebook, desk: _Desk, count: int) -> None:
    """Fill `desk.plan` from the first `count` options: the pins, and then from the top down.

    No position is kept for a pin or a minimum that the options cannot meet.
    """
    plan, filled, needed, options = desk.plan, desk.filled, desk.needed, desk.options
    for topic in range(NUM_TOPICS):
        filled[topic] = needed[topic] = 0
    for index in range(count):
        options[index].is_taken, topic = False, options[index].topic
        needed[topic] += needed[topic] < book.minimums[topic]
    free = len(plan)
    for position, article in enumerate(book.pinned_articles):
        plan[position], desk.open_topics[position] = -1, 0
        for index in range(count if article else 0):
            if options[index].article == article:
                plan[position], options[index].is_taken = index, True
                filled[options[index].topic] += 1
                free -= 1
    for position, topic in enumerate(book.pinned_topics):
        if topic:
            plan[position] = _take_best(desk, count, 1 << topic)
            if plan[position] >= 0:
                filled[topic] += 1
                free -= 1
    for position in range(len(plan)):
        if plan[position] >= 0:
            continue
        owed = lacking = with_room = 0
        for topic in range(NUM_TOPICS):
            owed += max(0, needed[topic] - filled[topic])
            lacking |= int(filled[topic] < needed[topic]) << topic
            with_room |= int(filled[topic] < book.caps[topic]) << topic
        desk.open_topics[position] = with_room if free > owed else lacking
        plan[position] = _take_best(desk, count, desk.open_topics[position])
        if plan[position] >= 0:
            filled[options[plan[position]].topic] += 1
        free -= 1


@kernel
def _may_show(book: Rulebook, story: np.record, time: float, reads: np.ndarray) -> bool:
    article = story.article
    is_barred = book.blocked[article] or time - book.born[article] > book.max_age
    for read in reads:
        is_barred |= read == article
    return not is_barred and book.caps[story.topic] > 0


@kernel
def _is_complete(book: Rulebook, desk: _Desk) -> bool:
    for position, index in enumerate(desk.plan):
        article, topic = book.pinned_articles[position], book.pinned_topics[position]
        option = desk.options[index]
        if (
            index < 0
            or (article and option.article != article)
            or (topic and option.topic != topic)
        ):
            return False
    is_short = False
    for topic in range(NUM_TOPICS):
        is_short |= desk.filled[topic] < book.minimums[topic]
    return not is_short


@kernel
def _add_candidates(
    book: Rulebook, desk: _Desk, news: News, mind: np.record, reads: np.ndarray, drawn: np.ndarray
) -> None:
    """Plan again with every live article, the candidates first, and add those that it takes."""
    start, stop = live_rows(news, mind.time)
    count = listed = int(mind.candidates)
    for row in range(start, stop):
        desk.is_drawn[row - start] = False
    for place in range(count):
        desk.is_drawn[drawn[place] - start] = True
    key = derive(mind.request_key, _EXTRAS)
    for row in range(start, stop):
        if not desk.is_drawn[row - start] and _may_show(book, news.stories[row], mind.time, reads):
            # A race in which each wins in proportion to its chance of being a candidate.
            tickets = news.lottery[row] - (news.lottery[row - 1] if row > start else 0)
            _list_option(desk, listed, news, row, -exponential(key, row - start) / (tickets + 1))
            listed += 1
    _plan_slate(book, desk, listed)
    spare = count - 1
    for index in desk.plan:
        if index >= count and mind.candidates < len(drawn) - 1:
            drawn[mind.candidates] = desk.options[index].story
            mind.candidates += 1
        elif index >= count:
            while desk.options[spare].is_taken:
                spare -= 1
            drawn[spare] = desk.options[index].story
            spare -= 1
    shuffle(drawn, mind.candidates, derive(mind.request_key, _ORDER))


@kernel
def _offer(
    book: Rulebook,
    desk: _Desk,
    all_reads: np.ndarray,
    read_counts: np.ndarray,
    crowd: Crowd,
    news: News,
    readers: np.ndarray,
    rows: np.ndarray,
    out: Observations,
) -> None:
    for index, reader in enumerate(readers):
        mind, drawn = crowd.minds[reader], crowd.drawn[rows[index]]
        if crowd.profiles[reader].visits == 0:  # a new episode has a new reader
            read_counts[reader] = 0
        reads, kept = all_reads[reader, : read_counts[reader]], 0
        for place in range(mind.candidates):
            if _may_show(book, news.stories[drawn[place]], mind.time, reads):
                drawn[kept] = drawn[place]
                _list_option(desk, kept, news, drawn[place], 1.0)
                kept += 1
        mind.candidates = kept
        _plan_slate(book, desk, kept)
        if not _is_complete(book, desk):
            _add_candidates(book, desk, news, mind, reads, drawn)
        engine.observe(crowd, news, reader, out, rows[index])


@kernel
def _arrange(
    book: Rulebook,
    desk: _Desk,
    crowd: Crowd,
    news: News,
    readers: np.ndarray,
    actions: np.ndarray,
    are_scores: bool,
    picks: np.ndarray,
    open_topics: np.ndarray,
) -> None:
    for row, reader in enumerate(readers):
        count, action = crowd.minds[reader].candidates, actions[row]
        for place in range(count):
            score = action[place] if are_scores else -np.inf
            _list_option(desk, place, news, crowd.drawn[row, place], score)
        for position in range(0 if are_scores else len(action)):
            if action[position] < count:
                option = desk.options[int(action[position])]
                option.priority = max(option.priority, -position)
        _plan_slate(book, desk, count)
        for position, place in enumerate(desk.plan):
            picks[row, position], open_topics[row, position] = place, desk.open_topics[position]


@kernel
def _record(
    book: Rulebook,
    reads: np.ndarray,
    read_counts: np.ndarray,
    crowd: Crowd,
    readers: np.ndarray,
    slates: Slates,
) -> int:
    """Returns the length of the longest list that it added to."""
    longest = 0
    for row, reader in enumerate(readers):
        own, time = reads[reader], crowd.profiles[reader].last_time
        for position, article in enumerate(slates.articles[row]):
            if slates.clicked[row, position]:
                slot = 0
                while slot < read_counts[reader] and book.retired[own[slot]] >= time:
                    slot += 1
                own[slot], read_counts[reader] = article, max(read_counts[reader], slot + 1)
                longest = max(longest, read_counts[reader])
    return longest
