"""Products with a fixed sparse matrix and its transpose, differentiable and fit for CUDA graphs."""

from functools import partial

import torch
from torch import Tensor

from .linear import apply_linear


def _compress(rows: Tensor, columns: Tensor, values: Tensor, shape: tuple[int, int]) -> Tensor:
    order = torch.argsort(rows * shape[1] + columns)
    starts = torch.searchsorted(rows[order], torch.arange(shape[0] + 1))
    return torch.sparse_csr_tensor(starts.int(), columns[order].int(), values[order], shape, check_invariants=False)


def _multiply(matrix: Tensor, dense: Tensor) -> Tensor:
    if not dense.is_cuda:
        return matrix @ dense
    from .sparse_kernel import multiply  # Triton exists only beside a GPU build of PyTorch

    return multiply(matrix, dense.contiguous())


class SparseMatrix:
    def __init__(self, rows: Tensor, columns: Tensor, values: Tensor, shape: tuple[int, int]) -> None:
        self._matrix = partial(_multiply, _compress(rows, columns, values, shape))
        self._transpose = partial(_multiply, _compress(columns, rows, values, (shape[1], shape[0])))

    def times(self, dense: Tensor) -> Tensor:
        return apply_linear(dense, self._matrix, self._transpose)

    def transpose_times(self, dense: Tensor) -> Tensor:
        return apply_linear(dense, self._transpose, self._matrix)
