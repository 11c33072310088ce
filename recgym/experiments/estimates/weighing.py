"""Set each policy's choices against the log's."""

from collections.abc import Callable, Mapping

import numpy as np

from recgym.experiments.estimates.choices import Choices
from recgym.experiments.estimates.click_model import ClickModel
from recgym.experiments.estimates.estimators import Evidence
from recgym.experiments.logged_requests import Batch, observe

Scorer = Callable[[Batch], np.ndarray] | None
"""Gives (requests, candidates) scores. None is the uniform policy, whose chances are known."""
_BATCH_SIZE = 512


def gather_evidence(
    choices: Choices, scorers: Mapping[str, Scorer], rng: np.random.Generator
) -> dict[str, Evidence]:
    model, requests = ClickModel(choices, rng), choices.candidates.requests
    parts: dict[str, list[np.ndarray]] = {name: [] for name in scorers}
    for batch in observe(choices.events, choices.candidates, _BATCH_SIZE, rng):
        chosen, ranks = choices.chosen[batch.requests], choices.ranks[batch.requests]
        offered, mask = batch.observation["candidates"], batch.observation["mask"]
        is_real, counts = chosen > 0, mask.sum(axis=1, keepdims=True)
        rates = model.predict(batch.requests, batch.observation, ranks) * is_real[..., None]
        logged_model = (rates * (offered[:, None] == chosen[..., None])).sum(axis=(1, 2))
        for name, scorer in scorers.items():
            if scorer is None:
                left = np.where(is_real, counts - np.arange(chosen.shape[1]), 1)
                chance, expected = (1 / left).prod(axis=1), rates.sum(axis=2) / counts
            else:
                order = np.argsort(np.where(mask, -scorer(batch), np.inf), kind="stable")
                places = np.take_along_axis(order, np.minimum(ranks, counts - 1), 1)
                is_same = np.take_along_axis(offered, places, 1) == chosen
                chance = (is_same | ~is_real).all(axis=1)
                expected = np.take_along_axis(rates, places[..., None], 2)[..., 0]
            weights = chance / choices.propensity[batch.requests]
            parts[name].append(np.stack([weights, logged_model, expected.sum(axis=1)]))
    facts = (
        choices.events.reader[requests],
        (choices.chosen[requests] > 0).sum(axis=1),
        choices.clicks[requests].sum(axis=1),
    )
    return {name: Evidence(*facts, *np.concatenate(own, axis=1)) for name, own in parts.items()}
