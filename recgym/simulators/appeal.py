"""An article's appeal in a tick: a small network over its earlier logged events."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from recgym.compiled import kernel
from recgym.features.articles import (
    CHANCE,
    CLICKS,
    SHOWN,
    TICK,
    WINDOW_TICKS,
    Counters,
    log_lift,
    log_share,
    new_counters,
    slide_to,
)
from recgym.features.events import Events

INPUTS_PER_WINDOW = 7
NUM_INPUTS = 1 + INPUTS_PER_WINDOW * len(WINDOW_TICKS)
_CHUNK_ROWS = 1 << 16


class AppealNetwork(NamedTuple):
    """appeal = output_weight . relu(inputs @ hidden_weight + hidden_bias)"""

    hidden_weight: np.ndarray  # (NUM_INPUTS, hidden)
    hidden_bias: np.ndarray  # (hidden,)
    output_weight: np.ndarray  # (hidden,)


def appeal_inputs(events: Events, ticks: np.ndarray, articles: np.ndarray) -> Iterator[np.ndarray]:
    """The network's inputs for (tick, article) pairs in tick order, a chunk of rows at a time."""
    counters, tally = new_counters(len(events.born)), events.tally()
    for start in range(0, len(ticks), _CHUNK_ROWS):
        chunk = slice(start, start + _CHUNK_ROWS)
        inputs = np.empty((len(ticks[chunk]), NUM_INPUTS), np.float32)
        _fill_inputs(counters, tally, events.born, ticks[chunk], articles[chunk], inputs)
        yield inputs


def compute_appeal(
    network: AppealNetwork, events: Events, ticks: np.ndarray, articles: np.ndarray
) -> np.ndarray:
    appeal, hidden = np.empty(len(ticks), np.float32), np.empty_like(network.hidden_bias)
    for chunk, inputs in enumerate(appeal_inputs(events, ticks, articles)):
        forward(network, inputs, hidden, appeal[chunk * _CHUNK_ROWS :])
    return appeal


@kernel
def forward(
    network: AppealNetwork, inputs: np.ndarray, hidden: np.ndarray, appeal: np.ndarray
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
        total = 0.0
        for unit in range(len(hidden)):
            total += max(hidden[unit], 0.0) * output_weight[unit]
        appeal[row] = total


@kernel
def _fill_inputs(
    counters: Counters,
    tally: np.ndarray,
    born: np.ndarray,
    ticks: np.ndarray,
    articles: np.ndarray,
    out: np.ndarray,
) -> None:
    counts = counters.counts
    for row, tick in enumerate(ticks):
        slide_to(counters, tally, tick)
        article = articles[row]
        out[row, 0] = math.log1p(max(0.0, tick - born[article] / TICK))
        for window in range(len(WINDOW_TICKS)):
            own, site = counts[article, window], counts[0, window]
            inputs = out[row, 1 + window * INPUTS_PER_WINDOW :]
            inputs[0] = log_share(counts, article, window, SHOWN)
            inputs[1] = log_share(counts, article, window, CLICKS)
            inputs[2] = log_lift(counts, article, window)
            inputs[3] = math.log(np.float32(1 + own[SHOWN]))
            inputs[4] = math.log(np.float32(1 + own[CLICKS]))
            # How good its slates' odds were, against the site's: a trace of where it was placed.
            site_rate = (site[CLICKS] + 1) / (site[SHOWN] + 10)
            inputs[5] = math.log(np.float32((own[CHANCE] / site_rate + 1) / (own[SHOWN] + 1)))
            inputs[6] = math.log(np.float32(1 + site[SHOWN])) if window < 3 else own[SHOWN] > 0
