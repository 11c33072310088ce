"""What a site remembers about a reader, and the features that it gives.

Only `record_request` changes a profile, so a feature can never see its own request's feedback.
Times are seconds since 1970, local to the site.
"""

import math

import numpy as np

from recgym.compiled import kernel
from recgym.config import DAY, HOUR, MINUTE
from recgym.features.columns import HISTORY_LENGTH, NUM_TOPICS, Observations

VISIT_GAP = 30 * MINUTE  # a pause this long ends a visit
CLICK_TIME_CONSTANTS = (float(HOUR), 6.0 * HOUR, float(DAY), 7.0 * DAY)
BOUNCE_SECONDS = 10  # a read this short or shorter is a bounce
BOUNCE_RECENCY = 0.2  # the latest click's weight in `bounce_rate`
TOPIC_RECENCY = 0.3  # the latest slate's weight in `topic_recently_shown`

# DRN's S0, Sa and lambda0 (Zheng et al. 2018, section 4.4).
ACTIVENESS_START = 0.5
ACTIVENESS_GAIN = 0.32
ACTIVENESS_DECAY = 1.2e-5  # per second

# An article has one memory slot, its index modulo the slot count. Indices follow first showing, so
# articles that are live together rarely share one; when two do, the later showing is remembered.
_SLOT_BITS = 9
_SLOTS = 1 << _SLOT_BITS
# A slot holds, from the low bits up: times seen (4), read (1), the visit last seen in (11), and
# the rest of the article's index (16).
_SEEN_MASK, _READ_BIT, _VISIT_SHIFT, _VISIT_MASK, _TAG_SHIFT = 15, 16, 5, 2047, 16
_LOG_TIMES_SEEN = np.log1p(np.arange(_SEEN_MASK + 1)).astype(np.float32)

PROFILE = np.dtype(
    [
        ("last_time", "f8"),
        ("activeness", "f8"),
        ("visits", "i4"),
        ("visit_requests", "i4"),
        ("visit_clicks", "i4"),
        ("clicks", "f4"),
        ("shown", "f4"),
        ("bounce_rate", "f4"),
        ("monotony", "f4"),
        ("decayed_clicks", "f4", len(CLICK_TIME_CONSTANTS)),
        ("history", "i4", HISTORY_LENGTH),
        ("history_topics", "i4", HISTORY_LENGTH),
        ("topic_clicks", "f4", NUM_TOPICS),
        ("topic_shown", "f4", NUM_TOPICS),
        ("topic_recently_shown", "f4", NUM_TOPICS),
        ("memory", "u4", _SLOTS),
    ],
    align=True,
)
"""All zeros for a reader who has never come."""
Profile = np.record


@kernel
def idle_seconds(profile: Profile, time: float) -> float:
    return time - profile.last_time if profile.visits else 0.0


@kernel
def visit_number(profile: Profile, time: float) -> int:
    """Which visit a request at `time` belongs to, from 1."""
    return profile.visits + (profile.visits == 0 or time - profile.last_time >= VISIT_GAP)


@kernel
def activeness_at(profile: Profile, time: float) -> float:
    """DRN's activeness score, if the reader stays away until `time`."""
    if profile.visits == 0:
        return ACTIVENESS_START
    return profile.activeness * math.exp(-ACTIVENESS_DECAY * (time - profile.last_time))


@kernel
def activeness_on_return(profile: Profile, time: float) -> float:
    """DRN's activeness score just after a request at `time`."""
    return min(1.0, activeness_at(profile, time) + ACTIVENESS_GAIN)


@kernel
def is_bounce(read_time: int) -> bool:
    """A read time is in whole seconds, rounded up; 0 stands for none, or unknown."""
    return 0 < read_time <= BOUNCE_SECONDS


@kernel
def _squash(count: float) -> float:
    return math.log(np.float32(1.0 + count)) / 2


@kernel
def visit_depth(profile: Profile, time: float) -> float:
    """The feature `visit_clicks`."""
    return _squash(profile.visit_clicks * (visit_number(profile, time) == profile.visits))


