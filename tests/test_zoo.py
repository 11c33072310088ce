import itertools

import gymnasium as gym
import pytest
import torch

from recgym import RecgymError, zoo
from recgym.zoo.layers import add

every_model = pytest.mark.parametrize("name", sorted(zoo.MODELS))
close = torch.testing.assert_close


@pytest.fixture(scope="module")
def space():
    return gym.make("RecNews-v0").observation_space


@pytest.fixture
def batch():
    envs = gym.make_vec("RecNews-v0", 16)
    envs.reset(seed=0)
    for _ in range(12):
        observation, *_ = envs.step(envs.true_utilities())
    return {key: torch.tensor(values) for key, values in observation.items()}


def build(name, inputs):
    """With weights large enough for every path to show in the scores."""
    torch.manual_seed(0)
    model = zoo.build(name, inputs).eval()
    for weight in model.parameters():
        torch.nn.init.normal_(weight, std=0.3)
    return model


@every_model
def test_a_score_depends_only_on_its_own_request_and_candidate(name, space, batch):
    model = build(name, space)
    scores = model(batch)
    assert scores.shape == (16, 50)
    per_candidate = [*model.inputs.item_dense, *model.inputs.item_ids]
    close(model(batch | {key: batch[key][:, [9, 2]] for key in per_candidate}), scores[:, [9, 2]])
    close(model({key: values[3].numpy() for key, values in batch.items()}), scores[3])
    close(model({key: values.float() for key, values in batch.items()}), scores)


@every_model
def test_history_counts_and_its_padding_does_not(name, space, batch):
    model, keys = build(name, space), ("history", "history_topics")
    padded = {key: torch.nn.functional.pad(batch[key], (3, 0)) for key in keys}
    close(model(batch | padded), model(batch))
    empty = model(batch | {key: torch.zeros_like(batch[key]) for key in keys})
    assert empty.isfinite().all()
    assert not torch.allclose(empty, model(batch))


@every_model
def test_a_tiny_data_set_can_be_overfitted(name, space, batch):
    torch.manual_seed(0)
    model, labels = zoo.build(name, space), (torch.rand(16, 50) < 0.3).float()
    optimizer = torch.optim.Adam(model.parameters(), 0.03)
    for _ in range(200):
        optimizer.zero_grad()
        loss = torch.nn.functional.binary_cross_entropy_with_logits(model(batch), labels)
        loss.backward()
        optimizer.step()
    assert loss < 0.05


@every_model
def test_models_also_read_data_with_ids_only(name):
    inputs = zoo.Inputs(reader_ids={"user": 5}, item_ids={"item": 9}, history={"past": "item"})
    batch = {"user": [1, 4], "item": [[1, 2, 3], [8, 7, 6]], "past": [[0, 2], [5, 4]]}
    assert build(name, inputs)(batch).unique().numel() == 6


def test_deepfm_without_its_mlp_is_a_factorisation_machine(space, batch):
    model = build("deepfm", space)
    for weight in model.deep.rest[-1].parameters():
        torch.nn.init.zeros_(weight)

    def fields_of(fields):
        readers = [vector[:, None] for vector in fields.reader(batch)]
        return readers + fields.item_ids(batch) + fields.item_dense(batch)

    history, is_real = model.fields.history(batch)
    mean_history = history.sum(1, keepdim=True) / is_real.sum(1).clamp(min=1)[:, None, None]
    pairs = itertools.combinations([mean_history, *fields_of(model.fields)], 2)
    expected = add(fields_of(model.first_order))[..., 0] + sum((a * b).sum(-1) for a, b in pairs)
    close(model(batch), expected)


def test_din_sums_attention_over_the_history(space, batch):
    model = build("din", space)
    candidates, (history, _) = add(model.fields.item_ids(batch)), model.fields.history(batch)
    past, candidate = history[:, None], candidates[:, :, None]
    hidden = model.attend_past(past) + model.attend_candidate(candidate)
    weights = model.attention(hidden + model.attend_product(past * candidate))
    interest = model.interest(model.encode(batch), candidates)
    close(interest, (weights * past).sum(2))
    twice = {key: batch[key].repeat(1, 2) for key in ("history", "history_topics")}
    close(model.interest(model.encode(batch | twice), candidates), 2 * interest)


def test_gru4rec_runs_over_the_real_history_in_order(space, batch):
    model = build("gru4rec", space)
    history, is_real = model.fields.history(batch)
    assert (is_real.sum(1) > 1).any()
    for state, items, real in zip(model.encode(batch)[0], history, is_real, strict=True):
        close(state, model.gru(items[real])[0][-1] if real.any() else torch.zeros_like(state))


def test_bad_requests_name_their_cause(space):
    with pytest.raises(RecgymError, match="Did you mean 'deepfm'"):
        zoo.build("deep-fm", space)
    with pytest.raises(RecgymError, match="Did you mean 'embedding_size'"):
        zoo.build("din", space, embeding_size=4)
    with pytest.raises(RecgymError, match="observation='dict'"):
        zoo.build("din", gym.make("RecNews-v0", observation="flat").observation_space)
