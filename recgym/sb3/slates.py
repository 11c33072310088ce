"""The distribution of a slate that is drawn from the top down."""

import torch
from gymnasium import spaces
from torch import Tensor

MASKED = -1e9  # a logit that is never drawn, yet leaves every gradient finite


class PlackettLuce:
    """Each position takes one of the remaining candidates, by the softmax of their logits.

    It has the methods of a Stable-Baselines3 distribution, and speaks in the actions of `space`.
    """

    def __init__(self, logits: Tensor, mask: Tensor, space: spaces.Space, slate_size: int) -> None:
        self._logits, self._is_real = logits.masked_fill(mask == 0, MASKED), mask > 0
        self._space, self._slate_size = space, slate_size

    def get_actions(self, deterministic: bool = False) -> Tensor:
        keys = self._logits
        if not deterministic:  # sorting with Gumbel noise draws all the positions at once
            keys = keys - (-torch.rand_like(keys).clamp_(min=1e-20).log_()).log_()
        order = keys.argsort(dim=1, descending=True, stable=True)
        if isinstance(self._space, spaces.Box):
            # Ranks, and not logits: PPO clips an action to its bounds, which would make ties.
            ranks = torch.linspace(1, -1, order.shape[1], device=order.device)
            return torch.empty_like(keys).scatter_(1, order, ranks.expand_as(keys))
        return order[:, : self._slate_size].reshape(-1, *self._space.shape or ())

    def log_prob(self, actions: Tensor) -> Tensor:
        """Of the slate alone. The order of the candidates below it changes nothing."""
        if isinstance(self._space, spaces.Box):
            places = actions.topk(self._slate_size).indices
        else:
            places = actions.long().reshape(len(actions), -1)
        chosen = self._logits.gather(1, places)
        others = self._logits.scatter(1, places, MASKED).logsumexp(1, keepdim=True)
        remaining = torch.cat([others, chosen.flip(1)], 1).logcumsumexp(1)[:, 1:].flip(1)
        return ((chosen - remaining) * self._is_real.gather(1, places)).sum(1)

    def entropy(self) -> Tensor:
        """Of the top position. That of a whole slate has no closed form."""
        log_chances = self._logits.log_softmax(1)
        return -(log_chances.exp() * log_chances).sum(1)
