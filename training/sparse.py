"""Products with a fixed sparse matrix and its transpose, differentiable and fit for CUDA graphs."""

from typing import Any

import torch
from torch import Tensor


def _compress(rows: Tensor, columns: Tensor, values: Tensor, shape: tuple[int, int]) -> Tensor:
    order = torch.argsort(rows * shape[1] + columns)
    starts = torch.searchsorted(rows[order], torch.arange(shape[0] + 1))
    return torch.sparse_csr_tensor(starts.int(), columns[order].int(), values[order], shape, check_invariants=False)


def _multiply(matrix: Tensor, dense: Tensor) -> Tensor:
    if not dense.is_cuda:
        return matrix @ dense
    from .sparse_kernel import multiply  # Triton exists only beside a GPU build of PyTorch

    return multiply(matrix, dense.contiguous())


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, dense: Tensor, matrix: Tensor, transpose: Tensor) -> Tensor:
        context.transpose = transpose
        return _multiply(matrix, dense)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return _multiply(context.transpose, gradients[0]), None, None


class SparseMatrix:
    def __init__(self, rows: Tensor, columns: Tensor, values: Tensor, shape: tuple[int, int]) -> None:
        self.matrix = _compress(rows, columns, values, shape)
        self.transpose = _compress(columns, rows, values, (shape[1], shape[0]))

    def times(self, dense: Tensor) -> Tensor:
        return _Product.apply(dense, self.matrix, self.transpose)

    def transpose_times(self, dense: Tensor) -> Tensor:
        return _Product.apply(dense, self.transpose, self.matrix)
