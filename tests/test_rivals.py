from dataclasses import replace
from itertools import combinations, permutations

import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import SMALL_WORLD, learn_on, run_site

import recgym
from recgym.agents.choice import Worth, slate_scores
from recgym.agents.long_run import MARKS, LongRun
from recgym.agents.memory import ReplayMemory, Requests
from recgym.agents.online import pairwise_slopes
from recgym.features.columns import COLUMNS, allocate
from recgym.simulators.plackett_luce import draw_chances

LEARNERS = "drn-deepfm", "ddqn-u-eg", "drn-plus", "slateq", "mgd", "pdgd", "linucb", "hlinucb"


def best_slate(weights, click, size, rounds, topics=None, overlap=0.0):
    shape = 1, len(weights)
    worth = Worth(np.array([click]), np.zeros(shape), overlap)
    topics = np.array([topics or [0] * len(weights)], np.int32)
    logits, mask = np.log([weights]), np.ones(shape, np.int8)
    scores = slate_scores(logits, np.ones(size), worth, topics, mask, rounds)
    return np.argsort(-scores[0])[:size].tolist()


def worth_of(slate, weights, click):
    weights, click = np.take(weights, slate), np.take(click, slate)
    return weights @ click / (1 + weights.sum())


def test_slateqs_example_where_top_k_is_not_the_best():
    weights, click = [2, 1, 1], [0.8, 1, 1]
    top, best = (best_slate(weights, click, 2, rounds) for rounds in (1, 20))
    assert (top, sorted(best)) == ([0, 1], [1, 2])
    assert [worth_of(slate, weights, click) for slate in (top, best)] == pytest.approx(
        [0.65, 2 / 3]
    )


def test_the_optimal_slate_is_the_best_of_all():
    for weights, click in np.random.default_rng(0).exponential(size=(50, 2, 8)):
        most = max(worth_of(slate, weights, click) for slate in combinations(range(8), 3))
        assert worth_of(best_slate(weights, click, 3, 20), weights, click) == pytest.approx(most)


def test_a_cost_of_overlap_spreads_known_topics():
    weights, click = [0.3, 0.2, 0.1], [1.0, 1, 1]
    assert best_slate(weights, click, 2, 3, [1, 1, 2], overlap=-0.01) == [0, 1]
    assert best_slate(weights, click, 2, 3, [1, 1, 2], overlap=-0.2) == [0, 2]
    assert best_slate(weights, click, 2, 3, [0, 0, 2], overlap=-0.2) == [0, 1]


def test_pdgds_slopes_follow_the_papers_formula():
    weights = np.random.default_rng(0).exponential(size=(1, 7))
    slate, clicked = np.array([[4, 0, 2, 6, 1]]), np.array([[0, 1, 1, 0, 0]], np.int8)
    expected = np.zeros(5)
    for better, worse in [(1, 0), (2, 0), (1, 3), (2, 3)]:
        swapped = slate.copy()
        swapped[0, [better, worse]] = slate[0, [worse, better]]
        own, other = (draw_chances(weights, order).prod() for order in (slate, swapped))
        ours, theirs = weights[0, slate[0, [better, worse]]]
        slope = other / (own + other) * ours * theirs / (ours + theirs) ** 2
        expected[[better, worse]] += slope, -slope
    assert pairwise_slopes(weights, slate, clicked)[0] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    "recipe",
    [
        "random",
        "logged",
        "drn-deepfm",
        {"extends": "mgd", "challengers": 2},
        {"extends": "ddqn-u-eg", "epsilon": 0.4},
        {"extends": "pdgd", "sharpness": 1},
        "linucb",
    ],
    ids=str,
)
def test_propensities_are_how_often_a_slate_is_shown(recipe):
    env = gym.make("RecNews-v0", simulator=SMALL_WORLD, num_candidates=4, slate_size=2)
    agent, (observation, _) = recgym.make_agent(recipe, env), env.reset(seed=0)
    observation["mask"][3] = 0
    batch = {key: np.repeat(values[None], 8000, 0) for key, values in observation.items()}
    slates = np.argsort(-agent.act(batch, explore=True))[:, :2]
    chances = agent.propensities(batch, slates).prod(axis=1)
    for slate in permutations(range(3), 2):
        if (is_shown := (slates == slate).all(axis=1)).any():
            assert chances[is_shown] == pytest.approx(is_shown.mean(), abs=0.02)
    assert slates.max() < 3


