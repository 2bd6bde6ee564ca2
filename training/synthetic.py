"""Synthetic anatomy: heads, phantoms, lesions and metal, which the training images lack."""

import math

import torch
from torch import Tensor

from .images import SIZE
from .randomness import chance, grid, log_uniform, smooth_field, uniform


def _depth(y: Tensor, x: Tensor, count: int, radii: tuple[float, float], reach: float) -> Tensor:
    """Signed depth, in pixels, inside each of `count` random ellipses: [batch, count, rows, columns]."""
    shape = (len(y), count, 1, 1)
    angle, radius, ratio = uniform(0, math.pi, *shape), log_uniform(*radii, *shape), uniform(0.7, 1, *shape)
    ratio = ratio * torch.where(chance(0.3 * (count > 1), *shape), uniform(0.2, 1, *shape), 1)
    y, x = y - uniform(-reach, reach, *shape), x - uniform(-reach, reach, *shape)
    along, across = angle.cos() * x + angle.sin() * y, angle.cos() * y - angle.sin() * x
    return (radius - torch.hypot(along, across / ratio)) * ratio.sqrt() * (SIZE / 2)


def _warped_grid(batch: int) -> tuple[Tensor, Tensor]:
    warp = 0.025 * smooth_field(batch, 2, 7, SIZE) + 0.005 * smooth_field(batch, 2, 24, SIZE)
    warp = warp * uniform(-0.3, 1, batch, 1, 1, 1).clamp(min=0)
    y, x = grid(SIZE)
    return y + warp[:, :1], x + warp[:, 1:]


def _inside(depth: Tensor, blur: Tensor) -> Tensor:
    return torch.sigmoid(depth / blur)


def add_lesions(images: Tensor, contrast: float, count: int = 4, largest: float = 0.1, share: float = 0.3) -> Tensor:
    """Small blobs in the tissue of a share of the images, so that the prior does not learn to erase them."""
    batch = len(images)
    blobs = _inside(_depth(*_warped_grid(batch), count, (0.012, largest), 0.55), uniform(0.25, 0.7, batch, 1, 1, 1))
    heights = uniform(-contrast, contrast, batch, count, 1, 1) * chance(share, batch, 1, 1, 1)
    return (images + (blobs * heights).sum(1, keepdim=True) * (4 * images).clamp(max=1)).clamp(min=0)


def add_metal(images: Tensor, share: float) -> Tensor:
    """Leads and clips, in the body or in the air. Water is 0.5."""
    batch = len(images)
    specks = _inside(_depth(*_warped_grid(batch), 4, (0.006, 0.022), 0.65), uniform(0.15, 0.4, batch, 1, 1, 1))
    heights = uniform(0.4, 2, batch, 4, 1, 1) * chance(share, batch, 1, 1, 1)
    return images.maximum((specks * heights).amax(1, keepdim=True))


def add_grain(images: Tensor, share: float) -> Tensor:
    """The noise of a reference scan, which resampling has smoothed. A dense scan measures it, so it must be kept."""
    shape = (len(images), 1, 1, 1)
    deviation = log_uniform(0.004, 0.02, *shape) * chance(share, *shape)
    return (images + deviation * torch.randn_like(images) * (4 * images).clamp(max=1)).clamp(min=0)


def shelled_objects(batch: int) -> Tensor:
    """Skin, a dense shell and a soft interior with inserts: heads, limbs and test phantoms. Soft tissue is 0.5."""
    shape = (batch, 1, 1, 1)
    y, x = _warped_grid(batch)
    blur = uniform(0.2, 0.6, *shape)
    depth = _depth(y, x, 1, (0.5, 0.88), 0.08)
    texture, coarse = smooth_field(batch, 2, 64, SIZE), smooth_field(batch, 3, 14, SIZE)
    skin = uniform(-2, 8, *shape).clamp(min=0)
    thickness = uniform(3, 11, *shape) * (1 + uniform(0, 0.35, *shape) * coarse[:, :1])
    middle = (depth - skin) / thickness.clamp(min=1)
    shell = _inside(depth - skin, blur) * _inside(skin + thickness - depth, blur) * chance(0.8, *shape)
    marrow = uniform(0, 0.6, *shape) * torch.exp(-(((middle - 0.5) / 0.2) ** 2)) * (1 + 0.3 * texture[:, :1])
    inserts = _inside(_depth(y, x, 10, (0.02, 0.3), 0.5), blur)
    heights = torch.randn(batch, 10, 1, 1) * log_uniform(0.01, 0.3, batch, 10, 1, 1)
    # Level sets of a random field look like the thin bones and air cells of the skull base.
    field, base = coarse[:, 1:2] + 0.25 * texture[:, 1:], chance(0.4, *shape) * torch.sigmoid(6 * coarse[:, 2:] - 2)
    cells = 0.6 * torch.exp(-((field / 0.2) ** 2)) - 0.5 * torch.sigmoid(12 * field - 6)
    interior = (inserts * heights).sum(1, keepdim=True) + base * cells + uniform(0, 0.008, *shape) * texture[:, :1]
    bone = shell * uniform(0.3, 0.9, *shape) * (1 - marrow)
    soft = uniform(0.49, 0.53, *shape) * _inside(depth, blur)
    return (soft + bone + interior * _inside(depth - skin - thickness, blur)).clamp(min=0)
