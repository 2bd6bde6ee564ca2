"""Gives a gradient to a linear map that PyTorch cannot see into."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

Map = Callable[[Tensor], Tensor]


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, function: Map, adjoint: Map) -> Tensor:
        context.adjoint = adjoint
        return function(x)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return context.adjoint(gradients[0]), None, None


def apply_linear(x: Tensor, function: Map, adjoint: Map) -> Tensor:
    return _Linear.apply(x, function, adjoint)
