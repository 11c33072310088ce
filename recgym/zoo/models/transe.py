"""TransE (Bordes et al. 2013), which gives KSR its entities and relations."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from recgym.zoo.layers import Table
from recgym.zoo.ranking import Arrays, Batch, EmbeddingSettings, Inputs, RankingModel
from recgym.zoo.training import Training, train


class TransE(RankingModel):
    """A true tail should lie nearer to head + relation than another triple's does, by a margin."""

    def __init__(self, inputs: Inputs, settings: EmbeddingSettings) -> None:
        super().__init__(inputs, settings)
        self.entities = Table(inputs.item_ids["tails"], settings.embedding_size, 0.1)
        self.relations = Table(inputs.reader_ids["relation"], settings.embedding_size, 0.1)

    def encode(self, batch: Batch) -> Tensor:
        heads = functional.normalize(self.entities(batch["head"]), dim=-1)
        return heads + self.relations(batch["relation"])

    def score(self, reader: Tensor, batch: Batch) -> Tensor:
        tails = functional.normalize(self.entities(batch["tails"]), dim=-1)
        return -(reader[:, None] - tails).square().sum(-1)

    def batches(self, data: Any, training: Training, rng: np.random.Generator) -> Iterator[Arrays]:
        for start in range(0, len(order := rng.permutation(len(data))), training.batch_size):
            head, relation, tail = data[order[start : start + training.batch_size]].T
            others = rng.choice(data[:, 2], len(tail))
            yield {"head": head, "relation": relation, "tails": np.stack([tail, others], 1)}

    def loss(self, batch: Batch, training: Training) -> Tensor:
        scores = self(batch)
        return (1 + scores[:, 1] - scores[:, 0]).relu().mean()


def embed_graph(
    triples: np.ndarray, size: int, epochs: int, rng: np.random.Generator, device: torch.device
) -> tuple[Tensor, Tensor]:
    """Vectors for the entities and the relations of rows (head, relation, tail)."""
    heads, relations, tails = (int(largest) + 1 for largest in triples.max(0))
    inputs = Inputs(reader_ids={"relation": relations}, item_ids={"tails": max(heads, tails)})
    model = TransE(inputs, EmbeddingSettings(embedding_size=size)).to(device)
    train(model, triples, Training(epochs=epochs, learning_rate=0.02), rng)
    return functional.normalize(model.entities.weight.data, dim=-1), model.relations.weight.data
