from dataclasses import replace
from datetime import UTC, datetime

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from helpers import SMALL_WORLD, assert_same, row_of, run_site

import recgym
from recgym import RecgymError
from recgym.features.columns import COLUMNS
from recgym.features.events import to_datetimes
from recgym.features.replay import replay, shown_in
from recgym.simulators.prediction import gather_evidence

BRIEFLY = {"readers": 50, "duration": "1h", "warm_up": "1h", "progress": False}
NOON = datetime(2026, 3, 2, 12)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("agent")
    recgym.train("drn-din", SMALL_WORLD, out=folder, **BRIEFLY)
    return folder


def column(observation, group, name):
    return observation[group][..., COLUMNS[group].index(name)]


def test_served_scores_equal_those_inside_for_the_same_events(saved):
    """The site is all of this world's traffic, so the server is told of every event."""
    world = recgym.load_simulator(SMALL_WORLD)
    population = world.population.copy()
    for name in ("clicks", "shown", "topic_clicks", "topic_shown"):
        population[name] = 0
    world = replace(world, population=population, today=world.start, newsroom=None)
    world.draw(0).background(world.start, world.end).tally["counts"] = 0
    site = gym.make("RecNewsLive-v0", simulator=world, readers=40, duration="60h")
    inside, server = recgym.load_agent(saved, site), recgym.load_agent(saved).serve()
    requests = 0
    for seen, info in run_site(site, inside.act):
        scores = inside.score(seen)
        for row in range(info["requests"]):
            reader, time = f"u{info['readers'][row]}", to_datetimes(info["request_time"][row])
            is_real = seen["mask"][row] > 0
            served = server.score(reader, seen["candidates"][row, is_real], time)
            np.testing.assert_allclose(served, scores[row, is_real], atol=1e-4)
            shown, clicked = info["slate_articles"][row], info["slate_clicks"][row] > 0
            reads = dict(zip(shown[clicked], info["slate_read_time"][row, clicked], strict=True))
            server.record(reader, shown[shown > 0], reads, time)
        requests += info["requests"]
    assert requests > 1000


@pytest.mark.parametrize("topics", ["given", "learned"])
def test_a_fitted_worlds_agent_sees_later_days_as_pretraining_would(
    topics, fitted, demo_table, tmp_path, quick_fit
):
    table = demo_table if topics == "given" else demo_table.drop(columns="topic")
    log = recgym.read_log(table)
    world = fitted if topics == "given" else recgym.fit(log.before("2026-01-12"))
    recgym.make_agent("trending", gym.make("RecNews-v0", simulator=world)).save(tmp_path)
    agent = recgym.load_agent(tmp_path)
    if topics == "learned":
        with pytest.raises(RecgymError, match="who reads what"):
            agent.serve()
    server = agent.serve(log.before("2026-01-12 08:00"), world if topics == "learned" else None)
    server.update(table[table["time"].between("2026-01-12 06:00", "2026-01-12 18:00")])

    events = gather_evidence(world, log)[0].events
    asked = np.flatnonzero(to_datetimes(events.time) > np.datetime64("2026-01-12T18:00"))[:400]
    expected, _ = replay(events, queries := shown_in(events, asked))
    is_new = queries.articles >= len(world.timeline.born)
    assert (expected.topics[is_new] > 0).any()
    for number, request in enumerate(asked):
        rows = slice(*queries.offsets[number : number + 2])
        articles, logged = queries.articles[rows], slice(*events.offsets[request : request + 2])
        ids, time = events.item_ids[articles], to_datetimes(events.time[request])
        for article in articles[is_new[rows]]:
            topic = world.topics[events.topic[article] - 1] if topics == "given" else None
            server.publish(events.item_ids[article], topic, to_datetimes(events.born[article]))
        seen = server.observe(user_id := events.user_ids[events.reader[request]], ids, time)
        for group in ("reader", "context", "history_topics", "article", "topics"):
            wanted = getattr(expected, group)[rows if group in ("article", "topics") else number]
            np.testing.assert_allclose(seen[group], wanted, atol=1e-4, err_msg=group)
        np.testing.assert_allclose(seen["pair"][:, 3:], expected.pair[rows, 3:], atol=1e-4)
        assert_same(seen["candidates"][~is_new[rows]], articles[~is_new[rows]])
        clicked = events.clicked[logged] > 0
        reads = dict(zip(ids[clicked], events.read_time[logged][clicked], strict=True))
        server.record(user_id, ids, reads, time)


def test_unseen_readers_and_articles_are_ranked(saved):
    agent = recgym.load_agent(saved)
    server = agent.serve()
    server.publish("a", "sport", NOON - pd.Timedelta(hours=5))
    server.record("ann", ["a", "b"], ["a"], NOON)
    later = NOON + pd.Timedelta(minutes=10)
    seen = server.observe("ann", ["a", "b", "c", 7], later)
    assert column(seen, "pair", "already_read").tolist() == [1, 0, 0, 0]
    assert (column(seen, "article", "shown_1h") > 0).tolist() == [True, True, False, False]
    assert column(seen, "article", "age")[:3] == pytest.approx(np.log1p([31 / 6, 1 / 6, 0]) / 2)
    assert seen["topics"][:3].tolist() == [2, 0, 0]
    assert seen["candidates"][3] == 7
    assert seen["candidates"][:3].min() >= len(recgym.load_simulator(SMALL_WORLD).timeline.born)
    order = np.argsort(-agent.score(seen))
    assert server.rank("ann", ["a", "b", "c", 7], later) == [["a", "b", "c", 7][n] for n in order]
    server.record(None, ["a"], ["a"], later)
    assert_same(server.observe(None, ["a"], later), server.observe("bob", ["a"], later))
    assert not server.observe(None, ["a"], later)["history"].any()
    assert server.rank("ann", []) == []


