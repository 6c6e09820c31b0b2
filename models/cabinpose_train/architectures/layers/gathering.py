"""Gathering rows by index. On a CPU, PyTorch's backward pass for it is slow, and accumulates bfloat16 in bfloat16."""

from typing import Any, override

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cabinpose.geometry.jit import kernel


def gather_rows(rows: Tensor, indices: Tensor) -> Tensor:
    if rows.requires_grad and rows.is_cpu:
        return torch.as_tensor(_GatherCpu.apply(rows, indices))
    return torch.nn.functional.embedding(indices, rows)


class _GatherCpu(torch.autograd.Function):
    @staticmethod
    @override
    def forward(context: Any, rows: Tensor, indices: Tensor) -> Tensor:
        context.shape, context.indices = rows.shape, indices.numpy().ravel()
        return torch.nn.functional.embedding(indices, rows)

    @staticmethod
    @override
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        totals = np.zeros(context.shape, dtype=np.float32)
        _accumulate_rows(gradient.float().contiguous().view(-1, context.shape[1]).numpy(), context.indices, totals)
        return torch.from_numpy(totals).to(gradient.dtype), None


@kernel
def _accumulate_rows(rows: NDArray[np.float32], indices: NDArray[np.int64], totals: NDArray[np.float32]) -> None:
    for row, index in enumerate(indices):
        for column in range(rows.shape[1]):
            totals[index, column] += rows[row, column]
