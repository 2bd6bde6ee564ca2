"""The PyTorch twin of ct/: a distance-driven projector, its hard step, and a TV hint.

Lengths are in pixels. Inside this file images are [pixels, batch] and sinograms [views, columns, batch].
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional

from .problem import Problem, conjugate_gradients
from .sparse import SparseMatrix


@dataclass(frozen=True)
class Geometry:
    beam: str  # parallel, fan-flat or fan-arc
    angles: tuple[float, ...]
    size: int = 256
    columns: int = 288
    pitch: float = 1.0  # at the rotation axis
    source_distance: float = 410.0


class Projector:
    """Line integrals divided by the square root of the image size."""

    def __init__(self, geometry: Geometry) -> None:
        self.size, self.views, self.columns = geometry.size, len(geometry.angles), geometry.columns
        self.ray_density = 1 / geometry.pitch
        edges = (torch.arange(self.columns + 1, dtype=torch.float64) - self.columns / 2) * geometry.pitch
        tilts, offsets = torch.zeros_like(edges), edges
        if geometry.beam != "parallel":
            ratio = edges / geometry.source_distance
            tilts = ratio if geometry.beam == "fan-arc" else ratio.atan()
            offsets = geometry.source_distance * tilts.sin()
        axis = torch.arange(self.size) - (self.size - 1) / 2
        self.support = torch.hypot(axis[:, None], axis[None, :]) <= offsets[-1]
        self._views = [(view, angle, tilts, offsets) for view, angle in enumerate(geometry.angles)]
        angles = torch.tensor(geometry.angles)
        footprint = torch.maximum(angles.cos().abs(), angles.sin().abs()) * self.ray_density
        self.sharpening = ((1 + footprint**2) / 24).clamp(max=0.15)[:, None, None]
        power = 1 << (2 * self.columns - 1).bit_length()
        self.padded = power // 8 * 5 if power // 8 * 5 >= 2 * self.columns else power
        self.frequency = torch.fft.rfftfreq(self.padded)[:, None] * self.ray_density  # cycles a pixel

    @cached_property
    def matrix(self) -> SparseMatrix:
        entries = [self._view(*view) for view in self._views]
        rays, pixels, weights = (torch.cat(part) for part in zip(*entries, strict=True))
        return SparseMatrix(rays, pixels, weights / math.sqrt(self.size), (self.views * self.columns, self.size**2))

    def _view(self, view: int, angle: float, tilts: Tensor, offsets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each cell's overlap with the pixels of each image line that its rays cross."""
        by_rows = abs(math.cos(angle)) >= abs(math.sin(angle))
        cos, sin = (angle - tilts).cos(), (angle - tilts).sin()
        major, minor = (cos, sin) if by_rows else (sin, cos)
        slopes, half = -minor / major, (self.size - 1) / 2
        line = torch.arange(self.size)[None, :, None]
        crossing = (offsets / major)[:, None, None] + slopes[:, None, None] * (line - half) + self.size / 2
        low, high = torch.minimum(crossing[1:], crossing[:-1]), torch.maximum(crossing[1:], crossing[:-1])
        along = low.floor() + torch.arange(int((high - low).max()) + 2)
        overlap = (torch.minimum(high, along + 1) - torch.maximum(low, along)) / (high - low)
        weight = overlap * (1 + ((slopes[1:] + slopes[:-1]) / 2) ** 2).sqrt()[:, None, None]
        cell = along.long().clamp(0, self.size - 1)
        pixel = line * self.size + cell if by_rows else cell * self.size + line
        kept = (overlap > 0) & (along == cell) & self.support.flatten()[pixel]
        return kept.nonzero()[:, 0] + view * self.columns, pixel[kept], weight[kept].float()

    def forward(self, images: Tensor) -> Tensor:
        return sharpen(self.matrix.times(images).view(self.views, self.columns, -1), self.sharpening)

    def adjoint(self, sinograms: Tensor) -> Tensor:
        return self.matrix.transpose_times(sharpen(sinograms, self.sharpening).flatten(0, 1))

    def filter(self, sinograms: Tensor, response: Tensor) -> Tensor:
        return torch.fft.irfft(torch.fft.rfft(sinograms, self.padded, 1) * response, self.padded, 1)[:, : self.columns]

    def fbp(self, sinograms: Tensor) -> Tensor:
        """Exact only for evenly spread parallel views."""
        lag = torch.fft.fftfreq(self.padded) * self.padded
        kernel = torch.where(lag == 0, 0.25, -(lag % 2) / (math.pi * lag) ** 2)
        filtered = self.filter(sinograms, torch.fft.rfft(kernel).real[:, None])
        return self.matrix.transpose_times(filtered.flatten(0, 1)) * (self.size * math.pi / self.views)

    def preconditioner(self, prior_variance: Tensor, noise_variance: Tensor) -> Callable[[Tensor], Tensor]:
        """Approximates the inverse of A diag(prior_variance) A^T + diag(noise_variance)."""
        along_rays = self.forward(prior_variance).clamp(min=0) * (self.ray_density / math.sqrt(self.size))
        signal, noise = along_rays.mean((0, 1)), noise_variance.mean((0, 1))
        scale = (along_rays + noise_variance + 0.3 * signal).rsqrt()
        overlap = self.views / (1 + math.pi * 0.6 * self.size * self.frequency)
        response = 1 / (1 + overlap * (signal / (signal + noise)))
        return lambda residual: scale * self.filter(scale * residual, response)


