"""Models in which each candidate reads the history in its own way."""

import torch
from pydantic import Field
from torch import Tensor, nn

from recgym.zoo import losses
from recgym.zoo.layers import Fields, FieldSet, JointMLP, add, masked_softmax, side_by_side
from recgym.zoo.models.sequence import items_first
from recgym.zoo.ranking import Batch, Inputs, ModelSettings, RankingModel
from recgym.zoo.training import Training


class InterestModel(RankingModel):
    """An MLP on the reader, the candidate, and the reader's `interest` in that candidate."""

    needs = ("history",)
    is_costly = True

    def __init__(self, inputs: Inputs, settings: ModelSettings) -> None:
        super().__init__(inputs, settings)
        size = settings.embedding_size
        self.fields = Fields(inputs, size)
        widths = (self.fields.num_reader + 1) * size, (len(inputs.item_dense) + 3) * size
        self.deep = JointMLP(*widths, settings.hidden_sizes, settings.dropout, nn.PReLU)

    def start(self, history: Tensor, batch: Batch) -> Tensor:
        vectors = [*self.fields.reader(batch), history.sum(1)]
        return self.deep.start(FieldSet([vector[:, None] for vector in vectors]))

    def interest(self, reader: tuple[Tensor, ...], candidates: Tensor) -> Tensor:
        """(B, N, k), for `candidates` (B, N, k)."""
        raise NotImplementedError

    def score(self, reader: tuple[Tensor, ...], batch: Batch) -> Tensor:
        candidates = add(self.fields.item_ids(batch)).expand(len(reader[-1]), -1, -1)
        interest = self.interest(reader, candidates)
        items = [interest, candidates, interest * candidates, *self.fields.item_dense(batch)]
        return self.deep(reader[-1], side_by_side(items))


class DINSettings(ModelSettings):
    attention_size: int = Field(8, ge=1, le=1024)


class DIN(InterestModel):
    """The interest is a weighted sum of the past items.

    As in the paper the weights have no softmax, so their total shows the strength of an interest.
    The activation is PReLU and not Dice, whose batch statistics would drift under replay.
    """

    Settings = DINSettings

    def __init__(self, inputs: Inputs, settings: DINSettings) -> None:
        super().__init__(inputs, settings)
        size, units = settings.embedding_size, settings.attention_size
        # One layer on [past; candidate; past * candidate]. Their difference would add nothing.
        self.attend_past = nn.Linear(size, units)
        self.attend_candidate = nn.Linear(size, units, bias=False)
        self.attend_product = nn.Linear(size, units, bias=False)
        self.attention = nn.Sequential(nn.PReLU(), nn.Linear(units, 1))

    def encode(self, batch: Batch) -> tuple[Tensor, ...]:
        history, _ = self.fields.history(batch)
        # The layer is linear in the candidate, so each past item becomes a (units, k) matrix.
        matrices = self.attend_product.weight * history[:, :, None] + self.attend_candidate.weight
        offsets = self.attend_past(history).flatten(1)
        return history, matrices.flatten(1, 2).mT, offsets, self.start(history, batch)

    def interest(self, reader: tuple[Tensor, ...], candidates: Tensor) -> Tensor:
        history, matrices, offsets, _ = reader
        hidden = torch.baddbmm(offsets[:, None], candidates, matrices)  # (B, N, H * units)
        return self.attention(hidden.unflatten(-1, (history.shape[1], -1)))[..., 0] @ history


class DIENSettings(ModelSettings):
    auxiliary_weight: float = Field(0.1, ge=0)


class DIEN(InterestModel):
    """One GRU turns the history into interests, and learns to predict each next item from them.
    A second follows those interests, as far as the candidate attends to each."""

    Settings = DIENSettings

    def __init__(self, inputs: Inputs, settings: DIENSettings) -> None:
        super().__init__(inputs, settings)
        size = settings.embedding_size
        self.extractor = nn.GRU(size, size, batch_first=True)
        self.attend = nn.Linear(size, size, bias=False)
        self.from_input, self.from_state = nn.Linear(size, 3 * size), nn.Linear(size, 3 * size)

    def encode(self, batch: Batch) -> tuple[Tensor, ...]:
        history, is_real = self.fields.history(items_first(batch, self.inputs))
        return history, is_real, self.extractor(history)[0], self.start(history, batch)

    def interest(self, reader: tuple[Tensor, ...], candidates: Tensor) -> Tensor:
        _, is_real, states, _ = reader
        weights = masked_softmax(candidates @ self.attend(states).mT, is_real[:, None])
        # Candidates lie along the last axis, so that each gate is one block of memory.
        state = candidates.new_zeros(candidates.shape[-1], *candidates.shape[:2])
        steps = self.from_input(states).permute(1, 2, 0)[..., None].unbind()
        for step, weight in zip(steps, weights.movedim(-1, 0).contiguous().unbind(), strict=True):
            state = self.evolve(state, step, weight)
        return state.movedim(0, -1)

    def evolve(self, state: Tensor, step: Tensor, attention: Tensor) -> Tensor:
        """A GRU step for `state` (k, B, N), whose update gate is scaled by `attention` (B, N)."""
        size, layer = len(state), self.from_state
        own = torch.addmm(layer.bias[:, None], layer.weight, state.flatten(1))
        own_gates, own_new = own.view(-1, *state.shape[1:]).split([2 * size, size])
        gates, new = step.split([2 * size, size])
        reset, update = (own_gates + gates).sigmoid().chunk(2)
        return state.lerp(torch.addcmul(new, reset, own_new).tanh(), attention * update)

    def auxiliary_loss(self, reader: tuple[Tensor, ...]) -> Tensor:
        """Each interest should prefer the next item to the one in another row's history."""
        history, is_real, states, _ = reader
        following, has_next = history[:, 1:], is_real[:, 1:]
        scores = (states[:, :-1] * torch.stack([following, following.roll(1, 0)])).sum(-1)
        labels = torch.stack([torch.ones_like(scores[0]), torch.zeros_like(scores[0])])
        mask = (has_next & has_next.roll(1, 0)).expand_as(scores)
        return 2 * losses.pointwise(scores, labels, mask, is_rated=False)

    def loss(self, batch: Batch, training: Training) -> Tensor:
        reader = self.encode(batch)
        own = self.loss_of(self.score(reader, batch), batch, training)
        return own + self.settings.auxiliary_weight * self.auxiliary_loss(reader)
