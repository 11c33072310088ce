"""The click model of `recgym.simulators.choice` in torch, on a log's slates."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from recgym.features.columns import COLUMNS
from recgym.features.company import NUM_INPUTS, History
from recgym.simulators.appeal import AppealNetwork, distinct_stories
from recgym.simulators.choice import MAX_UTILITY
from recgym.simulators.evidence import Terms
from recgym.simulators.fitting.checks import MIN_CLICKS
from recgym.simulators.parameters import (
    FATIGUE_TERMS,
    MAX_SLATE_SIZE,
    REFERENCE_SLATE_SIZE,
    Parameters,
)
from recgym.simulators.traits import NUM_AFFINITIES

HIDDEN_UNITS = 64
# Gaussian priors, as precisions. They matter little on a real log, and keep a thin one sane.
_NETWORK_PRIOR = 10.0
_TERM_PRIOR = 0.25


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


class ClickModel(nn.Module):
    def __init__(
        self,
        terms: Terms,
        history: History,
        settled: Mapping[str, Any],
        rng: np.random.Generator,
    ) -> None:
        """Parameters in `settled` keep their values, so that the rest are fitted around them."""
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

        pair = terms.pair[:, [COLUMNS["pair"].index(name) for name in FATIGUE_TERMS]]
        self.affinity_scale = terms.affinities.values.std(axis=0) + np.float32(1e-9)
        linear = np.hstack([pair, terms.affinities.values / self.affinity_scale])
        log_position = np.log(np.clip(choices.position, 1, MAX_SLATE_SIZE), dtype="f4")
        self.linear, self.depth, self.log_position, self.has_position = map(
            torch.from_numpy, (linear, terms.depth, log_position, choices.position > 0)
        )
        # Against inferred slates the network learns popularity, whatever the chances of the draw.
        chances = choices.offer_chance
        self.log_offer = torch.zeros(len(story)) if chances is None else torch.tensor(chances).log()
        self.appeal_share = 1 - (given.exposure_exponent or 0)
        at_stake = np.count_nonzero(pair, axis=0) * choices.clicked.mean()  # clicks
        can_tell = dict(zip(FATIGUE_TERMS, at_stake >= MIN_CLICKS, strict=True)) | {
            "position_decay": np.ptp(log_position) > 0,
            "extra_clicks": np.diff(choices.queries.offsets).max() > 1,
            "base_utility": not self.given_click,
        }
        self.free = [name for name in can_tell if can_tell[name] and name not in settled]

        def parameter(values: Any, name: str = "") -> nn.Parameter:
            return nn.Parameter(torch.tensor(values, dtype=torch.float32), name in (*self.free, ""))

        self.hidden_weight = parameter(rng.normal(0, 0.07, (NUM_INPUTS, HIDDEN_UNITS)))
        self.hidden_bias = parameter(np.zeros(HIDDEN_UNITS))
        self.output_weight = parameter(rng.normal(0, 0.07, (HIDDEN_UNITS, 2)) * [1, 0])
        self.fatigue = nn.ParameterList(
            parameter([getattr(given, name)], name) for name in FATIGUE_TERMS
        )
        self.affinity = parameter(np.zeros(NUM_AFFINITIES))
        self.targeting = parameter(0.0)
        self.selection = parameter(0.0)  # how much better the logged rows were than they look
        self.usual_share = torch.from_numpy(_usual_topic_shares(terms))
        self.decay = parameter(given.position_decay, "position_decay")
        self.log_extra = parameter(math.log(max(given.extra_clicks, 1e-6)), "extra_clicks")
        base = (
            math.log(choices.clicked.mean()) if "base_utility" in self.free else given.base_utility
        )
        self.base = parameter(base, "base_utility")

    def appeal(self, rows: Tensor) -> Tensor:
        hidden = torch.addmm(self.hidden_bias, self.inputs[self.story[rows]], self.hidden_weight)
        appeal, late_appeal = (hidden.relu_() @ self.output_weight).unbind(1)
        return appeal + late_appeal * self.depth[rows] - self.log_offer[rows]

    def reader_terms(self, rows: Tensor) -> Tensor:
        return self.base + self.linear[rows] @ torch.cat([*self.fatigue, self.affinity])

    def log_attention(self, rows: Tensor) -> Tensor:
        mean = (torch.arange(1.0, REFERENCE_SLATE_SIZE + 1) ** -self.decay).mean()
        return (-self.decay * self.log_position[rows] - mean.log()) * self.has_position[rows]

    def optimiser_groups(self) -> list[dict[str, Any]]:
        network = [self.hidden_weight, self.hidden_bias, self.output_weight]
        terms = [
            *self.fatigue,
            self.affinity,
            self.decay,
            self.log_extra,
            self.base,
            self.targeting,
            self.selection,
        ]
        return [{"params": network, "lr": 0.008}, {"params": terms, "lr": 0.05}]

    def log_prior(self) -> Tensor:
        network = self.hidden_weight.square().sum() + self.output_weight.square().sum()
        terms = torch.cat([*self.fatigue, self.affinity, self.decay[None], self.log_extra[None]])
        return -(_NETWORK_PRIOR * network + _TERM_PRIOR * terms.square().sum()) / 2

    @torch.no_grad()
    def constrain(self) -> None:
        """Where repeats seem to raise clicks, the old policy repeated what it knew was liked."""
        for weight in self.fatigue:
            if weight.requires_grad:
                weight.clamp_(-20, 0)
        self.affinity.clamp_(min=0)
        self.decay.clamp_(0, 5)

    @torch.no_grad()
    def utilities(self) -> np.ndarray:
        chunks = torch.arange(len(self.story)).split(1 << 16)
        parts = [self.appeal(rows) + self.reader_terms(rows) for rows in chunks]
        return (torch.cat(parts) + self.selection).numpy()

    @torch.no_grad()
    def level(self) -> float:
        """The log of the mean of exp(appeal)."""
        rows = torch.arange(0, len(self.story), 1 + len(self.story) // 100_000)
        return self.appeal(rows).logsumexp(0).item() - math.log(len(rows))

    def learned(self) -> dict[str, float]:
        values = dict(zip(FATIGUE_TERMS, self.fatigue, strict=True))
        values |= {"position_decay": self.decay, "base_utility": self.base}
        values["extra_clicks"] = self.log_extra.exp()
        return {name: values[name].item() for name in self.free}

    def network(self) -> AppealNetwork:
        weight = self.hidden_weight.detach().numpy() / self.spread[:, None]
        bias = (self.hidden_bias.detach().numpy() - self.mean @ weight).astype("f4")
        shares = np.array([self.appeal_share, 1], np.float32)
        return AppealNetwork(weight, bias, self.output_weight.detach().numpy() * shares)


def _usual_topic_shares(terms: Terms) -> np.ndarray:
    """(rows,) the topic's share of all that the reader was shown before, less the mean.

    An old policy that knows a reader shows them more of what they like, which would hide boredom.
    So this has a weight while fitting, and none in the world, where taste takes its place.
    """
    sizes = np.diff(terms.walk.offsets)
    rows = pd.DataFrame({"reader": np.repeat(terms.walk.reader, sizes), "topic": terms.topics})
    rows["slate"] = np.repeat(np.arange(len(sizes)), sizes)

    def earlier(*keys: str) -> pd.Series:
        return rows.groupby([*keys]).cumcount() - rows.groupby([*keys, "slate"]).cumcount()

    shares = (
        earlier("reader", "topic") / (earlier("reader") + REFERENCE_SLATE_SIZE) * (terms.topics > 0)
    )
    return (shares - shares.mean()).to_numpy(np.float32)
