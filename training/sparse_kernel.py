"""A CSR matrix times a narrow dense one on the GPU: one warp a row."""

import torch
import triton
import triton.language as tl
from torch import Tensor


@triton.jit
def _rows(
    starts: tl.tensor, columns: tl.tensor, values: tl.tensor, dense: tl.tensor, out: tl.tensor, width: tl.constexpr
) -> None:
    row = tl.program_id(0)
    lanes = tl.arange(0, width)
    end = tl.load(starts + row + 1)
    total = tl.zeros((64, width), tl.float32)
    for start in range(tl.load(starts + row), end, 64):
        entries = start + tl.arange(0, 64)
        column = tl.load(columns + entries, entries < end, 0)
        value = tl.load(values + entries, entries < end, 0.0)
        total += value[:, None] * tl.load(dense + column[:, None] * width + lanes[None, :])
    tl.store(out + row * width + lanes, tl.sum(total, 0))


def multiply(matrix: Tensor, dense: Tensor) -> Tensor:
    """The width of `dense` is a power of two."""
    rows, width = matrix.shape[0], dense.shape[1]
    out = torch.empty(rows, width, device=dense.device)
    _rows[(rows,)](matrix.crow_indices(), matrix.col_indices(), matrix.values(), dense, out, width, num_warps=1)
    return out
