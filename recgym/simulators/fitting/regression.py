"""A predictor for each of a log's rows: its spell's effect, its cell's, and weighted columns.

A cell is a reader and a topic. The columns' means in each spell and cell are moved into those
tables. That changes no predictor, and leaves the three nearly uncoupled, so they converge quickly.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from recgym.simulators.fitting.effects import Curvatures, Effects, Model, Tables, one_hot


class RowFit(NamedTuple):
    log_likelihood: float
    slope: np.ndarray  # (rows,) by the predictor
    curvature: np.ndarray  # (rows,)
    shape_slope: tuple[float, ...] = ()  # by the likelihood's own parameters
    shape_curvature: tuple[float, ...] = ()


class Regression:
    """`effects` must have `weights`, for the columns, and may have `shape`, for the likelihood."""

    def __init__(
        self,
        likelihood: Callable[[np.ndarray, np.ndarray], RowFit],
        effects: Mapping[str, Effects],
        spells: tuple[np.ndarray, Mapping[str, Any]],
        cells: tuple[np.ndarray, Mapping[str, Any]],
        columns: np.ndarray,
    ) -> None:
        """`spells` and `cells` each pair the rows' indices with a design. `columns` is used up."""
        self._likelihood, self._columns = likelihood, columns
        self._indices = {"spell": spells[0], "cell": cells[0]}
        design = {"spell": dict(spells[1]), "cell": dict(cells[1])}
        self._sizes = {table: next(iter(design[table].values())).shape[0] for table in design}
        for table, index in self._indices.items():
            members = one_hot(index, self._sizes[table]).T
            means = members @ columns / members.sum(axis=1).clip(min=1)[:, None]
            columns -= means[index]
            design[table]["weights"] = means
        design["weights"] = {"weights": sparse.eye_array(columns.shape[1])}
        shapes = len(effects["shape"].values) if "shape" in effects else 0
        design["shape"] = {"shape": sparse.eye_array(shapes)}
        self.offset: Any = 0.0
        """Added to each row's predictor."""
        self.model = Model(effects, design, self)

    def evaluate(self, tables: Tables) -> tuple[float, Tables]:
        self._predictor = predictor = self._columns @ tables["weights"].astype(np.float32)
        for table, index in self._indices.items():
            predictor += tables[table].astype(np.float32)[index]
        self.latest = fit = self.refer(self.offset, tables["shape"])
        return fit.log_likelihood, self._totals(fit.slope) | {
            "weights": (fit.slope @ self._columns).astype(float),
            "shape": np.array(fit.shape_slope),
        }

    def refer(self, offset: Any, shape: np.ndarray) -> RowFit:
        """The likelihood of the latest predictor, with this offset and shape."""
        return self._likelihood((self._predictor + offset).astype(np.float32), shape)

    def curvatures(self) -> Curvatures:
        fit = self.latest
        return self._totals(fit.curvature) | {
            "weights": (self._columns.T * fit.curvature) @ self._columns,
            "shape": np.array(fit.shape_curvature),
        }

    def standard_errors(self, among: list[int] | None = None) -> np.ndarray:
        """Of the weights, from the columns' variation within spells and cells alone."""
        prior = np.minimum(self.model.effects["weights"].precision().diagonal(), 1)
        information = self.curvatures()["weights"] + np.diag(prior)
        if among is not None:
            information = information[np.ix_(among, among)]
        return np.linalg.inv(information).diagonal() ** 0.5

    def _totals(self, values: np.ndarray) -> Tables:
        return {
            table: np.bincount(index, values, self._sizes[table])
            for table, index in self._indices.items()
        }
