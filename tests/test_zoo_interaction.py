"""What defines each feature-interaction model."""

from itertools import combinations

import numpy as np
import pytest
import torch
import zoo_data
from test_zoo import build

from recgym import zoo
from recgym.zoo import products
from recgym.zoo.layers import Dropout, add
from recgym.zoo.models.deep import ResidualUnit
from recgym.zoo.models.factorisation import all_fields
from recgym.zoo.training import Learner, Training

close = torch.testing.assert_close
HISTORY = {"history": "candidates", "history_topics": "topics"}
MIXED = zoo.Inputs(
    {"context": 3}, {"article": 2}, {"user": 5}, {"candidates": 9, "topics": 4}, HISTORY
)
LIBFM = zoo.Inputs(item_ids={"features": 20}, row_fields=4)
either_form = pytest.mark.parametrize("inputs", [MIXED, LIBFM], ids=["mixed", "libfm"])


def batch_of(inputs):
    torch.manual_seed(1)
    if inputs.row_fields:
        return {"features": torch.randint(20, (6, 1, 4)), "values": torch.randn(6, 1, 4)}
    ids = {"user": (5, (6,)), "candidates": (9, (6, 3)), "topics": (4, (6, 3))}
    batch = {key: torch.randint(1, *ids[key]) for key in ids}
    history = {key: torch.randint(1, 4, (6, 4)) for key in HISTORY}
    history["history"][:3, :2] = 0
    return batch | history | {"context": torch.randn(6, 3), "article": torch.randn(6, 3, 2)}


def fields_of(model, batch):
    return all_fields(model.fields.profile(batch), model.fields.items(batch)).unbind(2)


def first_order(model, batch):
    return model.first_order(model.first_order.start(batch), batch)


def pair_term(model, batch):
    return sum((a * b).sum(-1) for a, b in combinations(fields_of(model, batch), 2))


def zero(module):
    for weight in module.parameters():
        torch.nn.init.zeros_(weight)


@either_form
def test_fm_equals_its_double_loop_and_without_factors_is_lr(inputs):
    model, linear, batch = build("fm", inputs), build("lr", inputs), batch_of(inputs)
    close(model(batch), first_order(model, batch) + pair_term(model, batch))
    zero(model.fields)
    linear.first_order = model.first_order
    close(model(batch), linear(batch))


def test_libfm_values_scale_their_features():
    model, batch = build("fm", LIBFM), batch_of(LIBFM)
    x, v = batch["values"][:, 0], model.fields.tables["features"].weight[batch["features"][:, 0]]
    pairs = sum(
        (v[:, i] * v[:, j]).sum(-1) * x[:, i] * x[:, j] for i, j in combinations(range(4), 2)
    )
    w = model.first_order.tables["features"].weight[batch["features"][:, 0], 0]
    close(model(batch)[:, 0], model.first_order.bias + (w * x).sum(1) + pairs)


@either_form
def test_ffm_pairs_each_vector_with_the_one_meant_for_its_field(inputs):
    model, batch = build("ffm", inputs), batch_of(inputs)
    v = [field.unflatten(-1, (model.count, -1)) for field in fields_of(model, batch)]
    pairs = sum((v[i][:, :, j] * v[j][:, :, i]).sum(-1) for i, j in combinations(range(len(v)), 2))
    close(model(batch), first_order(model, batch) + pairs)


def test_ffm_with_tied_vectors_is_fm():
    model, machine, batch = build("ffm", LIBFM), build("fm", LIBFM), batch_of(LIBFM)
    model.first_order = machine.first_order
    model.fields.tables["features"].weight.data = machine.fields.tables["features"].weight.tile(4)
    close(model(batch), machine(batch))


