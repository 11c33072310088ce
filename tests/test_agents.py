import tracemalloc

import gymnasium as gym
import numpy as np
import pytest
from helpers import SMALL_WORLD, learn_on, remember, row_of, run_site

import recgym
from recgym import RecgymError, zoo
from recgym.agents.memory import ReplayMemory
from recgym.agents.schedule import Schedule, every
from recgym.config import built_in_recipes

# Every zoo model serves a site in the test of the `zoo` scenario. Here a few stand for the rest.
ZOO_SAMPLE = ("sasrec", "wide-deep", "itemcf", "bpr", "deepconn")
RECIPES = [name for name in built_in_recipes("agent") if name not in zoo.MODELS]
every_recipe = pytest.mark.parametrize("name", [*RECIPES, *ZOO_SAMPLE])


@every_recipe
@pytest.mark.parametrize("action", ["scores", "slate", "item"])
def test_an_agent_acts_on_every_face(name, action):
    settings = {"simulator": SMALL_WORLD, "action": action}
    single = gym.make("RecNews-v0", **settings)
    agent = recgym.make_agent(name, single)
    for env in (
        single,
        gym.make_vec("RecNews-v0", 3, **settings),
        gym.make("RecNewsLive-v0", **settings),
    ):
        agent.attach(env)
        observation, _ = env.reset(seed=0)
        chosen = agent(observation)
        assert chosen in env.action_space
        assert np.isneginf(agent.score(observation)[observation["mask"] == 0]).all()
        assert (np.atleast_2d(env.step(chosen)[4]["slate"])[0] >= 0).all()


def test_trending_shows_the_most_clicked_in_the_last_hour():
    env = gym.make("RecNews-v0")
    observation, _ = env.reset(seed=0)
    clicks = observation["article"][:, env.unwrapped.columns["article"].index("clicks_1h")]
    slate = env.step(recgym.make_agent("trending", env).act(observation))[4]["slate"]
    assert clicks[slate].tolist() == sorted(clicks, reverse=True)[:10]


@every_recipe
def test_a_saved_agent_gives_the_same_scores(name, tmp_path):
    trained = recgym.train(name, SMALL_WORLD, out=tmp_path, duration="3h", warm_up="3h", readers=99)
    env = gym.make_vec("RecNews-v0", 4, simulator=SMALL_WORLD)
    observation, _ = env.reset(seed=0)
    loaded = recgym.load_agent(tmp_path, env if name == "oracle" else None)
    trained.attach(env)
    for agent in (trained, loaded):
        agent.rng = np.random.default_rng(0)
    assert np.array_equal(loaded.score(observation), trained.score(observation))


def test_a_schedule_fires_once_per_period():
    by_time, by_requests, never = map(Schedule, map(every, ["30min", "50 Requests", False]))
    steps = [(100, 10), (1799, 50), (1800, 60), (1800, 99), (3599, 170), (9000, 199)]
    assert [by_time.is_due(*step) for step in steps] == [0, 0, 1, 0, 0, 1]
    assert [by_requests.is_due(*step) for step in steps] == [0, 1, 0, 0, 1, 0]
    assert not any(never.is_due(*step) for step in steps)


def test_a_transition_waits_for_the_readers_return():
    memory = ReplayMemory(3, 1)
    remember(memory, reader=7, time=0)
    remember(memory, reader=8, time=10)
    assert memory.settled(patience=100).tolist() == []
    remember(memory, reader=7, time=20)
    assert memory.settled(patience=100).tolist() == [0]
    following, returned = memory.next_of(memory.settled(patience=5))
    assert (following[0], returned.tolist()) == (2, [True, False])
    # Reader 8's request is overwritten before they return, and must not be linked to.
    for reader in (1, 2, 8):
        remember(memory, reader, time=30)
    assert memory.settled(patience=100).tolist() == []


def test_a_million_requests_fit_in_two_gigabytes():
    tracemalloc.start()
    memory = ReplayMemory(1_000_000, 10)
    size, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert memory.shown["article"].nbytes < size < 2e9


def test_pretraining_reads_the_log_as_it_was_shown(demo):
    log = demo.log_before(demo.start + 86400)
    memory = ReplayMemory.of_log(log, 10**6, 10, np.random.default_rng(0))
    assert np.array_equal(memory.shown["candidates"].ravel(), log.article)
    assert np.array_equal(memory.clicked.ravel(), log.clicked)
    assert (~memory.next_of(np.arange(len(memory)))[1]).sum() == len(set(log.reader))
    cut = ReplayMemory.of_log(log, 100, 4, np.random.default_rng(0))
    shown = memory.shown["candidates"][-100:]
    assert np.array_equal(cut.shown["candidates"], np.take_along_axis(shown, cut.position - 1, 1))


def test_a_fitted_worlds_log_stops_where_the_run_starts(fitted):
    start = fitted.start + 2 * 86400
    assert start - 3600 < fitted.log_before(start).time.max() < start


def test_a_ranking_agent_predicts_as_many_clicks_as_it_gets():
    agent = recgym.train("deepfm", SMALL_WORLD, duration="12h", warm_up="6h", readers=400)
    site = gym.make("RecNewsLive-v0", simulator=SMALL_WORLD, readers=400, duration="12h")
    predicted = clicks = 0
    for observation, info in run_site(site, agent.act):
        scores = np.take_along_axis(agent.score(observation), info["slate"].clip(0), 1)
        predicted, clicks = predicted + scores[info["slate"] >= 0].sum(), clicks + info["clicks"]
        agent.learn(observation, info)
    assert predicted == pytest.approx(clicks, rel=0.25)
    assert agent.position_logits[1] > agent.position_logits[10] + 0.3


