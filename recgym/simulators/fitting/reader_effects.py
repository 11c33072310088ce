"""A reader's appetite and tastes in the click model."""

import math

import numpy as np
from scipy import sparse

from recgym.features.columns import NUM_TOPICS
from recgym.simulators.evidence import Terms
from recgym.simulators.fitting.clicks import (
    HELD,
)
from recgym.simulators.fitting.cloning import Clone
from recgym.simulators.fitting.effects import Effects, one_hot
from recgym.simulators.parameters import Parameters
from recgym.simulators.taste import APPETITE

_LARGEST_SPREAD = 3.0


class ReaderEffects:
    """A reader's activity foretells their appetite, and the policy's targeting their tastes."""

    def __init__(self, terms: Terms, clone: Clone, given: Parameters, free: set[str]) -> None:
        reader, count = (
            np.repeat(terms.walk.reader, np.diff(terms.walk.offsets)),
            len(terms.readers),
        )
        cells, self.cell = np.unique(reader * NUM_TOPICS + terms.topics, return_inverse=True)
        self._cells = own, topic = np.divmod(cells, NUM_TOPICS)
        self._targeting = clone.opinions.topic[:, terms.readers] * ("taste_spread" in free)
        activity = np.log(np.bincount(terms.walk.reader, minlength=count).clip(min=1))
        self._activity = (activity - activity[terms.walk.reader].mean()) * (
            "appetite_spread" in free
        )
        self._activity_spread = self._activity[terms.walk.reader].std()

        def between_readers(name: str, size: int) -> Effects:
            spread = 0.35 if name in free else max(getattr(given, name), HELD)
            return Effects.independent(size, spread, is_learned=name in free)

        self.effects = {
            "taste": between_readers("taste_spread", len(cells)),
            "appetite": between_readers("appetite_spread", count),
        }
        self.hints = Effects.independent(2, 0.5, is_learned=False)
        self.design = {
            "taste": sparse.diags_array((topic > 0) * 1.0),
            "appetite": one_hot(own, count),
            "reader hints": np.column_stack([self._targeting[0][self._cells], self._activity[own]]),
        }

    def variances(self) -> np.ndarray:
        """By cell."""
        return self._by_cell(self._variance_table())

    def foretold(self) -> float:
        return float(self.hints.values[0] * self._targeting[0][self._cells][self.cell].std())

    def surprises(self, rng: np.random.Generator) -> np.ndarray:
        """(rows,) how far a draw of the truth lies from its mean."""
        table = self._variance_table()
        return self._by_cell(np.sqrt(table) * rng.normal(size=table.shape))[self.cell]

    def _by_cell(self, table: np.ndarray) -> np.ndarray:
        reader, topic = self._cells
        return table[reader, topic] * (topic > 0) + table[reader, APPETITE]

    def spreads(self) -> dict[str, float]:
        (on_targeting, on_activity), (means, variances) = self.hints.values, self._targeting
        targeted = (means**2 + variances)[self._cells][self._cells[1] > 0]
        taste = on_targeting * np.sqrt(targeted.sum() / max(len(targeted), 1))
        parts = {"taste": taste, "appetite": on_activity * self._activity_spread}
        return {
            f"{name}_spread": min(math.hypot(self.effects[name].spread, foretold), _LARGEST_SPREAD)
            for name, foretold in parts.items()
        }

    def tabulate(self) -> np.ndarray:
        """The `taste` of `Preferences`."""
        (on_targeting, on_activity), spreads = self.hints.values, self.spreads()
        means = on_targeting * self._targeting[0]
        means[self._cells] += self.effects["taste"].values
        means[:, APPETITE] = self.effects["appetite"].values + on_activity * self._activity
        means = np.pad(means, ((0, 1), (0, 0)))
        means[:, APPETITE] -= spreads["appetite_spread"] ** 2 / 2
        stranger = np.full(NUM_TOPICS, spreads["taste_spread"] ** 2)
        stranger[APPETITE] = spreads["appetite_spread"] ** 2
        variances = np.vstack([self._variance_table(), stranger])
        return np.stack([means, np.sqrt(variances * (variances > 2 * HELD**2))])

    def _variance_table(self) -> np.ndarray:
        table = np.full(self._targeting.shape[1:], self.effects["taste"].spread ** 2)
        table[self._cells] = self.effects["taste"].variances
        table += self.hints.values[0] ** 2 * self._targeting[1]
        table[:, APPETITE] = self.effects["appetite"].variances
        return table