@either_form
def test_deepfm_shares_one_table_and_without_its_mlp_is_fm(inputs):
    model, batch = build("deepfm", inputs), batch_of(inputs)
    shallow = first_order(model, batch) + pair_term(model, batch)
    table = next(model.fields.tables.parameters())
    for branch in (shallow, model(batch) - shallow):
        assert torch.autograd.grad(branch.sum(), table, retain_graph=True)[0].abs().max() > 1e-3
    zero(model.deep.rest[-1])
    close(model(batch), shallow)


@either_form
def test_nfm_that_sums_its_pooled_vector_is_fm(inputs):
    model, batch = build("nfm", inputs), batch_of(inputs)
    model.deep = torch.nn.Linear(8, 1, bias=False)
    torch.nn.init.ones_(model.deep.weight)
    close(model(batch), first_order(model, batch) + pair_term(model, batch))


@either_form
def test_afm_with_even_attention_averages_fms_pairs(inputs):
    model, batch = build("afm", inputs), batch_of(inputs)
    weights = model.attend(model.encode(batch), batch)[1]
    close(weights.sum(-1), torch.ones(weights.shape[:2]))
    zero(model.attention[-1])
    torch.nn.init.ones_(model.output.weight)
    close(model(batch), first_order(model, batch) + pair_term(model, batch) / weights.shape[-1])


def test_afm_gives_no_attention_to_absent_features():
    model, batch = build("afm", LIBFM), batch_of(LIBFM)
    batch["values"][..., 3] = 0
    assert (model.attend(model.encode(batch), batch)[1] > 0).sum(-1).unique().tolist() == [3]


def test_a_residual_unit_with_no_outer_weights_is_the_identity():
    unit, values = ResidualUnit(5, 7, 0.0), torch.rand(3, 5)
    assert not torch.allclose(unit(values), values)
    zero(unit.outer)
    close(unit(values), values)


@either_form
def test_fnn_starts_from_the_fm_and_leaves_it_alone(inputs):
    model, machine, batch = build("fnn", inputs), build("fm", inputs), batch_of(inputs)
    model.start_from(machine)
    expected = torch.cat(
        [part.items(batch).stacked() for part in (machine.first_order, machine.fields)], -1
    )
    close(model.fields.items(batch).stacked(), expected)
    before = machine(batch)
    Learner(model, Training()).learn([batch | {"labels": torch.ones_like(before)}])
    assert not torch.allclose(model.fields.items(batch).stacked(), expected)
    assert torch.equal(machine(batch), before)


@either_form
def test_product_layers_equal_their_double_sums(inputs):
    batch = batch_of(inputs)
    inner, outer = build("ipnn", inputs), build("opnn", inputs)
    cells = inner.products(inner.fields.profile(batch), inner.fields.items(batch)).flatten(-2)
    expected = [(a * b).sum(-1) for a, b in combinations(fields_of(inner, batch), 2)]
    close(cells[..., inner.pairs], torch.stack(expected, -1))
    fields = fields_of(outer, batch)
    expected = sum(a[..., None] * b[..., None, :] for a in fields for b in fields)
    close(outer.products(outer.fields.profile(batch), outer.fields.items(batch)), expected)


@pytest.mark.parametrize(("cross_rows", "is_learned"), [(1024, True), (0, False)])
def test_the_wide_part_learns_xor_only_with_its_crosses(cross_rows, is_learned):
    model = zoo.build(
        "wide-deep", zoo.Inputs(item_ids={"x": 4}, row_fields=2), cross_rows=cross_rows
    )
    zero(model.deep)
    model.deep.requires_grad_(False)
    batch = {"x": torch.tensor([[[0, 2]], [[0, 3]], [[1, 2]], [[1, 3]]])}
    labels = torch.tensor([[0], [1], [1], [0]])
    Learner(model, Training(learning_rate=0.1)).learn([batch | {"labels": labels}] * 60)
    assert ((model(batch).sigmoid() - labels).abs().max() < 0.1) == is_learned