def test_linucb_is_ridge_regression_plus_a_width(demo):
    env = gym.make("RecNews-v0")
    agent = recgym.make_agent({"extends": "linucb", "width": 5, "ridge": 2}, env)
    log = demo.log_before(demo.start + 30_000)
    agent.pretrain(log)
    memory = ReplayMemory.of_log(log, 10**6, 10, agent.rng)
    depth = np.log(memory.position) - np.log(np.arange(1, 11)).mean()
    rows = np.dstack([agent.features(memory.shown), depth])[memory.shown["mask"] > 0]
    inverse = np.linalg.inv(rows.T @ rows + 2 * np.eye(rows.shape[1]))
    observation, _ = env.reset(seed=0)
    asked = np.pad(agent.features({key: observation[key][None] for key in observation})[0], (0, 1))[
        :50
    ]
    means = asked @ inverse @ rows.T @ memory.clicked[memory.shown["mask"] > 0]
    assert agent.score(observation) == pytest.approx(means, abs=1e-4)
    bounds = means + 5 * np.sqrt(((asked @ inverse) * asked).sum(axis=1))
    chosen = np.argsort(-agent.act(observation, explore=True))[:10]
    assert bounds[chosen] == pytest.approx(np.sort(bounds)[::-1][:10], abs=1e-3)
    assert set(chosen) != set(np.argsort(-means)[:10])


def test_hlinucb_learns_each_readers_taste_and_each_articles_appeal():
    """Reader 0 clicks topic 1 and reader 1 topic 2. Both click article 3, and neither article 4."""
    env = gym.make("RecNews-v0", simulator=SMALL_WORLD, num_candidates=4, slate_size=4)
    settings = {"reader_ridge": 10, "article_ridge": 10, "major_update": "2 requests"}
    agent, observation = recgym.make_agent({"extends": "hlinucb", **settings}, env), allocate(2, 4)
    observation.mask[:], observation.topics[:], observation.candidates[:] = (
        1,
        [1, 2, 3, 3],
        range(1, 5),
    )
    clicked, readers = np.array([[1, 0, 1, 0], [0, 1, 1, 0]], np.int8), np.arange(2)
    for _ in range(200):
        slate = agent.rng.permuted(np.tile(np.arange(4, dtype="i4"), (2, 1)), axis=1)
        info = {"requests": 2, "readers": readers, "request_time": np.zeros(2), "time": 0.0}
        info |= {"slate": slate, "slate_clicks": np.take_along_axis(clicked, slate, 1)}
        agent.learn(observation._asdict(), info)
    assert agent.score(observation._asdict(), {"waiting": readers}) == pytest.approx(
        clicked, abs=0.2
    )
    strangers = agent.score(observation._asdict())
    assert strangers[:, :2] == pytest.approx(0.5, abs=0.2)


@pytest.mark.parametrize("aversion", [0, 0.3])
def test_the_long_run_prices_a_mark_only_if_it_delays_returns(aversion):
    """A click leaves its article's bounce rate as a mark, of which half fades by each request."""
    rng, count = np.random.default_rng(0), 40_000
    shown, bounces = allocate(count, 1)._asdict(), COLUMNS["article"].index("bounce_rate")
    shown["mask"][:], shown["article"][..., bounces] = 1, rng.random((count, 1))
    shown["reader"][:, MARKS] = rng.random((count, 2))
    clicked = (rng.random((count, 1)) < 0.5).astype(np.int8)
    later = shown["reader"] / 2
    later[:, MARKS[0]] += (clicked * shown["article"][..., bounces])[:, 0] / 2
    discounts = 0.9 - aversion * later[:, MARKS[0]] + rng.normal(0, 0.02, count)
    long_run = LongRun()
    long_run.absorb(Requests(shown, clicked, clicked), later, np.ones(count, bool), discounts)
    value = 0.5 / (1 - discounts.mean())
    cost = value * aversion / (1 - discounts.mean() / 2)
    assert long_run.mark_worth == pytest.approx([-cost, 0], rel=0.05, abs=0.02)
    expected = 1 - cost * shown["article"][..., bounces] / 2
    assert long_run.worth(shown).click == pytest.approx(expected, abs=0.03)


def test_drn_plus_holds_back_clickbait():
    site = gym.make("RecNewsLive-v0", simulator="clickbait", readers=200, duration="6h").unwrapped
    shares = {}
    for horizon in ("2d", "1s"):
        agent = recgym.make_agent({"extends": "drn-plus", "horizon": horizon}, site)
        agent.pretrain(site.simulator.log_before(site.start))
        steps = run_site(site, agent.act)
        shown = np.concatenate([info["slate_articles"][: info["requests"]] for _, info in steps])
        shares[horizon] = np.mean(site.timeline.bounce[shown] > 0.5)
    assert shares["2d"] < shares["1s"] / 2


