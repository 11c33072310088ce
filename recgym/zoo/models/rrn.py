"""The Recurrent Recommender Network."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from pydantic import Field
from scipy.sparse import csr_array
from torch import Tensor, nn

from recgym.errors import RecgymError
from recgym.features.events import rows_of
from recgym.zoo import losses
from recgym.zoo.layers import Linear, Table, add, look_up
from recgym.zoo.models.sequence import SequenceModel
from recgym.zoo.products import dot
from recgym.zoo.ranking import Arrays, Batch, Inputs, ModelSettings
from recgym.zoo.sparse import SparseBuffer, multiply, row_means
from recgym.zoo.training import Training

_BLOCK = 1024  # users or items whose states are computed at once


class RRNSettings(ModelSettings):
    periods: int = Field(8, ge=1, le=1024)
    """The data's time is cut into this many, with equal numbers of events."""


class Side(nn.Module):
    """An LSTM that follows each user, or each item, through the periods."""

    states: Tensor  # (members, periods, k), as last computed

    def __init__(self, others: int, size: int) -> None:
        super().__init__()
        self.others, self.clock = Table(others, size, 0.1), Linear(3, size, bias=False)
        self.lstm, self.output = nn.LSTM(size, size, batch_first=True), Linear(size, size)
        self.events = SparseBuffer()  # (members x periods, others)
        self.register_buffer("states", torch.zeros(0))

    def read(self, steps: Tensor) -> Tensor:
        return self.output(self.lstm(steps)[0])

    def forward(self, members: np.ndarray, periods: int) -> Tensor:
        """(members, periods, k). The state for a period has seen only the earlier ones."""
        events = self.events.matrix[(members[:, None] * periods + np.arange(periods)).ravel()]
        met = multiply(events, self.others.weight).unflatten(0, (-1, periods))
        counts = np.diff(events.indptr).reshape(-1, periods)
        is_new = counts.cumsum(1) == counts
        now = np.broadcast_to(np.arange(periods) / periods, counts.shape)
        clock = torch.as_tensor(np.stack([is_new, now, now - 1 / periods], -1)).to(met)
        return self.read(nn.functional.pad(met[:, :-1], (0, 0, 1, 0)) + self.clock(clock))

    @torch.no_grad()
    def settle(self, periods: int) -> None:
        members = np.arange(self.events.matrix.shape[0] // periods)
        blocks = np.split(members, members[_BLOCK::_BLOCK])
        self.states = torch.cat([self(block, periods) for block in blocks])


class RRN(SequenceModel):
    """The dot product of a user's and an item's LSTM states, plus a static factorisation.

    Training alternates: a pass over the users with the items' states frozen, and then the reverse.
    A feed has no user ids to follow. There the user's LSTM reads the history click by click, and
    the item's takes one step on the article's features, which count its recent readers.
    """

    Settings = RRNSettings
    needs = ("times",)
    predicts_ratings = True
    reads_user = True
    edges: Tensor

    def __init__(self, inputs: Inputs, settings: RRNSettings) -> None:
        size = settings.embedding_size
        super().__init__(inputs, settings, 2 * size)
        self.has_periods = not inputs.item_dense
        if not self.has_periods and "periods" in settings.model_fields_set:
            raise RecgymError("periods is for logs of clicks or ratings only.")
        rows = [inputs.item_ids["candidates"], inputs.reader_ids.get("user", 0)]
        self.users, self.items = (Side(others * self.has_periods, size) for others in rows)
        self.register_buffer("edges", torch.zeros(0))

    def states(self, steps: Tensor, batch: Batch) -> Tensor:
        return self.users.read(steps)

    def query(self, states: Tensor, batch: Batch) -> Tensor:
        return torch.cat([states, self.user(batch).expand_as(states)], -1)

    def item_vectors(self, batch: Batch) -> Tensor:
        lstm: Any = self.items.lstm  # one step from a zero state needs no recurrent weights
        features = add(self.fields.item_dense(batch))
        gates = nn.functional.linear(features, lstm.weight_ih_l0, lstm.bias_ih_l0)
        opening, _, new, showing = gates.chunk(4, -1)
        state = showing.sigmoid() * (opening.sigmoid() * new.tanh()).tanh()
        return torch.cat([self.items.output(state), super().item_vectors(batch)], -1)

    def encode(self, batch: Batch) -> Any:
        return self.user(batch)[:, 0] if self.has_periods else super().encode(batch)

    def score(self, reader: Any, batch: Batch) -> Tensor:
        if not self.has_periods:
            return super().score(reader, batch)
        period = torch.bucketize(batch["times"].contiguous(), self.edges, right=True)
        users, items = self.users.states[batch["user"].long()], self.items.states
        if len(batch["candidates"]) == 1 and period.shape[1] == 1:
            scores, chosen = self._static(reader, batch), items[batch["candidates"][0].long()]
            for shared in period.unique():
                rows = period[:, 0] == shared
                scores[rows] += users[rows, shared] @ chosen[:, shared].T
            return scores
        own = users.take_along_dim(period[..., None], 1)
        return self._static(reader, batch) + (own * items[batch["candidates"].long(), period]).sum(
            -1
        )

    def prepare(self, data: Any, training: Training, rng: np.random.Generator) -> None:
        if not self.has_periods:
            return
        periods = self.settings.periods
        edges = np.quantile(data.time, np.arange(1, periods) / periods)
        self.edges = torch.as_tensor(edges, device=self.device)
        period = np.searchsorted(edges, data.time, "right")
        for side, own, other, shape in (
            (self.users, data.user, data.item, data.shape),
            (self.items, data.item, data.user, data.shape[::-1]),
        ):
            cells = (own * periods + period, other)
            values = data.rating if self.inputs.rated else np.ones(len(own))
            side.events.set(row_means(csr_array((values, cells), (shape[0] * periods, shape[1]))))

    def refresh(self, data: Any) -> None:
        for side in (self.users, self.items) if self.has_periods else ():
            side.settle(self.settings.periods)

    def batches(self, data: Any, training: Training, rng: np.random.Generator) -> Iterator[Arrays]:
        if not self.has_periods:
            yield from super().batches(data, training, rng)
            return
        events = {"user": data.user, "candidates": data.item, "labels": data.rating}
        events["period"] = np.searchsorted(self.edges.cpu().numpy(), data.time, "right")
        if not self.inputs.rated:
            items = np.column_stack([data.item, data.unseen(data.user, training.negatives, rng)])
            events = {key: np.repeat(events[key], items.shape[1]) for key in ("user", "period")}
            labels = np.resize(np.arange(items.shape[1]) == 0, items.size)
            events |= {"candidates": items.ravel(), "labels": labels}
        events["topics"] = data.topic[events["candidates"]]
        for key, frozen in (("user", self.items), ("candidates", self.users)):
            frozen.settle(self.settings.periods)
            order, counts = np.argsort(events[key], kind="stable"), np.bincount(events[key])
            offsets, members = np.append(0, counts.cumsum()), rng.permutation(counts.nonzero()[0])
            parts = min(len(members), len(order) // training.batch_size + 1)
            for live in np.array_split(members, parts):
                rows = order[rows_of(offsets, live)]
                batch = {name: values[rows] for name, values in events.items()}
                place = np.repeat(np.arange(len(live)), counts[live])
                yield batch | {f"live_{key}": live, "place": place}

    def loss(self, batch: Batch, training: Training) -> Tensor:
        if not self.has_periods:
            return super().loss(batch, training)
        periods, dynamic = self.settings.periods, []
        for key, side in (("user", self.users), ("candidates", self.items)):
            states, place = side.states, batch[key].long()
            if f"live_{key}" in batch:
                states, place = side(batch[f"live_{key}"].cpu().numpy(), periods), batch["place"]
            dynamic.append(look_up(states.flatten(0, 1), place * periods + batch["period"]))
        pairs = {key: batch[key][:, None] for key in self.inputs.item_ids}
        static = self._static(self.dropout(self.user(batch)[:, 0]), pairs)[:, 0]
        scores = static + (self.dropout(dynamic[0]) * dynamic[1]).sum(-1)
        return losses.pointwise(scores, batch["labels"], None, self.inputs.rated)

    def _static(self, users: Tensor, batch: Batch) -> Tensor:
        return dot(users, super().item_vectors(batch)) + self._item_bias(batch)
