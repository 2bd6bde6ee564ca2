"""Image quality on the middle slice of each `test` subject, the paper's ablation, and the measured scans.

python -m validation.quality [methods] [ablation] [measured] [water]
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np

from conrecon import binding

from .common import MODELS, SHARED, Protocol, print_table, recon, subjects, tool

CT, MRI = Protocol("ct"), Protocol("mri")
PROTOCOLS = (
    Protocol("ct", views=10),
    CT,
    Protocol("ct", photons=1e5),
    Protocol("ct", beam="fan-arc"),
    Protocol("ct", views=46, photons=1e4),
    Protocol("ct", views=180),
    Protocol("mri", accel=2),
    MRI,
    Protocol("mri", noise=0.04),
    Protocol("mri", accel=8),
    Protocol("mri", accel=16),
)


def spread_over_error(protocol: Protocol, subject: Path, image: np.ndarray, spread: np.ndarray) -> float:
    """The samples' variance over the squared error of series 2, where and as score.py scores it."""
    truth = protocol.truth(subject)
    if protocol.modality == "ct":
        inside = tool("make_scan").scan_circle(truth.shape[-1])
        return np.mean(spread[:, inside] ** 2) / protocol.quality(subject, image)["rmse"] ** 2
    gain = np.vdot(image, truth) / np.vdot(image, image)
    return np.mean((gain * spread) ** 2) / np.mean((gain * image - truth) ** 2)


def method_rows() -> Iterator[list[str]]:
    for protocol in PROTOCOLS:
        scores, ratios, residuals = [], [], []
        for subject in subjects(protocol.modality, "test"):
            (direct, learned, spread), report = recon(protocol.scan(subject), "--method", "cosign")
            tv = recon(protocol.scan(subject), "--method", "tv")[0][1]
            qualities = [protocol.quality(subject, image) for image in (direct, tv, learned)]
            scores.append([(quality["psnr"], quality["ssim"]) for quality in qualities])
            ratios.append(spread_over_error(protocol, subject, learned, spread))
            residuals.append(report["residual_over_noise"])
        cells = [f"{psnr:.2f} ({ssim:.3f})" for psnr, ssim in np.mean(scores, 0)]
        yield [str(protocol), *cells, f"{np.mean(ratios):.2f}", f"{max(residuals):.2f}"]


def methods() -> None:
    print_table(["PSNR (SSIM)", "direct", "tv", "cosign", "spread / error", "largest residual / noise"], method_rows())


def ablation() -> None:
    protocols = (CT, Protocol("ct", views=10), Protocol("ct", photons=1e5), MRI)

    def row(name: str, model: str, steps: int = 0, guidance: float = 1, hard_step: bool = True) -> list[str]:
        def psnr(protocol: Protocol, subject: Path) -> float:
            path = MODELS / f"{protocol.modality}-{model}.onnx"
            return protocol.quality(
                subject, binding.Scan(protocol.scan(subject)).cosign(path, steps, guidance, hard_step)
            )["psnr"]

        return [name, *(f"{np.mean([psnr(p, s) for s in subjects(p.modality, 'test')]):.2f}" for p in protocols)]

    cases = [
        ("paper's recipe: 1 step, no hard step", "paper", 1, 1, False),
        ("2 steps, no hard step", "paper", 2, 1, False),
        ("1 step, hard step", "paper", 1, 1, True),
        ("2 steps, hard step", "paper", 2, 1, True),
        *((f"1 step, hard step, guidance {g}", "paper", 1, g, True) for g in (0, 0.8, 1.2)),
        ("default model: 1 step", "cosign", 1, 1, True),
        ("2 steps", "cosign", 2, 1, True),
        ("4 steps", "cosign", 4, 1, True),
        ("all steps", "cosign", 0, 1, True),
        ("all steps, no hard step", "cosign", 0, 1, False),
        *((f"all steps, guidance {g}", "cosign", 0, g, True) for g in (0.8, 1.2)),
    ]
    print_table(["PSNR", *protocols], (row(*case) for case in cases))


def measured() -> None:
    full = recon(SHARED / "data/raw/mri_brain_16ch.h5")[0][0]
    head = full > 0.1 * full.max()
    (direct, learned, _), _ = recon(SHARED / "data/raw/mri_brain_16ch_r4.h5")
    tv = recon(SHARED / "data/raw/mri_brain_16ch_r4.h5", "--method", "tv")[0][1]
    errors = [
        f"{np.linalg.norm((image - full)[head]) / np.linalg.norm(full[head]):.2%}" for image in (direct, tv, learned)
    ]
    print_table(["error inside the head", "direct", "tv", "cosign"], [["measured brain, R = 4", *errors]])


def water() -> None:
    """A disc of 200 mm, projected by make_scan.py."""
    y, x = np.mgrid[:256, :256] - 127.5
    with tempfile.TemporaryDirectory() as folder:
        disc = Path(folder, "water-disc.h5")
        with h5py.File(disc, "w") as file:
            file["image"] = 1000 * (np.clip(100.5 - np.hypot(x, y), 0, 1)[None] - 1)
            file["image"].attrs["pixel_mm"] = 1

        def cell(beam: str, views: int) -> str:
            inside = recon(Protocol("ct", views, beam).scan(disc), "--method", "direct")[0][0][0][np.hypot(x, y) < 90]
            return f"{inside.mean():+.1f} ± {inside.std():.1f}"

        counts = (45, 180, 720)
        rows = ([beam, *(cell(beam, views) for views in counts)] for beam in ("parallel", "fan-flat", "fan-arc"))
        print_table(["water, HU", *(f"{views} views" for views in counts)], rows)


if __name__ == "__main__":
    tool("score")
    for study in (methods, ablation, measured, water):
        if study.__name__ in sys.argv or len(sys.argv) == 1:
            study()