@pytest.mark.parametrize("name", LEARNERS)
def test_a_learner_copes_with_requests_that_have_no_candidates(name):
    site = gym.make("RecNewsLive-v0", simulator=SMALL_WORLD, readers=200, duration="10h")
    agent = recgym.make_agent(name, site)
    for observation, info in run_site(site, lambda seen: agent.act(seen)):
        last = max(info["requests"] - 1, 0)
        observation["mask"][last] = info["slate_clicks"][last] = 0
        info["slate"][last] = -1
        agent.act(observation, explore=True, info={"waiting": info["readers"]})
        agent.learn(observation, info)
    assert len(agent.memory) or agent.totals["duels"]
    assert all(np.isfinite(weights).all() for weights in agent.weights().values())


@pytest.mark.parametrize(
    "recipe", [*LEARNERS, {"extends": "dbgd", "interleaving": "team-draft"}], ids=str
)
def test_a_learner_copes_with_periods_in_which_nobody_comes(recipe):
    """As an arm of an A/B test has at night."""
    agent = recgym.make_agent(recipe, gym.make("RecNews-v0", simulator=SMALL_WORLD))
    assert agent.act(allocate(0, 50)._asdict(), explore=True).shape == (0, 50)
    observation = allocate(4, 50)._asdict()
    info = {"requests": 0, "readers": np.full(4, -1), "request_time": np.zeros(4)}
    info |= {"slate": np.full((4, 10), -1, np.int32), "slate_clicks": np.zeros((4, 10), np.int8)}
    for hour in range(3):
        agent.act(observation, explore=True)
        agent.learn(observation, info | {"time": 3600.0 * hour})
    assert agent.diagnostics() == {}


@pytest.mark.parametrize("name", ["drn-deepfm", "slateq", "linucb", "fm"])
def test_a_log_of_clicks_alone_teaches_nothing(name, demo):
    env, log = gym.make("RecNews-v0"), demo.log_before(demo.start + 30_000)
    agent, (observation, _) = recgym.make_agent(name, env), env.reset(seed=0)
    before = agent.score(observation)
    agent.pretrain(replace(log, clicked=np.ones_like(log.clicked)))
    assert np.array_equal(agent.score(observation), before)


def test_drn_plus_follows_its_readers_whatever_the_size_of_its_replay_memory():
    site = gym.make("RecNewsLive-v0", simulator=SMALL_WORLD, readers=30, duration="16h")
    recipe, counts = {"extends": "drn-plus", "give_up_after": "6h", "major_update": "4h"}, []
    for memory in (5, 1_000_000):
        agent = recgym.make_agent(recipe | {"memory": memory}, site)
        for observation, info in run_site(site, recgym.make_agent("trending", site).act):
            agent.learn(observation, info)
        counts.append(agent.long_run.waits[0, 0])
    assert counts[0] == counts[1] > 0
    assert len(agent.memory.time) + len(agent._panel.time) <= 1_500_000  # of 1 kB each


def test_pdgd_differentiates_a_recurrent_layer_in_training_mode_and_without_dropout():
    """cuDNN has no backward pass for one in eval mode."""
    site = gym.make("RecNewsLive-v0", simulator=SMALL_WORLD, readers=200, duration="3h")
    agent, modes = recgym.make_agent({"extends": "pdgd", "backbone": "gru4rec"}, site), set()
    backbone = agent.network.backbone

    def note(layer, inputs, outputs):
        if outputs[0].requires_grad:
            modes.add((layer.training, backbone.dropout.training, backbone.training))

    backbone.gru.register_forward_hook(note)
    learn_on(site, agent)
    assert modes == {(True, False, False)}
    assert not backbone.gru.training


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
@pytest.mark.filterwarnings("error:RNN module weights")
@pytest.mark.parametrize(
    "recipe",
    [{"extends": name} for name in ("drn-deepfm", "drn-plus", "slateq", "mgd", "pdgd", "deepfm")]
    + [{"extends": name, "backbone": "gru4rec"} for name in ("drn-deepfm", "mgd", "pdgd")],
    ids=lambda recipe: "-".join(recipe.values()),
)
def test_an_agent_learns_on_a_gpu_and_scores_alike_on_the_cpu(recipe, tmp_path):
    site = gym.make("RecNewsLive-v0", simulator=SMALL_WORLD, readers=200, duration="10h")
    agent, world = (
        recgym.make_agent(recipe | {"device": "cuda"}, site),
        site.unwrapped.simulator,
    )
    agent.pretrain(world.log_before(world.today))
    learn_on(site, agent)
    agent.save(tmp_path)
    observation, _ = site.reset(seed=1)
    scores = recgym.load_agent(tmp_path).score(observation)
    assert agent.score(observation) == pytest.approx(scores, abs=1e-3)
