"""Feature-interaction models."""

import torch
from pydantic import Field
from torch import Tensor, nn

from recgym.errors import RecgymError
from recgym.zoo.layers import Fields, JointMLP, add, pair_sum
from recgym.zoo.ranking import Batch, Inputs, ModelSettings, RankingModel


class DeepFM(RankingModel):
    """A factorisation machine and an MLP on the same embeddings (Guo et al. 2017).

    The history is one field, the mean of its items. So is each group of floats, which leaves the
    pairs within a group to the MLP.
    """

    def __init__(self, inputs: Inputs, settings: ModelSettings) -> None:
        super().__init__(inputs, settings)
        size = settings.embedding_size
        self.fields, self.first_order = Fields(inputs, size), Fields(inputs, 1)
        reader_fields = self.fields.num_reader + bool(inputs.history)
        self.deep = JointMLP(
            reader_fields * size, self.fields.num_item * size, settings.hidden_sizes
        )

    def encode(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        vectors = self.fields.reader(batch)
        if self.inputs.history:
            history, is_real = self.fields.history(batch)
            vectors.append(history.sum(1) / is_real.sum(1, keepdim=True).clamp(min=1))
        total, pairs = pair_sum(vectors)
        bias = add([pairs[:, None], *self.first_order.reader(batch)])
        return total, bias, self.deep.reader(torch.cat(vectors, -1))

    def score(self, reader: tuple[Tensor, Tensor, Tensor], batch: Batch) -> Tensor:
        reader_total, bias, deep_term = reader
        vectors = self.fields.item_ids(batch) + self.fields.item_dense(batch)
        total, pairs = pair_sum(vectors)
        linear = add(self.first_order.item_ids(batch) + self.first_order.item_dense(batch))
        across = torch.baddbmm(linear, total, reader_total[..., None])[..., 0]
        return bias + pairs + across + self.deep(deep_term, torch.cat(vectors, -1))


class DINSettings(ModelSettings):
    attention_size: int = Field(8, ge=1, le=1024)


class DIN(RankingModel):
    """The Deep Interest Network (Zhou et al. 2018): each candidate weighs the history its own way.

    As in the paper the weights have no softmax, so their total shows the strength of an interest.
    The activation is PReLU and not Dice, whose batch statistics would drift under replay.
    """

    Settings = DINSettings

    def __init__(self, inputs: Inputs, settings: DINSettings) -> None:
        super().__init__(inputs, settings)
        if not inputs.history:
            raise RecgymError("din needs each reader's history.")
        size, units = settings.embedding_size, settings.attention_size
        self.fields = Fields(inputs, size)
        # One layer on [past; candidate; past * candidate]. Their difference would add nothing.
        self.attend_past = nn.Linear(size, units)
        self.attend_candidate = nn.Linear(size, units, bias=False)
        self.attend_product = nn.Linear(size, units, bias=False)
        self.attention = nn.Sequential(nn.PReLU(), nn.Linear(units, 1))
        self.deep = JointMLP(
            (self.fields.num_reader + 1) * size,
            (len(inputs.item_dense) + 3) * size,
            settings.hidden_sizes,
            nn.PReLU,
        )

    def encode(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        history, _ = self.fields.history(batch)
        # The layer is linear in the candidate, so each past item becomes a (units, k) matrix.
        matrices = self.attend_product.weight * history[:, :, None] + self.attend_candidate.weight
        deep_term = self.deep.reader(torch.cat([*self.fields.reader(batch), history.sum(1)], -1))
        return history, matrices.flatten(1, 2).mT, self.attend_past(history).flatten(1), deep_term

    def interest(self, reader: tuple[Tensor, ...], candidates: Tensor) -> Tensor:
        """(B, N, k): the history's items, weighted for each of `candidates` (B, N, k)."""
        history, matrices, offsets, _ = reader
        hidden = torch.baddbmm(offsets[:, None], candidates, matrices)  # (B, N, H * units)
        return self.attention(hidden.unflatten(-1, (history.shape[1], -1)))[..., 0] @ history

    def score(self, reader: tuple[Tensor, ...], batch: Batch) -> Tensor:
        candidates = add(self.fields.item_ids(batch))
        interest = self.interest(reader, candidates)
        items = [interest, candidates, interest * candidates, *self.fields.item_dense(batch)]
        return self.deep(reader[-1], torch.cat(items, -1))
