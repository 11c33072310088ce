"""The fit of an incumbent, on a toy site that shares nothing with the engine."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import spearmanr

import recgym
from recgym.simulators.fitting.effects import Effects, Model
from recgym.simulators.fitting.hidden import Measure, infer_knowledge
from recgym.simulators.fitting.order import OrderLikelihood
from recgym.simulators.posterior import hidden_gain

DAYS, READERS, ARTICLES, REQUESTS, SLATE, LIVE, CANDIDATES = 4, 400, 480, 12_000, 6, 80, 50
ATTENTION = np.arange(1, SLATE + 1) ** -0.5


class Site:
    """The newest articles are live, and any of them is as likely to be a candidate."""

    def __init__(self, pair_spread=0.0):
        rng = self.rng = np.random.default_rng(0)
        self.born = np.linspace(-DAYS * LIVE / (ARTICLES - LIVE), DAYS, ARTICLES + 1)[:-1]
        self.quality, self.topic = rng.normal(0, 0.7, ARTICLES), rng.integers(0, 5, ARTICLES)
        self.day = np.sort(rng.uniform(0, DAYS, REQUESTS))
        self.reader = rng.integers(0, READERS, REQUESTS)
        oldest = (np.searchsorted(self.born, self.day) - LIVE).clip(0)
        self.offered = oldest[:, None] + rng.random((REQUESTS, LIVE)).argsort()[:, :CANDIDATES]
        liking = rng.normal(0, 0.5, (READERS, 5))[:, self.topic]
        liking += rng.normal(0, pair_spread, liking.shape)
        self.utility = (self.quality + liking)[self.reader[:, None], self.offered] - 3.8
        self.random_ctr = expit(self.utility).mean() * ATTENTION.mean()

    def log(self, skill, is_random=False):
        """`skill` is the policy's weight on the true utility, by request or for all."""
        scores = np.reshape(skill * ~np.array(is_random), (-1, 1)) * self.utility
        places = np.argsort(-scores - self.rng.gumbel(size=scores.shape))[:, :SLATE]
        shown = np.take_along_axis(self.offered, places, 1)
        chance = ATTENTION * expit(np.take_along_axis(self.utility, places, 1))
        odds = np.exp(scores)
        own = np.take_along_axis(odds, places, 1)
        return self.rows(shown).assign(
            position=np.tile(np.arange(1, SLATE + 1), REQUESTS),
            clicked=(self.rng.random(chance.shape) < chance).ravel(),
            propensity=(own / (odds.sum(1, keepdims=True) - own.cumsum(1) + own)).ravel(),
        )

    def rows(self, articles):
        def moments(days):
            return (pd.Timestamp("2026-02-02") + pd.to_timedelta(days, "D")).floor("s")

        request = np.arange(REQUESTS).repeat(articles.shape[1])
        return pd.DataFrame(
            {
                "request_id": request,
                "user_id": self.reader[request],
                "time": moments(self.day[request]),
                "item_id": articles.ravel(),
                "topic": self.topic[articles.ravel()].astype(str),
                "published": moments(self.born[articles.ravel()]),
            }
        )


@pytest.fixture(scope="module")
def site():
    return Site()


@pytest.fixture(autouse=True)
def rough_forecast(monkeypatch):
    monkeypatch.setattr("recgym.simulators.fitting.choice.STEPS", (100, 100))


def ctrs(world):
    """On the log's own days, since so few articles make one day's news unlike another's."""
    scenario = {"agents": ["logged", "random"], "duration": "90h", "warm_up": "3h", "seeds": 2}
    scenario["env"] = {"readers": READERS, "slate_size": SLATE, "start": "2026-02-02 01:00"}
    results = recgym.run(scenario, simulator=world, workers=1, progress=False)
    return results[results["metric"] == "ctr"].groupby("agent")["value"].mean()


def recovered(found, log_ctr, random_ctr):
    """The share of the incumbent's true lead over random, in logs, that the world gives it."""
    return np.log(found["logged"] / found["random"]) / np.log(log_ctr / random_ctr)


