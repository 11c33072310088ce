"""Fit the click model of `recgym.simulators.choice` by maximum likelihood."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from recgym.features.columns import COLUMNS
from recgym.features.events import Events, offsets_of
from recgym.features.replay import rows_of
from recgym.simulators.appeal import NUM_INPUTS, AppealNetwork, appeal_inputs
from recgym.simulators.choice import MAX_UTILITY
from recgym.simulators.parameters import MAX_SLATE_SIZE, REFERENCE_SLATE_SIZE, Parameters
from recgym.threads import one_torch_thread

HIDDEN_UNITS = 32
EPOCHS = 12
MIN_STEPS = 400
BATCH_REQUESTS = 256
# Gaussian priors, as precisions. They matter little on a real log, and keep a thin one sane.
_NETWORK_PRIOR = 20.0
_TERM_PRIOR = 0.25
_LEVEL_PENALTY = 0.01


def log_likelihood(
    utility: Tensor, request: Tensor, clicked: Tensor, log_extra: Tensor, given_click: bool
) -> Tensor:
    """Of each request's clicks. `utility` (rows,) includes the position's log attention.

    With weights w, their sum W, and m = exp(log_extra), a set S of clicks has the probability
    m^(|S| - 1) * prod_S w * sum_S (1 + m w) / ((1 + W) * prod (1 + m w)).
    """
    size = int(request[-1]) + 1

    def total(values: Tensor) -> Tensor:
        return values.new_zeros(size).index_add(0, request, values)

    weights = utility.clamp(-MAX_UTILITY, MAX_UTILITY).exp()
    odds, clicks = log_extra.exp() * weights, total(clicked)
    some = (
        (clicks - 1) * log_extra
        + total(clicked * utility - odds.log1p())
        + total(clicked * (1 + odds)).clamp(min=1).log()
    )
    return torch.where(clicks > 0, some, 0) - (total(weights) + (not given_click)).log()


@one_torch_thread()
def fit_choice(
    events: Events,
    requests: np.ndarray,
    pair: np.ndarray,
    given_click: bool,
    rng: np.random.Generator,
) -> tuple[AppealNetwork, dict[str, Any]]:
    """The appeal network, and those parameters that the log can tell."""
    rows, sizes = rows_of(events.offsets, requests), events.sizes[requests]
    offsets = offsets_of(sizes)
    inputs = np.concatenate(list(appeal_inputs(events, events.ticks[rows], events.article[rows])))
    # An input that barely varies here must not be blown up on later days.
    mean, spread = inputs.mean(axis=0, dtype="f8"), np.maximum(inputs.std(axis=0), 0.1)
    inputs -= mean.astype("f4")
    inputs /= spread
    log_position = np.log(np.clip(events.position[rows], 1, MAX_SLATE_SIZE), dtype="f4")
    has_positions, positions_vary = events.position.any(), np.ptp(log_position) > 0
    columns = [torch.from_numpy(array) for array in (inputs, pair, log_position)]
    columns.append(torch.from_numpy(events.clicked[rows]).float())

    def parameter(values: Any) -> nn.Parameter:
        return nn.Parameter(torch.tensor(values, dtype=torch.float32))

    hidden_weight = parameter(rng.normal(0, 0.1, (NUM_INPUTS, HIDDEN_UNITS)))
    hidden_bias = parameter(np.zeros(HIDDEN_UNITS))
    output_weight = parameter(rng.normal(0, 0.1, HIDDEN_UNITS))
    pair_weights, decay = parameter(np.zeros(pair.shape[1])), parameter(Parameters().position_decay)
    decay.requires_grad_(bool(positions_vary))
    click_rate = events.clicked.mean()
    base, log_extra = parameter(-2.5 if given_click else math.log(click_rate)), parameter(-2.0)
    log_ranks = torch.arange(1.0, REFERENCE_SLATE_SIZE + 1).log()

    batches = math.ceil(len(requests) / BATCH_REQUESTS)
    epochs = max(EPOCHS, math.ceil(MIN_STEPS / batches))
    network, terms = [hidden_weight, hidden_bias, output_weight], [pair_weights, decay, log_extra]
    optimizer = torch.optim.Adam([{"params": network}, {"params": [*terms, base]}])
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, [0.005, 0.05], epochs * batches)
    for _ in range(epochs):
        for batch in np.array_split(rng.permutation(len(requests)), batches):
            index = torch.from_numpy(rows_of(offsets, batch))
            request = torch.from_numpy(np.repeat(np.arange(len(batch)), sizes[batch]))
            features, pairs, log_positions, clicked = (column[index] for column in columns)
            appeal = torch.addmm(hidden_bias, features, hidden_weight).relu() @ output_weight
            utility = appeal + pairs @ pair_weights + (base.detach() if given_click else base)
            if has_positions:
                utility = utility - decay * log_positions - (-decay * log_ranks).exp().mean().log()
            loss = -log_likelihood(utility, request, clicked, log_extra, given_click).mean()
            prior = _NETWORK_PRIOR * (hidden_weight.square().sum() + output_weight.square().sum())
            prior = prior + _TERM_PRIOR * sum(term.square().sum() for term in terms)
            loss = loss + prior / (2 * len(requests))
            if given_click:
                # Such a log says nothing of a whole request's level, so keep that from drifting.
                level = appeal.new_zeros(len(batch)).index_add(0, request, appeal)
                loss = (
                    loss + _LEVEL_PENALTY * (level / torch.from_numpy(sizes[batch])).square().mean()
                )
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            decay.data.clamp_(0, 5)

    weight = hidden_weight.detach().numpy() / spread[:, None]
    bias = (hidden_bias.detach().numpy() - mean @ weight).astype("f4")
    learned = {
        name: value
        for name, value, varies in zip(
            COLUMNS["pair"], pair_weights.tolist(), np.abs(pair).sum(axis=0), strict=True
        )
        if varies
    }
    learned["base_utility"] = base.item()
    if sizes.max() > 1:
        learned["extra_clicks"] = log_extra.exp().item()
    if positions_vary:
        learned["position_decay"] = decay.item()
    return AppealNetwork(weight, bias, output_weight.detach().numpy()), learned
