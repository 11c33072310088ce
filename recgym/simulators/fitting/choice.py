"""Fit the forecast of an article's appeal by maximum likelihood."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from recgym.features.company import History
from recgym.features.events import rows_of
from recgym.simulators.appeal import AppealNetwork
from recgym.simulators.evidence import Terms
from recgym.simulators.fitting.click_model import ClickModel, log_likelihood, slate_levels
from recgym.simulators.fitting.taste import fit_drift
from recgym.threads import one_torch_thread

EPOCHS = 16
STEPS = (400, 2500)  # the least and the most
BATCH_REQUESTS = 256
_LEVEL_PENALTY = 0.01
_TASTE_ROUNDS = (0.4, 0.7)  # shares of the training after which taste is inferred anew


@dataclass(frozen=True)
class ChoiceFit:
    network: AppealNetwork
    affinity_weights: np.ndarray
    learned: dict[str, Any]
    """`base_utility`, and `taste_turnover` if the log could tell."""


@one_torch_thread()
def fit_choice(
    terms: Terms,
    history: History,
    settled: Mapping[str, Any],
    rng: np.random.Generator,
) -> ChoiceFit:
    """`settled` holds the click model's parameters."""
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
            drift, inference = fit_drift(terms, model.utilities(), settled)
            taste = torch.from_numpy(inference.taste).float()
        rows = torch.from_numpy(rows_of(offsets, batch))
        request = torch.from_numpy(np.repeat(np.arange(len(batch)), sizes[batch]))
        appeal = model.appeal(rows)
        utility = appeal + model.reader_terms(rows) + model.log_attention[rows] + taste[rows]
        fit = log_likelihood(utility, request, clicked[rows], model.shape, model.given_click)
        loss = -fit.mean() - model.log_prior() / len(sizes)
        if model.given_click:
            # Such a log says nothing of a whole request's level, so keep that from drifting.
            loss = loss + _LEVEL_PENALTY * slate_levels(appeal, request).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        model.constrain()

    learned = drift | {"base_utility": model.base}
    if model.given_click:  # `Evidence.appeal` takes this level out
        learned["base_utility"] += model.level()
    weights = model.affinity.detach().numpy() / model.affinity_scale
    return ChoiceFit(model.network(), weights * terms.affinities.values.any(axis=0), learned)
