"""The click model of `recgym.simulators.choice` in torch, on a log's slates."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from recgym.features.company import NUM_INPUTS, History
from recgym.simulators.appeal import AppealNetwork, distinct_stories
from recgym.simulators.choice import MAX_UTILITY
from recgym.simulators.evidence import Terms
from recgym.simulators.parameters import (
    MAX_SLATE_SIZE,
    Parameters,
)
from recgym.simulators.traits import NUM_AFFINITIES

SHAPE = ("extra_clicks", "crowding")
HIDDEN_UNITS = 64
# Gaussian priors, as precisions. They matter little on a real log, and keep a thin one sane.
_NETWORK_PRIOR = 10.0
_TERM_PRIOR = 0.25


def log_likelihood(
    utility: Tensor, request: Tensor, clicked: Tensor, shape: Tensor, given_click: bool
) -> Tensor:
    """Of each request's clicks. `utility` (rows,) includes the position's log attention, and
    `shape` is from `shape_of`.

    With weights w, their sum W, and m = extra_clicks, a set S of clicks has the probability
    m^(|S| - 1) * prod_S w * sum_S (1 + m w) / (W * prod (1 + m w)), given that there is a click.
    """
    log_extra, crowding = shape[0], shape[1].exp()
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
    some = some - total(weights).log()
    if given_click:
        return some
    none = -(crowding * total(weights)).log1p() / crowding
    return torch.where(clicks > 0, some + (-none.expm1()).clamp(min=1e-30).log(), none)


def slate_levels(utility: Tensor, request: Tensor) -> Tensor:
    """The log of each request's mean weight."""
    sizes = torch.bincount(request)
    totals = utility.new_zeros(len(sizes)).index_add(0, request, utility.clamp(-20, 20).exp())
    return (totals / sizes).log()


def shape_of(parameters: Parameters) -> list[float]:
    """The logs of the `SHAPE` parameters."""
    return [math.log(max(getattr(parameters, name), 1e-6)) for name in SHAPE]


class ClickModel(nn.Module):
    def __init__(
        self,
        terms: Terms,
        history: History,
        settled: Mapping[str, Any],
        rng: np.random.Generator,
    ) -> None:
        super().__init__()
        choices, given = terms.choices, Parameters.parse(settled, "assume")
        self.given_click = given.click_share is not None
        *stories, story = distinct_stories(terms.ticks, choices.queries.articles)
        inputs, done = np.empty((len(stories[0]), NUM_INPUTS), np.float32), 0
        for chunk in history.describe(*stories):
            inputs[done : done + len(chunk)] = chunk
            done += len(chunk)
        # An input that barely varies here must not be blown up on later days.
        sample = inputs[story[:: 1 + len(story) // 100_000]]
        self.mean, self.spread = (
            sample.mean(axis=0, dtype="f8"),
            np.maximum(sample.std(axis=0), 0.1),
        )
        inputs -= self.mean.astype("f4")
        inputs /= self.spread
        self.inputs, self.story = torch.from_numpy(inputs), torch.from_numpy(story)

        laws, position = given.to_laws()[0], choices.position.clip(max=MAX_SLATE_SIZE)
        self.fatigue = torch.from_numpy(terms.pair @ laws["pair_weights"])
        # Against inferred slates the network learns popularity, whatever the chances of the draw.
        chances = choices.offer_chance
        self.log_offer = torch.zeros(len(story)) if chances is None else torch.tensor(chances).log()
        self.log_attention = torch.from_numpy(
            np.log(laws["position_weights"], dtype="f4")[position]
        )
        self.shape = torch.tensor(shape_of(given))
        self.affinity_scale = terms.affinities.values.std(axis=0) + np.float32(1e-9)
        self.affinities = torch.from_numpy(terms.affinities.values / self.affinity_scale)
        self.depth = torch.from_numpy(terms.depth)
        self.appeal_share = 1 - (given.exposure_exponent or 0)

        def parameter(values: Any) -> nn.Parameter:
            return nn.Parameter(torch.tensor(values, dtype=torch.float32))

        self.hidden_weight = parameter(rng.normal(0, 0.07, (NUM_INPUTS, HIDDEN_UNITS)))
        self.hidden_bias = parameter(np.zeros(HIDDEN_UNITS))
        self.output_weight = parameter(rng.normal(0, 0.07, (HIDDEN_UNITS, 2)) * [1, 0])
        self.affinity = parameter(np.zeros(NUM_AFFINITIES))
        self.base = given.base_utility

    def appeal(self, rows: Tensor) -> Tensor:
        hidden = torch.addmm(self.hidden_bias, self.inputs[self.story[rows]], self.hidden_weight)
        appeal, late_appeal = (hidden.relu_() @ self.output_weight).unbind(1)
        return appeal + late_appeal * self.depth[rows] - self.log_offer[rows]

    def reader_terms(self, rows: Tensor) -> Tensor:
        return self.base + self.fatigue[rows] + self.affinities[rows] @ self.affinity

    def optimiser_groups(self) -> list[dict[str, Any]]:
        network = [self.hidden_weight, self.hidden_bias, self.output_weight]
        return [{"params": network, "lr": 0.008}, {"params": [self.affinity], "lr": 0.05}]

    def log_prior(self) -> Tensor:
        network = self.hidden_weight.square().sum() + self.output_weight.square().sum()
        return -(_NETWORK_PRIOR * network + _TERM_PRIOR * self.affinity.square().sum()) / 2

    @torch.no_grad()
    def constrain(self) -> None:
        self.affinity.clamp_(min=0)

    @torch.no_grad()
    def utilities(self) -> np.ndarray:
        chunks = torch.arange(len(self.story)).split(1 << 16)
        return torch.cat([self.appeal(rows) + self.reader_terms(rows) for rows in chunks]).numpy()

    @torch.no_grad()
    def level(self) -> float:
        """The log of the mean of exp(appeal)."""
        rows = torch.arange(0, len(self.story), 1 + len(self.story) // 100_000)
        return self.appeal(rows).logsumexp(0).item() - math.log(len(rows))

    def network(self) -> AppealNetwork:
        weight = self.hidden_weight.detach().numpy() / self.spread[:, None]
        bias = (self.hidden_bias.detach().numpy() - self.mean @ weight).astype("f4")
        shares = np.array([self.appeal_share, 1], np.float32)
        return AppealNetwork(weight, bias, self.output_weight.detach().numpy() * shares)