def test_dcn_equals_its_cross_layers():
    model = build("dcn", LIBFM, cross_layers=3)
    first = layer = torch.randn(6, 1, 32)
    for weights, bias in zip(model.cross_weights, model.cross_biases, strict=True):
        layer = first * (layer @ weights)[..., None] + bias + layer
    close(model.cross(first), layer @ model.output[0], atol=1e-4, rtol=1e-4)
    assert model.cross_weights.numel() + model.cross_biases.numel() == 2 * 32 * 3


def test_din_sums_attention_over_the_history():
    model, batch = build("din", MIXED), batch_of(MIXED)
    candidates, (history, _) = add(model.fields.item_ids(batch)), model.fields.history(batch)
    past, candidate = history[:, None], candidates[:, :, None]
    hidden = model.attend_past(past) + model.attend_candidate(candidate)
    weights = model.attention(hidden + model.attend_product(past * candidate))
    interest = model.interest(model.encode(batch), candidates)
    close(interest, (weights * past).sum(2))
    twice = {key: batch[key].repeat(1, 2) for key in HISTORY}
    close(model.interest(model.encode(batch | twice), candidates), 2 * interest)


def test_diens_attention_scales_the_update_of_a_plain_gru():
    model, cell = build("dien", MIXED), torch.nn.GRUCell(8, 8)
    sign = torch.tensor([1, -1, 1]).repeat_interleave(8)  # torch's gate keeps, and ours updates
    for suffix, layer in (("ih", model.from_input), ("hh", model.from_state)):
        getattr(cell, f"weight_{suffix}").data = layer.weight * sign[:, None]
        getattr(cell, f"bias_{suffix}").data = layer.bias * sign
    item, state = torch.randn(2, 5, 8)
    arguments = state.T[..., None], model.from_input(item).T[..., None]
    close(model.evolve(*arguments, torch.zeros(5, 1))[..., 0].T, state)
    close(model.evolve(*arguments, torch.ones(5, 1))[..., 0].T, cell(item, state))


def test_diens_auxiliary_loss_pairs_each_state_with_the_next_item():
    model, batch = build("dien", MIXED), batch_of(MIXED)
    history, is_real, states, _ = reader = model.encode(batch)
    terms = [
        torch.nn.functional.softplus(-states[row, step] @ history[row, step + 1])
        + torch.nn.functional.softplus(states[row, step] @ history[row - 1, step + 1])
        for row, step in np.ndindex(6, 3)
        if is_real[row, step + 1] and is_real[row - 1, step + 1]
    ]
    close(model.auxiliary_loss(reader), torch.stack(terms).mean())
    batch["labels"] = torch.ones(6, 3)
    own = model.loss_of(model(batch), batch, Training())
    close(model.loss(batch, Training()), own + 0.1 * model.auxiliary_loss(reader))


@pytest.mark.parametrize("name", list(zoo.MODELS)[2:14])
def test_all_but_lr_learn_xor_from_libfm_lines(name, tmp_path):
    (tmp_path / "xor.libfm").write_text(zoo_data.xor_lines())
    settings = {"batch_size": 64, "learning_rate": 0.02, "epochs": 8, "patience": 8}
    auc = zoo.evaluate(name, tmp_path / "xor.libfm", **settings)["auc"]
    assert auc < 0.75 if name == "lr" else auc > 0.99


@pytest.mark.parametrize("shape", [(8, 64, 300, 200), (8, 64, 200, 300)])
def test_large_products_match_torchs_own(shape):
    given = torch.randn(shape[:3]), torch.randn(shape[3], shape[2]), torch.randn(shape[3])
    given = [part.requires_grad_() for part in given]
    ours, theirs = (
        (output := multiply(*given), *torch.autograd.grad(output.sin().sum(), given))
        for multiply in (products.linear, torch.nn.functional.linear)
    )
    close(ours, theirs, atol=0.01, rtol=1e-3)


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    kept = Dropout(0.3)(torch.ones(100_001))
    assert (kept == 0).float().mean() == pytest.approx(0.3, abs=0.01)
    assert kept.mean() == pytest.approx(1, abs=0.01)
