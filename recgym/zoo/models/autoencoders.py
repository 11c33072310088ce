"""Autoencoders of a user's row, or an item's column, of the sparse matrix."""

from collections.abc import Iterator
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from recgym.config import Config
from recgym.zoo import sparse
from recgym.zoo.data import batching
from recgym.zoo.layers import Table, look_up
from recgym.zoo.models.factors import FactorModel, Users
from recgym.zoo.products import dot, linear
from recgym.zoo.ranking import Arrays, Batch, Inputs
from recgym.zoo.training import Training


class Decoder(nn.Module):
    """A linear layer, of which only the wanted outputs are computed."""

    def __init__(self, outputs: int, size: int) -> None:
        super().__init__()
        self.weights, self.bias = Table(outputs, size), Table(outputs, 1, std=0)

    def forward(self, hidden: Tensor, columns: Tensor) -> Tensor:
        """(B, N), for `columns` (B or 1, N)."""
        return dot(hidden, self.weights(columns), self.bias(columns)[..., 0])

    def reconstruct(self, hidden: Tensor, batch: Batch) -> Tensor:
        """(B, columns), for a batch of `row_batches`."""
        if "columns" in batch:
            return self(hidden, batch["columns"][None])
        return linear(hidden, self.weights.weight, self.bias.weight[:, 0])


class RowModel(FactorModel):
    """Trains on sparse rows: `indices`, `starts` and `values` as for `sparse.weighted_sums`, and
    the `cells` of the flattened reconstruction at which those values belong."""

    extras = ("ratings",)

    def batches(self, data: Any, training: Training, rng: np.random.Generator) -> Iterator[Arrays]:
        return batching.row_batches(data, self.inputs.rated, training, rng)

    def rows(self, batch: Batch) -> Batch:
        """A request's history in the same form."""
        values = batch["history_ratings"] if self.inputs.rated else None
        rows = sparse.history_matrix(batch["history"], self.inputs.item_ids["candidates"], values)
        return self.tensors(sparse.bags(rows))


def embed(table: Table, rows: Batch, values: Tensor) -> Tensor:
    return sparse.weighted_sums(table.weight, rows["indices"], rows["starts"], values)


def row_lengths(rows: Batch) -> tuple[Tensor, Tensor]:
    """The number of entries in each row, and in each entry's row."""
    counts = torch.diff(rows["starts"], append=rows["starts"].new_tensor([len(rows["indices"])]))
    return counts, counts.repeat_interleave(counts, output_size=len(rows["indices"]))


class AutoRecSettings(Config):
    hidden_size: int = Field(200, ge=1, le=8192)
    negative_weight: float = Field(0.2, ge=0)
    """With clicks, what an entry that is absent weighs as a 0. With ratings, it weighs nothing."""


class UAutoRec(RowModel):
    """One sigmoid layer over a user's row, fitted at the observed entries."""

    Settings: ClassVar[type[Config]] = AutoRecSettings
    by_item: ClassVar[bool] = False

    def __init__(self, inputs: Inputs, settings: AutoRecSettings) -> None:
        super().__init__(inputs, settings)
        width = inputs.reader_ids["user"] if self.by_item else inputs.item_ids["candidates"]
        self.encoder = Table(width, settings.hidden_size)
        self.hidden_bias = nn.Parameter(torch.zeros(settings.hidden_size))
        self.decoder = Decoder(width, settings.hidden_size)

    def hidden(self, rows: Batch, values: Tensor, batch: Batch) -> Tensor:
        # Centred, which the decoder's bias could undo, so that an empty row decodes to that bias.
        return (embed(self.encoder, rows, values) + self.hidden_bias).sigmoid() - 0.5

    def encode(self, batch: Batch) -> Tensor:
        rows = self.rows(batch)
        return self.hidden(rows, rows["values"], batch)

    def score(self, reader: Tensor, batch: Batch) -> Tensor:
        return self.decoder(reader, batch["candidates"])

    def loss(self, batch: Batch, training: Training) -> Tensor:
        outputs = self.decoder.reconstruct(self.hidden(batch, batch["values"], batch), batch)
        observed = outputs.flatten().index_select(0, batch["cells"])
        loss = (observed - batch["values"]).square().sum()
        if not self.inputs.rated:
            absent = outputs.square().sum() - observed.square().sum()
            loss = loss + self.settings.negative_weight * absent
        return loss / len(outputs)


