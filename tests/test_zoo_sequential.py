"""What defines each sequential model."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
import zoo_data
from test_zoo import build, data, quick

from recgym import zoo
from recgym.zoo import losses
from recgym.zoo.models.transe import embed_graph
from recgym.zoo.training import Training

close = torch.testing.assert_close
INPUTS = zoo.Inputs(
    reader_ids={"user": 4}, item_ids={"candidates": 50}, history={"history": "candidates"}
)
SEQUENTIAL = [n for n, entry in zoo.MODELS.items() if entry.family == "sequential" and n != "rrn"]
RNG = np.random.default_rng


def request(history, **more):
    batch = {"user": [1], "history": [history], "candidates": [list(range(50))]}
    return {key: torch.tensor(values) for key, values in (batch | more).items()}


def states(model, batch):
    return model.states(model.steps(batch)[0], batch)[0]


def are_alike(model, first, second, **more):
    return torch.allclose(model(request(first, **more)), model(request(second, **more)), atol=1e-6)


@pytest.mark.parametrize("name", SEQUENTIAL)
def test_a_later_item_changes_no_earlier_state(name):
    model = build(name, INPUTS)
    first, second = (states(model, request([3, 8, 5, last, 2])) for last in (7, 9))
    close(first[:3], second[:3])
    assert not torch.allclose(first[3], second[3])


@pytest.mark.parametrize("name", SEQUENTIAL)
def test_training_scores_each_item_as_a_request_just_before_it_would(name):
    """So no target is in its own input, and padding adds nothing to the loss."""
    model, items = build(name, INPUTS), [3, 8, 5, 7]
    window = request([*items, 0, 0]) | {"is_seen": torch.zeros(1, 6, 50, dtype=torch.bool)}
    scores = torch.cat([model(request(items[:stop])) for stop in (1, 2, 3)])
    expected = losses.bpr(scores[[0, 1, 2], items[1:]], scores)
    close(model.loss(window, Training(loss="bpr")), expected)


def test_fpmc_is_a_factorisation_plus_a_chain_from_the_last_basket_only():
    model, baskets = build("fpmc", INPUTS), {"history_baskets": [[1, 2, 2]]}
    for_user, for_chain = model.targets.tables["candidates"].weight.chunk(2, 1)
    tables = model.fields.tables
    expected = for_user @ tables["user"].weight[1] + for_chain @ tables["candidates"].weight[
        [8, 5]
    ].mean(0)
    close(model(request([3, 8, 5], **baskets))[0], expected + model.bias.weight[:, 0])


def test_fossil_without_recency_ignores_the_order():
    model = build("fossil", INPUTS)
    assert not are_alike(model, [3, 8, 5], [5, 3, 8])
    for weight in (model.recency, *model.own_recency.parameters()):
        torch.nn.init.zeros_(weight)
    assert are_alike(model, [3, 8, 5], [5, 3, 8])


def test_hrm_pools_the_basket_and_then_the_user():
    batch = request([0, 3, 8, 5], history_baskets=[[2, 1, 2, 2]])
    for pooling, pool in (("mean", torch.mean), ("max", torch.amax)):
        model = build("hrm", INPUTS, basket_pooling=pooling, user_pooling=pooling)
        basket = pool(model.fields.tables["candidates"].weight[[8, 5]], 0)
        expected = pool(torch.stack([basket, model.fields.tables["user"].weight[1]]), 0)
        close(model.encode(batch)[0][0], expected)


def test_dream_minds_the_order_of_baskets_and_not_the_order_in_them():
    model, baskets = build("dream", INPUTS), {"history_baskets": [[1, 1, 2, 2]]}
    assert are_alike(model, [3, 8, 5, 7], [8, 3, 7, 5], **baskets)
    assert not are_alike(model, [3, 8, 5, 7], [5, 7, 3, 8], **baskets)


@pytest.mark.parametrize("name", ["fpmc", "hrm", "dream"])
def test_a_basket_is_predicted_from_the_one_before(name):
    model, seen = build(name, INPUTS), {"is_seen": torch.zeros(1, 4, 50, dtype=torch.bool)}
    scores = model(request([3, 8], history_baskets=[[1, 1]]))
    window = request([3, 8, 5, 7], history_baskets=[[1, 1, 2, 2]]) | seen
    close(model.loss(window, Training(loss="bpr")), losses.bpr(scores[0, [5, 7]], scores))


def test_session_parallel_batches_hold_each_pair_once_and_carry_each_state():
    events = zoo.read_data(zoo_data.chains(users=9).sample(frac=0.8, random_state=0))
    model, plan = build("gru4rec", events.inputs(True), batching="sessions"), Training(batch_size=4)
    found = []
    for batch in model.batches(events, plan, RNG(0)):
        carried = model.advance(model.tensors(batch))
        for user, (item, following), state in zip(
            batch["user"], batch["history"], carried, strict=True
        ):
            (row,) = np.flatnonzero((events.user == user) & (events.item == item))
            assert events.item[row + 1] == following
            alone = events.before(np.array([row + 1]), np.array([user]), 50, ())
            close(state, model.encode(model.tensors(alone))[0])
            found.append(row + 1)
    assert sorted(found) == np.flatnonzero(events.places > 0).tolist()


@pytest.mark.parametrize("loss", ["top1", "bpr", "bpr-max", "softmax"])
def test_gru4rec_learns_from_parallel_sessions_under_each_loss(loss):
    settings = quick("gru4rec", "next", epochs=5, batch_size=32, negatives=8, loss=loss)
    assert zoo.evaluate("gru4rec", data("chains"), batching="sessions", **settings)["auc"] > 0.9


def test_hand_worked_ranking_losses():
    positive, negatives = torch.tensor([1.0]), torch.tensor([[1.0, 0.0]])
    sigmoid = 1 / (1 + math.exp(-1))
    assert losses.bpr(positive, negatives[:, :1]) == pytest.approx(math.log(2))
    assert losses.top1(positive, negatives) == pytest.approx(
        (0.5 + sigmoid + 1 - sigmoid + 0.5) / 2
    )
    assert losses.softmax(positive, negatives) == pytest.approx(math.log(2 + math.exp(-1)))
    close(losses.bpr_max(positive, negatives[:, 1:], 0), losses.bpr(positive, negatives[:, 1:]))


def test_windows_make_every_item_but_the_first_a_target_once():
    events, targets = data("chains"), []
    model, plan = (
        build("sasrec", events.inputs(True)),
        Training(history=3, batch_size=50, negatives=9),
    )
    for batch in model.batches(events, plan, RNG(0)):
        assert batch["history"].shape[1] <= 4
        for user, window, is_seen in zip(
            batch["user"], batch["history"], batch["is_seen"], strict=True
        ):
            own = events.item[events.user == user].tolist()
            for item, marks in zip(window[window > 0][1:], is_seen[1:], strict=False):
                assert np.array_equal(
                    marks, np.isin(batch["candidates"][0], own[: own.index(item) + 1])
                )
                targets.append((user, item))
    assert sorted(targets) == sorted(
        zip(events.user[events.places > 0], events.item[events.places > 0], strict=True)
    )


def test_the_softmax_corrects_for_uneven_negatives():
    """A model that scores items by the odds of their being drawn then sees them all as equal."""
    events = data("fashions")
    model, plan = build("gru4rec", events.inputs(True)), Training(loss="softmax", negatives=7)
    batch = model.tensors(next(model.batches(events, plan, RNG(0))))
    assert batch["log_odds"].std() > 0.1
    torch.nn.init.zeros_(model.fields.tables["candidates"].weight)
    model.bias.weight.data = batch["log_odds"][:, None]
    loss = model.loss(batch | {"is_seen": torch.zeros_like(batch["is_seen"])}, plan)
    assert loss.item() == pytest.approx(math.log(8))


def test_the_contextual_rnn_reads_event_types_and_without_them_is_a_gru():
    model, gru = build("context-rnn", INPUTS), torch.nn.GRU(8, 8, batch_first=True)
    liked, disliked = (request([3, 8], history_ratings=[[rating] * 2]) for rating in (5.0, 1.0))
    assert not torch.allclose(model(liked), model(disliked))
    soon, late = (model(liked | {"times": [[0.0]], "gaps": [[gap]]}) for gap in (1.0, 9000.0))
    assert not torch.allclose(soon, late)
    for weight in (model.on_input.weight, model.on_gates.weight, gru.bias_hh_l0):
        torch.nn.init.zeros_(weight)
    gru.weight_ih_l0, gru.bias_ih_l0 = model.from_input.weight, model.from_input.bias
    gru.weight_hh_l0 = model.from_state.weight
    close(states(model, liked), gru(model.steps(liked)[0])[0][0])


def test_casers_filters_see_only_their_window_and_rcnn_sees_further():
    model = build("caser", INPUTS, window=3, horizontal_filters=4, vertical_filters=2)
    steps, filters = torch.randn(1, 5, 8), model.filters
    window = steps[0, -3:]
    pooled = [
        torch.stack([layer(window[top : top + height].flatten()) for top in range(4 - height)])
        for height, layer in enumerate(filters.horizontal, 1)
    ]
    expected = [(filters.vertical @ window).flatten(), *(part.relu().amax(0) for part in pooled)]
    close(filters(steps)[0, -1], torch.cat(expected))
    assert filters.width == 2 * 8 + 4 * 3
    assert are_alike(model, [1, 3, 8, 5], [2, 3, 8, 5])
    assert not are_alike(build("rcnn", INPUTS, window=3), [1, 3, 8, 5], [2, 3, 8, 5])


def test_nextitnets_receptive_field():
    model = build("nextitnet", INPUTS, dilations=(1, 4), embedding_size=32)  # 1, 2, 4 and 8
    steps = torch.randn(1, 40, 32, requires_grad=True)
    model.states(steps, {})[0, -1].sum().backward()
    assert steps.grad[0].abs().sum(1).nonzero().min() == 40 - 31


def test_sasrec_shares_its_table_and_minds_positions():
    model = build("sasrec", INPUTS)
    close(model.item_vectors(request([1]))[0], model.fields.tables["candidates"].weight)
    assert not are_alike(model, [3, 8, 5], [8, 3, 5])


def test_ksrs_first_write_fills_half_of_each_slot():
    model = build("ksr", replace(INPUTS, sizes={"relations": 3}))
    value = model.entities.tables["candidates"].weight[7] + model.relations.weight
    close(model.memories(request([7, 2]))[0, 0], value / 2)
    close(model.read_weights(torch.randn(2, 4, 8)).sum(-1), torch.ones(2, 4))


def test_transe_puts_each_head_nearest_to_its_own_tail():
    torch.manual_seed(0)
    triples = np.array([(item, 0, 30 + item % 3) for item in range(30)])
    entities, relations = embed_graph(triples, 8, 100, RNG(0), torch.device("cpu"))
    assert (
        torch.cdist(entities[:30] + relations[0], entities[30:]).argmin(1).tolist()
        == [0, 1, 2] * 10
    )


def test_ksr_finds_rare_items_through_its_graph():
    """Few items are taken twice, so only the graph can tell what goes with what."""
    table = zoo_data.tastes(users=240, items=1200, length=5).drop(columns=["topic", "review"])
    items = table["item_id"].unique()
    triples = pd.DataFrame(
        {"head": items, "relation": "about", "tail": [f"t{i % 6}" for i in items]}
    )
    events = zoo.read_data(table, triples=triples)
    models = {
        "ksr": quick("ksr", "next", table_l2=1e-3) | {"pretrain_epochs": 30},
        "popularity": {},
    }
    scores = zoo.compare(models | {"gru4rec": quick("gru4rec", "next")}, events)["auc"]
    print(scores)
    assert scores["ksr"] > max(0.75, scores["gru4rec"] + 0.1, scores["popularity"])


def rrn_on(events):
    model = build("rrn", events.inputs(True), periods=4)
    model.prepare(events, Training(), RNG(0))
    model.refresh(events)
    return model


def test_rrn_predicts_a_period_from_earlier_ones_only():
    events = data("tastes").centred(3.0)
    model = rrn_on(events)
    period = np.searchsorted(model.edges.numpy(), events.time, "right")
    changed = rrn_on(replace(events, rating=events.rating + (period == 2)))
    batch = {
        "user": events.user,
        "times": events.time[:, None],
        **events.candidates(events.item[:, None]),
    }
    differs = (model.infer(batch) != changed.infer(batch))[:, 0]
    assert set(period[differs]) == {3}


def test_rrn_trains_one_side_at_a_time():
    model, phases = rrn_on(data("tastes")), []
    for batch in model.batches(data("tastes"), Training(batch_size=1000), RNG(0)):
        model.zero_grad()
        model.loss(model.tensors(batch), Training()).backward()
        phases.append(
            [side.lstm.weight_hh_l0.grad is not None for side in (model.users, model.items)]
        )
    assert phases == [[True, False]] * 2 + [[False, True]] * 2


def test_rrn_follows_fashions():
    scores = zoo.compare(
        {"rrn": quick("rrn", "next", batch_size=512), "popularity": {}}, data("fashions")
    )["auc"]
    assert scores["rrn"] > max(0.8, scores["popularity"] + 0.2)
