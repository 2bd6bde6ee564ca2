"""A batch of inverse problems as the sampler sees them: the twin of recon/problem.h."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Self

import torch
from torch import Tensor

OPERATOR_ERROR = 0.002  # the floor on the noise level, as a share of the data's root mean square


class Problem(ABC):
    """Images are [batch, channels, rows, columns], in the network's units."""

    truth: Tensor
    noise: Tensor  # [batch]: the noise level of one measurement
    density: Tensor  # [batch]: views or lines for each pixel across the image
    importance: Tensor | float = 1  # the weight of each pixel's squared error in the loss

    @abstractmethod
    def solve(self, prior: Tensor, spread: Tensor, iterations: int) -> Tensor:
        """The hard step: towards the minimum of |Ax - y|^2 / noise^2 + |(x - prior) / spread|^2."""

    @abstractmethod
    def backprojection(self) -> Tensor:
        """FBP, or the zero-filled image."""

    @abstractmethod
    def select(self, index: Tensor) -> Self:
        """The problems at these batch positions."""

    def tv(self) -> Tensor:
        raise NotImplementedError("this modality has no TV hint")


def conjugate_gradients(
    apply: Callable[[Tensor], Tensor],
    target: Tensor,
    iterations: int,
    dims: tuple[int, ...],
    precondition: Callable[[Tensor], Tensor] = lambda x: x,
) -> Tensor:
    """Independent systems that each span `dims`. A gradient through this must pass through the step sizes too."""

    def dot(a: Tensor, b: Tensor) -> Tensor:
        return (a * b).sum(dims, keepdim=True) + 1e-20

    residual, solution = target, torch.zeros_like(target)
    direction = precondition(residual)
    energy = dot(residual, direction)
    for iteration in range(iterations):
        product = apply(direction)
        step = energy / dot(direction, product)
        solution = torch.addcmul(solution, step, direction)
        if iteration + 1 < iterations:
            residual = torch.addcmul(residual, -step, product)
            improved = precondition(residual)
            previous, energy = energy, dot(residual, improved)
            direction = torch.addcmul(improved, energy / previous, direction)
    return solution
