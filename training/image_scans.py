"""Degraded images for training: the twin of recon/degradation.c, and pairs whose operator is unknown."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from .ct_scans import CtScans
from .images import SIZE
from .mri_scans import MriScans
from .problem import OPERATOR_ERROR, Problem, conjugate_gradients
from .randomness import log_uniform

CROP = 128
Linear = Callable[[Tensor], Tensor]


def _convolve(images: Tensor, kernel: Tensor) -> Tensor:
    """The image's edge is continued."""
    rows, columns = (length // 2 for length in kernel.shape)
    return functional.conv2d(functional.pad(images, (columns, columns, rows, rows), "replicate"), kernel[None, None])


def blur(deviation: float) -> tuple[Linear, float]:
    """An operator, and the sum of the squares of one of its rows."""
    reach = math.ceil(3 * deviation)
    kernel = torch.exp(-(torch.arange(-reach, reach + 1) ** 2) / (2 * deviation**2))
    kernel = kernel / kernel.sum()
    return lambda x: _convolve(_convolve(x, kernel[None]), kernel[:, None]), 1 / (4 * math.pi * deviation**2)


def motion(length: float, degrees: float) -> tuple[Linear, float]:
    reach = math.ceil(length / 2) + 1
    along, axis = torch.linspace(-length / 2, length / 2, 4 * math.ceil(length) + 1), torch.arange(-reach, reach + 1)
    down, across = (
        (1 - (along[:, None] * turn(math.radians(degrees)) - axis).abs()).clamp(min=0) for turn in (math.sin, math.cos)
    )
    return lambda x: _convolve(x, down.T @ across / len(along)), 0.7 / (length + 1)


def inpaint(column: int, row: int, width: int, height: int) -> tuple[Linear, float]:
    def apply(x: Tensor) -> Tensor:
        y, across = torch.arange(x.shape[2])[:, None], torch.arange(x.shape[3])
        return x * ~((y >= row) & (y < row + height) & (across >= column) & (across < column + width))

    return apply, 1


def upsample(factor: int) -> tuple[Linear, float]:
    return lambda x: functional.avg_pool2d(x, factor), 1 / factor**2


# For each task: random operators for training, and the one for validation.
OPERATORS: dict[str, tuple[Callable[[], tuple[Linear, float]], Callable[[], tuple[Linear, float]]]] = {
    "denoise": (lambda: upsample(1), lambda: upsample(1)),
    "inpaint": (
        lambda: inpaint(*(random.randint(0, 64) for _ in "xy"), *(random.randint(16, 56) for _ in "xy")),
        lambda: inpaint(104, 104, 48, 48),
    ),
    "upsample": (lambda: upsample(4), lambda: upsample(4)),
    "blur": (lambda: blur(random.uniform(1, 3.5)), lambda: blur(2)),
    "motion": (lambda: motion(random.uniform(4, 20), random.uniform(0, 180)), lambda: motion(15, 30)),
    "saturated": (lambda: blur(random.uniform(1.5, 2.5)), lambda: blur(2)),
}


@dataclass
class ImageProblem(Problem):
    operator: Linear
    row_power: float
    truth: Tensor
    observed: Tensor
    deviation: Tensor  # [batch]: of the observed values
    noise: Tensor
    density: Tensor
    ceiling: float  # at which the values saturate; 0 for none

    def _linearise(self, image: Tensor) -> tuple[Tensor, Tensor]:
        variance = self.deviation[:, None, None, None] ** 2
        if not self.ceiling:
            return self.observed, variance
        predicted = self.operator(image.detach())
        level = torch.tanh(predicted / self.ceiling)
        slope = (1 - level**2).clamp(min=0.02)
        return predicted + (self.observed - self.ceiling * level) / slope, variance / slope**2

    def solve(self, prior: Tensor, spread: Tensor, iterations: int) -> Tensor:
        (data, variance), prior_variance = self._linearise(prior), spread.expand_as(prior) ** 2
        adjoint = torch.func.vjp(self.operator, torch.zeros_like(self.truth))[1]
        diagonal = self.row_power * self.operator(prior_variance) + variance
        dual = conjugate_gradients(
            lambda p: self.operator(prior_variance * adjoint(p)[0]) + variance * p,
            data - self.operator(prior),
            iterations,
            (1, 2, 3),
            lambda p: p / diagonal,
        )
        return prior + prior_variance * adjoint(dual)[0]

    def backprojection(self) -> Tensor:
        return functional.interpolate(self.observed, self.truth.shape[2:])

    def select(self, index: Tensor) -> Self:
        return replace(
            self,
            **{name: getattr(self, name)[index] for name in ("truth", "observed", "deviation", "noise", "density")},
        )


class BlindProblem(ImageProblem):
    def solve(self, prior: Tensor, spread: Tensor, iterations: int) -> Tensor:
        return prior


def degrade(truth: Tensor, operator: tuple[Linear, float], noise: Tensor, ceiling: float = 0) -> ImageProblem:
    clean, seen = operator[0](truth), operator[0](torch.ones_like(truth)) != 0
    clean = ceiling * torch.tanh(clean / ceiling) if ceiling else clean
    observed = clean + noise[:, None, None, None] * torch.randn_like(clean) * seen
    level = noise + OPERATOR_ERROR * observed.square().mean((1, 2, 3)).sqrt()
    density = seen.float().sum((1, 2, 3)) / truth[0].numel()
    return ImageProblem(*operator, truth, observed, level, level, density, ceiling)


def _blind(truth: Tensor, observed: Tensor) -> ImageProblem:
    each = torch.ones(len(truth))
    return BlindProblem(*upsample(1), truth, observed, each, each, each, 0)


def _crop(images: Tensor) -> Tensor:
    """Favours the middle, where the anatomy is."""
    rows, columns = (
        ((length - CROP) * torch.rand(len(images), 2).mean(1, keepdim=True)).long() + torch.arange(CROP)
        for length in images.shape[2:]
    )
    batch = torch.arange(len(images))[:, None, None]
    return images[batch, :, rows[:, :, None], columns[:, None]].permute(0, 3, 1, 2)


class _Images:
    @staticmethod
    def psnr(images: Tensor, truth: Tensor) -> Tensor:
        return -10 * (images - truth).square().mean((1, 2, 3)).log10()


class ImageScans(_Images):
    """CT and MRI magnitudes under one of OPERATORS, or under any function of a batch of images."""

    shares = (1.0,) * 8  # a CUDA graph fixes its operator, so there are several

    def __init__(self, ct: CtScans, mri: MriScans, task: str | Linear) -> None:
        self.ct, self.mri, self.task = ct, mri, task

    def _pose(self, truth: Tensor, noise: Tensor, validating: bool) -> ImageProblem:
        if callable(self.task):
            return _blind(truth, self.task(truth))
        ceiling = (1 if validating else random.uniform(0.7, 1.3)) * (self.task == "saturated")
        return degrade(truth, OPERATORS[self.task][validating](), noise, ceiling)

    def scan(self, batch: int, setting: int) -> ImageProblem:
        images = torch.cat([self.ct.images(batch // 2), self.mri.magnitudes(batch // 2)])
        noise = log_uniform(0.01, 0.2, batch) if self.task == "denoise" else log_uniform(0.002, 0.05, batch)
        return self._pose(_crop(images[torch.rand(batch).argsort()]), noise, False)

    def validation(self) -> dict[str, ImageProblem]:
        pools = {"CT": self.ct.pool[:8], "MRI": self.mri.pool[:8]}
        return {name: self._pose(pool, torch.full((len(pool),), 0.01), True) for name, pool in pools.items()}


class PairScans(_Images):
    """FOLDER/clean/NAME.png and FOLDER/degraded/NAME.png, of one size. The first tenth only validate."""

    shares = (1.0,)

    def __init__(self, folder: Path) -> None:
        pairs = [self._read(folder, path.name) for path in sorted((folder / "clean").glob("*.png"))]
        if len(pairs) < 2:
            raise SystemExit(f"{folder}/clean needs at least two PNG files")
        held = max(1, len(pairs) // 10)
        self.held, self.pairs = torch.stack(pairs[:held]), torch.stack(pairs[held:])

    @staticmethod
    def _read(folder: Path, name: str) -> Tensor:
        """Both on the scale that `restore` gives the degraded one, and padded or cut to SIZE."""
        clean, degraded = (np.array(Image.open(folder / kind / name).convert("F")) for kind in ("clean", "degraded"))
        if clean.shape != degraded.shape:
            raise SystemExit(f"{name}: the clean and the degraded image differ in size")
        pair = torch.tensor(np.stack([clean, degraded]) / max(float(np.percentile(degraded, 99)), 1e-6))
        rows, columns = (SIZE - length for length in clean.shape)
        return functional.pad(pair, (columns // 2, columns - columns // 2, rows // 2, rows - rows // 2))

    def scan(self, batch: int, setting: int) -> ImageProblem:
        return _blind(*_crop(self.pairs[torch.randint(len(self.pairs), (batch,))]).chunk(2, 1))

    def validation(self) -> dict[str, ImageProblem]:
        return {"held out": _blind(*self.held.chunk(2, 1))}