@pytest.fixture(scope="module")
def informed(site):
    log = site.log(4).assign(propensity=1.0)  # as a greedy ranker's export has it
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("recgym.simulators.fitting.choice.STEPS", (100, 100))
        world = recgym.fit(log)
    return world, log["clicked"].mean(), ctrs(world)


@pytest.mark.xfail(
    strict=True,
    reason="In a small log whose readers never tire, past showings take the place of the private "
    "opinions, and the click model's prior does not read them.",
)
def test_order_alone_tells_what_an_informed_incumbent_knew(site, informed):
    _, log_ctr, found = informed
    assert recovered(found, log_ctr, site.random_ctr) > 0.7


def test_order_tells_the_candidates_and_what_stays_unexplained_is_in_doubt(site, informed):
    world, log_ctr, found = informed
    assert world.posterior.evidence == "order"
    assert found["logged"] == pytest.approx(log_ctr, rel=0.05)
    assert hidden_gain(world.parameters, world.posterior)[1] > 0.1

    timeline = world.timeline
    truth = site.quality[world.events.item_ids[timeline.article].astype(int)]
    for is_half in (truth < 0, truth > 0):
        assert timeline.exposure[is_half].mean() == pytest.approx(CANDIDATES / LIVE, abs=0.08)
    assert spearmanr(timeline.appeal, truth).statistic > 0.7
    first, second = (world.draw(seed).timeline.appeal for seed in (0, 1))
    assert np.std(first - second) == pytest.approx(
        np.sqrt(2 * np.mean(timeline.appeal_error**2)), rel=0.15
    )


def test_a_random_incumbent_is_given_no_knowledge(site):
    world = recgym.fit(site.log(0).drop(columns="propensity"))
    found = ctrs(world)
    assert found["logged"] == pytest.approx(found["random"], rel=0.05)
    assert found["logged"] == pytest.approx(site.random_ctr, rel=0.1)


@pytest.mark.parametrize("aid", ["candidates", "propensities"])
def test_with_no_order_a_table_or_propensities_tell_the_candidates(site, aid):
    log = site.log(2 if aid == "candidates" else 1).drop(columns="position")
    if aid == "candidates":
        table = site.rows(site.offered).drop(columns=["user_id", "time"])
        world = recgym.fit(recgym.read_log(log.drop(columns="propensity"), candidates=table))
        assert set(world.events.item_ids[1:].astype(int)) == set(table["item_id"])
    else:
        world = recgym.fit(log)
    found = ctrs(world)
    assert "candidates" in world.fitted
    assert found["logged"] == pytest.approx(log["clicked"].mean(), rel=0.06)
    assert 0.5 < recovered(found, log["clicked"].mean(), site.random_ctr) < 1.3


def test_with_nothing_to_tell_them_the_candidates_stay_assumed(site):
    log = site.log(4).drop(columns=["position", "propensity"])
    world = recgym.fit(log)
    assert world.posterior.evidence == "none"
    assert "candidates" not in world.fitted
    assert ctrs(world)["logged"] == pytest.approx(log["clicked"].mean(), rel=0.05)


def test_random_traffic_measures_knowledge_of_single_pairs():
    site, request = Site(pair_spread=0.8), np.arange(REQUESTS)
    agent = np.select([request % 5 == 0, request % 5 == 1], ["Random", "trial"], "ranker")
    log = site.log(np.where(agent == "trial", -1, 4), agent == "Random").drop(columns="propensity")
    world = recgym.fit(log.assign(agent=agent.repeat(SLATE)))
    found = ctrs(world)
    assert world.posterior.evidence == "random traffic"
    assert any("clone of the agent 'ranker'" in note for note in world.notes)
    assert hidden_gain(world.parameters, world.posterior)[0] > 0.3
    own = log["clicked"][agent.repeat(SLATE) == "ranker"].mean()
    assert found["logged"] == pytest.approx(own, rel=0.06)
    assert 0.7 < recovered(found, own, site.random_ctr) < 1.3


