"""Losses. A ranking loss takes the scores of positives (T,) and of their negatives (T, S)."""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

LossName = Literal["bce", "bpr", "bpr-max", "softmax", "squared", "top1"]
IGNORED = -1e4  # a negative with this score adds no gradient to any loss but `squared`
_BPR_MAX_PENALTY = 0.01


def pointwise(scores: Tensor, labels: Tensor, mask: Tensor | None, is_rated: bool) -> Tensor:
    """The mean squared error of ratings, or the mean cross-entropy of clicks."""
    if is_rated:
        errors = (scores - labels).square()
    else:
        errors = functional.binary_cross_entropy_with_logits(
            scores, labels.float(), reduction="none"
        )
    return errors.mean() if mask is None else (errors * mask).sum() / mask.sum().clamp(min=1)


def bce(positive: Tensor, negatives: Tensor) -> Tensor:
    return (functional.softplus(-positive) + functional.softplus(negatives).sum(1)).mean()


def squared(positive: Tensor, negatives: Tensor) -> Tensor:
    errors = negatives.square() * (negatives > IGNORED)
    return ((positive - 1).square() + errors.sum(1)).mean()


def bpr(positive: Tensor, negatives: Tensor) -> Tensor:
    return -functional.logsigmoid(positive[:, None] - negatives).mean()


def top1(positive: Tensor, negatives: Tensor) -> Tensor:
    return ((negatives - positive[:, None]).sigmoid() + negatives.square().sigmoid()).mean()


def bpr_max(positive: Tensor, negatives: Tensor, penalty: float = _BPR_MAX_PENALTY) -> Tensor:
    weights = negatives.softmax(1) * (negatives > IGNORED)
    wins = (weights * (positive[:, None] - negatives).sigmoid()).sum(1)
    return (penalty * (weights * negatives.square()).sum(1) - (wins + 1e-12).log()).mean()


def softmax(positive: Tensor, negatives: Tensor) -> Tensor:
    scores = torch.cat([positive[:, None], negatives], 1)
    return functional.cross_entropy(scores, scores.new_zeros(len(scores), dtype=torch.long))


RANKING: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "bce": bce,
    "bpr": bpr,
    "bpr-max": bpr_max,
    "softmax": softmax,
    "squared": squared,
    "top1": top1,
}