@kernel
def observe_reader(profile: Profile, time: float, out: Observations, row: int) -> None:
    """Fill the groups that do not depend on the candidates."""
    idle = idle_seconds(profile, time)
    for window, time_constant in enumerate(CLICK_TIME_CONSTANTS):
        decay = math.exp(np.float32(-idle / time_constant))
        out.reader[row, window] = _squash(profile.decayed_clicks[window] * decay)
    out.reader[row, 4] = _squash(profile.clicks)
    out.reader[row, 5] = 10 * (profile.clicks + 1) / (profile.shown + 30)
    out.reader[row, 6] = activeness_on_return(profile, time)
    out.reader[row, 7] = profile.bounce_rate
    out.reader[row, 8] = profile.monotony

    day = math.floor(time / DAY)
    angle = np.float32(2 * math.pi * (time / DAY - day))
    continues_visit = visit_number(profile, time) == profile.visits
    out.context[row, 0] = math.sin(angle)
    out.context[row, 1] = math.cos(angle)
    out.context[row, 2] = (day + 3) % 7 >= 5  # day 0 was a Thursday
    out.context[row, 3] = _squash(idle / HOUR)
    out.context[row, 4] = _squash(profile.visit_requests * continues_visit)
    out.context[row, 5] = visit_depth(profile, time)

    for place in range(HISTORY_LENGTH):
        out.history[row, place] = profile.history[place]
        out.history_topics[row, place] = profile.history_topics[place]


@kernel
def _recall(profile: Profile, article: int) -> int:
    slot = np.int64(profile.memory[article & (_SLOTS - 1)])
    return slot * (slot >> _TAG_SHIFT == article >> _SLOT_BITS)


@kernel
def observe_pair(profile: Profile, visit: int, article: int, topic: int, out: np.ndarray) -> None:
    memory = _recall(profile, article)
    times_seen = memory & _SEEN_MASK
    out[0] = _LOG_TIMES_SEEN[times_seen]
    out[1] = (times_seen > 0) & ((memory >> _VISIT_SHIFT & _VISIT_MASK) == (visit & _VISIT_MASK))
    out[2] = (memory & _READ_BIT) > 0

    one = np.float32(1)
    clicks = profile.topic_clicks[np.uint32(topic)]
    expected = profile.topic_shown[np.uint32(topic)] * (profile.clicks / (profile.shown + one))
    out[3] = clicks * (one / (profile.clicks + one))
    out[4] = (clicks - expected) / (clicks + expected + np.float32(2))
    out[5] = profile.topic_recently_shown[np.uint32(topic)]


@kernel
def record_request(
    profile: Profile,
    time: float,
    articles: np.ndarray,
    topics: np.ndarray,
    clicked: np.ndarray,
    read_time: np.ndarray,
) -> int:
    """Remember a slate, and return its number of clicks. Article 0 is an empty place."""
    shown = clicks = 0
    for place in range(len(articles)):
        shown += articles[place] > 0
        clicks += clicked[place]

    idle, visit = idle_seconds(profile, time), visit_number(profile, time)
    profile.activeness = activeness_on_return(profile, time)
    if visit != profile.visits:
        profile.visit_requests = profile.visit_clicks = 0
    profile.last_time, profile.visits = time, visit
    profile.visit_requests += 1
    profile.visit_clicks += clicks
    profile.shown += shown
    profile.clicks += clicks
    for window, time_constant in enumerate(CLICK_TIME_CONSTANTS):
        decay = math.exp(np.float32(-idle / time_constant))
        profile.decayed_clicks[window] = profile.decayed_clicks[window] * decay + clicks
    for topic in range(NUM_TOPICS):
        # Cut to zero before the value turns denormal, which would slow every later use of it.
        faded = profile.topic_recently_shown[topic] * np.float32(1 - TOPIC_RECENCY)
        profile.topic_recently_shown[topic] = faded if faded > np.float32(1e-6) else np.float32(0)
    profile.monotony *= (1 - TOPIC_RECENCY) ** 2

    for place in range(len(articles)):
        article, topic = articles[place], topics[place]
        if article == 0:
            continue
        memory = _recall(profile, article)
        profile.memory[article & (_SLOTS - 1)] = (
            (article >> _SLOT_BITS << _TAG_SHIFT)
            | ((visit & _VISIT_MASK) << _VISIT_SHIFT)
            | (memory & _READ_BIT)
            | (_READ_BIT * clicked[place])
            | min((memory & _SEEN_MASK) + 1, _SEEN_MASK)
        )
        if topic > 0:
            profile.topic_shown[topic] += 1
            profile.topic_clicks[topic] += clicked[place]
            # Monotony is the sum of the squared shares, and follows each change to one.
            gain = TOPIC_RECENCY / shown
            profile.monotony += gain * (2 * profile.topic_recently_shown[topic] + gain)
            profile.topic_recently_shown[topic] += gain
        if read_time[place]:
            surprise = is_bounce(read_time[place]) - profile.bounce_rate
            profile.bounce_rate += BOUNCE_RECENCY * surprise
        if clicked[place]:
            for older in range(HISTORY_LENGTH - 1):
                profile.history[older] = profile.history[older + 1]
                profile.history_topics[older] = profile.history_topics[older + 1]
            profile.history[HISTORY_LENGTH - 1] = article
            profile.history_topics[HISTORY_LENGTH - 1] = topic
    return clicks
