"""Simulated CT scans for training: anatomy, geometry and photon noise."""

import math
import random
from functools import cache

import torch
from torch import Tensor

from .cpu_projector import CpuProjector
from .ct_twin import CtProblem, Geometry, Projector, sharpen, to_columns
from .images import SIZE, ImageBank
from .problem import OPERATOR_ERROR
from .randomness import chance, grid, log_uniform, uniform
from .synthetic import add_grain, add_lesions, add_metal, shelled_objects

MU_WATER_PER_MM = 0.0192
VISIBLE_CONTRAST = 0.04  # 80 HU
LESION_IMPORTANCE = 4  # a lost lesion costs more than its few pixels of squared error
GOLDEN = (math.sqrt(5) - 1) / 2


def _even(views: int, arc: float, start: float = 0) -> tuple[float, ...]:
    return tuple(start + arc * view / views for view in range(views))


def _golden(views: int, arc: float, start: float) -> tuple[float, ...]:
    return tuple(start + arc * (view * GOLDEN % 1) for view in range(views))


def _geometries() -> list[tuple[Geometry, float]]:
    """Each with its share of the steps. The start angles are new in every run."""
    half, full = math.pi, 2 * math.pi

    def start() -> float:
        return random.uniform(0, full)

    return [
        (Geometry("parallel", _even(23, half)), 5),
        (Geometry("parallel", _even(10, half)), 1.2),
        (Geometry("parallel", _even(7, half, start())), 0.3),
        (Geometry("parallel", _even(16, half, start())), 1),
        (Geometry("parallel", _golden(32, half, start())), 1.5),
        (Geometry("parallel", _even(46, half, start()), columns=240, pitch=1.35), 0.7),
        (Geometry("parallel", _even(46, half, start())), 1.5),
        (Geometry("parallel", _golden(68, half, start())), 1.2),
        (Geometry("parallel", _even(92, half, start())), 1.5),
        (Geometry("parallel", _even(180, half, start())), 1.5),
        (Geometry("fan-flat", _even(23, full, start())), 1.5),
        (Geometry("fan-arc", _even(14, full, start()), source_distance=320), 0.6),
        (Geometry("fan-arc", _even(36, 1.25 * half, start()), columns=400, pitch=0.7), 0.8),
        (Geometry("fan-flat", _even(120, full, start()), columns=352, pitch=0.78, source_distance=660), 0.8),
    ]


@cache
def _projector(geometry: Geometry) -> Projector:
    return (Projector if torch.get_default_device().type == "cuda" else CpuProjector)(geometry)


def _circle(radius: Tensor | float) -> Tensor:
    y, x = grid(SIZE)
    return torch.hypot(y, x) * (SIZE / 2) <= radius


def measure(projector: Projector, truth: Tensor, photons: Tensor, pixel_mm: Tensor, mismatch: float) -> CtProblem:
    """`mismatch` scales an error between the scanner and the projector. Infinite `photons` mean no noise."""
    batch = len(truth)
    truth = truth * projector.support
    clean = sharpen(projector.forward(to_columns(truth)), mismatch * uniform(-0.04, 0.03, batch))
    strength = clean.square().mean((0, 1)).sqrt()
    clean = clean + torch.randn_like(clean) * strength * (mismatch * log_uniform(1e-4, 1.5e-3, batch))
    to_attenuation = 2 * MU_WATER_PER_MM * pixel_mm * math.sqrt(SIZE)
    noisy, flux = photons.isfinite(), photons.clamp(max=1e8)
    counts = torch.poisson(flux * torch.exp(-clean * to_attenuation)).clamp(min=0.5)
    data = torch.where(noisy, torch.log(flux / counts) / to_attenuation, clean)
    deviation = noisy * counts.rsqrt() / to_attenuation * (mismatch * 0.15 * torch.randn(batch)).exp()
    floor = OPERATOR_ERROR * data.square().mean((0, 1)).sqrt() + 1e-6
    noise = deviation.square().mean((0, 1)).sqrt() + floor
    density = torch.full((batch,), projector.views / SIZE)
    return CtProblem(projector, truth, data, (deviation + floor) ** 2, noise, density)


class CtScans:
    def __init__(self, train: Tensor, pool: Tensor) -> None:
        self.bank, self.pool = ImageBank(train), pool
        self.geometries, self.shares = zip(*_geometries(), strict=True)

    def _anatomy(self, batch: int) -> tuple[Tensor, Tensor]:
        """Images, and where small lesions were put into them: from 0 to 1."""
        shape = (batch, 1, 1, 1)
        images = add_lesions(self.bank.draw(batch, upright=0.7, filling=0.2), 0.2)
        images = images + (images - 0.56).clamp(min=0) * uniform(-0.25, 0.4, *shape)  # bone and contrast agent
        plain = torch.where(chance(0.1, *shape), shelled_objects(batch), images)
        images = add_lesions(plain, 0.14, count=24, largest=0.035, share=0.7)
        lesions = ((images - plain).abs() / VISIBLE_CONTRAST).clamp(max=1)
        images = add_grain(add_metal(images, 0.15), 0.15)
        images = images * torch.where(chance(0.08, *shape), log_uniform(0.5, 1.8, *shape), uniform(0.98, 1.02, *shape))
        return images * _circle(torch.where(chance(0.75, *shape), SIZE / 2 - 2, uniform(115, 160, *shape))), lesions

    def images(self, batch: int) -> Tensor:
        return self._anatomy(batch)[0]

    def scan(self, batch: int, setting: int) -> CtProblem:
        photons = torch.where(chance(0.5, batch), log_uniform(4e3, 4e6, batch), math.inf)
        images, lesions = self._anatomy(batch)
        problem = measure(_projector(self.geometries[setting]), images, photons, uniform(0.8, 2, batch), mismatch=1)
        problem.importance = 1 + LESION_IMPORTANCE * lesions
        return problem

    def validation(self) -> dict[str, CtProblem]:
        truth, each = self.pool * _circle(SIZE / 2 - 2), torch.ones(len(self.pool))
        cases = {"23 views": (0, math.inf), "23 views, 1e5 photons": (0, 1e5), "10 views": (1, math.inf)}
        return {
            name: measure(_projector(self.geometries[setting]), truth, each * photons, each * 1.5, mismatch=0)
            for name, (setting, photons) in cases.items()
        }

    @staticmethod
    def psnr(images: Tensor, truth: Tensor) -> Tensor:
        inside = _circle(SIZE / 2 - 2)
        return -10 * (((images.clamp(min=0) - truth) * inside).square().sum((1, 2, 3)) / inside.sum()).log10()
