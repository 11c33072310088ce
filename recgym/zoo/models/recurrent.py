"""Sequential models built on a GRU."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from recgym.config import HOUR
from recgym.errors import RecgymError
from recgym.zoo.data import batching
from recgym.zoo.layers import Linear, Table, add
from recgym.zoo.models.factors import pretrained_factors
from recgym.zoo.models.sequence import SequenceModel
from recgym.zoo.models.transe import embed_graph
from recgym.zoo.ranking import Arrays, Batch, Inputs, ModelSettings
from recgym.zoo.training import Training


class GRU4RecSettings(ModelSettings):
    batching: Literal["windows", "sessions"] = "windows"


class GRU4Rec(SequenceModel):
    """A GRU over the history, with input and output embeddings shared.

    `batching: sessions` is the paper's way: each row of a batch follows one session, an item per
    step, and the other rows' targets are its negatives.
    """

    Settings = GRU4RecSettings

    def __init__(self, inputs: Inputs, settings: GRU4RecSettings) -> None:
        super().__init__(inputs, settings)
        if inputs.item_dense and settings.batching == "sessions":
            raise RecgymError("Session-parallel batches need a log of clicks only.")
        self.gru = nn.GRU(settings.embedding_size, settings.embedding_size, batch_first=True)
        self._carried = torch.zeros(0)

    def states(self, steps: Tensor, batch: Batch) -> Tensor:
        return self.gru(steps)[0]

    def batches(self, data: Any, training: Training, rng: np.random.Generator) -> Iterator[Arrays]:
        if self.settings.batching == "windows":
            return super().batches(data, training, rng)
        size = self.settings.embedding_size
        self._carried = torch.zeros(training.batch_size, size, device=self.device)
        return batching.parallel_sessions(data, training, rng)

    def advance(self, batch: Batch) -> Tensor:
        """The rows' states (B, 1, k) after the first of their two items."""
        earlier = self._carried[: len(batch["continues"])] * batch["continues"][:, None]
        items = self.dropout(self.fields.history(batch)[0][:, :1])
        states, _ = self.gru(items, earlier[None])
        self._carried = states[:, 0].detach()
        return states

    def loss(self, batch: Batch, training: Training) -> Tensor:
        if "continues" not in batch:
            return super().loss(batch, training)
        states = self.advance(batch)
        targets = {**batch, **{key: batch[key][:, 1:] for key in self.inputs.history}}
        return self.next_item_loss(states, targets["history"] > 0, targets, training)


class ContextRNN(SequenceModel):
    """A GRU whose inputs, gates and output are each multiplied by a function of the context.

    An event's context is its hour, the gap before it, and its type, which is its rating if it has
    one. The output reads the request's hour and gap. A feed gives no context for past clicks, and
    there the output reads the reader's features.
    """

    extras = ("times", "ratings")
    _GAPS, _TYPES = 32, 16

    def __init__(self, inputs: Inputs, settings: ModelSettings) -> None:
        super().__init__(inputs, settings)
        size = settings.embedding_size
        self.hours, self.gaps = Table(24, size), Table(self._GAPS, size)
        self.types = Table(self._TYPES, size)
        self.from_input, self.from_state = Linear(size, 3 * size), Linear(size, 3 * size, False)
        self.on_input, self.on_output = Linear(size, size, False), Linear(size, size, False)
        self.on_gates = Linear(size, 3 * size, False)

    def timing(self, times: Tensor, gaps: Tensor) -> Tensor:
        buckets = (gaps + 1).log2().ceil().clamp(0, self._GAPS - 1)
        return self.hours(times // HOUR) + self.gaps(buckets)

    def states(self, steps: Tensor, batch: Batch) -> Tensor:
        context = self.types(batch.get("history_ratings", batch["history"] * 0).round())
        if "history_times" in batch:
            context = context + self.timing(batch["history_times"], batch["history_gaps"])
        factors, size = 1 + self.on_gates(context), steps.shape[-1]
        inputs = self.from_input(steps * (1 + self.on_input(context))) * factors
        state, states = steps.new_zeros(len(steps), size), []
        for step, factor in zip(inputs.unbind(1), factors.unbind(1), strict=True):
            own_gates, own_new = (self.from_state(state) * factor).split([2 * size, size], -1)
            gates, new = step.split([2 * size, size], -1)
            reset, keep = (gates + own_gates).sigmoid().chunk(2, -1)
            state = torch.addcmul(new, reset, own_new).tanh().lerp(state, keep)
            states.append(state)
        return torch.stack(states, 1)

    def query(self, states: Tensor, batch: Batch) -> Tensor:
        if "times" in batch:
            context = self.timing(batch["times"], batch["gaps"])
        elif self.fields.num_reader:
            context = self.user(batch)
        else:
            return states
        return states * (1 + self.on_output(context))


class KSRSettings(ModelSettings):
    sharpness: float = Field(10.0, gt=0)
    """The paper's gamma."""
    pretrain_epochs: int = Field(5, ge=0, le=1000)


class KSR(SequenceModel):
    """A GRU, and a memory with one slot for each relation of a knowledge graph.

    TransE fixes the entities and starts the relations, and BPR starts the items. Impressions come
    with no graph: there all are learned from the clicks, and an entity includes its topic.
    """

    Settings = KSRSettings
    needs = ("history", "graph")

    def __init__(self, inputs: Inputs, settings: KSRSettings) -> None:
        super().__init__(inputs, settings)
        size = settings.embedding_size
        self.gru = nn.GRU(size, size, batch_first=True)
        self.entities = self.item_fields(size)
        self.relations = Table(inputs.sizes.get("relations", len(inputs.item_ids)), size, 0.1)
        self.to_key = nn.Sequential(Linear(size, size), nn.Tanh())
        self.for_reader, self.for_item = Linear(2 * size, size), Linear(2 * size, size)

    def prepare(self, data: Any, training: Training, rng: np.random.Generator) -> None:
        size, epochs = self.settings.embedding_size, self.settings.pretrain_epochs
        if "relations" in self.inputs.sizes and epochs:
            factors = pretrained_factors(self, data, training, rng)
            entities, relations = embed_graph(data.triples, size, epochs, rng, self.device)
            own = self.entities.tables["candidates"].get_parameter("weight").requires_grad_(False)
            own[: len(entities)] = entities[: len(own)]
            self.relations.weight.data.copy_(relations)
            self.fields.tables["candidates"].load_state_dict(factors.items.state_dict())

    def memories(self, batch: Batch) -> Tensor:
        """(B, T, relations, k): the slots after each item is written."""
        keys = self.inputs.history
        entities = add(self.entities.item_ids({keys[key]: batch[key] for key in keys}))
        values = entities[:, :, None] + self.relations.weight
        memory, memories = torch.zeros_like(values[:, 0]), []
        for value in values.unbind(1):
            memory = memory.lerp(value, (memory * value).sum(-1, keepdim=True).sigmoid())
            memories.append(memory)
        return torch.stack(memories, 1)

    def read_weights(self, hidden: Tensor) -> Tensor:
        """(B, T, relations)"""
        return (self.settings.sharpness * self.to_key(hidden) @ self.relations.weight.T).softmax(-1)

    def states(self, steps: Tensor, batch: Batch) -> Tensor:
        hidden, _ = self.gru(steps)
        read = (self.read_weights(hidden)[..., None] * self.memories(batch)).sum(2)
        return self.for_reader(torch.cat([hidden, read], -1))

    def item_vectors(self, batch: Batch) -> Tensor:
        parts = [add(fields.item_ids(batch)) for fields in (self.fields, self.entities)]
        return self.for_item(torch.cat(parts, -1))
