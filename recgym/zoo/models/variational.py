"""Variational autoencoders."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from recgym.config import Config
from recgym.zoo import sparse
from recgym.zoo.data import batching
from recgym.zoo.layers import Linear, Table, look_up
from recgym.zoo.models.autoencoders import Decoder, RowModel, embed, row_lengths
from recgym.zoo.products import dot, linear
from recgym.zoo.ranking import Arrays, Batch, Inputs
from recgym.zoo.training import Training


def divergence(mean: Tensor, log_variance: Tensor) -> Tensor:
    """KL from the standard normal, averaged over rows."""
    return (log_variance.exp() + mean.square() - 1 - log_variance).sum() / (2 * len(mean))


def sample(mean: Tensor, log_variance: Tensor) -> Tensor:
    return torch.addcmul(mean, torch.randn_like(mean), (log_variance / 2).exp())


class VAESettings(Config):
    hidden_size: int = Field(200, ge=1, le=8192)
    latent_size: int = Field(64, ge=1, le=8192)
    kl_weight: float = Field(0.2, ge=0)


class MultVAESettings(VAESettings):
    dropout: float = Field(0.5, ge=0, lt=1)
    anneal_steps: int = Field(200, ge=1)
    """Over this many batches the weight of the KL term rises from 0 to `kl_weight`."""


class MultVAE(RowModel):
    """A VAE with a multinomial likelihood over the items."""

    Settings = MultVAESettings
    predicts_ratings = False

    def __init__(self, inputs: Inputs, settings: MultVAESettings) -> None:
        super().__init__(inputs, settings)
        items, hidden = inputs.item_ids["candidates"], settings.hidden_size
        self.encoder, self.hidden_bias = Table(items, hidden), nn.Parameter(torch.zeros(hidden))
        self.to_latent = Linear(hidden, 2 * settings.latent_size)
        self.from_latent, self.decoder = (
            Linear(settings.latent_size, hidden),
            Decoder(items, hidden),
        )
        self.steps = 0

    def posterior(self, rows: Batch) -> list[Tensor]:
        """The mean and the log variance."""
        values = row_lengths(rows)[1].float().rsqrt()
        if self.training and (rate := self.settings.dropout):  # dropped entries then cost nothing
            is_kept = torch.rand_like(values) >= rate
            kept, before = is_kept.nonzero()[:, 0], functional.pad(is_kept.cumsum(0), (1, 0))
            rows = {"indices": rows["indices"][kept], "starts": before[rows["starts"]]}
            values = values[kept] / (1 - rate)
        hidden = (embed(self.encoder, rows, values) + self.hidden_bias).tanh()
        return list(self.to_latent(hidden).chunk(2, -1))

    def encode(self, batch: Batch) -> Tensor:
        return self.from_latent(self.posterior(self.rows(batch))[0]).tanh()

    def score(self, reader: Tensor, batch: Batch) -> Tensor:
        return self.decoder(reader, batch["candidates"])

    def loss(self, batch: Batch, training: Training) -> Tensor:
        posterior = self.posterior(batch)
        logits = self.decoder.reconstruct(self.from_latent(sample(*posterior)).tanh(), batch)
        if "log_weights" in batch:
            logits = logits + batch["log_weights"]
        likelihood = logits.log_softmax(1).flatten().index_select(0, batch["cells"]).sum()
        weight = self.settings.kl_weight * min(1, self.steps / self.settings.anneal_steps)
        self.steps += 1
        return weight * divergence(*posterior) - likelihood / len(logits)


class Encoder(nn.Module):
    """One side of BiVAE: from sparse rows to Gaussians over their factors."""

    samples: Tensor

    def __init__(self, rows: int, columns: int, settings: VAESettings) -> None:
        super().__init__()
        hidden, latent = settings.hidden_size, settings.latent_size
        self.first, self.bias = Table(columns, hidden), nn.Parameter(torch.zeros(hidden))
        self.heads = Linear(hidden, 2 * latent)
        self.register_buffer("samples", 0.01 * torch.randn(rows, latent), persistent=False)

    def forward(self, rows: Batch) -> tuple[Tensor, Tensor]:
        """The mean and the log variance. The standard deviation is a sigmoid."""
        hidden = (embed(self.first, rows, rows["values"]) + self.bias).tanh()
        mean, spread = self.heads(hidden).chunk(2, -1)
        return mean, 2 * functional.logsigmoid(spread)


class BiVAE(RowModel):
    """Encoders for users and for items, trained in turn, and no decoder but a dot product."""

    Settings = VAESettings
    predicts_ratings = False
    item_means: Tensor

    def __init__(self, inputs: Inputs, settings: VAESettings) -> None:
        super().__init__(inputs, settings)
        shape = inputs.reader_ids["user"], inputs.item_ids["candidates"]
        self.users, self.items = Encoder(*shape, settings), Encoder(*shape[::-1], settings)
        self.register_buffer("item_means", torch.zeros(0))

    def batches(self, data: Any, training: Training, rng: np.random.Generator) -> Iterator[Arrays]:
        yield from batching.row_batches(data, False, training, rng, by_item=True)
        yield from batching.row_batches(data, False, training, rng)

    def loss(self, batch: Batch, training: Training) -> Tensor:
        """Poisson, with a mean of sigmoid(user . item), against the other side's last samples."""
        own, other = (self.users, self.items) if "user" in batch else (self.items, self.users)
        posterior = own(batch)
        factors = sample(*posterior)
        own.samples[batch["user" if "user" in batch else "item"]] = factors.detach()
        logits = linear(factors, other.samples[batch.get("columns", ...)])
        means = logits.sigmoid()
        expected = (means * batch["log_weights"].exp() if "log_weights" in batch else means).sum()
        observed = functional.logsigmoid(logits.flatten().index_select(0, batch["cells"])).sum()
        return self.settings.kl_weight * divergence(*posterior) + (expected - observed) / len(means)

    def refresh(self, data: Any) -> None:
        self.item_means = self.items(self.tensors(sparse.bags(data.matrix(False).T.tocsr())))[0]

    def encode(self, batch: Batch) -> Tensor:
        return self.users(self.rows(batch))[0]

    def score(self, reader: Tensor, batch: Batch) -> Tensor:
        return dot(reader, look_up(self.item_means, batch["candidates"].long()))