def test_ids_and_times_may_be_spelt_in_any_usual_way(saved):
    agent = recgym.load_agent(saved)
    agent.catalogue = replace(agent.catalogue, timezone="Europe/Copenhagen")
    server = agent.serve()
    server.record(12, [5, 6], [6], NOON - pd.Timedelta(hours=1))
    expected, utc = server.observe(12, [5, 6], NOON), datetime(2026, 3, 2, 11, tzinfo=UTC)
    assert expected["history"][-1] == 6
    times = "2026-03-02 12:00", "2026-03-02T11:00Z", utc, utc.timestamp(), pd.Timestamp(NOON)
    for time in (*times, np.datetime64(NOON, "ns")):
        assert_same(server.observe(" 12", np.array([5.0, 6.0]), time), expected)


def test_late_feedback_counts_in_its_own_window(saved):
    in_order, late = (recgym.load_agent(saved).serve() for _ in range(2))
    minutes = [NOON + pd.Timedelta(minutes=count) for count in range(30)]
    in_order.record("ann", ["a"], ["a"], minutes[4])
    for server in (in_order, late):
        server.record("bob", ["a", "b"], [], minutes[6])
        server.rank("cy", ["a", "b"], minutes[11])
    late.record("ann", ["a"], ["a"], minutes[4])
    for time in (minutes[15], minutes[20]):
        assert_same(
            late.observe("ann", ["a", "b"], time), in_order.observe("ann", ["a", "b"], time)
        )


def test_a_servers_counters_do_not_grow_with_time(saved):
    server, sizes = recgym.load_agent(saved).serve(), []
    for hour in range(24 * 40):
        server.record(None, range(1, 100), [1], NOON + pd.Timedelta(hours=hour))
        sizes.append(len(server._tracker._tally))
    assert sizes[-1] == sizes[len(sizes) // 4]
    with pytest.raises(RecgymError, match="time order"):
        server.rank(None, [1], NOON)


def test_bad_requests_name_their_cause_and_change_nothing(saved, demo_table):
    server = recgym.load_agent(saved).serve()
    server.record("ann", [1, 2], [1], NOON)
    before = server.observe("ann", [1, 2], "2026-03-02 13:00")
    mistakes = {
        "listed twice": lambda: server.rank("ann", [1, "1"], NOON),
        "a list of article ids": lambda: server.rank("ann", "12", NOON),
        "An id is text": lambda: server.rank("ann", [1, np.nan], NOON),
        "not a time": lambda: server.rank("ann", [1], "03/02/2026"),
        "seconds since 1970": lambda: server.rank("ann", [1], 1.77e12),
        "time order": lambda: server.rank("ann", [1], "2026-03-02 09:00"),
        "not those shown": lambda: server.record("ann", [1], [2], NOON),
        "A read time": lambda: server.record("ann", [1], {1: "long"}, NOON),
        "only clicks": lambda: server.update(demo_table.query("clicked > 0").head(99)),
    }
    for message, mistake in mistakes.items():
        with pytest.raises(RecgymError, match=message):
            mistake()
    assert_same(server.observe("ann", [1, 2], "2026-03-02 13:00"), before)


def test_a_catalogue_that_points_outside_the_topics_is_refused(saved, tmp_path):
    agent = recgym.load_agent(saved)
    agent.catalogue = replace(agent.catalogue, topic=agent.catalogue.topic + 99)
    agent.save(tmp_path)
    with pytest.raises(RecgymError, match="damaged"):
        recgym.load_agent(tmp_path)


def test_an_agent_is_refused_by_a_world_where_its_indices_mean_something_else(saved, monkeypatch):
    def site(**changes):
        return gym.make("RecNews-v0", simulator=SMALL_WORLD | changes, horizon="1d")

    renamed = site(articles={"per_day": 30, "topics": {"news": 1, "weather": 1}})
    with pytest.raises(RecgymError, match="topic 2 was 'sport', and here is 'weather'"):
        recgym.load_agent(saved, renamed)
    with pytest.raises(RecgymError, match="another catalogue of articles"):
        recgym.evaluate(recgym.load_agent(saved), SMALL_WORLD | {"seed": 1})
    recgym.load_agent(saved, site(parameters={"background_readers": 100, "churn": 0.1}))
    seen = row_of(gym.make_vec("RecNews-v0", simulator=SMALL_WORLD).reset(seed=0)[0], 0)
    assert recgym.load_agent(saved, renamed, any_world=True).act(seen) in renamed.action_space

    blind_to_articles = recgym.make_agent("ppo-din", site())
    blind_to_articles.attach(site(seed=1))
    with pytest.raises(RecgymError, match="other topics"):
        blind_to_articles.attach(renamed)
    monkeypatch.setitem(COLUMNS, "pair", ("dwell", *COLUMNS["pair"][1:]))
    with pytest.raises(RecgymError, match=r"other features.*pair\.dwell, pair\.times_seen"):
        recgym.load_agent(saved)
