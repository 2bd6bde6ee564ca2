"""What becomes of small lesions in `test` images, what appears that was not there, and flicker.

    python -m validation.hallucination

It also draws each modality's worst lost lesion and worst false one into docs/failures.png.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import h5py
import numpy as np
from PIL import Image
from scipy import ndimage

from .common import ROOT, Protocol, print_table, recon, run_studies, subjects

ROUNDS = {
    "ct": [Protocol("ct", views, photons=1e5, slices=None) for views in (23, 46, 92)],
    "mri": [Protocol("mri", accel=accel, slices=None) for accel in (8, 4, 2)],
}
METHODS = {"direct": (), "tv": (), "cosign": (), "ddfire": ("--samples", 2), "cm": ("--samples", 2), "gan": ()}
SUBJECTS, LESIONS, RADIUS, CROP = 4, 10, 2.5, 24
DISC = np.clip(RADIUS + 0.5 - np.hypot(*np.mgrid[-4:5, -4:5]), 0, 1)


def matched(image: np.ndarray) -> np.ndarray:
    """The contrast of a lesion at each place, by least squares over a flat background."""
    shape = DISC - DISC.mean()
    return ndimage.correlate(image, shape / np.square(shape).sum())


@dataclass
class Case:
    """Three slices: with lesions, and twice without."""

    path: Path
    clean: np.ndarray
    lesions: np.ndarray
    places: tuple[np.ndarray, ...]
    tissue: np.ndarray
    contrast: float


def make_case(modality: str, subject: Path, folder: Path) -> Case:
    clean, rng = Protocol(modality).truth(subject)[0], np.random.default_rng(0)
    contrast = 150 if modality == "ct" else 0.2 * np.percentile(clean, 99)
    tissue = ndimage.binary_erosion((abs(clean) < 200) if modality == "ct" else clean > contrast, iterations=4)
    marks = np.zeros_like(clean)
    for place in rng.permutation(np.argwhere(tissue)):
        if marks.sum() < LESIONS and (np.hypot(*(np.argwhere(marks) - place).T) > 16).all():
            marks[tuple(place)] = 1
    lesions, path = contrast * ndimage.convolve(marks, DISC), folder / f"lesions-{subject.name}"
    with h5py.File(subject) as source, h5py.File(path, "w") as file:
        file["image"] = np.stack([clean + lesions, clean, clean])
        file["image"].attrs["pixel_mm"] = source["image"].attrs["pixel_mm"]
    return Case(path, clean, lesions, np.nonzero(marks), tissue, contrast)


def crops(case: Case, truth: np.ndarray, volumes: list[np.ndarray], index: int, place: tuple[int, ...]) -> np.ndarray:
    """Truth, series 1, 2 and 3 about a place."""
    window = tuple(slice(start, start + 2 * CROP) for start in np.clip(np.subtract(place, CROP), 0, 256 - 2 * CROP))
    middle = case.clean[place]
    panels = [
        (image[window] - middle) / (4 * case.contrast) + 0.5 for image in (truth, volumes[0][index], volumes[1][index])
    ]
    return np.hstack(
        [np.pad(panel, 1, constant_values=1) for panel in (*panels, volumes[2][index][window] / case.contrast * 2)]
    )


def rows(modality: str, cases: list[Case], worst: dict[str, tuple[float, np.ndarray]]) -> Iterator[list[str]]:
    for protocol, method in ((p, m) for p in ROUNDS[modality] for m in METHODS if (modality, m) != ("ct", "gan")):
        kept, marked, false, flicker = [], [], [], []
        for case in cases:
            volumes = recon(protocol.scan(case.path), "--method", method, *METHODS[method])[0]
            image = volumes[method != "direct"]
            gain = np.vdot(image[1], case.clean) / np.vdot(image[1], image[1]) if modality == "mri" else 1
            volumes, image = [gain * volume for volume in volumes], gain * image
            shares = matched(image[0] - image[1])[case.places] / case.contrast
            added = (
                matched(image[1] - case.clean) * case.tissue * (matched(image[1]) > case.contrast / 2) / case.contrast
            )
            added *= matched(case.clean) < case.contrast / 4
            kept += list(shares)
            false.append(ndimage.label(added > 0.5)[1])
            flicker.append(np.sqrt(np.mean((image[1] - image[2])[case.tissue] ** 2) / 2) / case.contrast)
            if len(volumes) > 2:
                spread = ndimage.uniform_filter(volumes[2][0], 5)
                marked += list(spread[case.places][shares < 0.5] > np.percentile(spread[case.tissue], 90))
            if method == "cosign" and protocol is ROUNDS[modality][0]:
                lost = tuple(int(axis[shares.argmin()]) for axis in case.places)
                gained = tuple(map(int, np.unravel_index(added.argmax(), added.shape)))
                found = {
                    "lost": (-shares.min(), crops(case, case.clean + case.lesions, volumes, 0, lost)),
                    "false": (added.max(), crops(case, case.clean, volumes, 1, gained)),
                }
                worst |= {kind: new for kind, new in found.items() if kind not in worst or new[0] > worst[kind][0]}
        cells = [
            f"{np.mean(kept):.0%}",
            f"{np.mean(np.less(kept, 0.5)):.0%}",
            f"{sum(marked)} of {len(marked)}" if marked else "",
        ]
        yield [str(replace(protocol, photons=0)), method, *cells, f"{np.mean(false):.1f}", f"{np.mean(flicker):.0%}"]


def lesions(folder: Path) -> None:
    pictures = []
    for modality in ROUNDS:
        worst: dict[str, tuple[float, np.ndarray]] = {}
        cases = [make_case(modality, subject, folder) for subject in subjects(modality, "test")[:SUBJECTS]]
        print_table(
            ["", "", "contrast kept", "missed", "misses marked", "false, a slice", "flicker"],
            rows(modality, cases, worst),
        )
        pictures.append(np.vstack([picture for _, picture in worst.values()]))
    Image.fromarray((255 * np.hstack(pictures).clip(0, 1)).astype(np.uint8).repeat(2, 0).repeat(2, 1)).save(
        ROOT / "docs/failures.png"
    )


if __name__ == "__main__":
    run_studies(lesions)
