from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import SMALL_WORLD, thin_log

import recgym
from recgym.config import DAY, HOUR
from recgym.features.articles import CLICKS, SHOWN, TICK, TICKS_PER_DAY
from recgym.simulators.life_cycles import continue_news


def stories(timeline):
    rows = pd.DataFrame({"tick": timeline.ticks, "article": timeline.article})
    return rows.assign(
        share=timeline.exposure
        / pd.Series(timeline.exposure).groupby(rows["tick"]).transform("sum"),
        age=(rows["tick"] * float(TICK) - timeline.born[timeline.article]) / HOUR,
        appeal=timeline.appeal,
    )


@pytest.fixture(scope="module", params=["demo", "fitted"])
def timeline(request):
    return request.getfixturevalue(request.param).timeline


def test_later_news_is_new_and_lives_like_the_earlier(timeline):
    rows = stories(continue_news(timeline, timeline.end_tick + 9 * TICKS_PER_DAY, 0))
    earlier = rows[rows["tick"].between(timeline.end_tick - 5 * TICKS_PER_DAY, timeline.end_tick)]
    later = rows[rows["tick"] >= timeline.end_tick + 2 * TICKS_PER_DAY]
    assert later["article"].min() >= len(timeline.born)
    assert not rows.duplicated(["tick", "article"]).any()
    assert len(later) / 7 == pytest.approx(len(earlier) / 5, rel=0.15)
    for name, slack in (("age", 0.5), ("appeal", 0.15)):
        before, after = (np.average(part[name], weights=part["share"]) for part in (earlier, later))
        assert after == pytest.approx(before, abs=slack)


def test_the_front_page_is_not_swapped_where_the_timeline_ends(timeline):
    rows = stories(continue_news(timeline, timeline.end_tick + TICKS_PER_DAY + 1, 0))
    shares = rows[rows["tick"] >= timeline.end_tick - 1].pivot(
        columns="article", index="tick", values="share"
    )
    assert (shares.fillna(0).diff().abs().sum(axis=1) / 2).max() < 0.25


def test_a_longer_run_starts_with_the_shorter_one(timeline):
    short, long = (
        stories(continue_news(timeline, timeline.end_tick + ticks, 0)) for ticks in (500, 1500)
    )
    pd.testing.assert_frame_equal(short, long[: len(short)], check_exact=True)


@pytest.mark.parametrize("hours", [3, 72])
def test_a_standing_catalogue_stays_past_the_logs_end(hours, quick_fit):
    timeline = recgym.fit(thin_log(hours)).timeline
    longer = continue_news(timeline, timeline.end_tick + 2000, 0)
    assert set(longer.article) == set(longer.article[longer.offsets[-2] :]) == set(range(1, 13))


def test_a_sharp_incumbent_earns_on_later_days_what_it_did_on_the_logs(fitted):
    timeline = replace(fitted.timeline, opinion=3 * fitted.timeline.appeal)
    parameters = fitted.parameters.model_copy(update={"background_readers": 300})
    world, rates = replace(fitted, timeline=timeline, parameters=parameters), []
    for seed in range(3):
        background = world.draw(seed).background(world.start, world.end + 4 * DAY)
        days = (background.timeline.ticks * float(TICK) - world.start) // DAY
        counts = pd.DataFrame(background.tally["counts"][days > 0])
        sums = counts.groupby(days[days > 0] >= round((world.end - world.start) / DAY)).sum()
        rates.append(sums[CLICKS] / sums[SHOWN])
    logged, later = np.mean(rates, axis=0)
    assert later == pytest.approx(logged, rel=0.04)
    tail = continue_news(timeline, timeline.end_tick + 100, 0)
    np.testing.assert_allclose(tail.opinion, 3 * tail.appeal, atol=1e-3)


def test_old_articles_that_never_fade_do_not_pile_up():
    articles = {"per_day": 10, "lifetime": "30d", "exposure_half_life": "6h"}
    timeline = recgym.load_simulator(
        SMALL_WORLD | {"timeline": "5d", "articles": articles}
    ).timeline
    rows = stories(continue_news(timeline, timeline.end_tick + 2000, 0))
    shares = rows["share"].where(rows["age"] > 24, 0).groupby(rows["tick"]).sum().to_numpy()
    assert shares[-TICKS_PER_DAY:].mean() == pytest.approx(shares[288:1440].mean(), abs=0.01)
