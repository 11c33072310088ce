"""An article's appeal in a tick: a small network over its earlier logged events."""

from typing import NamedTuple

import numpy as np

from recgym.compiled import kernel
from recgym.features.company import History
from recgym.simulators.news import story_keys


class AppealNetwork(NamedTuple):
    """(appeal, late appeal) = relu(inputs @ hidden_weight + hidden_bias) @ output_weight"""

    hidden_weight: np.ndarray  # (NUM_INPUTS, hidden)
    hidden_bias: np.ndarray  # (hidden,)
    output_weight: np.ndarray  # (hidden, 2)


def distinct_stories(ticks: np.ndarray, articles: np.ndarray) -> tuple[np.ndarray, ...]:
    """The ticks and articles of the distinct pairs, in tick order, and each row's pair."""
    keys, rows = np.unique(story_keys(ticks, articles), return_inverse=True)
    return (keys >> 32).astype(np.int32), keys.astype(np.int32), rows


def compute_appeal(
    network: AppealNetwork, history: History, ticks: np.ndarray, articles: np.ndarray
) -> np.ndarray:
    """(2, rows) appeal and late appeal, for rows in tick order."""
    out, hidden, done = np.empty((len(ticks), 2), np.float32), np.empty_like(network.hidden_bias), 0
    for inputs in history.describe(ticks, articles):
        forward(network, inputs, hidden, out[done:])
        done += len(inputs)
    return out.T.copy()


@kernel
def forward(
    network: AppealNetwork, inputs: np.ndarray, hidden: np.ndarray, out: np.ndarray
) -> None:
    # Row by row, because a BLAS product's last digits depend on how many rows come with it.
    weight, bias, output_weight = network
    for row in range(len(inputs)):
        for unit in range(len(hidden)):
            hidden[unit] = bias[unit]
        for column in range(inputs.shape[1]):
            value = inputs[row, column]
            for unit in range(len(hidden)):
                hidden[unit] += value * weight[column, unit]
        appeal = late_appeal = 0.0
        for unit in range(len(hidden)):
            appeal += max(hidden[unit], 0.0) * output_weight[unit, 0]
            late_appeal += max(hidden[unit], 0.0) * output_weight[unit, 1]
        out[row, 0], out[row, 1] = appeal, late_appeal
