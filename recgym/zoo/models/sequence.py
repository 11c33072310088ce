"""What the sequential models share. T is the number of steps, and d the width of a state."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from recgym.errors import RecgymError
from recgym.zoo import losses
from recgym.zoo.data import batching
from recgym.zoo.layers import Dropout, Fields, FieldSet, JointMLP, Table, add, look_up
from recgym.zoo.products import dot, linear
from recgym.zoo.ranking import Arrays, Batch, Inputs, ModelSettings, RankingModel
from recgym.zoo.training import Training


class SequenceModel(RankingModel):
    """Turns the history into a state, and takes its dot product with each candidate's vector.

    A subclass gives `states`, which must be causal, so that one pass over a window of items trains
    all its positions. Where candidates have features, an MLP on those and on the state stands in
    for the bias per item, which a new article would not have.
    """

    needs: ClassVar[tuple[str, ...]] = ("history",)
    reads_user: ClassVar[bool] = False
    horizon = 1
    """How many of the following items each state is trained to predict."""

    def __init__(self, inputs: Inputs, settings: ModelSettings, width: int | None = None) -> None:
        super().__init__(inputs, settings)
        size = settings.embedding_size
        self.fields = Fields(inputs if self.reads_user else replace(inputs, reader_ids={}), size)
        self.dropout = Dropout(settings.dropout)
        self.bias: JointMLP | Table
        if inputs.item_dense:
            reader_width = self.fields.num_reader * size + (width or size)
            item_width = len(inputs.item_dense) * size + (width or size)
            self.bias = JointMLP(reader_width, item_width, settings.hidden_sizes)
        elif "hidden_sizes" in settings.model_fields_set:
            raise RecgymError("hidden_sizes is for candidates with features, and these have none.")
        else:
            self.bias = Table(next(iter(inputs.item_ids.values())), 1, std=0)

    def steps(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """What `states` reads (B, T, k), and the step that each past item is part of (B, H)."""
        vectors, is_real = self.fields.history(batch)
        return vectors, torch.arange(is_real.shape[1], device=is_real.device).expand_as(is_real)

    def states(self, steps: Tensor, batch: Batch) -> Tensor:
        """The state after each step, (B, T, any width). Padding comes last."""
        raise NotImplementedError

    def state_at(self, steps: Tensor, at: Tensor, batch: Batch) -> Tensor:
        """Those after the steps `at` (B, 1), for a model that can do without the others."""
        return _states_at(self.states(steps, batch), at)

    def query(self, states: Tensor, batch: Batch) -> Tensor:
        """(B, T, d): `states` joined with whatever else is known of the request."""
        return states

    def item_vectors(self, batch: Batch) -> Tensor:
        """(B, N, d)"""
        return add(self.fields.item_ids(batch))

    def user(self, batch: Batch, fields: Fields | None = None) -> Tensor:
        """(B, 1, k), from the user's id or, in a feed, from the reader's features."""
        return add((fields or self.fields).reader(batch))[:, None]

    def item_fields(self, size: int) -> Fields:
        """Another set of tables for the items."""
        return Fields(Inputs(item_ids=self.inputs.item_ids), size)

    def encode(self, batch: Batch) -> tuple[Tensor, Tensor | None]:
        ordered = items_first(batch, self.inputs)
        steps, step_of = self.steps(ordered)
        length = (ordered[next(iter(self.inputs.history))] > 0).sum(1, keepdim=True)
        last = step_of.gather(1, (length - 1).clamp(min=0))
        state = self.state_at(self.dropout(steps), last, ordered) * (length[..., None] > 0)
        query = self.query(state, batch)
        if isinstance(self.bias, Table):
            return query[:, 0], None
        known = [vector[:, None] for vector in self.fields.reader(batch)]
        return query[:, 0], self.bias.start(FieldSet([*known, query]))

    def score(self, reader: tuple[Tensor, Tensor | None], batch: Batch) -> Tensor:
        query, bias_term = reader
        candidates = self.item_vectors(batch)
        if bias_term is None:
            return dot(query, candidates, self._item_bias(batch))
        items = torch.cat([candidates, *self.fields.item_dense(batch)], -1)
        return (candidates @ query[..., None])[..., 0] + self.bias(bias_term, items)

    def batches(self, data: Any, training: Training, rng: np.random.Generator) -> Iterator[Arrays]:
        if self.inputs.item_dense:
            return data.batches(self, training, rng)
        return batching.windows(data, self, training, rng)

    def loss(self, batch: Batch, training: Training) -> Tensor:
        if "labels" in batch:
            return super().loss(batch, training)
        steps, step_of = self.steps(batch)
        states = self.states(self.dropout(steps), batch)
        is_real, terms = batch["history"] > 0, []
        for ahead in range(1, self.horizon + 1):
            earlier = _states_at(states, (step_of - ahead).clamp(min=0))
            queries = self.query(earlier, batch)
            terms.append(
                self.next_item_loss(queries, is_real & (step_of >= ahead), batch, training)
            )
        return add(terms)

    def next_item_loss(
        self, queries: Tensor, is_target: Tensor, batch: Batch, training: Training
    ) -> Tensor:
        """Each query (B, H, d) should rank the item at its place in the history above the batch's
        shared candidates, but for those that `is_seen` (B, H, N) marks."""
        places = is_target.flatten().nonzero()[:, 0]
        if not len(places):
            return queries.sum() * 0
        queries = self.dropout(look_up(queries.flatten(0, 1), places))
        keys = self.inputs.history
        targets = {keys[key]: batch[key].flatten()[places][None] for key in keys}
        biases = [self._item_bias(items)[0] for items in (targets, batch)]
        if "log_odds" in batch:
            chosen = targets["candidates"][0], batch["candidates"][0]
            biases = [own - batch["log_odds"][ids] for own, ids in zip(biases, chosen, strict=True)]
        positive = (queries * self.item_vectors(targets)[0]).sum(-1) + biases[0]
        negatives = linear(queries, self.item_vectors(batch)[0], biases[1])
        is_seen = look_up(batch["is_seen"].flatten(0, 1), places).view(torch.uint8)
        # An addition passes the gradient through untouched, where masking would copy it.
        negatives = negatives.add_(is_seen.to(negatives.dtype), alpha=2 * losses.IGNORED)
        return losses.RANKING[training.loss](positive, negatives)

    def _item_bias(self, batch: Batch) -> Tensor:
        return self.bias(batch[next(iter(self.inputs.item_ids))])[..., 0]


def history_keys(batch: Batch, inputs: Inputs) -> list[str]:
    extras = batch.keys() - inputs.history.keys()
    return [*inputs.history, *(key for key in extras if key.startswith("history_"))]


def items_first(batch: Batch, inputs: Inputs) -> Batch:
    """The batch with each history's padding moved behind its items, where no state can see it."""
    keys = history_keys(batch, inputs)
    length, places = (batch[keys[0]] > 0).sum(1, keepdim=True), batch[keys[0]].shape[1]
    order = (torch.arange(places, device=length.device) - length) % places
    return {**batch, **{key: batch[key].gather(1, order) for key in keys}}


def _states_at(states: Tensor, steps: Tensor) -> Tensor:
    """(B, H, d): each row's states at its `steps` (B, H)."""
    first = torch.arange(len(states), device=steps.device)[:, None] * states.shape[1]
    return look_up(states.flatten(0, 1), first + steps)
