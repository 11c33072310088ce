import re
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import yaml
from helpers import SMALL_WORLD, assert_same, run_site

import recgym
from recgym import RecgymError

HOUR = 3600
NEWS, SPORT, CRIME, POLITICS = 1, 2, 3, 5


def open_site(world, rules, **settings):
    settings = {"readers": 150, "duration": "14h"} | settings
    return gym.make("RecNewsLive-v0", simulator=world, rules=rules, **settings).unwrapped


def newest_at_opening(world, count):
    born = world.timeline.born
    articles = np.flatnonzero((born <= world.today) & (world.timeline.topic > POLITICS))
    return articles[-count:].tolist()


@pytest.fixture(scope="module")
def strict(demo):
    pinned, *blocked = newest_at_opening(demo, 6)
    return {
        "max_age": "12h",
        "unread": True,
        "blocked": blocked,
        "max_per_topic": 2,
        "topic_caps": {"crime": 0, "sport": 1},
        "topic_minimums": {"politics": 2, "news": 1},
        "pinned": [{"position": 1, "topic": "news"}, {"position": 3, "article": pinned}],
    }


def check_slate(timeline, rules, time, articles, read):
    """Against the world's own tables, and the test's own record of clicks."""
    pinned = rules["pinned"][1]["article"]
    shown = articles[articles > 0]
    counts = np.bincount(timeline.topic[shown], minlength=13)
    assert len(set(shown)) == len(shown)
    assert (time - timeline.born[shown] <= 12 * HOUR).all()
    assert not set(shown) & (read | set(rules["blocked"]))
    assert counts.max() <= 2
    assert counts[CRIME] == 0
    assert counts[SPORT] <= 1
    if pinned not in read and 0 <= time - timeline.born[pinned] <= 12 * HOUR:
        assert articles[2] == pinned
    live = timeline.between(int(time // 300), int(time // 300) + 1).article
    fresh = live[time - timeline.born[live] <= 12 * HOUR]

    def unread(topic):
        return len(set(fresh[timeline.topic[fresh] == topic]) - read)

    assert counts[POLITICS] == min(2, unread(POLITICS))
    assert timeline.topic[articles[0]] == NEWS or not unread(NEWS)
    assert len(shown) == len(articles)


@pytest.mark.parametrize(("action", "candidates"), [("scores", 50), ("slate", 50), ("scores", 10)])
def test_no_slate_of_the_live_site_breaks_a_rule(demo, strict, action, candidates):
    site = open_site(demo, strict, action=action, num_candidates=candidates)
    site.action_space.seed(0)
    reads, requests = {}, 0
    for observation, info in run_site(site, lambda _: site.action_space.sample()):
        for row in range(info["requests"]):
            read = reads.setdefault(info["readers"][row], set())
            articles, places = info["slate_articles"][row], info["slate"][row]
            check_slate(site.timeline, strict, info["request_time"][row], articles, read)
            assert_same(observation["candidates"][row, places] * (places >= 0), articles)
            read |= set(articles[info["slate_clicks"][row] > 0])
            requests += 1
    assert requests > 500


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_no_slate_of_an_episode_breaks_a_rule(demo, strict, mode):
    settings = {"rules": strict, "horizon": "12h", "autoreset_mode": mode}
    envs = gym.make_vec("RecNews-v0", 16, simulator=demo, **settings)
    observation, _ = envs.reset(seed=0)
    reads, endings = [set() for _ in range(16)], 0
    for _ in range(60):
        times = envs._episodes.crowd.minds["time"].copy()
        following, _, terminated, truncated, info = envs.step(envs.true_utilities())
        for row in np.flatnonzero(info["_slate"] | terminated | truncated):
            places = info["slate"][row]
            articles = observation["candidates"][row, places] * (places >= 0)
            check_slate(demo.timeline, strict, times[row], articles, reads[row])
            reads[row] |= set(articles[info["slate_clicks"][row] > 0])
            if terminated[row] or truncated[row]:
                reads[row], endings = set(), endings + 1
        observation = following
    assert endings > 16


@pytest.mark.parametrize("candidates", [3, 20])
def test_a_reader_who_has_read_all_of_a_required_topic_still_gets_a_full_slate(candidates):
    eager = {"parameters": {"background_readers": 5, "base_utility": 1}, "log": "2d"}
    world = recgym.load_simulator(SMALL_WORLD | eager | {"articles": {"per_day": 100}})
    pin = {"position": 1, "topic": "sport"}
    rules = {"unread": True, "pinned": pin, "topic_minimums": {"crime": 1}}
    settings = {"readers": 40, "duration": "1d", "slate_size": 3, "num_candidates": candidates}
    site = open_site(world, rules, start="2026-01-06", **settings)
    timeline, reads, lapses = site.timeline, {}, {SPORT: 0, CRIME: 0}
    for _, info in run_site(site, lambda _: site.true_utilities()):
        for row in range(info["requests"]):
            read, articles = reads.setdefault(info["readers"][row], []), info["slate_articles"][row]
            tick = int(info["request_time"][row] // 300)
            left = np.setdiff1d(timeline.between(tick, tick + 1).article, read)
            assert np.count_nonzero(articles) == min(3, len(left))
            for topic, places in (SPORT, articles[:1]), (CRIME, articles):
                assert (topic in timeline.topic[places]) == (topic in timeline.topic[left])
                lapses[topic] += topic not in timeline.topic[left]
            read += articles[info["slate_clicks"][row] > 0].tolist()
    assert min(lapses.values()) > 0


def test_a_single_item_obeys_the_rules(demo):
    env = gym.make("RecNews-v0", action="item", rules={"pinned": {"position": 1, "topic": "sport"}})
    observation, _ = env.reset(seed=0)
    for pick in range(20):
        topics = observation["topics"]
        observation, _, terminated, truncated, info = env.step(pick)
        assert info["slate"][0] == (pick if topics[pick] == SPORT else np.argmax(topics == SPORT))
        if terminated or truncated:
            observation, _ = env.reset()


def test_the_slate_is_the_agents_best_that_the_rules_allow(demo):
    env = gym.make("RecNews-v0", rules={"max_per_topic": 1, "topic_minimums": {"news": 1}})
    for seed in range(20):
        topics = env.reset(seed=seed)[0]["topics"]
        scores = np.where(topics == NEWS, -np.inf, np.arange(50.0))
        best_of_each = sorted({topics[place]: place for place in range(50)}.values(), reverse=True)
        others = [place for place in best_of_each if topics[place] != NEWS]
        assert env.step(scores)[-1]["slate"].tolist() == [*others[:9], np.argmax(topics == NEWS)]


def test_a_read_is_never_forgotten():
    """Here articles outlive the 512 slots of a reader's profile, and nearly every slate is read."""
    articles = {"per_day": 400, "lifetime": "2d", "exposure_half_life": "30d", "staleness": 0}
    parameters = {"background_readers": 5, "base_utility": 1, "already_read": 5, "extra_clicks": 1}
    world = recgym.load_simulator(SMALL_WORLD | {"articles": articles, "parameters": parameters})
    site = open_site(world, {"unread": True}, readers=10, duration="2d")
    clicks = [
        (info["readers"][row], info["slate_articles"][row, position])
        for _, info in run_site(site, lambda _: site.true_utilities())
        for row, position in np.argwhere(info["slate_clicks"])
    ]
    assert len(set(clicks)) == len(clicks) > 1000


def test_rules_that_never_bite_change_nothing(demo):
    sites = [open_site(demo, rules, duration="8h") for rules in (None, {"max_age": "9d"})]
    runs = [list(run_site(site, lambda seen: seen["article"][..., 6])) for site in sites]
    assert_same(*runs)


def test_rules_bind_an_agent_that_interleaves(demo):
    site = open_site(demo, {"max_per_topic": 1}, readers=40, duration="8h")
    agent = recgym.make_agent("drn-deepfm", site)
    for observation, info in run_site(site, lambda seen: agent.act(seen, explore=True)):
        agent.learn(observation, info)
        for articles in info["slate_articles"][: info["requests"]]:
            assert len(set(site.timeline.topic[articles[articles > 0]])) == (articles > 0).sum() > 8


def pin(position, **what):
    return {"position": position} | what


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"topic_minimums": {"news": 6, "sport": 5}}, "need 11 positions, but slate_size is 10"),
        ({"topic_minimums": {"news": 3}, "max_per_topic": 2}, "3 articles on 'news'.* cap is 2"),
        ({"pinned": [pin(1, topic="news")], "topic_caps": {"news": 0}}, "its cap is 0"),
        ({"pinned": [pin(1, topic="news"), pin(1, topic="sport")]}, "position 1 is pinned twice"),
        ({"pinned": [pin(1, article=5), pin(2, article=5)]}, "article 5 is pinned twice"),
        ({"pinned": [pin(1, article=5)], "blocked": 5}, "both pinned and blocked"),
        ({"pinned": [pin(11, topic="news")]}, "position 11 is pinned, but slate_size is 10"),
        ({"pinned": [pin(1)]}, "either an article or a topic"),
        ({"pinned": [pin(1, article=5)]}, "article 5 is pinned, but is never both live"),
        ({"blocked": ["N77"]}, "no article 'N77'"),
        ({"topic_caps": {"sprot": 1}}, "no topic 'sprot'. Did you mean 'sport'"),
        ({"topic_minimums": {"motoring": 3}, "max_age": "2h"}, "needs 3 on 'motoring', but at 20"),
        ({"max_age": "1min"}, "needs 1 or more articles"),
        ({"max_per_topic": 1, "topic_caps": {"news": 0, "sport": 0, "food": 0}}, "add up to 9"),
        ({"max_age": 12}, "not a duration"),
        ({"max_ages": "1h"}, "Did you mean 'max_age'"),
    ],
)
def test_rules_that_cannot_hold_are_refused(demo, rules, message):
    with pytest.raises(RecgymError, match=message):
        open_site(demo, rules)


