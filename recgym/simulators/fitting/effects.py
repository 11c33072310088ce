"""Random effects with Gaussian priors, whose spreads are learned from the data too.

A model's effects map linearly to tables, from which a likelihood reads its rows. The posterior is
Laplace's approximation, and the spreads follow MacKay's (1992) updates of the evidence.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from recgym.compiled import kernel

Tables = dict[str, np.ndarray]
Curvatures = dict[str, np.ndarray]
"""Minus the Hessian within each table, as a matrix or its diagonal. None is kept between tables."""

_SPREADS = (0.01, 30.0)  # the least and the most
_PRIOR_CASES = 3  # how many effects' worth of belief a spread starts with
_FIXING = 5e4  # a weight with this many standard deviations to its unit stays put
_MEMORY = 12  # steps, in L-BFGS
_TOLERANCE = 0.05  # of the log posterior, in a step


class Likelihood(Protocol):
    def evaluate(self, tables: Tables) -> tuple[float, Tables]:
        """The log-likelihood and its gradient."""

    def curvatures(self) -> Curvatures:
        """At the tables last evaluated. It may be rough, but must be positive semi-definite."""


@dataclass
class _Contrasts:
    """Linear functions of some effects that are independent, and normal around 0."""

    matrix: sparse.csr_array
    spread: float
    is_learned: bool

    def __post_init__(self) -> None:
        self.first_guess = self.spread


class Effects:
    def __init__(self, size: int, priors: Sequence[_Contrasts], mean: Any = 0.0) -> None:
        self.priors, self.mean = priors, np.zeros(size) + mean
        self.values = self.mean.copy()
        self.variances = np.zeros(size)
        """Given all other kinds of effect."""

    @classmethod
    def independent(cls, size: int, spread: float, is_learned: bool = True) -> Self:
        return cls(size, [_Contrasts(sparse.eye_array(size).tocsr(), spread, is_learned)])

    @classmethod
    def weights(cls, means: Any, spreads: Any) -> Self:
        matrix = sparse.diags_array(1 / (np.zeros(len(means)) + np.asarray(spreads))).tocsr()
        return cls(len(means), [_Contrasts(matrix, 1.0, False)], means)

    @classmethod
    def walks(cls, gaps: np.ndarray, level: float, step: float, is_learned: bool = True) -> Self:
        """Random walks, one after another. `gaps` has the steps from the effect before, and is 0
        where a walk starts."""
        identity, later = sparse.eye_array(len(gaps)).tocsr(), np.flatnonzero(gaps)
        steps = sparse.diags_array(gaps[later] ** -0.5) @ (identity[later] - identity[later - 1])
        starts = identity[np.flatnonzero(gaps == 0)]
        parts = (starts, level), (steps, step)
        return cls(len(gaps), [_Contrasts(*part, is_learned) for part in parts])

    @property
    def spread(self) -> float:
        return self.priors[0].spread

    def hold_within(self, lowest: np.ndarray, highest: np.ndarray) -> None:
        """Fix the weights that have passed a bound, at that bound."""
        inside, is_free = (
            self.values.clip(lowest, highest),
            self.priors[0].matrix.diagonal() < _FIXING,
        )
        for index in np.flatnonzero((inside != self.values) & is_free):
            self.fix(int(index), inside[index])

    def fix(self, index: int, value: float) -> None:
        """Move a weight, and hold it there."""
        self.values[index] = self.mean[index] = value
        self.priors[0].matrix[index, index] = _FIXING

    def release(self, index: int, spread: float) -> None:
        self.priors[0].matrix[index, index] = 1 / spread

    def narrowed(self, information: np.ndarray) -> "Effects":
        """Departures from these effects' values, given data that tell so much of each."""
        known = _Contrasts(sparse.diags_array(information**0.5).tocsr(), 1.0, False)
        priors = [_Contrasts(own.matrix, own.spread, False) for own in self.priors]
        return Effects(len(self.values), [*priors, known])

    def precision(self) -> sparse.csr_array:
        return sum(own.matrix.T @ own.matrix / own.spread**2 for own in self.priors)


def one_hot(indices: np.ndarray, size: int) -> sparse.csr_array:
    ones = np.ones(len(indices), np.float32)
    return sparse.csr_array((ones, indices, np.arange(len(indices) + 1)), (len(indices), size))


