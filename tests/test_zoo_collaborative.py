"""What defines each model of ids, each autoencoder, and each model of texts or images."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
import zoo_data
from test_zoo import build, data, quick, trained

from recgym import zoo
from recgym.zoo.data import batching
from recgym.zoo.models.variational import divergence
from recgym.zoo.training import Learner, Training, train

close = torch.testing.assert_close
RNG = np.random.default_rng
SMALL = np.array([[1, 1, 0, 0], [1, 1, 1, 0], [0, 0, 1, 1]])


def events_of(matrix):
    user, item = np.nonzero(matrix)
    return zoo.read_data(
        pd.DataFrame({"user_id": user, "item_id": item, "rating": matrix[user, item]})
    )


def prepared(name, events, **settings):
    model = build(name, events.inputs(False), **settings)
    with torch.no_grad():
        model.refresh(events) if name in ("i-autorec", "bivae") else None
    model.prepare(events, Training(), RNG(0))
    return model


def everything(model, events):
    """A request by each user, for all the items."""
    users, items = (np.arange(1, size) for size in events.shape)
    return model.tensors(
        events.ask(users, None, model, Training()) | events.candidates(items[None])
    )


def all_scores(model, events):
    return model.infer(everything(model, events))


def first_batch(model, events, **training):
    return model.tensors(next(iter(model.batches(events, Training(**training), RNG(0)))))


def moved_by(model, batch):
    model.zero_grad()
    model.loss(batch, Training()).backward()
    return {name for name, w in model.named_parameters() if w.grad is not None and w.grad.any()}


def test_hand_worked_neighbours():
    events, (near, far) = events_of(SMALL), (2 / math.sqrt(6), 1 / math.sqrt(6))
    expected = np.array([[0, near, 0], [near, 0, far], [0, far, 0]]) @ SMALL
    assert all_scores(prepared("usercf", events), events) == pytest.approx(expected, abs=1e-5)
    nearest = all_scores(prepared("usercf", events, neighbours=1), events)
    assert nearest[1] == pytest.approx(near * SMALL[0], abs=1e-5)
    weights = prepared("itemcf", events_of(SMALL.T)).weights.matrix.toarray()[1:, 1:]
    assert weights @ SMALL == pytest.approx(expected, abs=1e-5)
    assert all_scores(prepared("itemcf", events), events)[0] == pytest.approx(
        [1, 1, 1, 0], abs=1e-5
    )


def test_usercf_adds_the_neighbours_deviation_to_the_users_mean():
    events = events_of(np.array([[4, 2, 0], [5, 1, 6]])).centred(0.0)
    similarity = 4 / math.sqrt(2 * 14)
    expected = 3 + 2 * similarity / (similarity + 0.1)
    assert all_scores(prepared("usercf", events), events)[0, 2] == pytest.approx(expected, abs=1e-4)


def test_ease_is_a_ridge_regression_on_the_other_items():
    events, others = events_of(SMALL), SMALL[:, 1:]
    weights = np.linalg.solve(others.T @ others + 2 * np.eye(3), others.T @ SMALL[:, 0])
    scores = all_scores(prepared("ease", events, l2=2), events)
    assert scores[:, 0] == pytest.approx(others @ weights, abs=1e-5)
    assert prepared("ease", events, max_items=2).weights.shape == (2, 2)


def test_popularity_counts():
    assert all_scores(prepared("popularity", events_of(SMALL)), events_of(SMALL))[0].tolist() == [
        2,
        2,
        2,
        1,
    ]


def test_negatives_are_drawn_evenly_from_the_unseen():
    drawn = events_of(SMALL).unseen(np.array([1, 2, 3]), 2000, RNG(0))
    shares = np.array([np.bincount(row, minlength=5)[1:] / 2000 for row in drawn])
    assert shares == pytest.approx((1 - SMALL) / (1 - SMALL).sum(1, keepdims=True), abs=0.04)
    assert not shares[SMALL > 0].any()


def test_mf_recovers_the_hidden_cells_of_a_low_rank_matrix():
    torch.manual_seed(0)
    matrix = 20 + RNG(0).normal(size=(30, 2)) @ RNG(1).normal(size=(2, 30))
    events = events_of(matrix * (RNG(2).random((30, 30)) < 0.7)).centred(20.0)
    model = zoo.build("mf", events.inputs(False), embedding_size=2)
    train(model, events, Training(epochs=300, batch_size=1000, learning_rate=0.05), RNG(0))
    assert all_scores(model, events) == pytest.approx(matrix - 20, abs=0.05)


def test_a_user_bias_cancels_under_the_bpr_loss():
    model = prepared("mf", data("tastes"))
    model.loss(first_batch(model, data("tastes")), Training(loss="bpr")).backward()
    assert model.user_bias.weight.grad.abs().max() < 1e-8 < model.item_bias.weight.grad.abs().max()


def test_gmf_with_even_weights_is_a_dot_product():
    model = prepared("gmf", events_of(SMALL))
    torch.nn.init.ones_(model.output.weight)
    expected = model.users.weight[1:] @ model.items.weight[1:].T + model.output.bias
    close(model(everything(model, events_of(SMALL))), expected)


def test_ncf_is_an_mlp_on_the_joined_vectors():
    model = prepared("ncf", events_of(SMALL))
    tower, joined = model.tower, torch.cat([model.users.weight[1], model.items.weight[2]])
    first = torch.cat([tower.reader.weight, tower.item.weight], 1) @ joined + tower.reader.bias
    close(model(everything(model, events_of(SMALL)))[0, 1], tower.rest(first)[0])


def test_pretrained_neumf_starts_as_the_mean_of_two_separate_models():
    events = data("tastes")
    fresh, model = (prepared("neumf", events, pretrain_epochs=epochs) for epochs in (0, 1))
    parts = [all_scores(part, events) for part in (model.gmf, model.ncf)]
    assert all_scores(model, events) == pytest.approx(sum(parts) / 2, abs=1e-5)
    assert not np.allclose(parts[1], all_scores(fresh.ncf, events))
    assert not torch.equal(model.gmf.users.weight, model.ncf.users.weight)


def test_an_unknown_user_stands_among_those_who_took_the_same_items():
    events = events_of(SMALL)
    model = prepared("bpr", events)
    model.refresh(events)
    stranger = model.tensors({"user": [0], "history": [[0, 1, 4]]})
    users = model.users.weight
    close(model.encode(stranger)[0], (users[[1, 2]].mean(0) + users[3]) / 2)


def test_cccfnet_is_mf_plus_content_and_shares_only_users_between_domains():
    events = zoo.read_data(zoo_data.tastes(), auxiliary=zoo_data.tastes(seed=1))
    model = prepared("cccfnet", events)
    batch = first_batch(model, events)
    assert "is_auxiliary" in batch
    assert {name.partition(".")[0] for name in moved_by(model, batch)} == {"users", "auxiliary"}
    torch.nn.init.zeros_(model.target.content.weight)
    expected = model.users.weight[1:, :8] @ model.target.factors.weight[1:].T
    close(model(everything(model, events)), expected + model.target.bias.weight[1:, 0])


def test_a_second_domain_tells_cccfnet_about_users_with_one_item():
    table = zoo_data.tastes(users=240, items=240, length=3)[["user_id", "item_id", "time"]]
    other = zoo_data.tastes(users=240, seed=1)[["user_id", "item_id", "time"]]
    models = {"cccfnet": quick("cccfnet", "next"), "mf": quick("mf", "next"), "popularity": {}}
    earlier = other.assign(time=other["time"] - pd.Timedelta(days=30))
    scores = zoo.compare(models, zoo.read_data(table, auxiliary=earlier))["auc"]
    print(scores)
    assert scores["cccfnet"] > max(scores["mf"], scores["popularity"]) + 0.1
    later = other.assign(time=other["time"] + pd.Timedelta(days=30))
    assert (
        zoo.evaluate("cccfnet", zoo.read_data(table, auxiliary=later), **models["cccfnet"])["auc"]
        < 0.6
    )


def test_cmn_reads_the_other_users_of_an_item_in_any_order():
    events = events_of(SMALL)
    model = prepared("cmn", events, pretrain_epochs=0)
    batch, before = everything(model, events), all_scores(model, events)
    memory = model.read(torch.randn(3, 4, 8), batch)
    close(memory[0, 0], model.external.weight[2])  # user 1 shares item 1 with user 2 alone
    assert not memory[2, 3].any()  # and nobody but user 3 took item 4
    model.neighbours = model.neighbours.flip(1)
    assert all_scores(model, events) == pytest.approx(before, abs=1e-5)


def test_rules_reach_the_example_network_only_through_agreement():
    events, gaps, gradients = data("tastes"), [], []
    for rules in ({}, {"topic0": ["topic1", "topic2"]}):
        model = prepared("rule-mlp", events, rules=rules, agreement=0)
        moved_by(model, first_batch(model, events, negatives=4))
        gradients.append([twin.topics.weight.grad for twin in (model.examples, model.rules)])
    assert [torch.equal(*pair) for pair in zip(*gradients, strict=True)] == [True, False]
    for agreement in (0, 20):
        model = prepared("rule-mlp", events, agreement=agreement)
        batch = first_batch(model, events, negatives=4)
        Learner(model, Training(learning_rate=0.03)).learn([batch] * 40)
        first, second = (twin(twin.start(batch), batch) for twin in (model.examples, model.rules))
        gaps.append((first.sigmoid() - second.sigmoid()).square().mean())
    assert gaps[1] < gaps[0] / 2


def test_autorec_fits_observed_ratings_only_and_is_symmetric():
    ratings = SMALL * np.array([5, 3, 1, 2])
    events, flipped = (events_of(matrix).centred(2.5) for matrix in (ratings, ratings.T))
    by_user, by_item = prepared("u-autorec", events), prepared("i-autorec", flipped)
    batch = first_batch(by_user, events, batch_size=1)
    moved_by(by_user, batch)
    assert by_user.decoder.bias.weight.grad.nonzero()[:, 0].tolist() == sorted(
        batch["indices"].tolist()
    )
    by_item.load_state_dict(by_user.state_dict(), strict=False)
    by_item.refresh(flipped)
    assert all_scores(by_item, flipped) == pytest.approx(all_scores(by_user, events).T, abs=1e-5)


@pytest.mark.parametrize("noise", ["masking", "gaussian", "salt-and-pepper"])
def test_cdaes_noise_keeps_the_mean(noise):
    model = prepared("cdae", events_of(SMALL), noise=noise, corruption=0.3)
    noisy, is_hit = model.corrupt(torch.ones(50_000))
    assert (noisy.mean(), is_hit.float().mean()) == pytest.approx((1, 0.3), abs=0.02)
    kinds = {"masking": 1, "salt-and-pepper": 2, "gaussian": 1000}
    assert min(len(noisy[is_hit].unique()), 1000) == kinds[noise]


def test_cdae_tells_twins_apart_by_their_vectors_and_weighs_errors_as_cfn():
    events = events_of(np.array([[5, 1, 0], [5, 1, 0], [0, 2, 4]])).centred(3.0)
    model, plain = prepared("cdae", events, corruption=0), prepared("u-autorec", events)
    assert not np.allclose(*all_scores(model, events)[:2])
    torch.nn.init.zeros_(model.users.weight)
    assert np.allclose(*all_scores(model, events)[:2])
    plain.load_state_dict(model.state_dict(), strict=False)
    batch = first_batch(model, events)
    close(model.loss(batch, Training()), plain.loss(batch, Training()))
    both, hit, clean = (
        prepared("cdae", events, corrupted_weight=alpha, clean_weight=beta).loss(batch, Training())
        for alpha, beta in ((2, 3), (1, 0), (0, 1))
    )
    close(both, 2 * hit + 3 * clean)


def test_mult_vaes_loss_is_multinomial():
    assert divergence(torch.zeros(3, 2), torch.zeros(3, 2)) == 0
    assert divergence(torch.ones(3, 2), torch.zeros(3, 2)) == 1
    model = prepared("mult-vae", events_of(SMALL), kl_weight=0)
    for weight in model.decoder.parameters():
        torch.nn.init.zeros_(weight)
    loss = model.loss(first_batch(model, events_of(SMALL)), Training())
    assert loss.item() == pytest.approx(7 / 3 * math.log(5))  # the four items, and the padding


@pytest.mark.parametrize("name", ["u-autorec", "i-autorec", "cdae", "mult-vae", "bivae"])
def test_autoencoders_also_learn_from_a_sample_of_the_columns(name, monkeypatch):
    monkeypatch.setattr(batching, "MAX_FULL_COLUMNS", 40)
    assert "columns" in first_batch(trained(name).network, data("tastes"))
    settings = quick(name, "next", batch_size=4, epochs=4, learning_rate=0.01)
    assert zoo.evaluate(name, data("tastes"), **settings)["auc"] > 0.8


def test_bivae_trains_one_encoder_at_a_time_and_is_symmetric():
    events, flipped = events_of(SMALL), events_of(SMALL.T)
    model, mirror = prepared("bivae", events), prepared("bivae", flipped)
    for batch, side in zip(
        model.batches(events, Training(), RNG(0)), ("items", "users"), strict=True
    ):
        assert {name.partition(".")[0] for name in moved_by(model, model.tensors(batch))} == {side}
    mirror.users, mirror.items = model.items, model.users
    mirror.refresh(flipped)
    assert all_scores(mirror, flipped) == pytest.approx(all_scores(model, events).T, abs=1e-4)


def test_the_hashtag_cnn_keeps_its_top_word_and_trains_its_scorer():
    posts, kept = data("tagged_texts"), []
    for threshold in (0, 0.4, 0.8):
        model = build("hashtag-cnn", posts.inputs(), threshold=threshold)
        batch = first_batch(model, posts)
        scores, is_kept = model.triggers(model.words(batch["words"]), batch["words"] > 0)
        assert is_kept.gather(1, scores.argmax(1, keepdim=True)).all()
        kept.append(is_kept.int())
    assert (torch.stack(kept).diff(dim=0) >= 0).all()
    assert kept[0].sum() < kept[2].sum()
    assert "scorer.weight" in moved_by(model, batch)


def test_one_image_gets_each_users_own_tags():
    model, image = trained("image-tag-cnn"), zoo_data.tagged_images()["image"][0]
    first, second = (model.recommend(user, 1, image=image)["item_id"][0] for user in (2, 3))
    assert (first[:-1], first[-1], second[-1]) == (second[:-1], "0", "1")
    strangers = [model.recommend(user, image=image) for user in ("new", None)]
    pd.testing.assert_frame_equal(*strangers)


def test_deepconns_head_is_an_fm_over_all_coordinates():
    model = prepared("deepconn", data("tastes"), hidden_size=3)
    x, v = torch.randn(6), model.factors
    pairs = sum(v[i] @ v[j] * x[i] * x[j] for i in range(6) for j in range(i))
    close(model.machine(x[None, :3], x[None, None, 3:])[0], model.linear(x) + pairs)


def test_deepconn_never_reads_the_review_of_the_pair_that_it_predicts():
    events = data("tastes").centred(3.0)
    model = prepared("deepconn", events, reviews=50)
    batch = first_batch(model, events, batch_size=1)
    is_own = np.arange(len(events.user))[:, None] == batch["rows"].item()
    for edited, is_same in ((is_own, True), (~is_own, False)):
        other = prepared(
            "deepconn", replace(events, words=np.where(edited, 1, events.words)), reviews=50
        )
        other.load_state_dict(model.state_dict()) if is_same else None
        assert torch.equal(other.loss(batch, Training()), model.loss(batch, Training())) == is_same
    table, settings = zoo_data.tastes(), quick("deepconn", "ratings", epochs=1)
    edited = table.assign(review=table["review"].mask(table.index >= 720, "was odd"))
    first, second = (
        zoo.evaluate("deepconn", t, metrics="rmse", **settings) for t in (table, edited)
    )
    assert first == second


@pytest.mark.parametrize("name", ["hashtag-cnn", "image-tag-cnn", "deepconn"])
def test_content_models_beat_popularity(name):
    kind = {"hashtag-cnn": "tagged_texts", "image-tag-cnn": "tagged_images"}.get(name, "tastes")
    own, popular = trained(name).scores, zoo.evaluate("popularity", data(kind))
    print(name, own["ndcg@10"], popular["ndcg@10"])
    assert own["ndcg@10"] > popular["ndcg@10"] + 0.2
