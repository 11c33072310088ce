"""The contract that every model keeps, and the further one that every backbone keeps."""

from functools import cache

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import torch
import zoo_data
from helpers import SMALL_WORLD

import recgym
from recgym import RecgymError, zoo
from recgym.config import built_in_recipes
from recgym.zoo.defaults import DEFAULTS

BACKBONES = [name for name, entry in zoo.MODELS.items() if entry.is_backbone]
every_model = pytest.mark.parametrize("name", zoo.MODELS)
every_backbone = pytest.mark.parametrize("name", BACKBONES)
close = torch.testing.assert_close


@pytest.fixture(scope="module")
def space():
    return gym.make("RecNews-v0").observation_space


@pytest.fixture(scope="module")
def batch():
    envs = gym.make_vec("RecNews-v0", 16)
    envs.reset(seed=0)
    for _ in range(12):
        observation, *_ = envs.step(envs.true_utilities())
    return {key: torch.tensor(values) for key, values in observation.items()}


def build(name, inputs, **settings):
    """With weights large enough for every path to show in the scores."""
    torch.manual_seed(0)
    model = zoo.build(name, inputs, **settings).eval()
    for weight in model.parameters():
        torch.nn.init.normal_(weight, std=0.3)
    return model


@every_backbone
def test_a_score_depends_only_on_its_own_request_and_candidate(name, space, batch):
    model = build(name, space)
    scores = model(batch)
    assert scores.shape == (16, 50)
    per_candidate = [*model.inputs.item_dense, *model.inputs.item_ids]
    close(model(batch | {key: batch[key][:, [9, 2]] for key in per_candidate}), scores[:, [9, 2]])
    close(model({key: values[3].numpy() for key, values in batch.items()}), scores[3])
    close(model({key: values.float() for key, values in batch.items()}), scores)


@every_backbone
def test_history_counts_and_its_padding_does_not(name, space, batch):
    model, keys = build(name, space), ("history", "history_topics")
    padded = {key: torch.nn.functional.pad(batch[key], (3, 0)) for key in keys}
    close(model(batch | padded), model(batch))
    empty = model(batch | {key: torch.zeros_like(batch[key]) for key in keys})
    assert empty.isfinite().all()
    assert torch.allclose(empty, model(batch)) == (name == "lr")


@every_backbone
def test_a_tiny_data_set_can_be_overfitted(name, space, batch):
    torch.manual_seed(0)
    tiny = {
        key: values[:4, :5] if values.shape[1] == 50 else values[:4]
        for key, values in batch.items()
    }
    model, labels = zoo.build(name, space), (torch.rand(4, 5) < 0.4).float()
    optimizer = torch.optim.Adam(model.parameters(), 0.3 if name == "lr" else 0.03, fused=True)
    for _ in range(200):
        optimizer.zero_grad()
        loss = torch.nn.functional.binary_cross_entropy_with_logits(model(tiny), labels)
        if loss < 0.05:
            break
        loss.backward()
        optimizer.step()
    assert loss < 0.05


@every_backbone
def test_drn_trains_on_any_backbone(name, batch):
    envs = gym.make_vec("RecNews-v0", 16, simulator=small_world())
    settings = {"extends": "drn-deepfm", "backbone": name, "memory": 128, "batch_size": 128}
    agent = recgym.make_agent(settings, envs)
    before = agent.score(batch)
    agent.pretrain(small_world().log_before(small_world().today))
    assert not np.array_equal(agent.score(batch), before)
    assert agent.act(batch, explore=True) in envs.action_space


@cache
def small_world():
    return recgym.load_simulator(SMALL_WORLD)


@cache
def data(kind):
    return zoo.read_data(getattr(zoo_data, kind)())


def data_for(name):
    kinds = {"hashtag-cnn": "tagged_texts", "image-tag-cnn": "tagged_images"}
    is_sequential = zoo.MODELS[name].family == "sequential" and name != "rrn"
    return kinds.get(name, "chains" if is_sequential else "tastes")


def quick(name, task, **settings):
    """The data is tiny, so batches are small and steps are long."""
    own = DEFAULTS[task].get(name, {})
    short = {"epochs": 10, "patience": 10, "batch_size": 64, "learning_rate": 0.02}
    short |= {"embedding_size": 16, "averaging": 0} | (
        {"batch_size": 16, "learning_rate": 0.005} if task == "tags" else {}
    )
    return {key: value for key, value in (short | settings).items() if key in own}


@cache
def trained(name, seed=0, **settings):
    task = "tags" if "tagged" in data_for(name) else "next"
    return zoo.train(name, data(data_for(name)), seed=seed, **quick(name, task, **settings))


