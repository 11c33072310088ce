from dataclasses import replace

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from helpers import SMALL_WORLD, assert_same
from sklearn.metrics import ndcg_score, roc_auc_score

import recgym
from recgym.agents.base import Agent, AgentSettings
from recgym.agents.recipes import agent_settings
from recgym.envs.feed import Feed
from recgym.experiments import logged_requests, offline
from recgym.experiments.grounds import Grounds
from recgym.experiments.intervals import Intervals
from recgym.experiments.logged_requests import Ranking, held_out_start, score_in_order
from recgym.experiments.study import Round
from recgym.experiments.trial import Outcome
from recgym.features.events import encode


@pytest.fixture(scope="module")
def site():
    return gym.make("RecNewsLive-v0", simulator=SMALL_WORLD, duration="1h").unwrapped


@pytest.fixture(scope="module")
def log(site):
    return site.simulator.log_before(site.start)


class Spy(Agent):
    """It scores an article by the clicks that it has been taught, and keeps all that it is told."""

    learns = True

    def __init__(self, slate_size):
        super().__init__(AgentSettings(type="spy", name="spy"), Feed(slate_size=slate_size), 0)
        self.clicks, self.lessons = np.zeros(1000), []

    def _score(self, batch):
        return self.clicks[batch["candidates"]] + batch["article"].sum(2) + batch["pair"].sum(2)

    def learn(self, observation, info):
        shown = np.take_along_axis(observation["candidates"], info["slate"], 1)
        assert_same(shown * (info["slate"] >= 0), info["slate_articles"])
        assert len(set(info["readers"])) == info["requests"]
        np.add.at(self.clicks, shown, info["slate_clicks"])
        self.lessons.append(info)


def spy_scores(log, first, slate_size=10):
    spy = Spy(slate_size)
    return spy, score_in_order(spy, log, first, np.random.default_rng(0))


def test_no_score_depends_on_its_own_or_later_clicks(log):
    first = held_out_start(log, 0.05)
    cut = log.offsets[first + 250]
    other = replace(log, clicked=np.append(log.clicked[:cut], 1 - log.clicked[cut:]))
    ours, theirs = (spy_scores(events, first)[1] for events in (log, other))
    known = log.offsets[first + 251] - log.offsets[first]
    assert_same(ours[:known], theirs[:known])
    assert (ours[-10:] != theirs[-10:]).all()


@pytest.mark.parametrize("slate_size", [3, 10, 12])
def test_the_agent_learns_each_request_once_from_the_top_of_its_slate(log, slate_size):
    first = held_out_start(log, 0.05)
    spy, _ = spy_scores(log, first, slate_size)
    times, articles, clicks = (
        np.concatenate([info[key] for info in spy.lessons])
        for key in ("request_time", "slate_articles", "slate_clicks")
    )
    assert_same(np.sort(times), log.time[first:])
    assert (np.diff([info["time"] for info in spy.lessons]) >= 0).all()
    for taught, logged in (articles, log.article), (clicks, log.clicked):
        logged = np.pad(logged[log.offsets[first] :].reshape(-1, 10), ((0, 0), (0, 2)))
        assert_same(taught[np.argsort(times, kind="stable")], logged[:, :slate_size])


def test_replaying_in_chunks_changes_no_score(log, monkeypatch):
    first = held_out_start(log, 0.05)
    whole = spy_scores(log, first)[1]
    monkeypatch.setattr(logged_requests, "_REPLAYED_ROWS", 1500)
    np.testing.assert_allclose(spy_scores(log, first)[1], whole, rtol=1e-5)


def values_of(log, scores):
    measures = Ranking(log, scores, np.random.default_rng(0)).measures()
    return {name: parts.sum() / wholes.sum() for name, (parts, wholes) in measures.items()}


def test_the_measures_by_hand():
    clicks = [[1, 0, 1, 0, 0, 0, 1], [0, 1, 0], [0, 0]]
    rows = [
        ("ann", 10 * request + rank, 1.7e9 + request, click, "ab"[request == 1])
        for request, own in enumerate(clicks)
        for rank, click in enumerate(own)
    ]
    table = pd.DataFrame(rows, columns=["user_id", "item_id", "time", "clicked", "topic"])
    values = values_of(encode(recgym.read_log(table), ["a", "b"]), -np.arange(12.0))
    labels = [(own, -np.arange(len(own))) for own in clicks[:2]]
    assert values == pytest.approx(
        {
            "auc": np.mean([roc_auc_score(*pair) for pair in labels]),
            "ctr": 3 / 10,
            "precision@5": 3 / 15,
            "dcg": (1 + 1 / 2 + 1 / np.log2(3)) / 3,
            "ndcg": np.mean([ndcg_score([own], [scores], k=5) for own, scores in labels]),
            "ils": 1 / 3,
        }
    )


def test_equal_scores_gain_nothing_from_the_logged_order(log):
    values = values_of(log, np.zeros(len(log.article)))
    assert values["auc"] == 0.5
    assert values["ctr"] == pytest.approx(log.clicked.mean(), rel=0.05)


def test_offline_intervals_hold_the_sampling_of_readers_and_are_paired(log):
    """Against a bootstrap of the readers, under seeds that change nothing."""
    rng, agents = np.random.default_rng(0), dict.fromkeys("abc", agent_settings("random"))
    scores = {name: rng.normal(log.clicked, 2) for name in "ab"}
    scores["c"] = scores["a"]
    own = Round("site", None, None, agents, (0, 1))
    for name in agents:
        metrics, sampling = offline.measure_ranking(log, scores[name], rng)
        outcome = Outcome(metrics, {}, {}, {}, [], sampling=sampling)
        own.outcomes |= dict.fromkeys([(name, 0), (name, 1)], outcome)
    intervals = Intervals(own, Grounds())
    hits = np.array(
        [
            np.bincount(log.reader, Ranking(log, scores[name], rng).measures()["ctr"][0])
            for name in "ab"
        ]
    )
    shown = np.bincount(log.reader, log.sizes.clip(max=5))
    readers = rng.integers(len(shown), size=(500, len(shown)))
    a, b = hits[:, readers].sum(axis=2) / shown[readers].sum(axis=1)
    assert intervals.level("offline_ctr", "a").margin == pytest.approx(2 * a.std(), rel=0.3)
    pair = intervals.contrast("offline_ctr", "a", "b", 1)
    assert pair.difference.margin == pytest.approx(2 * (a - b).std(), rel=0.3)
    assert pair.lift.margin == pytest.approx(2 * (a / b).std(), rel=0.3)
    assert intervals.contrast("offline_ctr", "a", "c", 1).lift == (0, 0)


def test_a_fresh_agent_is_scored_on_the_end_of_the_worlds_log(site):
    scores = {
        name: offline.score_held_out(site, agent_settings(name), 0).metrics
        for name in ("random", "oracle", "lr", "drn-deepfm")
    }
    assert scores.pop("oracle") == {}
    assert {*scores["lr"], "warm_up_auc"} == set(offline.MEANINGS)
    assert scores["random"]["offline_auc"] == pytest.approx(0.5, abs=0.05)
    for name in ("lr", "drn-deepfm"):
        assert scores[name]["offline_auc"] > 0.7
        assert scores[name]["offline_ctr"] > 1.3 * scores["random"]["offline_ctr"]
    assert offline.score_held_out(site, agent_settings("lr"), 0).metrics == scores["lr"]
