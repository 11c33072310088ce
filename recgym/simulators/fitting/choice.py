"""Fit the click model by maximum likelihood."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from recgym.features.company import History
from recgym.features.events import rows_of
from recgym.simulators.appeal import AppealNetwork
from recgym.simulators.evidence import Terms
from recgym.simulators.fitting.click_model import ClickModel, log_likelihood
from recgym.simulators.fitting.taste import fit_taste
from recgym.simulators.taste import Inference
from recgym.threads import one_torch_thread

EPOCHS = 16
STEPS = (400, 8000)  # the least and the most
BATCH_REQUESTS = 256
_LEVEL_PENALTY = 0.01
_TASTE_ROUNDS = (0.4, 0.7)  # shares of the training after which taste is inferred anew


@dataclass(frozen=True)
class ChoiceFit:
    network: AppealNetwork
    affinity_weights: np.ndarray
    learned: dict[str, Any]
    """The parameters that the log could tell."""
    inference: Inference


def _reweigh(model: ClickModel, importance: Tensor, clicks: Tensor, gradient: Tensor) -> Tensor:
    """The gradient, expected less actual clicks by row, had each row been picked at random.

    Such a row lacks whatever the old policy knew of its picks, but it still competed with them.
    """
    expected = gradient + clicks
    if model.given_click:  # the level is free, so only the total can tell
        lack = (importance @ clicks) / (importance @ expected)
    else:
        lack = (-model.selection.detach()).exp()
    return importance * (lack * expected - clicks)


@one_torch_thread()
def fit_choice(
    terms: Terms,
    history: History,
    importance: np.ndarray | None,
    settled: Mapping[str, Any],
    rng: np.random.Generator,
) -> ChoiceFit:
    """`importance` (rows,) weights each row's say in the fit, to undo the old policy's choice."""
    model, offsets = ClickModel(terms, history, settled, rng), terms.walk.offsets
    sizes, clicked = np.diff(offsets), torch.from_numpy(terms.choices.clicked).float()
    steps = int(np.clip(EPOCHS * len(sizes) // BATCH_REQUESTS, *STEPS))
    groups = model.optimiser_groups()
    optimizer = torch.optim.Adam(groups, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, [part["lr"] for part in groups], steps
    )
    epochs = math.ceil(steps * BATCH_REQUESTS / len(sizes))
    order = np.concatenate([rng.permutation(len(sizes)) for _ in range(epochs)])
    taste = torch.zeros(len(clicked))
    for step, batch in enumerate(order[: steps * BATCH_REQUESTS].reshape(steps, -1)):
        if step in [int(share * steps) for share in _TASTE_ROUNDS]:
            spreads, inference = fit_taste(terms, model.utilities(), model.learned(), settled)
            taste = torch.from_numpy(inference.taste).float()
        rows = torch.from_numpy(rows_of(offsets, batch))
        request = torch.from_numpy(np.repeat(np.arange(len(batch)), sizes[batch]))
        appeal = model.appeal(rows)
        utility = appeal + model.reader_terms(rows) + model.log_attention(rows) + taste[rows]
        utility = utility + model.targeting * model.usual_share[rows]
        if importance is not None:
            weights = torch.from_numpy(importance[rows.numpy()])
            utility.register_hook(partial(_reweigh, model, weights, clicked[rows] / len(batch)))
            utility = utility + (0 if model.given_click else model.selection)
        fit = log_likelihood(utility, request, clicked[rows], model.log_extra, model.given_click)
        loss = -fit.mean() - model.log_prior() / len(sizes)
        if model.given_click:
            # Such a log says nothing of a whole request's level, so keep that from drifting.
            total = appeal.new_zeros(len(batch)).index_add(0, request, appeal.clamp(-20, 20).exp())
            level = (total / torch.from_numpy(sizes[batch])).log()
            loss = loss + _LEVEL_PENALTY * level.square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        model.constrain()

    _, inference = fit_taste(terms, model.utilities(), model.learned(), {**spreads, **settled})
    learned = model.learned() | spreads
    if model.given_click:  # `Evidence.appeal` takes this level out
        learned["base_utility"] = model.base.item() + model.level()
    weights = model.affinity.detach().numpy() / model.affinity_scale
    return ChoiceFit(
        model.network(), weights * terms.affinities.values.any(axis=0), learned, inference
    )
