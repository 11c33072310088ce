"""Sequential models."""

import torch
from torch import Tensor, nn

from recgym.errors import RecgymError
from recgym.zoo.layers import Fields, JointMLP, add
from recgym.zoo.ranking import Batch, Inputs, ModelSettings, RankingModel


class GRU4Rec(RankingModel):
    """A GRU over the history, dotted with each candidate's embedding (Hidasi et al. 2016).

    This is the padded-window variant, with input and output embeddings shared. An MLP on the
    features and the GRU's state replaces the paper's bias per item, which a
    new article would not have.
    """

    def __init__(self, inputs: Inputs, settings: ModelSettings) -> None:
        super().__init__(inputs, settings)
        if not inputs.history:
            raise RecgymError("gru4rec needs each reader's history.")
        size = settings.embedding_size
        self.fields = Fields(inputs, size)
        self.gru = nn.GRU(size, size, batch_first=True)
        self.bias = JointMLP(
            (self.fields.num_reader + 1) * size,
            (len(inputs.item_dense) + 1) * size,
            settings.hidden_sizes,
        )

    def encode(self, batch: Batch) -> tuple[Tensor, Tensor]:
        history, is_real = self.fields.history(batch)
        length, places = is_real.sum(1, keepdim=True), history.shape[1]
        # Move the padding behind the items, where it cannot reach the state that is read.
        rows = torch.arange(len(history), device=history.device)[:, None]
        states, _ = self.gru(history[rows, (torch.arange(places).to(length) - length) % places])
        state = states[rows, length - 1][:, 0] * (length > 0)
        return state, self.bias.reader(torch.cat([*self.fields.reader(batch), state], -1))

    def score(self, reader: tuple[Tensor, Tensor], batch: Batch) -> Tensor:
        state, bias_term = reader
        candidates = add(self.fields.item_ids(batch))
        items = torch.cat([candidates, *self.fields.item_dense(batch)], -1)
        return (candidates @ state[..., None])[..., 0] + self.bias(bias_term, items)
