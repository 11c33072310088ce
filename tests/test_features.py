import math

import numpy as np
import pandas as pd
import pytest

import recgym
from recgym.config import DAY
from recgym.features import readers
from recgym.features.columns import COLUMNS, PER_CANDIDATE
from recgym.features.events import encode
from recgym.features.replay import replay, shown_in

MONDAY = 20_458 * DAY


def features_of(rows, topics=("a", "b")):
    """One row of named features per impression."""
    log = rows
    if isinstance(rows, list):
        table = pd.DataFrame(rows, columns=["time", "user_id", "item_id", "clicked", "topic"])
        log = recgym.read_log(table.eval("time = time + @MONDAY", local_dict={"MONDAY": MONDAY}))
    events = encode(log, list(topics))
    observed, _ = replay(events, shown_in(events, np.arange(len(events.time))))
    frame = {}
    for group, names in COLUMNS.items():
        values = getattr(observed, group)
        values = values if group in PER_CANDIDATE else np.repeat(values, events.sizes, axis=0)
        frame |= {f"{group}.{name}": column for name, column in zip(names, values.T, strict=True)}
    return pd.DataFrame(frame)


def test_hand_worked_request():
    last = features_of(
        [
            (0, "ann", 1, 1, "a"),
            (0, "ann", 2, 0, "b"),
            (600, "ann", 1, 0, "a"),
            (6 * 3600, "ann", 1, 0, "a"),
        ]
    ).iloc[-1]
    expected = {
        "reader.clicks_6h": math.log(1 + math.exp(-1)) / 2,
        "reader.clicks_ever": math.log(2) / 2,
        "reader.click_rate": 10 * 2 / 33,
        "context.hour_sin": 1,
        "context.weekend": 0,
        "context.visit_requests": 0,
        "article.age": math.log(7) / 2,
        "article.clicks_1h": 0,
        "article.clicks_6h": math.log(1 + 100 / 11),
        "article.shown_6h": math.log(1 + 200 / 13),
        "article.lift_6h": math.log(2 / 1.5),
        "pair.times_seen": math.log(3),
        "pair.seen_this_visit": 0,
        "pair.already_read": 1,
        "pair.topic_share": 1 / 2,
        "pair.topic_lift": 0.5 / 3.5,
        "pair.topic_recently_shown": 0.7 * 0.15 + 0.3,
    }
    assert last[list(expected)].to_dict() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("later", "counts"), [(299, False), (300, True), (3899, True), (3900, False)]
)
def test_the_last_hour_is_the_twelve_ticks_before_this_one(later, counts):
    features = features_of([(0, "ann", 1, 1, "a"), (later, "bob", 1, 0, "a")])
    assert (features["article.clicks_1h"][1] > 0) == counts


def test_requests_at_one_moment_do_not_see_each_other():
    rows = {"request_id": [1, 2], "user_id": 1, "item_id": 1, "time": MONDAY, "clicked": 1}
    features = features_of(recgym.read_log(pd.DataFrame(rows)))
    assert features.iloc[0].equals(features.iloc[1])


def test_later_events_change_no_feature(demo, demo_log):
    whole = features_of(demo_log.before("2026-01-07"), demo.topics)
    for moment in ("2026-01-05 06:03:10", "2026-01-06 12:00"):
        earlier = features_of(demo_log.before(moment), demo.topics)
        pd.testing.assert_frame_equal(earlier, whole[: len(earlier)], check_exact=True)


def show(profile, time, article=1, clicked=0):
    slate = np.array([article], np.int32), np.array([1], np.int32), np.array([clicked], np.int8)
    readers.record_request(profile, float(time), *slate, np.zeros(1, np.uint16))


def test_articles_that_share_a_memory_slot_are_not_confused():
    profile, pair = np.zeros(1, readers.PROFILE)[0], np.zeros(6, np.float32)
    show(profile, 0, article=5, clicked=1)
    readers.observe_pair(profile, 1, 5 + 512, 0, pair)
    assert not pair.any()


def test_activeness_follows_the_paper():
    profile = np.zeros(1, readers.PROFILE)[0]
    show(profile, 0)
    assert profile["activeness"] == pytest.approx(0.82)
    show(profile, 0)
    assert profile["activeness"] == 1
    profile["activeness"] = 0.5
    assert readers.activeness_on_return(profile, float(DAY)) == pytest.approx(0.497294, abs=1e-6)
    for day in range(1, 40):
        show(profile, day * DAY)
    assert profile["activeness"] == pytest.approx(0.495807, abs=1e-6)
