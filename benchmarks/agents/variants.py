"""`drn-plus` with one part changed, and DRN with two of its ideas, for `ablation.yaml`."""

import numpy as np
import torch

from recgym.agents.choice import ChoiceAgent, ChoiceNetwork, slate_scores
from recgym.agents.drn import DRNAgent
from recgym.agents.plus import PlusAgent
from recgym.config import DAY


class PerRequest(PlusAgent):
    """The discount ignores how long the reader was away."""

    def discounts(self, waits):
        return np.full(len(waits), 0.97)


class TopK(PlusAgent):
    """Each article is valued alone, with no regard to the rest of the slate."""

    def _score(self, batch):
        worth = self.long_run.worth(batch)._replace(overlap=0.0)
        logits, attention = ChoiceAgent._score(self, batch), self.network.attention(10)
        return slate_scores(logits, attention, worth, batch["topics"], batch["mask"], rounds=1)


class SquaredError(PlusAgent):
    """Clicks are regressed like any reward, with no click-prediction loss."""

    def loss(self, memory, slots):
        requests = memory.fetch(slots)
        errors = self.network(requests).exp() - self.network.choices(requests)
        return errors[:, 1:].square().sum(1).mean()


class Members(torch.nn.ModuleList):
    serving = 0

    @property
    def backbone(self):
        return self[self.serving].backbone

    def attention(self, slate_size):
        return self[self.serving].attention(slate_size)


class Ensemble(PlusAgent):
    """Four choice models each learn from half of the readers, and one at random serves a batch."""

    def _build(self):
        return Members(ChoiceNetwork(self._new_backbone()) for _ in range(4))

    def loss(self, memory, slots):
        halves = (slots[memory.reader[slots] >> bit & 1 == 0] for bit in range(4))
        return sum(
            member.loss(memory.fetch(half), memory.has_every_request)
            for member, half in zip(self.network, halves, strict=True)
        )

    def _rank(self, batch, explore):
        self.network.serving = self.rng.integers(4)
        return super()._rank(batch, explore)


class TimedDRN(DRNAgent):
    """Model-free: the target sums the clicks of `steps` requests, discounted by time."""

    steps = 1

    @torch.no_grad()
    def future(self, memory, slots):
        total, discount = 0, 1
        for _ in range(self.steps):
            following, returned = memory.next_of(slots)
            wait = (memory.time[following] - memory.time[slots]).clip(0)
            discount, slots = discount * returned * np.exp(-wait / (2 * DAY)), following
            total = total + discount * memory.clicked[slots].sum(axis=1)
        state = memory.fetch(slots).shown
        later = self.target(state).mean(1).numpy() - memory.clicked[slots].mean(axis=1)
        return torch.as_tensor(total + discount * later, dtype=torch.float32)[:, None]


class FourStepDRN(TimedDRN):
    steps = 4
