import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import SMALL_WORLD, learn_on, remember

import recgym
from recgym.agents.memory import ReplayMemory
from recgym.agents.recipes import agent_settings
from recgym.features.columns import ACTIVENESS_COLUMN, allocate


def make(name="drn-deepfm", action="scores", **settings):
    site = gym.make("RecNewsLive-v0", readers=300, duration="6h", action=action).unwrapped
    return recgym.make_agent({"extends": name, **settings}, site), site


def flat_weights(module):
    return torch.nn.utils.parameters_to_vector(module.parameters()).detach().clone()


def test_the_papers_variants_differ_only_as_it_says():
    keys = "discount", "activeness_weight", "epsilon", "minor_update"
    variants = {
        "dn": (0, 0, 0, "off"),
        "ddqn": (0.4, 0, 0, "off"),
        "ddqn-u": (0.4, None, 0, "off"),
        "ddqn-u-eg": (0.4, None, 0.05, "off"),
        "ddqn-u-dbgd": (0.4, None, 0, "30min"),
    }
    shared = agent_settings("drn-deepfm").model_dump()
    for name, own in variants.items():
        expected = shared | dict(zip(keys, own, strict=True)) | {"name": name}
        assert agent_settings(name).model_dump() == expected


def test_targets_are_double_q_with_activeness(demo):
    agent, _ = make()
    for weight in agent.target.parameters():
        weight.normal_(std=0.3)
    memory = ReplayMemory.of_log(demo.log_before(demo.start + 86400), 200, 10, agent.rng)
    following, returned = memory.next_of(np.arange(200))
    state = memory.fetch(following).shown
    with torch.no_grad():
        selected = agent.network(state).argmax(1)
        future = agent.target(state)[torch.arange(200), selected].numpy()
    later = returned * (0.05 * state["reader"][:, ACTIVENESS_COLUMN] + 0.4 * future)
    assert 0 < returned.mean() < 1
    assert agent.future(memory, np.arange(200)).numpy() == pytest.approx(later[:, None], abs=1e-5)


@pytest.mark.parametrize(("outcome", "step"), [(0.3, 0.05), (0.0, 0), (-2.0, 0)])
def test_a_minor_update_steps_towards_a_winning_challenger_only(outcome, step):
    agent, _ = make()
    backbone, (challenger,) = agent.network.backbone, agent.duels.challengers
    before, rival = flat_weights(backbone), flat_weights(challenger)
    assert 0.09 < (rival / before - 1).abs().max() <= 0.1 + 1e-6
    agent.duels.outcomes[0], agent.duels.requests = outcome, 1
    agent.minor_update()
    torch.testing.assert_close(flat_weights(backbone), before + step * (rival - before))
    assert not torch.equal(flat_weights(challenger), rival)
    assert agent.diagnostics() == {"duels": 1, "duels_won": step > 0, "minor_updates": 1}


def test_mgd_steps_towards_the_mean_of_the_winners():
    agent, _ = make("mgd", challengers=3, explore=2, exploit=0.25)
    before = flat_weights(agent.network.backbone)
    steps = [flat_weights(challenger) - before for challenger in agent.duels.challengers]
    assert [step.norm() for step in steps] == pytest.approx([2, 2, 2], rel=1e-4)
    agent.duels.outcomes[:], agent.duels.requests = (1, -1, 3), 1
    agent.minor_update()
    moved = flat_weights(agent.network.backbone) - before
    torch.testing.assert_close(moved, 0.25 * (steps[0] + steps[2]) / 2)


def test_updates_follow_the_simulated_clock_or_the_requests():
    agent, site = make(minor_update="2h")
    learn_on(site, agent)
    assert (agent.totals["minor_updates"], agent.totals["major_updates"]) == (3, 6)
    agent, site = make(minor_update="off", major_update="100 requests")
    learn_on(site, agent)
    assert agent.totals["major_updates"] == len(agent.memory) // 100 > 1
    frozen, site = make(minor_update=False, major_update="off")
    before = flat_weights(frozen.network)
    learn_on(site, frozen)
    assert torch.equal(flat_weights(frozen.network), before)


@pytest.mark.parametrize("name", ["drn-deepfm", "slateq"])
@pytest.mark.parametrize(("discount", "best"), [(0.0, 0), (0.9, 1)])
def test_the_q_learner_finds_the_far_sighted_action(name, discount, best):
    """Article 0 is always clicked, and ends the story. Article 1 is clicked every other time, and
    then leads to three more requests that are."""
    settings = {"discount": discount, "learning_rate": 0.01, "weight_decay": 0, "batch_size": 64}
    agent, _ = make(name, "item", backbone="fm", target_update=10, **settings)
    memory = ReplayMemory(100, 1)

    def request(step, choices):
        observation = allocate(1, len(choices))._asdict()
        observation["context"][0, step], observation["mask"][:] = 1, 1
        observation["article"][0, :, 0] = choices
        return observation

    remember(memory, 0, 0, request(0, [0]), clicked=True)
    remember(memory, 1, 0, request(0, [1]), clicked=False)
    for step in range(4):
        remember(memory, 2, 0, request(step, [1]), clicked=True)
    memory.now = 1e9
    agent._replay(memory, 64 * 300)
    assert agent.score(request(0, [0, 1]))[0].argmax() == best


@pytest.mark.parametrize(
    "recipe",
    [
        {"extends": "dbgd", "explore": 2, "exploit": 0.2},
        {"extends": "dbgd", "explore": 2, "exploit": 0.2, "interleaving": "team-draft"},
        {"extends": "mgd", "challengers": 3, "explore": 1},
        {"extends": "pdgd"},
    ],
)
def test_online_rankers_climb_to_the_best_ranker(recipe):
    """The chance of a click is a known function of two features, of which a new ranker knows
    nothing. The schedule keeps replay out of it."""
    env = gym.make("RecNews-v0", simulator=SMALL_WORLD, num_candidates=12, slate_size=4)
    agent = recgym.make_agent(recipe | {"minor_update": "256 requests", "major_update": "off"}, env)
    rng, rows = np.random.default_rng(0), np.arange(256)

    def serve(explore):
        observation = allocate(256, 12)._asdict()
        observation["mask"][:], observation["pair"][..., :3] = 1, rng.normal(size=(256, 12, 3))
        chances = 1 / (1 + np.exp(2 - observation["pair"][..., :2] @ [1.0, -1.0]))
        slate = np.argsort(-agent.act(observation, explore))[:, :4].astype(np.int32)
        shown = np.take_along_axis(chances, slate, 1)
        clicks = (rng.random(shown.shape) < shown).astype(np.int8)
        info = {"requests": 256, "readers": rows, "request_time": 0.0 * rows, "time": 0.0}
        if explore:
            agent.learn(observation, info | {"slate": slate, "slate_clicks": clicks})
        return shown.sum() / np.sort(chances)[:, -4:].sum()

    assert serve(explore=False) < 0.85
    for _ in range(300):
        serve(explore=True)
    assert serve(explore=False) > 0.97