class IAutoRec(UAutoRec):
    """The same over an item's column. A user is one of its outputs."""

    by_item = True
    codes: Tensor  # (items, hidden)

    def __init__(self, inputs: Inputs, settings: AutoRecSettings) -> None:
        super().__init__(inputs, settings)
        self.decoder.weights = self.users = Users(inputs, settings.hidden_size)
        self.register_buffer("codes", torch.zeros(0))

    def batches(self, data: Any, training: Training, rng: np.random.Generator) -> Iterator[Arrays]:
        return batching.row_batches(data, self.inputs.rated, training, rng, by_item=True)

    def refresh(self, data: Any) -> None:
        super().refresh(data)
        columns = self.tensors(sparse.bags(data.matrix(self.inputs.rated).T.tocsr()))
        self.codes = self.hidden(columns, columns["values"], columns)

    def encode(self, batch: Batch) -> Tensor:
        return self.users.of(batch)

    def score(self, reader: Tensor, batch: Batch) -> Tensor:
        codes = look_up(self.codes, batch["candidates"].long())
        return dot(reader, codes) + self.decoder.bias(batch["user"])


class CDAESettings(AutoRecSettings):
    noise: Literal["masking", "gaussian", "salt-and-pepper"] = "masking"
    corruption: float = Field(0.5, ge=0, lt=1)
    """The share of a row's entries that are corrupted."""
    noise_scale: float = Field(1.0, ge=0)
    """The Gaussian's standard deviation, or the size of salt and pepper."""
    corrupted_weight: float = Field(1.0, ge=0)
    """CFN's alpha."""
    clean_weight: float = Field(1.0, ge=0)
    """CFN's beta."""


class CDAE(UAutoRec):
    """U-AutoRec with a vector per user, trained to restore a corrupted row."""

    Settings = CDAESettings

    def __init__(self, inputs: Inputs, settings: CDAESettings) -> None:
        super().__init__(inputs, settings)
        self.users = Users(inputs, settings.hidden_size)

    def corrupt(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """The noisy values, whose mean is the clean one, and which of them were hit."""
        settings, draws = self.settings, torch.rand_like(values)
        is_hit = draws < settings.corruption
        if settings.noise == "gaussian":
            return values + is_hit * torch.randn_like(values) * settings.noise_scale, is_hit
        noisy = values * ~is_hit / (1 - settings.corruption)
        if settings.noise == "salt-and-pepper":
            noisy = noisy + is_hit * (draws - settings.corruption / 2).sign() * settings.noise_scale
        return noisy, is_hit

    def hidden(self, rows: Batch, values: Tensor, batch: Batch) -> Tensor:
        total = embed(self.encoder, rows, values) + self.users.of(batch) + self.hidden_bias
        return total.sigmoid() - 0.5

    def loss(self, batch: Batch, training: Training) -> Tensor:
        settings = self.settings
        noisy, is_hit = self.corrupt(batch["values"])
        outputs = self.decoder.reconstruct(self.hidden(batch, noisy, batch), batch)
        observed = outputs.flatten().index_select(0, batch["cells"])
        weights = torch.where(is_hit, settings.corrupted_weight, settings.clean_weight)
        if self.inputs.rated:
            return (weights * (observed - batch["values"]).square()).sum() / len(outputs)
        absent = functional.logsigmoid(-observed).sum() - functional.logsigmoid(-outputs).sum()
        present = -(weights * functional.logsigmoid(observed)).sum()
        return (present + settings.negative_weight * absent) / len(outputs)