def test_a_pinned_article_counts_towards_its_topic(demo):
    (article,) = newest_at_opening(demo, 1)
    topic, pinned = demo.topics[demo.timeline.topic[article] - 1], pin(1, article=article)
    with pytest.raises(RecgymError, match="need 11 positions"):
        open_site(demo, {"pinned": pinned, "topic_minimums": {"news": 10}})
    with pytest.raises(RecgymError, match=f"2 pins are on '{topic}', but its cap is 1"):
        open_site(demo, {"pinned": [pinned, pin(2, topic=topic)], "max_per_topic": 1})


def test_rules_name_articles_by_the_logs_ids(fitted):
    def shown(rules):
        site = open_site(fitted, rules, duration="3h")
        steps = run_site(site, lambda seen: seen["article"][..., 6])
        articles = np.concatenate([info["slate_articles"].ravel() for _, info in steps])
        return articles[(articles > 0) & (articles < len(fitted.events.item_ids))]

    favourite = np.bincount(shown(None)).argmax()
    assert favourite not in shown({"blocked": [fitted.events.item_ids[favourite]]})


def test_the_yaml_in_the_docs_is_valid(demo):
    page = (Path(__file__).parents[1] / "docs/rules.md").read_text(encoding="utf-8")
    rules, events = map(yaml.safe_load, re.findall(r"```yaml\n(.*?)```", page, re.DOTALL))
    settings = open_site(demo, duration="4d", **rules, **events).settings
    assert len(settings.rules.pinned) == 2
    assert len(settings.events) == 3
