"""The click model of the direct and doubly robust estimates."""

import numpy as np
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from recgym.agents.base import Observation
from recgym.experiments.estimates.choices import Choices
from recgym.features.columns import COLUMNS, PER_CANDIDATE
from recgym.features.events import offsets_of
from recgym.features.replay import Queries, replay

_MAX_ROWS = 300_000
_RANKS = 20  # lower positions share one weight
_WIDTHS = [len(names) for names in COLUMNS.values()]


class ClickModel:
    """A logistic regression on the features and the position.

    There is one for each half of the readers, fitted on the other half, so that none has seen the
    clicks that it is set against.
    """

    def __init__(self, choices: Choices, rng: np.random.Generator) -> None:
        events = choices.events
        self._half = rng.integers(2, size=len(events.user_ids))[events.reader]
        most = _MAX_ROWS // choices.chosen.shape[1]
        requests = np.sort(rng.permutation(len(events.time))[:most])
        is_real = choices.chosen[requests] > 0
        articles, clicks, ranks = (
            column[requests][is_real] for column in (choices.chosen, choices.clicks, choices.ranks)
        )
        sizes = is_real.sum(axis=1)
        observed = replay(events, Queries(requests, offsets_of(sizes), articles))[0]._asdict()
        groups = [
            observed[key] if key in PER_CANDIDATE else observed[key].repeat(sizes, axis=0)
            for key in COLUMNS
        ]
        inputs = np.column_stack([*groups, np.eye(_RANKS)[ranks.clip(max=_RANKS - 1)]])
        halves = self._half[requests].repeat(sizes)
        fits = [_fit(inputs[halves != half], clicks[halves != half]) for half in range(2)]
        *weights, self._by_rank = np.split(np.array(fits), np.cumsum(_WIDTHS), axis=1)
        self._weights = dict(zip(COLUMNS, weights, strict=True))

    def predict(
        self, requests: np.ndarray, observation: Observation, ranks: np.ndarray
    ) -> np.ndarray:
        """(requests, top, candidates) each one's chance of a click at each of `ranks`."""
        half, logits = self._half[requests], np.zeros(observation["mask"].shape)
        for key, weights in self._weights.items():
            features = observation[key] if key in PER_CANDIDATE else observation[key][:, None]
            logits += (features @ weights[half, :, None])[..., 0]
        by_rank = self._by_rank[half[:, None], ranks.clip(max=_RANKS - 1)]
        return expit(logits[:, None] + by_rank[..., None]) * observation["mask"][:, None]


def _fit(inputs: np.ndarray, clicks: np.ndarray) -> np.ndarray:
    """Weights on the raw inputs. Those of the ranks include the intercept."""
    weights, intercept = np.zeros(inputs.shape[1]), logit((clicks.sum() + 0.5) / (len(clicks) + 1))
    if 0 < clicks.sum() < len(clicks):
        scaler = StandardScaler().fit(inputs)
        model = LogisticRegression(C=0.03, max_iter=500).fit(scaler.transform(inputs), clicks)
        weights = model.coef_[0] / scaler.scale_
        intercept = model.intercept_[0] - weights @ scaler.mean_
    weights[-_RANKS:] += intercept
    return weights
