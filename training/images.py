"""Training images: reading a split, packing it small enough to carry, and augmenting it.

python -m training.images DATA_FOLDER PACKED_FOLDER
"""

import bz2
import io
import math
import sys
from pathlib import Path

import h5py
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from .randomness import chance, grid, log_uniform, smooth_field, uniform

SIZE = 256
QUANTUM = {"ct": 1 / 250, "mri": 1 / 125}  # of packed images: 8 HU, or 0.8% of the 99th percentile
POOL_SUBJECTS = 32


def in_network_units(images: np.ndarray, modality: str) -> np.ndarray:
    """Water at 0.5 for CT, the 99th percentile at 1 for MRI."""
    return np.maximum(images + 1000, 0) / 2000 if modality == "ct" else images / np.percentile(images, 99)


def read_subject(path: Path, modality: str) -> np.ndarray:
    with h5py.File(path, "r") as file:
        return in_network_units(file["image"][:].astype(np.float32), modality)


def pack(data: Path, packed: Path) -> None:
    """Every `train` slice, and the middle slice of some `pool` subjects for validation."""
    packed.mkdir(parents=True, exist_ok=True)
    for modality, quantum in QUANTUM.items():
        for split in ("train", "pool"):
            subjects = [read_subject(path, modality) for path in sorted((data / modality / split).glob("*.h5"))]
            if split == "pool":
                subjects = [images[len(images) // 2][None] for images in subjects[:POOL_SUBJECTS]]
            counts = np.rint(np.concatenate(subjects) / quantum).astype(np.int16)
            steps = np.diff(counts, axis=-1, prepend=np.int16(0))
            folded = ((steps << 1) ^ (steps >> 15)).astype(np.uint16)  # small magnitudes leave the high byte zero
            buffer = io.BytesIO()
            np.save(buffer, np.stack([folded & 255, folded >> 8]).astype(np.uint8))
            (packed / f"{modality}-{split}.bz2").write_bytes(bz2.compress(buffer.getvalue()))


def unpack(packed: Path, modality: str, split: str) -> Tensor:
    planes = np.load(io.BytesIO(bz2.decompress((packed / f"{modality}-{split}.bz2").read_bytes())))
    low, high = torch.as_tensor(planes).int()
    folded = low | (high << 8)
    return ((folded >> 1) ^ -(folded & 1)).cumsum(-1)[:, None] * QUANTUM[modality]


class ImageBank:
    """Draws randomly warped slices."""

    def __init__(self, images: Tensor) -> None:
        # Resampling a twofold sinc interpolant keeps the sharpness that resampling the slices would lose.
        self.fine = torch.cat([self._interpolate(part) for part in images.split(64)])
        body = (images > 0.25).float()
        y, x = grid(SIZE)
        area = body.sum((1, 2, 3)) + 1
        self.centre = torch.stack([(body * x).sum((1, 2, 3)), (body * y).sum((1, 2, 3))], 1) / area[:, None]
        distance = (x - self.centre[:, 0, None, None, None]) ** 2 + (y - self.centre[:, 1, None, None, None]) ** 2
        self.radius = (2 * (body * distance).sum((1, 2, 3)) / area).sqrt().clamp(0.35, 1)

    @staticmethod
    def _interpolate(images: Tensor) -> Tensor:
        spectrum = functional.pad(torch.fft.fftshift(torch.fft.fft2(images), (2, 3)), [SIZE // 2] * 4)
        return (4 * torch.fft.ifft2(torch.fft.ifftshift(spectrum, (2, 3))).real).half()

    def draw(self, batch: int, upright: float, tiled: float = 0, filling: float = 0) -> Tensor:
        """Shares of the batch: `upright` are hardly rotated, `tiled` are shrunk as by a small matrix and repeated,
        and `filling` are enlarged until the body fills the field of view."""
        shape = (batch, 1, 1)
        index = torch.randint(len(self.fine), (batch,))
        fills, tiles = chance(filling, *shape), chance(tiled, *shape)
        span = torch.where(fills, self.radius[index, None, None] / uniform(0.6, 0.9, *shape), 1)
        span = span * torch.where(tiles, uniform(1.3, 2.2, *shape), log_uniform(0.8, 1.2, *shape))
        stretch = log_uniform(0.9, 1.11, *shape)
        angle = torch.where(chance(upright, *shape), uniform(-0.2, 0.2, *shape), uniform(0, 2 * math.pi, *shape))
        y, x = grid(SIZE)
        x = x * torch.where(chance(0.5, *shape), -1, 1)
        points = torch.stack(
            [
                (angle.cos() * x - angle.sin() * y) * span * stretch,
                (angle.sin() * x + angle.cos() * y) * span / stretch,
            ],
            -1,
        )
        warp = smooth_field(batch, 2, 6, SIZE).permute(0, 2, 3, 1) * uniform(0, 0.03, *shape, 1)
        points = points + warp + uniform(-0.08, 0.08, *shape, 2) + fills[..., None] * self.centre[index, None, None]
        points = torch.where(tiles[..., None], (points + 1) % 2 - 1, points)
        return functional.grid_sample(self.fine[index].float(), points, "bicubic", align_corners=False).clamp(min=0)


if __name__ == "__main__":
    pack(Path(sys.argv[1]), Path(sys.argv[2]))