def sharpen(sinograms: Tensor, amount: Tensor) -> Tensor:
    padded = functional.pad(sinograms, (0, 0, 1, 1))
    return torch.addcmul(sinograms * (1 + 2 * amount), -amount, padded[:, 2:] + padded[:, :-2])


def to_columns(images: Tensor) -> Tensor:
    return images.flatten(1).T.contiguous()


class _HardStep(torch.autograd.Function):
    """x + V A^T (A V A^T + N)^-1 (y - A x). Its gradient is that of the exact solution, from one more solve: a
    gradient through the iterations has spikes, which long chains do not survive."""

    @staticmethod
    def forward(context: Any, start: Tensor, variance: Tensor, problem: "CtProblem", iterations: int) -> Tensor:
        projector = problem.projector
        precondition = projector.preconditioner(variance, problem.variance)

        def covariance(dual: Tensor) -> Tensor:
            return torch.addcmul(projector.forward(variance * projector.adjoint(dual)), problem.variance, dual)

        def explain(residual: Tensor) -> Tensor:
            return projector.adjoint(conjugate_gradients(covariance, residual, iterations, (0, 1), precondition))

        pull = explain(problem.data - projector.forward(start))
        context.projector, context.explain = projector, explain
        context.save_for_backward(variance, pull)
        return torch.addcmul(start, variance, pull)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None, None]:
        variance, pull = context.saved_tensors
        unmeasured = gradients[0] - context.explain(context.projector.forward(variance * gradients[0]))
        return unmeasured, unmeasured * pull, None, None


@dataclass
class CtProblem(Problem):
    projector: Projector
    truth: Tensor
    data: Tensor
    variance: Tensor  # of each measurement
    noise: Tensor
    density: Tensor

    def _to_images(self, columns: Tensor) -> Tensor:
        return columns.T.reshape(self.truth.shape).contiguous() * self.projector.support

    def solve(self, prior: Tensor, spread: Tensor, iterations: int) -> Tensor:
        variance = to_columns(spread.expand_as(prior) ** 2)
        return self._to_images(_HardStep.apply(to_columns(prior), variance, self, iterations))

    def backprojection(self) -> Tensor:
        return self._to_images(self.projector.fbp(self.data))

    def select(self, index: Tensor) -> Self:
        by_image = {name: getattr(self, name)[index] for name in ("truth", "noise", "density")}
        return replace(self, data=self.data[..., index], variance=self.variance[..., index], **by_image)

    def tv(self, iterations: int = 50, weight: float = 5, reach: float = 0.02) -> Tensor:
        """Preconditioned primal-dual iterations. `reach` is how far the TV term moves a pixel in one of them."""
        projector, size = self.projector, self.projector.size
        step = torch.full_like(self.noise, reach / weight)
        x = to_columns(self.solve(torch.zeros_like(self.truth), torch.ones(()), 3)).clamp(min=0)
        precondition = projector.preconditioner(step.expand_as(x).contiguous(), self.variance)
        dual, edges, extrapolated = torch.zeros_like(self.data), torch.zeros(2, size, size, len(step)), x
        for _ in range(iterations):
            dual = dual + 0.4 * precondition(projector.forward(extrapolated) - self.data - self.variance * dual)
            image = extrapolated.view(size, size, -1)
            edges = edges + torch.stack([image.roll(-1, 0) - image, image.roll(-1, 1) - image]) / (16 * reach)
            edges = edges / torch.hypot(edges[0], edges[1]).clamp(min=1)
            divergence = edges[0] - edges[0].roll(1, 0) + edges[1] - edges[1].roll(1, 1)
            moved = (x - step * projector.adjoint(dual) + reach * divergence.flatten(0, 1)).clamp(min=0)
            x, extrapolated = moved, 2 * moved - x
        return self._to_images(x)
