import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import SMALL_WORLD, row_of, run_site

import recgym
from recgym import RecgymError, zoo
from recgym.agents.memory import ReplayMemory
from recgym.agents.schedule import Schedule
from recgym.config import built_in_recipes
from recgym.features.columns import ACTIVENESS_COLUMN, allocate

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
    env = gym.make_vec("RecNews-v0", 4)
    observation, _ = env.reset(seed=0)
    loaded = recgym.load_agent(tmp_path, env if name == "oracle" else None)
    trained.attach(env)
    for agent in (trained, loaded):
        agent.rng = np.random.default_rng(0)
    assert np.array_equal(loaded.score(observation), trained.score(observation))


def test_a_schedule_fires_once_per_period():
    schedule, never = Schedule(1800), Schedule(None)
    times = [100, 1799, 1800, 1800, 3599, 9000]
    assert [schedule.is_due(time) for time in times] == [False, False, True, False, False, True]
    assert not any(never.is_due(time) for time in times)


def remember(memory, reader, time, activeness=0.0):
    observation = allocate(1, 1)._asdict()
    observation["reader"][0, ACTIVENESS_COLUMN] = activeness
    nothing = np.zeros((1, 1), int)
    memory.add(observation, nothing, nothing, np.array([reader]), np.array([time]))


def test_a_transition_waits_for_the_readers_return():
    memory = ReplayMemory(3, 1)
    remember(memory, reader=7, time=0)
    remember(memory, reader=8, time=10)
    assert memory.settled(given_up_before=0).tolist() == []
    remember(memory, reader=7, time=20, activeness=0.75)
    assert memory.settled(given_up_before=0).tolist() == [0]
    batch = memory.fetch(memory.settled(given_up_before=15))
    assert (batch.returned.tolist(), batch.activeness.tolist()) == ([True, False], [0.75, 0])
    # Reader 8's request is overwritten before they return, and must not be linked to.
    for reader in (1, 2, 8):
        remember(memory, reader, time=30)
    assert memory.settled(given_up_before=0).tolist() == []


def test_pretraining_reads_the_log_as_it_was_shown(demo):
    log = demo.log_before(demo.start + 86400)
    memory = ReplayMemory.of_log(log, 10**6, 10, np.random.default_rng(0))
    batch = memory.fetch(np.arange(len(log.time)))
    assert np.array_equal(batch.shown["candidates"].ravel(), log.article)
    assert np.array_equal(batch.clicked.ravel(), log.clicked)
    assert (~batch.returned).sum() == len(set(log.reader))
    cut = ReplayMemory.of_log(log, 100, 4, np.random.default_rng(0)).fetch(np.arange(100))
    shown = batch.shown["candidates"][-100:]
    assert np.array_equal(cut.shown["candidates"], np.take_along_axis(shown, cut.position - 1, 1))


def test_a_fitted_worlds_log_stops_where_the_run_starts(fitted):
    start = fitted.start + 2 * 86400
    assert start - 3600 < fitted.log_before(start).time.max() < start


def drn(action="scores", **settings):
    site = gym.make("RecNewsLive-v0", readers=300, duration="6h", action=action).unwrapped
    return recgym.make_agent({"extends": "drn-deepfm", **settings}, site), site


def test_targets_are_double_q_with_activeness(demo):
    agent, _ = drn()
    for weight in agent.target.parameters():
        weight.normal_(std=0.3)
    log = demo.log_before(demo.start + 86400)
    batch = ReplayMemory.of_log(log, 200, 10, agent.rng).fetch(np.arange(200))
    with torch.no_grad():
        selected = agent.network(batch.following).argmax(1)
        future = agent.target(batch.following)[torch.arange(200), selected].numpy()
    later = batch.returned * (0.05 * batch.following["reader"][:, ACTIVENESS_COLUMN] + 0.4 * future)
    assert 0 < batch.returned.mean() < 1
    assert agent.targets(batch).numpy() == pytest.approx(batch.clicked + later[:, None], abs=1e-5)


def flat_weights(module):
    return torch.nn.utils.parameters_to_vector(module.parameters()).detach().clone()


