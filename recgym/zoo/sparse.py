"""Sparse matrices as parts of a model."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn
from torch.nn import functional

MAX_DENSE_CELLS = 2**22
"""How much of a users x items or items x items matrix may exist at once."""


class SparseBuffer(nn.Module):
    """A matrix that is saved with its model. It stays on the CPU, where SciPy works on it."""

    _PARTS = ("data", "indices", "indptr", "shape")

    def __init__(self) -> None:
        super().__init__()
        self.set(csr_array((0, 0), dtype=np.float32))

    def set(self, matrix: Any) -> None:
        matrix = csr_array(matrix, dtype=np.float32)
        for part in self._PARTS:
            self.register_buffer(part, torch.as_tensor(getattr(matrix, part)))

    @property
    def matrix(self) -> csr_array:
        *parts, shape = (self.get_buffer(part).numpy() for part in self._PARTS)
        return csr_array(tuple(parts), shape=tuple(shape))

    def _apply(self, fn: Callable[..., Any], recurse: bool = True) -> Self:
        return self


def history_matrix(history: Tensor, columns: int, values: Tensor | None = None) -> csr_array:
    """Padded indices (B, H) as sparse rows (B, columns), of ones unless `values` are given."""
    indices = history.cpu().numpy()
    is_real = indices > 0
    cells = np.ones(is_real.sum(), np.float32) if values is None else values.cpu().numpy()[is_real]
    offsets = np.append(0, is_real.sum(1).cumsum())
    return csr_array((cells, indices[is_real], offsets), shape=(len(indices), columns))


def bags(matrix: csr_array) -> dict[str, np.ndarray]:
    """Sparse rows as part of a batch."""
    return {
        "indices": matrix.indices.astype(np.int64),
        "starts": matrix.indptr[:-1].astype(np.int64),
        "values": matrix.data,
    }


def weighted_sums(weight: Tensor, indices: Tensor, starts: Tensor, values: Tensor) -> Tensor:
    """Sparse rows, as `bags` gives them, times the dense matrix `weight`."""
    return functional.embedding_bag(indices, weight, starts, mode="sum", per_sample_weights=values)


def multiply(matrix: csr_array, weight: Tensor) -> Tensor:
    parts = (torch.as_tensor(part, device=weight.device) for part in bags(matrix).values())
    return weighted_sums(weight, *parts)


def scale_rows(matrix: csr_array, factors: np.ndarray) -> csr_array:
    cells = matrix.data * np.repeat(factors, np.diff(matrix.indptr)).astype(np.float32)
    return csr_array((cells, matrix.indices, matrix.indptr), shape=matrix.shape)


def row_means(matrix: csr_array) -> csr_array:
    """The matrix that averages where this one, of ones, sums."""
    return scale_rows(matrix, 1 / np.diff(matrix.indptr).clip(1))


def keep_largest(block: np.ndarray, count: int) -> csr_array:
    """Each row's `count` largest cells, if positive."""
    count = min(count, block.shape[1])
    columns = np.argpartition(-block, count - 1, axis=1)[:, :count]
    cells = np.take_along_axis(block, columns, 1).clip(0)
    offsets = np.arange(len(block) + 1) * count
    kept = csr_array((cells.ravel(), columns.ravel(), offsets), shape=block.shape)
    kept.eliminate_zeros()
    return kept
