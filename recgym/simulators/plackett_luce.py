"""The chances of slates that are drawn in proportion to weights, without replacement."""

import numpy as np

from recgym.compiled import kernel
from recgym.errors import RecgymError


def draw_chances(weights: np.ndarray, slate: np.ndarray) -> np.ndarray:
    """The chance of each of the slate's places, given those above it, when candidates are drawn in
    proportion to `weights` (requests, candidates). An empty position has 0."""
    if len(slate) > len(weights):
        raise RecgymError("These are more slates than the agent's last act() chose.")
    out = np.zeros(slate.shape)
    _draw_chances(weights, slate, np.empty(weights.shape[1]), out)
    return out


@kernel
def _draw_chances(
    weights: np.ndarray, slate: np.ndarray, unshown: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(slate)):
        for place in range(len(unshown)):
            unshown[place] = weights[row, place]
        for place in slate[row]:
            if place >= 0:
                unshown[place] = 0
        # Summed from the bottom up: subtracting from the total would lose the small weights.
        total = 0.0
        for weight in unshown:
            total += weight
        for position in range(slate.shape[1] - 1, -1, -1):
            place = slate[row, position]
            if place >= 0 and weights[row, place] > 0:
                total += weights[row, place]
                out[row, position] = weights[row, place] / total


def softmax_weights(scores: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Plackett-Luce weights, of which none but the masked ones underflow to 0."""
    scores = np.where(mask, scores.astype(float), -1e30)
    return np.exp((scores - scores.max(axis=1, keepdims=True)).clip(-600)) * mask
