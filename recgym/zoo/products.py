"""Matrix products, by the quickest route that torch has for their size."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

# Torch multiplies floats with MKL, which on AMD processors runs at under half of oneDNN's speed.
_HAS_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.mkl.is_available()
# oneDNN builds and keeps a kernel for each shape. Training batches with an odd number of rows
# seldom share one, so they must be larger to repay it.
_MIN_MULTIPLICATIONS, _MIN_IF_ODD = 2**23, 2**27
_MIN_TO_PAIR = 2**16

# Once glibc has freed a block this large, it keeps smaller ones for reuse. Until then it hands each
# layer's output back to the system, and faulting it in again costs more than computing it.
torch.empty(30_000_000, dtype=torch.uint8)


def linear(values: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """As `functional.linear`."""
    outputs = weight.shape[0]
    multiplications = values.numel() * outputs
    if multiplications < _MIN_TO_PAIR or outputs == 1:
        return functional.linear(values, weight, bias)
    if multiplications >= _MIN_MULTIPLICATIONS:
        is_odd = torch.is_grad_enabled() and values.shape[:-1].numel() % 64
        is_able = _HAS_ONEDNN and values.is_cpu and values.dtype == torch.float32
        if is_able and (multiplications >= _MIN_IF_ODD or not is_odd):
            return _Linear.apply(values, weight, bias)
    if outputs == 8 and values.is_cpu and values.shape[:-1].numel() % 2 == 0:
        return _two_rows_at_once(values, weight, bias)
    return functional.linear(values, weight, bias)


def dot(readers: Tensor, items: Tensor, bias: Tensor | None = None) -> Tensor:
    """(B, N), from `readers` (B, k), `items` (B or 1, N, k) and their `bias` (B or 1, N)."""
    if len(items) == 1:
        return linear(readers, items[0], None if bias is None else bias[0].contiguous())
    products = (items * readers[:, None]).sum(-1)
    return products if bias is None else products + bias


def _two_rows_at_once(values: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """MKL is three times as quick for 16 outputs as for 8."""
    rows, both = values.reshape(-1, 2 * weight.shape[1]), torch.block_diag(weight, weight)
    out = functional.linear(rows, both, None if bias is None else torch.cat([bias, bias]))
    return out.view(*values.shape[:-1], -1)


def _multiply(values: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(values, weight, bias, "none", [], "")


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(values, weight)
        return _multiply(values, weight.contiguous(), bias).data  # not a view, so it can be changed

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        values, weight = context.saved_tensors
        for_values, for_weight, for_bias = context.needs_input_grad
        rows = gradient.reshape(-1, len(weight)).contiguous()
        flat = values.reshape(len(rows), -1).contiguous()
        return (
            _multiply(rows, weight.contiguous().T).view(values.shape) if for_values else None,
            _transposed_product(rows, flat) if for_weight else None,
            rows.sum(0) if for_bias else None,
        )


def _transposed_product(left: Tensor, right: Tensor) -> Tensor:
    """`left.T @ right`. oneDNN copies its first operand, so that should be the narrower one."""
    if left.shape[1] <= right.shape[1]:
        return _multiply(left.T, right.T)
    return _multiply(right.T, left.T).T
