"""Simulated multi-coil Cartesian scans for training: contrast, phase, coils, line patterns and noise."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from .images import SIZE, ImageBank
from .mri_twin import CALIBRATION_LINES, CALIBRATION_SAMPLES, MriProblem, espirit, to_channels
from .problem import OPERATOR_ERROR
from .randomness import chance, grid, log_uniform, smooth_field, uniform
from .synthetic import add_lesions, shelled_objects

COILS = 8
STRIP_ROWS = 128
GOLDEN = (math.sqrt(5) - 1) / 2


def _phasor(angle: Tensor) -> Tensor:
    return torch.complex(angle.cos(), angle.sin())


def _percentile_99(magnitudes: Tensor) -> Tensor:
    values = magnitudes[..., ::3, ::3].flatten(1)
    return values.topk(values.shape[1] // 100).values[:, -1, None, None, None]


def _coil_maps(batch: int, irregular: Tensor) -> Tensor:
    """Loops around the object. `irregular` arrays have uneven, nearer and missing ones."""
    shape = (batch, COILS, 1, 1)
    index = torch.arange(COILS)[:, None, None]
    count = torch.where(irregular & chance(0.35, batch, 1, 1, 1), torch.randint(1, COILS, (batch, 1, 1, 1)), COILS)
    angle = (index + torch.rand(batch, 1, 1, 1) + irregular * uniform(-0.4, 0.4, *shape)) * (2 * math.pi / count)
    radius = torch.where(irregular, uniform(0.9, 1.7, batch, 1, 1, 1), uniform(1.45, 1.65, batch, 1, 1, 1))
    y, x = grid(SIZE)
    offset = torch.complex(x - radius * angle.cos(), radius * angle.sin() - y)
    maps = offset / (offset.abs() ** 2 + irregular * uniform(0.1, 0.5, *shape)) ** (1 + irregular * torch.rand(shape))
    ripple = smooth_field(batch, 2 * COILS, 4, SIZE) * irregular * uniform(0, 0.4, batch, 1, 1, 1)
    maps = (maps + 0.3 * irregular * maps.abs()) * torch.complex(1 + ripple[:, :COILS], ripple[:, COILS:])
    maps = maps * (index < count)
    return maps / torch.linalg.vector_norm(maps, dim=1, keepdim=True)


def _golden_lines(acceleration: Tensor, centre: Tensor, width: Tensor, randomness: Tensor) -> Tensor:
    """Variable-density lines, drawn by the golden ratio or at random until there are SIZE / acceleration."""
    batch, draws = len(centre), 2 * SIZE
    distance = (torch.arange(SIZE) - SIZE // 2 + 0.25).abs()
    cumulative = (1 / (distance + width * SIZE)).cumsum(1)
    order = torch.arange(draws)
    points = (torch.rand(batch, 1) + order * GOLDEN + randomness * torch.rand(batch, draws)) % 1
    lines = torch.searchsorted(cumulative, points * cumulative[:, -1:]).clamp(max=SIZE - 1)
    first = (draws + torch.rand(batch, SIZE)).scatter_reduce(1, lines, order.float().expand(batch, -1), "amin")
    return torch.where(distance < centre / 2, -1, first).argsort(1).argsort(1) < SIZE / acceleration


def _random_lines(batch: int) -> Tensor:
    shape = (batch, 1)
    acceleration = torch.where(chance(0.6, *shape), log_uniform(3.4, 9, *shape), log_uniform(1.5, 17, *shape))
    acceleration = torch.where(chance(0.02, *shape), 1, acceleration)
    centre = ((40 - 8 * acceleration.log2()) * uniform(0.7, 1.2, *shape)).clamp(min=6.6)
    variable = _golden_lines(acceleration, centre, log_uniform(0.05, 0.4, *shape), chance(0.25, *shape))
    line = torch.arange(SIZE) - SIZE // 2
    stride = (acceleration * uniform(0.8, 1.5, *shape)).round().clamp(min=2)
    even = ((line + torch.randint(16, shape)) % stride == 0) | ((line + 0.25).abs() < centre / 2)
    partial = (line * torch.where(chance(0.5, *shape), -1, 1) < uniform(0.12, 0.4, *shape) * SIZE) | chance(
        0.93, *shape
    )
    return torch.where(chance(0.25, *shape), even, variable) & partial


def measure(images: Tensor, maps: Tensor, lines: Tensor, noise: Tensor, rows: int, misjudged: float) -> MriProblem:
    """Scans complex `images` [batch, 1, SIZE, SIZE], estimates maps from the scan, and keeps a strip of `rows`."""
    batch, noise = len(images), noise[:, None, None, None]
    coil_images = maps * images
    active = maps[..., :1, :1].abs() > 0
    noisy = coil_images + torch.randn_like(coil_images) * (noise * active)
    kspace = torch.fft.fft2(torch.fft.ifftshift(noisy, (2, 3)), norm="ortho")
    mask = torch.fft.ifftshift(lines.float(), 1)[:, None, None]
    aliased = torch.fft.fftshift(torch.fft.ifft2(kspace * mask, norm="ortho"), (2, 3))
    combined = torch.linalg.vector_norm(aliased, dim=1, keepdim=True)
    scale = 1 / _percentile_99(combined)
    density = lines.float().mean(1)
    strength = (combined.square().mean((1, 2, 3)) / (density * active.sum((1, 2, 3)))).sqrt()
    believed = noise.flatten() * (misjudged * torch.randn(batch)).exp()

    samples, half = torch.arange(CALIBRATION_SAMPLES) - CALIBRATION_SAMPLES // 2, CALIBRATION_LINES // 2
    centre = kspace[:, :, samples][..., torch.arange(-half, half)] * scale
    strip = torch.randint(SIZE - rows + 1, (batch, 1)) + torch.arange(rows)
    acquired = lines[:, SIZE // 2 - half : SIZE // 2 + half].float()
    estimated = espirit(centre, acquired, believed * scale.flatten(), strip, (SIZE, SIZE))
    conjugate = estimated.conj().resolve_conj()

    def cut(x: Tensor) -> Tensor:
        return x.gather(2, strip[:, None, :, None].expand(-1, x.shape[1], -1, SIZE)) * scale

    truth = cut(images.abs())[:, 0] * (conjugate * cut(coil_images)).sum(1).sgn()
    level = (believed + OPERATOR_ERROR * strength) * scale.flatten()
    zero_filled = (conjugate * cut(aliased)).sum(1)
    return MriProblem(to_channels(truth), estimated, conjugate, mask / SIZE, zero_filled, level, density)


class MriScans:
    shares = (1.0,)

    def __init__(self, train: Tensor, pool: Tensor) -> None:
        self.bank, self.pool = ImageBank(train), pool

    def magnitudes(self, batch: int) -> Tensor:
        shape = (batch, 1, 1, 1)
        images = add_lesions(self.bank.draw(batch, upright=0.6, tiled=0.15), 0.4)
        images = torch.where(chance(0.5, *shape), images, images.transpose(2, 3))
        images = torch.where(chance(0.05, *shape), shelled_objects(batch), images)
        curve = torch.sin(images * uniform(3, 9, *shape)) * uniform(-0.12, 0.35, *shape)  # other tissue contrasts
        images = (images + curve * chance(0.3, *shape)).abs() ** log_uniform(0.88, 1.15, *shape)
        cleared = images * torch.sigmoid((images - uniform(0.04, 0.12, *shape)) * 60)  # air has no signal in real scans
        images = torch.where(chance(0.25, *shape), cleared, images)
        images = images * (smooth_field(batch, 1, 4, SIZE) * uniform(-0.2, 0.35, *shape).clamp(min=0)).exp()
        return images / (_percentile_99(images) + 1e-3)

    @staticmethod
    def _fine_phase(magnitudes: Tensor) -> Tensor:
        """What the coil maps cannot absorb: susceptibility, flow and chemical shift."""
        batch = len(magnitudes)
        shape = (batch, 1, 1, 1)
        local = (
            smooth_field(batch, 1, 32, SIZE) * smooth_field(batch, 1, 8, SIZE).square() * log_uniform(0.02, 0.5, *shape)
        )
        tissue = torch.sigmoid((magnitudes - uniform(0.5, 1, *shape)) * 12) * uniform(-1, 1, *shape) ** 3 * math.pi
        texture = (magnitudes - functional.avg_pool2d(magnitudes, 7, 1, 3)) * uniform(-1, 1, *shape)
        return local + tissue + texture + torch.randn_like(magnitudes) * uniform(0, 0.04, *shape)

    def images(self, batch: int) -> Tensor:
        magnitudes = self.magnitudes(batch)
        phase = self._fine_phase(magnitudes) * chance(0.4, batch, 1, 1, 1) + 0.08 * smooth_field(batch, 1, 24, SIZE)
        return to_channels((magnitudes * _phasor(phase))[:, 0])

    def scan(self, batch: int, setting: int) -> MriProblem:
        shape = (batch, 1, 1, 1)
        magnitudes, rough = self.magnitudes(batch), chance(0.35, *shape)
        y, x = grid(SIZE)
        ramp = 2 * (torch.randn(shape) * y + torch.randn(shape) * x)
        phase = smooth_field(batch, 1, 5, SIZE) * uniform(0.3, 1.3, *shape)
        phase = phase + rough * (self._fine_phase(magnitudes) + ramp + 0.4 * smooth_field(batch, 1, 10, SIZE))
        noise = torch.where(chance(0.6, batch), log_uniform(0.006, 0.018, batch), log_uniform(0.001, 0.08, batch))
        maps = _coil_maps(batch, chance(0.45, *shape))
        return measure(magnitudes * _phasor(phase), maps, _random_lines(batch), noise, STRIP_ROWS, misjudged=0.12)

    def validation(self) -> dict[str, MriProblem]:
        batch = len(self.pool)
        each = torch.ones(batch, 1)
        images = self.pool.transpose(2, 3) * _phasor(0.8 * smooth_field(batch, 1, 5, SIZE))
        maps = _coil_maps(batch, torch.zeros(batch, 1, 1, 1, dtype=torch.bool))
        return {
            f"R = {rate}": measure(
                images, maps, _golden_lines(rate * each, centre * each, each / 8, 0 * each), each[:, 0] / 100, SIZE, 0
            )
            for rate, centre in ((4, 24), (8, 16))
        }

    @staticmethod
    def psnr(images: Tensor, truth: Tensor) -> Tensor:
        images, truth = images.norm(dim=1), truth.norm(dim=1)
        return 10 * (truth.amax((1, 2)) ** 2 / (images - truth).square().mean((1, 2))).log10()
