"""Sequential models that pool items: those of a basket, or the whole history.

A basket is the items that a user took at one moment. In a feed, each click is its own.
"""

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from recgym.zoo.layers import Fields, add
from recgym.zoo.models.sequence import SequenceModel, history_keys
from recgym.zoo.ranking import Batch, Inputs, ModelSettings

Pooling = Literal["mean", "max"]


class BasketModel(SequenceModel):
    """Takes one step per basket, and is trained to predict all the items of the next."""

    extras = ("baskets",)
    pooling: Pooling = "mean"

    def steps(self, batch: Batch) -> tuple[Tensor, Tensor]:
        vectors, places = super().steps(batch)
        if "history_baskets" not in batch:
            return vectors, places
        baskets = batch["history_baskets"].masked_fill(batch["history"] == 0, -1)
        step_of = (baskets != baskets.roll(1, 1)).long()
        step_of[:, 0] = 0
        step_of = step_of.cumsum(1)
        count = int(step_of.max()) + 1
        if self.pooling == "mean":  # a product is several times as quick as a scatter
            members = (step_of[:, None] == places[0, :count, None]).float()
            return members / members.sum(2, keepdim=True).clamp(min=1) @ vectors, step_of
        pooled = torch.zeros_like(vectors).scatter_reduce(
            1, step_of[..., None].expand_as(vectors), vectors, "amax", include_self=False
        )
        return pooled[:, :count], step_of


class LastBasketModel(BasketModel):
    def states(self, steps: Tensor, batch: Batch) -> Tensor:
        return steps

    def encode(self, batch: Batch) -> tuple[Tensor, Tensor | None]:
        """Only as much of the history is read as the longest last basket takes."""
        size = 1
        if (baskets := batch.get("history_baskets")) is not None:
            size = max(1, int(((baskets == baskets[:, -1:]) & (batch["history"] > 0)).sum(1).max()))
        latest = {key: batch[key][:, -size:] for key in history_keys(batch, self.inputs)}
        return super().encode({**batch, **latest})


class FPMC(LastBasketModel):
    """Matrix factorisation plus a factorised Markov chain from the previous basket."""

    reads_user = True

    def __init__(self, inputs: Inputs, settings: ModelSettings) -> None:
        super().__init__(inputs, settings, 2 * settings.embedding_size)
        self.targets = self.item_fields(
            2 * settings.embedding_size
        )  # [for the user; for the chain]

    def query(self, states: Tensor, batch: Batch) -> Tensor:
        return torch.cat([self.user(batch).expand_as(states), states], -1)

    def item_vectors(self, batch: Batch) -> Tensor:
        return add(self.targets.item_ids(batch))


class PoolingSettings(ModelSettings):
    basket_pooling: Pooling = "max"


class HRMSettings(PoolingSettings):
    user_pooling: Pooling = "max"


class HRM(LastBasketModel):
    """Pools the previous basket, and then pools that with the user."""

    Settings = HRMSettings
    reads_user = True

    def __init__(self, inputs: Inputs, settings: HRMSettings) -> None:
        super().__init__(inputs, settings)
        self.pooling = settings.basket_pooling
        self.targets = self.item_fields(settings.embedding_size)

    def query(self, states: Tensor, batch: Batch) -> Tensor:
        if self.settings.user_pooling == "mean":
            return (states + self.user(batch)) / 2
        return states + (self.user(batch) - states).relu()  # their maximum

    def item_vectors(self, batch: Batch) -> Tensor:
        return add(self.targets.item_ids(batch))


class DREAM(BasketModel):
    """A plain RNN over pooled baskets."""

    Settings = PoolingSettings

    def __init__(self, inputs: Inputs, settings: PoolingSettings) -> None:
        super().__init__(inputs, settings)
        self.pooling = settings.basket_pooling
        self.rnn = nn.RNN(settings.embedding_size, settings.embedding_size, batch_first=True)

    def states(self, steps: Tensor, batch: Batch) -> Tensor:
        return self.rnn(steps)[0]


class FossilSettings(ModelSettings):
    order: int = Field(3, ge=1, le=64)
    alpha: float = Field(0.6, ge=0, le=1)


class Fossil(SequenceModel):
    """Similarity to the whole history, plus a Markov chain whose weights are personal."""

    Settings = FossilSettings

    def __init__(self, inputs: Inputs, settings: FossilSettings) -> None:
        super().__init__(inputs, settings)
        self.targets = self.item_fields(settings.embedding_size)
        self.recency = nn.Parameter(torch.ones(settings.order) / settings.order)
        reader = Inputs(reader_dense=inputs.reader_dense, reader_ids=inputs.reader_ids)
        self.own_recency = Fields(reader, settings.order)

    def states(self, steps: Tensor, batch: Batch) -> Tensor:
        return self.state_at(steps, torch.arange(steps.shape[1], device=steps.device)[None], batch)

    def state_at(self, steps: Tensor, at: Tensor, batch: Batch) -> Tensor:
        lags = at[..., None] - torch.arange(steps.shape[1], device=steps.device)
        weights = (lags >= 0) * (at[..., None] + 1) ** -self.settings.alpha
        for lag, weight in enumerate(
            (self.recency + self.user(batch, self.own_recency)).split(1, -1)
        ):
            weights = torch.addcmul(weights, weight, (lags == lag).float())
        return weights @ steps

    def item_vectors(self, batch: Batch) -> Tensor:
        return add(self.targets.item_ids(batch))