def test_values_multiply_the_click_probability(tmp_path):
    env = gym.make("RecNews-v0")
    observation, _ = env.reset(seed=0)
    article, topic = observation["candidates"][0], observation["topics"][0]
    name = env.unwrapped.simulator.topics[topic - 1]
    values = {"topics": {name: 3}, "articles": {int(article): 40}}
    recgym.make_agent({"extends": "fm", "values": values}, env).save(tmp_path)
    ratios = recgym.load_agent(tmp_path).score(observation) / recgym.make_agent("fm", env).score(
        observation
    )
    assert ratios == pytest.approx([40, *np.where(observation["topics"][1:] == topic, 3, 1)])
    for values, message in (
        ({"topics": {"sprot": 2}}, "'sport'"),
        ({"articles": {"x": 2}}, "no article 'x'"),
    ):
        with pytest.raises(RecgymError, match=message):
            recgym.make_agent({"extends": "fm", "values": values}, env)


def test_an_agent_of_ids_learns_the_new_articles_and_forgets_the_old():
    site = gym.make("RecNewsLive-v0", simulator=SMALL_WORLD, readers=200, duration="12h")
    world = site.unwrapped.simulator
    agent = recgym.make_agent({"extends": "itemcf", "major_update": "1h", "window": "6h"}, site)
    agent.pretrain(world.log_before(world.today))
    before = set(agent.articles)
    learn_on(site, agent)
    assert max(agent.articles) > max(before)
    assert before - set(agent.articles)


def test_what_a_kernel_would_read_past_is_refused():
    site = gym.make("RecNewsLive-v0", simulator=SMALL_WORLD, slate_size=5)
    env = gym.make("RecNews-v0", simulator=SMALL_WORLD)
    agent, oracle = recgym.make_agent("pdgd", env), recgym.make_agent("oracle", env)
    observation, info = next(run_site(site, agent.act))
    with pytest.raises(RecgymError, match="slates of 10, but the site's have 5"):
        agent.learn(observation, info)
    with pytest.raises(RecgymError, match="up to 10 places among 50"):
        agent.propensities(observation, info["slate"] + 50)
    agent.act(row_of(observation, 0), explore=True)
    observation["mask"][:] = 1
    with pytest.raises(RecgymError, match="more slates than"):
        agent.propensities(observation, info["slate"])
    env.reset(seed=0)
    with pytest.raises(RecgymError, match="only its environment's present observation"):
        oracle.act(observation)


def test_dropout_draws_from_the_agents_seed_however_it_is_spelt(demo):
    env, log = gym.make("RecNews-v0"), demo.log_before(demo.start + 30_000)
    agents = [
        recgym.make_agent({"extends": "ddqn", "model": {key: 0.5}}, env)
        for key in ("dropout", "Dropout")
    ]
    for agent in agents:
        agent.pretrain(log)
    np.testing.assert_equal(*(agent.weights() for agent in agents))


def test_mistakes_name_their_cause():
    env = gym.make("RecNews-v0")
    recipes = {
        "drn-deepfn": "Unknown agent 'drn-deepfn'. Did you mean 'drn-deepfm'",
        (("extends", "drn-din"), ("minor_updat", "1h")): "Did you mean 'minor_update'",
        (("extends", "drn-din"), ("backbone", "dim")): "Did you mean 'din'",
        (("extends", "drn-din"), ("backbone", "bpr")): "'bpr' reads no features",
        (("extends", "din"), ("ranker", "bpr")): "use 'extends: bpr'",
        "sasreck": "Did you mean 'sasrec'",
        "hashtag-cnn": "runs only offline",
        (("extend", "drn-din"),): "Did you mean 'extends'",
        (("extends", "ddqn"), ("major_update", 500)): "like 30min, 1h, 500 requests or off",
        (("extends", "ddqn"), ("major_update", "0 requests")): "for no updates, write off",
        (("extends", "drn-din"), ("epsilon", 0.1)): "needs minor_update: off",
        (("extends", "dbgd"), ("device", "abacus")): "device 'abacus' cannot be used",
        (("extends", "random"), ("discount", 0.5)): "unknown key 'discount'",
    }
    for recipe, message in recipes.items():
        with pytest.raises(RecgymError, match=message):
            recgym.make_agent(recipe if isinstance(recipe, str) else dict(recipe), env)
    with pytest.raises(RecgymError, match="observation='dict'"):
        recgym.make_agent("random", gym.make("RecNews-v0", observation="flat"))
    observation = row_of(gym.make_vec("RecNews-v0", 1).reset(seed=0)[0], 0)
    with pytest.raises(RecgymError, match="'pair' has the wrong shape"):
        recgym.make_agent("logged", env).score(observation | {"pair": np.zeros((50, 2))})
    for name in ("drn-deepfm", "drn-plus", "slateq"):
        with pytest.raises(RecgymError, match=f"agent '{name}' diverged: lower its learning_rate"):
            recgym.train({"extends": name, "learning_rate": 1e12}, SMALL_WORLD)
