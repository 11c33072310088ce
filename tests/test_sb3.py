import itertools

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from helpers import SMALL_WORLD, assert_same, thin_log
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common import env_util
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize
from test_project import blocks

import recgym
from recgym import RecgymError, zoo
from recgym.sb3 import RankingPolicy, RankingQPolicy, as_agent, make_vec_env
from recgym.sb3.agents import OPTIONS
from recgym.sb3.slates import PlackettLuce

DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]


@pytest.mark.filterwarnings("ignore:.*render_mode")
@pytest.mark.parametrize("observation", ["dict", "flat"])
def test_the_adapter_matches_sb3s_own_stack_of_single_environments(observation):
    churning = SMALL_WORLD | {"parameters": {"background_readers": 100, "churn": 0.3}}
    settings = {"simulator": churning, "horizon": "12h", "observation": observation}
    ours = make_vec_env("RecNews-v0", 5, seed=3, slate_info=True, **settings)
    theirs = env_util.make_vec_env(lambda: gym.make("RecNews-v0", **settings), 5, seed=3)
    assert (ours.observation_space, ours.action_space) == (
        theirs.observation_space,
        theirs.action_space,
    )
    assert_same(ours.reset(), theirs.reset())
    rng, endings, steps = np.random.default_rng(0), set(), []
    for _ in range(60):
        actions = rng.random((5, 50))
        steps.append((ours.step(actions), theirs.step(actions)))
    for found, expected in steps:  # afterwards, so that a buffer used twice would show
        for own, other in zip(found[3], expected[3], strict=True):
            if "episode" in other:
                episode = other.pop("episode") | {"t": own["episode"]["t"]}
                assert own.pop("episode") == pytest.approx(episode, abs=1e-5)
                endings.add(own["TimeLimit.truncated"])
        assert_same(found, expected)
    assert endings == {True, False}


@pytest.mark.parametrize("space", [spaces.Box(-1, 1, (5,)), spaces.MultiDiscrete([5, 5])])
def test_slates_are_drawn_as_often_as_their_log_prob_says(space):
    torch.manual_seed(0)
    odds, draws = torch.tensor([4.0, 1, 9, 2, 3]), 40_000
    mask = torch.tensor([1, 1, 0, 1, 1]).expand(draws, -1)
    slates = PlackettLuce(odds.log().expand(draws, -1), mask, space, 2)
    actions = slates.get_actions()
    assert actions[0].numpy() in space
    places = actions.topk(2).indices if isinstance(space, spaces.Box) else actions
    chances, total = slates.log_prob(actions.float()).exp(), 0
    for first, second in itertools.permutations([0, 1, 3, 4], 2):
        is_drawn = (places == torch.tensor([first, second])).all(1)
        expected = float(odds[first] / 10 * odds[second] / (10 - odds[first]))
        assert chances[is_drawn].numpy() == pytest.approx(expected, rel=1e-5)
        assert float(is_drawn.float().mean()) == pytest.approx(expected, abs=0.006)
        total += int(is_drawn.sum())
    assert total == draws


def test_a_slate_longer_than_the_candidates_has_a_finite_gradient():
    logits = torch.tensor([[0.0, 1, 2, 3]] * 2, requires_grad=True)
    mask = torch.tensor([[1, 1, 0, 0], [0, 0, 0, 0]])
    slates = PlackettLuce(logits, mask, spaces.Box(-1, 1, (4,)), 4)
    log_prob = slates.log_prob(slates.get_actions(deterministic=True))
    assert log_prob.tolist() == pytest.approx([np.log(np.e / (1 + np.e)), 0])
    (log_prob + slates.entropy()).sum().backward()
    assert logits.grad.isfinite().all()
    assert not logits.grad[mask == 0].any()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("algorithm", "action"), [(PPO, "scores"), (PPO, "slate"), (A2C, "item"), (DQN, "item")]
)
def test_a_policy_trains_saves_and_becomes_an_agent(algorithm, action, device, tmp_path):
    envs = make_vec_env(n_envs=8, simulator=SMALL_WORLD, action=action, horizon="6h")
    policy, options = RankingPolicy, {"n_steps": 16}
    if algorithm is DQN:
        policy, options = RankingQPolicy, {"buffer_size": 500}
    model = algorithm(policy, envs, device=device, policy_kwargs={"backbone": "din"}, **options)
    before = model.policy.scorer.backbone.state_dict()["fields.maps.article.weight"].clone()
    model.learn(256)
    assert not before.equal(model.policy.scorer.backbone.state_dict()["fields.maps.article.weight"])
    assert evaluate_policy(model, envs, 8)[0] > 0

    seen = envs.reset()
    chosen, _ = model.predict(seen, deterministic=True)
    model.save(tmp_path / "zip")
    assert_same(algorithm.load(tmp_path / "zip").predict(seen, deterministic=True)[0], chosen)
    as_agent(model).save(tmp_path / "agent")
    served = recgym.load_agent(tmp_path / "agent").act(seen)
    if action == "scores":
        served, chosen = (np.argsort(-scores)[:, :10] for scores in (served, chosen))
    assert_same(served, chosen)
    assert np.take_along_axis(seen["mask"], chosen.reshape(8, -1), 1).all()


def test_every_backbone_ignores_the_order_and_the_indices_of_candidates():
    envs = make_vec_env(n_envs=2, simulator=SMALL_WORLD)
    seen = {key: torch.as_tensor(values) for key, values in envs.reset().items()}
    keys = "article", "pair", "candidates", "topics", "mask"
    other = seen | {key: seen[key].flip(1) for key in keys}
    other["candidates"] = other["candidates"] * 7
    for name in (name for name, entry in zoo.MODELS.items() if entry.is_backbone):
        shapes = envs.observation_space, envs.action_space
        scorer = RankingPolicy(*shapes, lambda _: 0.1, False, backbone=name).scorer.eval()
        torch.testing.assert_close(scorer(other), scorer(seen).flip(1))


