"""The PyTorch twin of mri/: ESPIRiT maps, and the SENSE hard step.

Rows run along the readout and columns along the phase direction. Each row is a problem of its own, so a strip of rows
is solved exactly as in the whole image.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from .problem import Problem, conjugate_gradients

CALIBRATION_LINES = 32
CALIBRATION_SAMPLES = 48
KERNEL = 5
SUBSPACE_THRESHOLD = 0.01  # on singular values, relative to the largest
NOISE_MARGIN = 1.2  # over the largest singular value that noise alone would give
POWER_ITERATIONS = 6


def to_complex(images: Tensor) -> Tensor:
    return torch.view_as_complex(images.permute(0, 2, 3, 1).contiguous())


def to_channels(images: Tensor) -> Tensor:
    return torch.view_as_real(images).permute(0, 3, 1, 2)


def waves(positions: Tensor, frequencies: Tensor, size: int) -> Tensor:
    """exp(2 pi i k x / size), with x counted from pixel size // 2: [..., positions, frequencies]."""
    angle = (positions[..., None] - size // 2) * frequencies * (2 * math.pi / size)
    return torch.complex(angle.cos(), angle.sin())


def _signal_projector(gram: Tensor, noise_edge: Tensor) -> Tensor:
    """Onto the eigenvectors above the threshold, by a matrix sign iteration: eigh cannot run in a CUDA graph."""
    vector = gram.sum(-1, keepdim=True)
    for _ in range(8):
        vector = gram @ (vector / torch.linalg.vector_norm(vector, dim=1, keepdim=True))
    largest = torch.linalg.vector_norm(vector, dim=1, keepdim=True)
    threshold = torch.maximum(SUBSPACE_THRESHOLD**2 * largest, noise_edge).minimum(0.25 * largest)
    identity = torch.eye(gram.shape[-1])
    sign = (gram - threshold * identity) / (1.3 * largest)
    for gain in [1.6] * 14 + [1.2, 1, 1, 1]:
        sign = torch.baddbmm(sign, sign @ sign, sign, beta=1.5 * gain, alpha=-0.5 * gain**3)
    return (sign + identity) / 2


def espirit(centre: Tensor, acquired: Tensor, noise: Tensor, rows: Tensor, shape: tuple[int, int]) -> Tensor:
    """Unit-norm maps [batch, coils, rows, columns] that carry the object's smooth phase.

    `centre` is k-space [batch, coils, CALIBRATION_SAMPLES, CALIBRATION_LINES], `acquired` marks its lines, and `rows`
    lists the rows wanted from an image of this `shape`.
    """
    batch, coils = centre.shape[:2]
    half = CALIBRATION_LINES // 2
    below, above = acquired[:, :half].flip(1).cumprod(1), acquired[:, half:].cumprod(1)
    solid = torch.cat([below.flip(1), above], 1)
    height = ((solid.sum(1, keepdim=True) + 1) // 3).clamp(2, KERNEL)
    taps = (torch.arange(KERNEL) < height).float()
    whole = (torch.nn.functional.pad(solid, (0, KERNEL - 1)).unfold(1, KERNEL, 1) >= taps[:, None]).all(-1)
    patches = torch.nn.functional.pad(centre, (0, KERNEL - 1)).unfold(2, KERNEL, 1).unfold(3, KERNEL, 1)
    patches = patches * (whole[:, :, None] * taps[:, None])[:, None, None, :, None]
    patches = patches.permute(0, 1, 4, 5, 2, 3).reshape(batch, coils * KERNEL**2, -1)
    count, length = whole.sum(1) * (CALIBRATION_SAMPLES - KERNEL + 1), coils * KERNEL * height[:, 0]
    noise_edge = (NOISE_MARGIN * noise * (count.sqrt() + length.sqrt())) ** 2
    projector = _signal_projector(patches @ patches.mH, noise_edge[:, None, None])

    # Summing the projector along its diagonals gives the spectrum of each pixel's coil-by-coil matrix.
    tap, lag = torch.arange(KERNEL), torch.arange(1 - KERNEL, KERNEL)
    diagonals = (tap[:, None, None] - tap[None, :, None] == lag).to(centre.dtype)
    blocks = projector.view(batch, coils, KERNEL, KERNEL, coils, KERNEL, KERNEL)
    spectrum = torch.einsum("bcpdrv,pru->bcduv", torch.einsum("bcpqdrs,qsv->bcpdrv", blocks, diagonals), diagonals)
    columns = torch.arange(shape[1])
    matrices = waves(rows, lag, shape[0])[:, None, None] @ spectrum @ waves(columns, lag, shape[1]).T

    line, sample = torch.arange(-half, half), torch.arange(CALIBRATION_SAMPLES) - CALIBRATION_SAMPLES // 2
    reach = torch.minimum(below.sum(1) + 1, above.sum(1))[:, None, None, None]
    window = (1 - line.abs() / reach).clamp(min=0) * (1 - sample.abs() / half).clamp(min=0)[:, None]
    maps = waves(rows, sample, shape[0])[:, None] @ (centre * window) @ waves(columns, line, shape[1]).T
    for _ in range(POWER_ITERATIONS):
        maps = (matrices * maps[:, None]).sum(2)
    return maps / (torch.linalg.vector_norm(maps, dim=1, keepdim=True) + 1e-20)


@dataclass
class MriProblem(Problem):
    truth: Tensor
    maps: Tensor
    conjugate_maps: Tensor
    mask: Tensor  # [batch, 1, 1, columns], in FFT order, divided by the number of columns
    zero_filled: Tensor  # A^H y, complex
    noise: Tensor
    density: Tensor

    def normal(self, image: Tensor) -> Tensor:
        spectra = torch.fft.fft(self.maps * image[:, None]) * self.mask
        return (self.conjugate_maps * torch.fft.ifft(spectra, norm="forward")).sum(1)

    def solve(self, prior: Tensor, spread: Tensor, iterations: int) -> Tensor:
        start, noise = to_complex(prior), self.noise[:, None, None, None]
        ratio = (spread / noise).expand_as(prior[:, :1]).permute(0, 2, 3, 1) ** 2
        # Scaling by the diagonal of the system keeps few iterations enough when the spread varies.
        scale = (ratio / (1 + ratio * self.density[:, None, None, None])).sqrt()
        damping = scale**2 / ratio

        def apply(u: Tensor) -> Tensor:
            return torch.addcmul(damping * u, scale, torch.view_as_real(self.normal(torch.view_as_complex(scale * u))))

        target = scale * torch.view_as_real(self.zero_filled - self.normal(start))
        return prior + (scale * conjugate_gradients(apply, target, iterations, (2, 3))).permute(0, 3, 1, 2)

    def backprojection(self) -> Tensor:
        return to_channels(self.zero_filled)

    def tv(self, iterations: int = 40, weight: float = 0.15) -> Tensor:
        """FISTA, with two steps on the dual of each proximal problem."""
        strength = weight * self.noise[:, None, None]
        x = ahead = to_complex(self.solve(torch.zeros_like(self.truth), torch.full((), 0.1), 6))
        edges = torch.zeros(2, *x.shape, dtype=x.dtype)
        for iteration in range(iterations):
            moved, previous = ahead + self.zero_filled - self.normal(ahead), x
            for inner in range(3):
                x = moved + edges[0] - edges[0].roll(1, 1) + edges[1] - edges[1].roll(1, 2)
                if inner < 2:
                    edges = edges + torch.stack([x.roll(-1, 1) - x, x.roll(-1, 2) - x]) / 5
                    edges = edges / (torch.view_as_real(edges).square().sum((0, 4)).sqrt() / strength).clamp(min=1)
            ahead = x + iteration / (iteration + 3) * (x - previous)
        return to_channels(x)

    def select(self, index: Tensor) -> Self:
        return replace(self, **{name: value[index] for name, value in vars(self).items()})