@pytest.mark.parametrize(("outcome", "step"), [(0.3, 0.05), (0.0, 0), (-2.0, 0)])
def test_a_minor_update_steps_towards_a_winning_challenger_only(outcome, step):
    agent, _ = drn()
    before, rival = flat_weights(agent.network.advantage), flat_weights(agent.challenger)
    assert 0.09 < (rival / before - 1).abs().max() <= 0.1 + 1e-6
    agent._outcome = outcome
    agent.minor_update()
    torch.testing.assert_close(
        flat_weights(agent.network.advantage), before + step * (rival - before)
    )
    assert not torch.equal(flat_weights(agent.challenger), rival)


def learn_on(site, agent):
    for observation, info in run_site(site, lambda seen: agent.act(seen, explore=True)):
        agent.learn(observation, info)


def test_updates_follow_the_simulated_clock():
    agent, site = drn(replay_ratio=0.001, minor_update="2h")
    learn_on(site, agent)
    assert (agent.duels, agent.gradient_steps) == (3, 6)
    frozen, site = drn(minor_update=False, major_update="off")
    before = flat_weights(frozen.network)
    learn_on(site, frozen)
    assert torch.equal(flat_weights(frozen.network), before)


def test_duels_alone_improve_the_ranking():
    site = gym.make("RecNewsLive-v0", readers=3000, duration="1d")
    settings = {"major_update": "off", "minor_update": "15min", "explore": 1.0, "exploit": 0.2}
    agent = recgym.make_agent({"extends": "drn-deepfm", **settings}, site)
    envs = gym.make_vec("RecNews-v0", 512)
    observation, _ = envs.reset(seed=0)

    def quality():
        best = np.argsort(-agent.score(observation))[:, :10]
        return np.take_along_axis(envs.true_utilities(), best, 1).mean()

    before = quality()
    learn_on(site, agent)
    assert quality() > before + 0.3


@pytest.mark.parametrize(("discount", "best"), [(0.0, 0), (0.9, 1)])
def test_the_q_learner_finds_the_far_sighted_action(discount, best):
    """Article 0 is always clicked, and ends the story. Article 1 never is, but leads to three more
    requests that are."""
    agent, _ = drn("item", discount=discount, learning_rate=0.01, weight_decay=0, batch_size=64)
    memory, place = ReplayMemory(100, 1), np.zeros((1, 1), int)

    def request(step, choices):
        observation = allocate(1, len(choices))._asdict()
        observation["context"][0, step], observation["mask"][:] = 1, 1
        observation["article"][0, :, 0] = choices
        return observation

    for reader, step in [(0, 0), (1, 0), (1, 1), (1, 2), (1, 3)]:
        clicked = place + ((reader, step) != (1, 0))
        memory.add(request(step, [reader]), place, clicked, np.array([reader]), np.zeros(1))
    agent._replay(memory, 64 * 400, now=1e9)
    assert agent.score(request(0, [0, 1]))[0].argmax() == best


def test_a_ranking_agent_predicts_as_many_clicks_as_it_gets():
    agent = recgym.train("deepfm", SMALL_WORLD, duration="12h", warm_up="6h", readers=400)
    site = gym.make("RecNewsLive-v0", simulator=SMALL_WORLD, readers=400, duration="12h")
    predicted = clicks = 0
    for observation, info in run_site(site, agent.act):
        scores = np.take_along_axis(agent.score(observation), info["slate"].clip(0), 1)
        predicted, clicks = predicted + scores[info["slate"] >= 0].sum(), clicks + info["clicks"]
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
    agent = recgym.make_agent({"extends": "itemcf", "update": "1h", "window": "6h"}, site)
    agent.pretrain(world.log_before(world.today))
    before = set(agent.articles)
    learn_on(site, agent)
    assert max(agent.articles) > max(before)
    assert before - set(agent.articles)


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
    with pytest.raises(RecgymError, match="diverged"):
        recgym.train({"extends": "drn-deepfm", "learning_rate": 1e12}, SMALL_WORLD)
