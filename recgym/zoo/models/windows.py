"""Sequential models that read a window of steps at once, by convolution or attention."""

from typing import Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn
from torch.nn import functional

from recgym.zoo.layers import Dropout, Linear, Table, add, delay, mlp, with_dropout
from recgym.zoo.models.sequence import SequenceModel
from recgym.zoo.ranking import Batch, Inputs, ModelSettings, Sizes
from recgym.zoo.training import MAX_HISTORY


class FilterSettings(ModelSettings):
    window: int = Field(3, ge=1, le=64)
    horizontal_filters: int = Field(4, ge=1, le=1024)
    """For each height, from 1 to `window`."""
    vertical_filters: int = Field(2, ge=1, le=64)


class WindowFilters(nn.Module):
    """Caser's filters over the last `window` steps, at every step: (B, T, k) to (B, T, width)."""

    def __init__(self, settings: FilterSettings) -> None:
        super().__init__()
        size, window, filters = (
            settings.embedding_size,
            settings.window,
            settings.horizontal_filters,
        )
        heights = range(1, window + 1)
        self.horizontal = nn.ModuleList(Linear(height * size, filters) for height in heights)
        self.vertical = nn.Parameter(torch.randn(settings.vertical_filters, window) / window**0.5)
        self.width = settings.vertical_filters * size + filters * window

    def forward(self, steps: Tensor) -> Tensor:
        window, (_, length, size) = len(self.horizontal), steps.shape
        padded = functional.pad(steps, (0, 0, window - 1, window - 1))
        span = length + window - 1
        # Row s holds the `window` padded steps from s on. The window of step t starts at row t.
        rows = torch.cat([padded[:, start : start + span] for start in range(window)], -1)
        weights = [
            functional.pad(layer.get_parameter("weight"), (0, (window - height) * size))
            for height, layer in enumerate(self.horizontal, 1)
        ]
        biases = torch.cat([layer.get_parameter("bias") for layer in self.horizontal])
        responses = functional.linear(rows, torch.cat(weights), biases).relu().mT.chunk(window, 1)
        pooled = [
            functional.max_pool1d(response[..., : span - extra], window - extra, 1).mT
            for extra, response in enumerate(responses)
        ]
        sums = torch.einsum(
            "fw,btwk->btfk", self.vertical, rows[:, :length].unflatten(-1, (-1, size))
        )
        return torch.cat([sums.flatten(2), *pooled], -1)


class CaserSettings(FilterSettings):
    horizon: int = Field(1, ge=1, le=16)
    """How many of the next items each window predicts."""


class Caser(SequenceModel):
    """Horizontal and vertical filters over the last few items, beside the user's vector."""

    Settings = CaserSettings
    reads_user = True

    def __init__(self, inputs: Inputs, settings: CaserSettings) -> None:
        size = settings.embedding_size
        super().__init__(inputs, settings, 2 * size)
        self.horizon, self.filters = settings.horizon, WindowFilters(settings)
        self.hidden, self.targets = Linear(self.filters.width, size), self.item_fields(2 * size)

    def states(self, steps: Tensor, batch: Batch) -> Tensor:
        return self.hidden(self.filters(steps)).relu()

    def query(self, states: Tensor, batch: Batch) -> Tensor:
        return torch.cat([states, self.user(batch).expand_as(states)], -1)

    def item_vectors(self, batch: Batch) -> Tensor:
        return add(self.targets.item_ids(batch))


class RCNN(SequenceModel):
    """An LSTM for the long term, and Caser's filters over its last few states for the short."""

    Settings = FilterSettings

    def __init__(self, inputs: Inputs, settings: FilterSettings) -> None:
        super().__init__(inputs, settings)
        size = settings.embedding_size
        self.lstm, self.filters = nn.LSTM(size, size, batch_first=True), WindowFilters(settings)
        self.merge = Linear(self.filters.width + size, size)

    def states(self, steps: Tensor, batch: Batch) -> Tensor:
        hidden, _ = self.lstm(steps)
        return self.merge(torch.cat([self.filters(hidden), hidden], -1))


class NextItNetSettings(ModelSettings):
    kernel_size: int = Field(3, ge=2, le=16)
    dilations: Sizes = (1,)
    """Of each block's first convolution. Its second has twice that."""


class CausalConvolution(nn.Module):
    def __init__(self, size: int, kernel_size: int, dilation: int) -> None:
        super().__init__()
        self.lags = [tap * dilation for tap in range(kernel_size)]
        self.taps, self.norm = Linear(kernel_size * size, size), nn.LayerNorm(size)

    def forward(self, steps: Tensor) -> Tensor:
        lags = [min(lag, steps.shape[1]) for lag in self.lags]
        return self.norm(self.taps(torch.cat([delay(steps, lag) for lag in lags], -1))).relu()


class NextItNet(SequenceModel):
    """Residual blocks of causal, dilated convolutions."""

    Settings = NextItNetSettings

    def __init__(self, inputs: Inputs, settings: NextItNetSettings) -> None:
        super().__init__(inputs, settings)
        size, kernel = settings.embedding_size, settings.kernel_size
        self.blocks = nn.ModuleList(
            nn.Sequential(*(CausalConvolution(size, kernel, gap) for gap in (first, 2 * first)))
            for first in settings.dilations
        )
        self.output = Linear(size, size)

    def states(self, steps: Tensor, batch: Batch) -> Tensor:
        steps = steps * steps.shape[-1] ** 0.5  # to the scale of what the blocks add
        for block in self.blocks:
            steps = steps + self.dropout(block(steps))
        return self.output(steps)


class SASRecSettings(ModelSettings):
    blocks: int = Field(1, ge=1, le=32)
    heads: int = Field(1, ge=1)
    inner_size: int | None = Field(None, ge=1, le=8192)
    """Of the feed-forward layer; by default `embedding_size`."""

    @model_validator(mode="after")
    def _check_heads(self) -> Self:
        if self.embedding_size % self.heads:
            raise ValueError("embedding_size must be a multiple of heads")
        return self


class AttentionBlock(nn.Module):
    def __init__(self, settings: SASRecSettings) -> None:
        super().__init__()
        size, self.heads = settings.embedding_size, settings.heads
        self.norms = nn.ModuleList(nn.LayerNorm(size) for _ in range(2))
        self.project, self.dropout = Linear(size, 3 * size), Dropout(settings.dropout)
        activation = with_dropout(nn.ReLU, settings.dropout)
        self.feed_forward = mlp([size, settings.inner_size or size, size], activation)

    def forward(self, steps: Tensor) -> Tensor:
        projected = self.project(self.norms[0](steps)).unflatten(-1, (3, self.heads, -1))
        queries, keys, values = projected.permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(queries, keys, values, is_causal=True)
        steps = steps + self.dropout(attended.transpose(1, 2).flatten(2))
        return steps + self.dropout(self.feed_forward(self.norms[1](steps)))


class SASRec(SequenceModel):
    """Causal self-attention. Positions count from the window's first item."""

    Settings = SASRecSettings

    def __init__(self, inputs: Inputs, settings: SASRecSettings) -> None:
        super().__init__(inputs, settings)
        size = settings.embedding_size
        self.positions = Table(MAX_HISTORY + 1, size)
        blocks = (AttentionBlock(settings) for _ in range(settings.blocks))
        self.blocks = nn.Sequential(*blocks, nn.LayerNorm(size))

    def states(self, steps: Tensor, batch: Batch) -> Tensor:
        positions = self.positions.weight[: steps.shape[1]]
        return self.blocks(steps * steps.shape[-1] ** 0.5 + positions)