def test_the_policy_knows_the_slate_size():
    assert PPO(RankingPolicy, make_vec_env(slate_size=3)).policy.slate_size == 3
    assert PPO(RankingPolicy, gym.make("RecNews-v0")).policy.slate_size == 10


def test_a_recipe_beats_trending_in_a_scenario():
    name = "a2c-deepfm"  # the scripts in the docs stand for PPO and DQN
    users = np.random.get_state()[1].copy(), torch.get_rng_state()  # noqa: NPY002
    scenario = {"env": {"readers": 400}, "warm_up": "0s", "duration": "1d", "seeds": 1}
    scenario |= {"agents": ["trending", {"extends": name, "steps": 20_000}], "workers": 1}
    ctr = recgym.run(scenario, progress=False).query("metric == 'ctr'").set_index("agent")["value"]
    assert ctr[name] > 1.15 * ctr["trending"]
    assert_same(np.random.get_state()[1], users[0])  # noqa: NPY002
    assert torch.get_rng_state().equal(users[1])


@pytest.mark.parametrize("script", blocks("docs/sb3.md", "python"), ids=["PPO", "DQN"])
def test_the_scripts_in_the_docs_beat_trending(script, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert len(script.splitlines()) <= 10
    exec(script, names := {})
    trending = recgym.make_agent("trending", gym.make("RecNews-v0"))
    to_beat = recgym.benchmark(trending, episodes=200)["return"].mean()
    assert float(capsys.readouterr().out) > 1.25 * to_beat
    model = names["model"]
    options = OPTIONS[type(model).__name__.lower()]
    assert all(getattr(model, key) == options[key] for key in options.keys() - {"train_freq"})


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
@pytest.mark.filterwarnings("error:RNN module weights")
@pytest.mark.parametrize("name", ["ppo-din", "dqn-din"])
def test_a_recurrent_backbone_trains_on_a_gpu(name):
    site = gym.make("RecNewsLive-v0", simulator=SMALL_WORLD, readers=9, duration="1h")
    recipe = {"extends": name, "backbone": "gru4rec", "steps": 1000, "device": "cuda"}
    agent = recgym.make_agent(recipe, site)
    before = agent.weights()["backbone.gru.weight_hh_l0"]
    agent.rehearsal().step()
    assert not np.array_equal(agent.weights()["backbone.gru.weight_hh_l0"], before)


@pytest.mark.parametrize("device", DEVICES)
def test_a_recipe_trains_on_a_device_and_loads_on_the_cpu(device, tmp_path):
    recipe = {"extends": "dqn-din", "steps": 1000, "device": device}
    trained = recgym.train(recipe, SMALL_WORLD, out=tmp_path, readers=9, duration="1h")
    seen, loaded = make_vec_env(simulator=SMALL_WORLD).reset(), recgym.load_agent(tmp_path)
    assert (trained.device.type, loaded.device.type) == (device, "cpu")
    np.testing.assert_allclose(loaded.score(seen), trained.score(seen), atol=1e-4)


def test_the_sites_rules_bind_in_training():
    rules = {"unread": True, "max_per_topic": 2}
    site = gym.make("RecNewsLive-v0", readers=20, duration="1h", rules=rules)
    for name, cap in (("ppo-deepfm", 2), ("dqn-deepfm", None)):
        bound = recgym.make_agent(name, site).rehearsal()._model.env.settings.rules
        assert (bound.unread, bound.max_per_topic) == (True, cap)


def test_mistakes_name_their_cause():
    items = make_vec_env(n_envs=4, simulator=SMALL_WORLD, action="item")
    normalized = VecNormalize(items, norm_obs_keys=["article"])

    def train_with(**options):
        recgym.train({"extends": "ppo-din", "options": options}, SMALL_WORLD)

    mistakes = {
        "DQN takes RankingQPolicy": lambda: DQN(RankingPolicy, items, buffer_size=9),
        "A2C take RankingPolicy": lambda: PPO(RankingQPolicy, items),
        "observation='dict'": lambda: PPO(RankingPolicy, make_vec_env(observation="flat")),
        "no features": lambda: PPO(RankingPolicy, items, policy_kwargs={"backbone": "bpr"}),
        "Did you mean 'slate_size'": lambda: make_vec_env(slate_sise=3),
        "makes 'RecNews-v0'": lambda: make_vec_env("RecNewsLive-v0"),
        "trains in a world": lambda: recgym.estimate(thin_log(), agents=["ppo-din"]),
        "no effect": lambda: items.set_attr("horizon", 3),
        "as_agent takes": lambda: as_agent(PPO("MultiInputPolicy", items)),
        "diverged": lambda: PPO(RankingPolicy, items, 1e30, n_steps=16).learn(1000),
        "Did you mean 'gamma'": lambda: train_with(gama=0),
        "options.gamma needs a value": lambda: train_with(gamma=None),
        "options.n_epochs must be a whole number": lambda: train_with(n_epochs=0.5),
        "has bad options: Invalid learning rate": lambda: train_with(learning_rate=-1),
        "norm_obs=False": lambda: as_agent(A2C(RankingPolicy, normalized)),
    }
    for message, mistake in mistakes.items():
        with pytest.raises(RecgymError, match=message):
            mistake()