def request_for(model):
    if "tagged" in data_for(model.name):
        return data(data_for(model.name)).batch(np.arange(6))
    users, times = np.arange(1, 7), np.full((6, 1), model.data.time.max())
    items = model.data.candidates(np.arange(1, 13)[None])
    return model.data.ask(users, times, model.network, model.training) | items


@every_model
def test_a_model_finds_the_structure_in_made_up_data(name):
    popular = zoo.evaluate("popularity", data(data_for(name)))["auc"]
    if name in ("popularity", "lr"):  # neither can tell one user from another
        assert trained(name).scores["auc"] == pytest.approx(popular, abs=0.15)
    else:
        assert trained(name).scores["auc"] > max(0.7, popular + 0.2)


@every_model
def test_scores_repeat_and_do_not_depend_on_the_rest_of_the_batch(name):
    network, request = trained(name).network, request_for(trained(name))
    scores, shared = network.infer(request), request.keys() & {"candidates", "topics"}
    assert np.array_equal(network.infer(request), scores)
    own = request | {key: request[key].repeat(6, 0)[:, ::-1].copy() for key in shared}
    np.testing.assert_allclose(network.infer(own)[:, ::-1], scores, atol=1e-4, rtol=1e-4)
    alone = {key: values[3:4] for key, values in own.items()}
    np.testing.assert_allclose(network.infer(alone)[0, ::-1], scores[3], atol=1e-4, rtol=1e-4)
    pads = {key: (2, 0) for key in request if key.startswith("history")} | {"words": (0, 2)}
    padded = {key: np.pad(request[key], ((0, 0), pads[key])) for key in pads if key in request}
    np.testing.assert_allclose(network.infer(request | padded), scores, atol=1e-4, rtol=1e-4)


@every_model
def test_a_saved_model_recommends_the_same(name, tmp_path):
    posts = {
        "hashtag-cnn": {"text": "cue3 noise1"},
        "image-tag-cnn": {"image": np.zeros((40, 50, 3), np.uint8)},
    }
    trained(name).save(tmp_path)
    loaded, post = zoo.load(tmp_path), posts.get(name, {})
    best = loaded.recommend(5, k=4, **post)
    pd.testing.assert_frame_equal(best, trained(name).recommend("5", k=4, **post))
    assert len(best) == 4
    assert best["score"].is_monotonic_decreasing
    assert loaded.scores == trained(name).scores
    if not post:
        table = getattr(zoo_data, data_for(name))()
        assert not set(best["item_id"].astype(int)) & set(table["item_id"][table["user_id"] == 5])


@every_model
def test_a_seed_fixes_the_result_and_leaves_torchs_own_alone(name):
    state = torch.get_rng_state()
    runs = [trained.__wrapped__(name, seed, epochs=1, pretrain_epochs=1) for seed in (1, 1, 2)]
    first, again, other = (run.network.infer(request_for(run)) for run in runs)
    assert np.array_equal(first, again)
    assert np.array_equal(first, other) == (not list(runs[0].network.parameters()))
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("name", [n for n in zoo.MODELS if zoo.MODELS[n].model.predicts_ratings])
def test_a_rating_model_beats_the_mean(name):
    scores = zoo.evaluate(name, data("tastes"), metrics="rmse", **quick(name, "ratings"))
    assert scores["rmse"] < 0.8 * zoo_data.tastes()["rating"].std()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
@every_model
def test_a_model_trained_on_cuda_scores_the_same_on_the_cpu(name, tmp_path):
    task = "tags" if "tagged" in data_for(name) else "next"
    model = zoo.train(name, data(data_for(name)), device="cuda", out=tmp_path, **quick(name, task))
    on_cpu = zoo.load(tmp_path).network.infer(request_for(model))
    np.testing.assert_allclose(model.network.infer(request_for(model)), on_cpu, atol=0.02)


def test_every_model_that_ranks_articles_is_an_agent_by_its_name():
    offline = zoo.MODELS.keys() - built_in_recipes("agent").keys()
    assert offline == {"hashtag-cnn", "image-tag-cnn"}
    assert (len(zoo.MODELS), len(BACKBONES)) == (46, 26)


def test_bad_requests_name_their_cause(space):
    with pytest.raises(RecgymError, match="Did you mean 'deepfm'"):
        zoo.build("deep-fm", space)
    with pytest.raises(RecgymError, match="Did you mean 'embedding_size'"):
        zoo.build("din", space, embeding_size=4)
    with pytest.raises(RecgymError, match="'bpr' reads no features"):
        zoo.build("bpr", space)
    with pytest.raises(RecgymError, match="observation='dict'"):
        zoo.build("din", gym.make("RecNews-v0", observation="flat").observation_space)