class Model:
    """`design[table][name]` maps the effects `name` to their part of that table.

    Effects that are many and local must come before those that touch everything, since they are
    eliminated in that order.
    """

    def __init__(
        self,
        effects: Mapping[str, Effects],
        design: Mapping[str, Mapping[str, Any]],
        likelihood: Likelihood,
    ) -> None:
        self.effects, self._likelihood = effects, likelihood
        ends = np.cumsum([len(own.values) for own in effects.values()])
        self._slices = {
            name: slice(end - len(effects[name].values), end)
            for name, end in zip(effects, ends, strict=True)
        }
        self._design = {table: self._join(parts) for table, parts in design.items()}
        self._rng = np.random.default_rng(0)

    def improve(self, steps: int, learn_spreads: bool = True) -> None:
        """Climb towards the posterior's mode, and then update the variances and the spreads."""
        values, means = (
            np.concatenate([getattr(own, part) for own in self.effects.values()])
            for part in ("values", "mean")
        )
        precision = sparse.block_diag([own.precision() for own in self.effects.values()], "csr")

        def misfit(values: np.ndarray) -> tuple[float, np.ndarray]:
            tables = {table: matrix @ values for table, matrix in self._design.items()}
            fit, slopes = self._likelihood.evaluate(tables)
            pull = precision @ (values - means)
            gradient = pull - sum(self._design[table].T @ slopes[table] for table in slopes)
            return (values - means) @ pull / 2 - fit, gradient

        start = misfit(values)
        hessian = (precision + self._information()).tocsc()
        solve = splu(hessian, "NATURAL", 0, options={"SymmetricMode": True}).solve
        values = _descend(misfit, values, start, solve, steps)
        diagonal, beside = hessian.diagonal(), hessian.diagonal(1)
        for name, own in self.effects.items():
            place = self._slices[name]
            own.values = values[place]
            _invert_tridiagonal(diagonal[place], beside[place], own.variances)
            for prior in own.priors:
                if prior.is_learned and learn_spreads:
                    self._learn_spread(prior, own, place, solve)

    def _join(self, parts: Mapping[str, Any]) -> sparse.csr_array:
        rows = next(iter(parts.values())).shape[0]
        columns = [
            sparse.csr_array(parts.get(name, (rows, len(own.values))), dtype=np.float64)
            for name, own in self.effects.items()
        ]
        return sparse.hstack(columns, "csr")

    def _information(self) -> sparse.csr_array:
        blocks = []
        for table, own in self._likelihood.curvatures().items():
            middle = sparse.diags_array(own) if own.ndim == 1 else sparse.csr_array(own)
            blocks.append(self._design[table].T.tocsr() @ (middle.tocsr() @ self._design[table]))
        return sum(blocks)

    def _learn_spread(
        self, prior: _Contrasts, own: Effects, place: slice, solve: Callable[..., np.ndarray]
    ) -> None:
        """The squares' sum, over the number of contrasts that the data have determined."""
        count, size = prior.matrix.shape[0], list(self._slices.values())[-1].stop
        probes = np.zeros((size, 1 if count > 2000 else 8))  # Hutchinson's estimate of a trace
        probes[place] = prior.matrix.T @ self._rng.choice([-1.0, 1.0], (count, probes.shape[1]))
        left_open = (probes * solve(probes)).sum() / probes.shape[1] / prior.spread**2
        squares = np.square(prior.matrix @ own.values).sum() + _PRIOR_CASES * prior.first_guess**2
        spread = np.sqrt(squares / (max(count - left_open, 0) + _PRIOR_CASES))
        prior.spread = float(np.clip(spread, *_SPREADS))


def _descend(
    misfit: Callable[[np.ndarray], tuple[float, np.ndarray]],
    values: np.ndarray,
    start: tuple[float, np.ndarray],
    solve: Callable[[np.ndarray], np.ndarray],
    steps: int,
) -> np.ndarray:
    """L-BFGS, with `solve` as its first guess of the inverse Hessian; SciPy's takes none."""
    (loss, gradient), history = start, list[tuple[np.ndarray, np.ndarray]]()
    for _ in range(steps):
        direction, shares = gradient.copy(), []
        for move, change in reversed(history):
            shares.append(move @ direction / (move @ change))
            direction -= shares[-1] * change
        direction = solve(direction)
        for (move, change), share in zip(history, reversed(shares), strict=True):
            direction += (share - change @ direction / (move @ change)) * move
        for length in 0.3 ** np.arange(6):
            new_loss, new_gradient = misfit(values - length * direction)
            if new_loss < loss and np.isfinite(new_gradient).all():
                break
        else:
            misfit(values)  # so that the likelihood is left at the best values
            break
        move, change, gain = -length * direction, new_gradient - gradient, loss - new_loss
        if move @ change > 0:
            history = [*history[-_MEMORY:], (move, change)]
        values, loss, gradient = values + move, new_loss, new_gradient
        if gain < _TOLERANCE:
            break
    return values


@kernel
def _invert_tridiagonal(diagonal: np.ndarray, beside: np.ndarray, out: np.ndarray) -> None:
    """The diagonal of the inverse."""
    for index in range(len(out)):
        out[index] = diagonal[index] - (beside[index - 1] ** 2 / out[index - 1] if index else 0.0)
    for index in range(len(out) - 1, -1, -1):
        later = beside[index] ** 2 * out[index + 1] / out[index] if index < len(out) - 1 else 0.0
        out[index] = (1 + later) / out[index]
