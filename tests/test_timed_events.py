import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from helpers import SMALL_WORLD, run_site

from recgym import RecgymError

HOUR, SPORT, FOOD = 3600, 2, 11
WORLD = SMALL_WORLD | {"articles": {"per_day": 120}}


def open_site(events, world=WORLD, **settings):
    settings = {"readers": 400, "duration": "20h", "events": events} | settings
    return gym.make("RecNewsLive-v0", simulator=world, **settings).unwrapped


def showings(events, act=lambda seen: seen["mask"], **settings):
    site, parts = open_site(events, **settings), []
    for observation, info in run_site(site, act):
        rows, positions = np.nonzero(info["slate"] >= 0)
        places, articles = (info[key][rows, positions] for key in ("slate", "slate_articles"))
        columns = {
            "hour": (info["request_time"][rows] - site.start) / HOUR,
            "reader": info["readers"][rows],
            "article": articles,
            "topic": site.timeline.topic[articles],
            "born": (site.timeline.born[articles] - site.start) / HOUR,
            "clicked": info["slate_clicks"][rows, positions],
            "clicks_1h": observation["article"][rows, places, 6],
            "topic_lift": observation["pair"][rows, places, 4],
        }
        parts.append(np.column_stack(list(columns.values())))
    return pd.DataFrame(np.concatenate(parts), columns=list(columns))


@pytest.fixture(scope="module")
def calm():
    return showings([])


def after(event, calm):
    """What is shown from an event at 10h on. All that came before it must be as without it."""
    rows = showings([{"at": "10h"} | event])
    pd.testing.assert_frame_equal(rows.query("hour < 10"), calm.query("hour < 10"))
    return rows.query("hour >= 10")


def test_a_burst_brings_articles_that_draw_clicks_and_fade(calm):
    burst = {"topic": "food", "articles": 6, "lure": 2, "half_life": "1h"}
    rows = after({"news_burst": burst}, calm)
    own = rows[rows["article"] > calm["article"].max() + 5]
    assert own["article"].nunique() == 6
    assert set(own["topic"]) == {FOOD}
    assert set(own["born"]) == {10}
    assert own["hour"].max() < 16
    early = own.query("hour < 11")
    assert len(early) > 3 * len(own.query("hour >= 15"))
    assert early["clicked"].mean() > 1.5 * calm["clicked"].mean()
    assert early["clicks_1h"].mean() > calm["clicks_1h"].mean()


def test_a_shift_towards_a_topic_raises_its_clicks(calm):
    rows = after({"taste_shift": {"topics": {"sport": 1.5}}}, calm)

    def odds(rows):
        rates = rows.groupby(rows["topic"] == SPORT)["clicked"].mean()
        return rates[True] / rates[False]

    assert odds(rows) > 2 * odds(calm.query("hour >= 10"))
    sites = open_site([]), open_site({"at": "0h", "taste_shift": {"topics": {"sport": 1.5}}})
    topics = [site.reset(seed=0)[0]["topics"][0] for site in sites]
    change = sites[1].true_utilities()[0] - sites[0].true_utilities()[0]
    np.testing.assert_allclose(change, 1.5 * (topics[0] == SPORT), atol=1e-5)


def test_redrawn_tastes_make_the_record_of_a_reader_useless(calm):
    rows = after({"taste_shift": {"redrawn": 1}}, calm)

    def gain(rows):
        rates = rows.groupby(rows["topic_lift"] > 0)["clicked"].mean()
        return rates[True] / rates[False]

    assert gain(calm.query("hour >= 10")) > 1.6
    assert gain(rows) < 1.25


@pytest.mark.parametrize("size", [{"count": 100}, {"share": 0.25}])
def test_a_wave_brings_new_readers_within_its_span(calm, size):
    rows = after({"new_readers": size | {"over": "2h"}}, calm)
    site = open_site([])
    site.reset(seed=0)
    first = rows[rows["reader"] >= len(site.activeness())].groupby("reader").first()
    assert len(first) == 100
    assert 11.5 < first["hour"].max() < 12
    assert (first["topic_lift"] == 0).all()


def test_events_leave_the_world_as_it_was(calm):
    shift = {"topics": {"news": -1}, "redrawn": 0.5}
    showings([{"at": "0h", "news_burst": {}}, {"at": "1h", "taste_shift": shift}], duration="2h")
    pd.testing.assert_frame_equal(showings([]), calm)


def test_a_burst_works_in_a_fitted_world_under_rules(fitted):
    event, rules = {"at": "0h", "news_burst": {"topic": "food"}}, {"topic_caps": {"food": 2}}
    site = open_site(event, fitted, duration="1h", rules=rules, render_mode="ansi")
    for _, info in run_site(site, lambda seen: seen["topics"] == 1 + fitted.topics.index("food")):
        assert site.render().count(" food ") == 2 * info["requests"]


@pytest.mark.parametrize(
    ("event", "message"),
    [
        ({"at": "20h", "news_burst": {}}, "would never happen"),
        ({"at": "1h"}, "one of news_burst, taste_shift, new_readers"),
        ({"at": "1h", "news_burst": {}, "new_readers": {"count": 1}}, "takes one of"),
        ({"at": "1h", "news_burst": {"topic": "spot"}}, "Did you mean 'sport'"),
        ({"at": "1h", "taste_shift": {"topics": {"spot": 1}}}, "Did you mean 'sport'"),
        ({"at": "1h", "taste_shift": {}}, "topics, redrawn or both"),
        ({"at": "1h", "new_readers": {"count": 1, "share": 1}}, "either a count or a share"),
        ({"at": "1h", "new_readers": {"count": 10**12}}, "limit of 2,000,000 readers"),
        ({"at": 1, "news_burst": {}}, "not a duration"),
    ],
)
def test_bad_events_are_refused(event, message):
    with pytest.raises(RecgymError, match=message):
        open_site([event])


def test_settings_survive_being_written_out():
    events = [{"at": "1h", "news_burst": {"half_life": "90min"}}]
    settings = open_site(events, rules={"max_age": "20h", "blocked": [3]}).settings
    again = type(settings).parse(settings.model_dump(mode="json"), "dump")
    assert again == settings
    assert again.events[0].delayed(HOUR).at == 2 * HOUR