def test_a_clear_measurement_overrules_the_estimate_of_hidden_knowledge():
    assert infer_knowledge(0.0, 1.0, 0.3, None).gain.value == 0
    assert infer_knowledge(0.0, 1.0, 0.0, Measure(0.05, 0.06)).gain.value < 0.01
    for persistence, utility_of_luck in ((0.0, 0.0), (0.2, 0.05), (0.2, 0.9)):
        found = infer_knowledge(persistence, 1.0, utility_of_luck, Measure(0.7, 0.03))
        assert found.gain.value == pytest.approx(0.7, abs=0.03)
        assert found.pair_spread * found.leverage == pytest.approx(found.gain.value)
        assert found.pair_weight > 0


def test_own_clicks_overrule_the_forecast_once_exposure_turns_random(site, monkeypatch):
    monkeypatch.setattr("recgym.simulators.fitting.choice.STEPS", (400, 400))
    keen = Site()
    keen.utility += 2
    log = keen.log(1, is_random=site.day > 2.5).drop(columns=["position", "propensity"])
    world = recgym.fit(recgym.read_log(log).before("2026-02-04 12:00"))
    rows = log.merge(world.predict(log), on=["request_id", "item_id"])
    later = rows[rows["published"] > "2026-02-04 12:00"].groupby("item_id")["probability"]
    forecast = np.log(later.mean()[later.size() > 100])
    assert np.corrcoef(forecast, site.quality[forecast.index])[0, 1] > 0.75
    assert forecast.std() > 0.3


@pytest.mark.parametrize("log_rivals", [-4.0, 0.0, 3.5])
def test_the_slope_of_an_orders_likelihood_is_its_derivative(log_rivals):
    likelihood, shape = OrderLikelihood(np.array([0, 4, 6])), np.zeros(0)
    likelihood.log_rivals, scores = log_rivals, np.array([1.5, -0.5, 0.25, 0, -1, 2], np.float32)
    changes = [
        likelihood(scores + step, shape).log_likelihood
        - likelihood(scores - step, shape).log_likelihood
        for step in np.eye(6, dtype=np.float32) / 64
    ]
    assert likelihood(scores, shape).slope == pytest.approx(32 * np.array(changes), abs=0.005)


def test_a_random_walks_spreads_and_errors_are_recovered():
    rng = np.random.default_rng(0)
    truth = (rng.normal(0, [1.5, *[0.4] * 9], (500, 10))).cumsum(axis=1).ravel()
    seen = truth + rng.normal(0, 0.5, len(truth))

    class Noisy:
        def evaluate(self, tables):
            gaps = seen - tables["own"]
            return -2 * gaps @ gaps, {"own": 4 * gaps}

        def curvatures(self):
            return {"own": np.full(len(seen), 4.0)}

    walks = Effects.walks((np.arange(len(truth)) % 10 > 0) * 1.0, 0.5, 0.1)
    identity = Effects.independent(len(truth), 1).priors[0].matrix
    model = Model({"walks": walks}, {"own": {"walks": identity}}, Noisy())
    for _ in range(10):
        model.improve(3)
    assert [prior.spread for prior in walks.priors] == pytest.approx([1.5, 0.4], rel=0.1)
    assert np.mean((walks.values - truth) ** 2) == pytest.approx(walks.variances.mean(), rel=0.1)


def test_what_a_trending_list_never_tried_does_not_pass_for_bad(quick_fit):
    parameters = {"logged_policy": {"clicks_1h": 20}, "background_readers": 1}
    truth = recgym.load_simulator({"extends": "demo", "parameters": parameters})
    world = recgym.fit(truth.simulate_log(readers=500, duration="4d").drop(columns="propensity"))
    timeline, ids = world.timeline, np.append(0, world.events.item_ids[1:].astype(int))
    rows = truth.timeline.find(timeline.ticks, ids[timeline.article])
    is_rare = (np.bincount(world.events.article)[timeline.article] < 30) & (rows >= 0)
    found = np.exp(timeline.appeal + timeline.appeal_error**2 / 2 + world.parameters.base_utility)
    true = np.exp(truth.timeline.appeal[rows] + truth.parameters.base_utility)
    assert is_rare.mean() > 0.2
    assert 0.6 < found[is_rare].mean() / true[is_rare].mean() < 1.6
