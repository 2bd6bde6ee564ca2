"""Random draws that stay on the device, so that a whole training step fits in a CUDA graph."""

import math

import torch
from torch import Tensor
from torch.nn import functional


def uniform(low: float, high: float, *shape: int) -> Tensor:
    return low + (high - low) * torch.rand(shape)


def log_uniform(low: float, high: float, *shape: int) -> Tensor:
    return uniform(math.log(low), math.log(high), *shape).exp()


def chance(probability: float, *shape: int) -> Tensor:
    return torch.rand(shape) < probability


def smooth_field(batch: int, channels: int, knots: int, size: int) -> Tensor:
    """Roughly unit-variance fields with `knots` independent values across."""
    coarse = torch.randn(batch, channels, knots, knots)
    return functional.interpolate(coarse, size=(size, size), mode="bicubic", align_corners=True)


def grid(size: int) -> tuple[Tensor, Tensor]:
    """Pixel centres (y, x) in (-1, 1), shaped to broadcast over images."""
    axis = (torch.arange(size) + 0.5) * (2 / size) - 1
    return axis[:, None], axis[None, :]
