"""Max pooling over points. On a CPU, PyTorch's own takes a third of a training step."""

from typing import Any, override

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cabinpose.geometry.jit import kernel

_Bits = NDArray[np.signedinteger]
_BIT_TYPES = {torch.bfloat16: torch.int16, torch.float32: torch.int32}


def max_pool(points: Tensor) -> Tensor:
    """Return the maximum over axis -2."""
    if points.requires_grad and points.is_cpu:
        return torch.as_tensor(_MaxPoolCpu.apply(points))
    # The backward pass of `max` is one scatter, where that of `amax` makes several passes over the input.
    return points.max(-2).values if points.requires_grad else points.amax(-2)


def _view_as_bits(tensor: Tensor, *shape: int) -> _Bits:
    """numpy has no bfloat16, but comparing and copying values needs only their bits."""
    return tensor.detach().contiguous().view(_BIT_TYPES[tensor.dtype]).view(-1, *shape).numpy()


class _MaxPoolCpu(torch.autograd.Function):
    @staticmethod
    @override
    def forward(context: Any, points: Tensor) -> Tensor:
        *batch_shape, point_count, width = context.shape = points.shape
        pooled = points.new_empty(*batch_shape, width)
        bits = _view_as_bits(points, point_count, width)
        context.argmax = _compute_maxima(bits, np.int32(np.iinfo(bits.dtype).max), _view_as_bits(pooled, width))
        return pooled

    @staticmethod
    @override
    def backward(context: Any, gradient: Tensor) -> Tensor:
        *_, point_count, width = context.shape
        input_gradient = gradient.new_empty(context.shape)
        _scatter_gradient(
            _view_as_bits(gradient, width), context.argmax, _view_as_bits(input_gradient, point_count, width)
        )
        return input_gradient


@kernel
def _compute_maxima(points: _Bits, magnitude_mask: np.int32, pooled: _Bits) -> NDArray[np.int32]:
    """Fill `pooled`, and return the index of each maximum."""
    set_count, point_count, width = points.shape
    argmax = np.zeros((set_count, width), dtype=np.int32)
    best = np.empty(width, dtype=np.int32)
    for i in range(set_count):
        best[:] = -(2**31)
        indices = argmax[i]
        for point in range(point_count):
            row = points[i, point]
            for j in range(width):
                # With its magnitude bits inverted, a negative float orders like an integer.
                ordered = np.int32(row[j] ^ magnitude_mask) if row[j] < 0 else np.int32(row[j])
                is_greater = ordered > best[j]
                indices[j] = np.int32(point) if is_greater else indices[j]
                best[j] = ordered if is_greater else best[j]
        for j in range(width):
            pooled[i, j] = best[j] ^ magnitude_mask if best[j] < 0 else best[j]
    return argmax


@kernel
def _scatter_gradient(gradient: _Bits, argmax: NDArray[np.int32], input_gradient: _Bits) -> None:
    set_count, point_count, width = input_gradient.shape
    for i in range(set_count):
        for point in range(point_count):
            for j in range(width):
                input_gradient[i, point, j] = gradient[i, j] * np.int32(argmax[i, j] == np.int32(point))
