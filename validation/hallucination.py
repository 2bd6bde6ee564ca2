"""What becomes of small lesions in `test` images, what appears that was not there, and flicker.

    python -m validation.hallucination [lesions] [pictures]

`pictures` draws docs/failures.png from the images of scripts/demo, which must have run.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import h5py
import numpy as np
import SimpleITK
from PIL import Image
from scipy import ndimage

from .common import ROOT, Protocol, print_table, recon, run_studies, subjects

ROUNDS = {
    "ct": [Protocol("ct", views, photons=1e5, slices=None) for views in (23, 46, 92)],
    "mri": [Protocol("mri", accel=accel, slices=None) for accel in (8, 4, 2)],
}
METHODS = {"direct": (), "tv": (), "cosign": (), "ddfire": ("--samples", 2), "cm": ("--samples", 2), "gan": ()}
DEMO = {"ct": ROOT / "out/demo/cranium/head.mhd", "mri": Path("/usr/share/mricron/templates/ch2.nii.gz")}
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


def reconstruct(case: Case, protocol: Protocol, method: str) -> list[np.ndarray]:
    """Its series on the truth's scale; `direct` gives its own twice."""
    volumes = recon(protocol.scan(case.path), "--method", method, *METHODS[method])[0] * (1 + (method == "direct"))
    image = volumes[1][1]
    return [
        volume * (np.vdot(image, case.clean) / np.vdot(image, image) if protocol.modality == "mri" else 1)
        for volume in volumes
    ]


def kept_shares(case: Case, images: np.ndarray) -> np.ndarray:
    return matched(images[0] - images[1])[case.places] / case.contrast


def false_shares(case: Case, images: np.ndarray) -> np.ndarray:
    seen = case.tissue * (matched(images[1]) > case.contrast / 2) * (matched(case.clean) < case.contrast / 4)
    return matched(images[1] - case.clean) * seen / case.contrast


def row(cases: list[Case], protocol: Protocol, method: str) -> list[str]:
    kept, marked, false, flicker = [], [], [], []
    for case in cases:
        _, images, *spreads = reconstruct(case, protocol, method)
        kept += list(shares := kept_shares(case, images))
        false.append(ndimage.label(false_shares(case, images) > 0.5)[1])
        flicker.append(np.sqrt(np.mean((images[1] - images[2])[case.tissue] ** 2) / 2) / case.contrast)
        for spread in (ndimage.uniform_filter(volume[0], 5) for volume in spreads):
            marked += list(spread[case.places][shares < 0.5] > np.percentile(spread[case.tissue], 90))
    cells = [
        f"{np.mean(kept):.0%}",
        f"{np.mean(np.less(kept, 0.5)):.0%}",
        f"{sum(marked)} of {len(marked)}" if marked else "",
    ]
    return [str(replace(protocol, photons=0)), method, *cells, f"{np.mean(false):.1f}", f"{np.mean(flicker):.0%}"]


def lesions(folder: Path) -> None:
    for modality, rounds in ROUNDS.items():
        cases = [make_case(modality, subject, folder) for subject in subjects(modality, "test")[:SUBJECTS]]
        rows = (row(cases, p, method) for p in rounds for method in METHODS if (modality, method) != ("ct", "gan"))
        print_table(["", "", "contrast kept", "missed", "misses marked", "false, a slice", "flicker"], rows)


def demo_subject(modality: str, folder: Path) -> Path:
    volume = SimpleITK.ReadImage(DEMO[modality])
    image = SimpleITK.GetArrayFromImage(volume)[volume.GetDepth() * 2 // 5, ::-1]
    with h5py.File(path := folder / f"demo-{modality}.h5", "w") as file:
        file["image"] = np.pad(image, [((256 - n) // 2, (257 - n) // 2) for n in image.shape])[None].clip(-1000)
        file["image"].attrs["pixel_mm"] = volume.GetSpacing()[0]
    return path


def pictures(folder: Path) -> None:
    strips, rows = [], []
    for modality, (protocol, *_) in ROUNDS.items():
        case = make_case(modality, subject := demo_subject(modality, folder), folder)
        volumes, usual = reconstruct(case, protocol, "cosign"), Protocol(modality)
        lost = tuple(int(axis[kept_shares(case, volumes[1]).argmin()]) for axis in case.places)
        error = matched(volumes[1][1] - case.clean) * case.tissue
        gained = tuple(map(int, np.unravel_index(error.argmax(), error.shape)))
        strips.append(
            np.vstack(
                [crops(case, case.clean + case.lesions, volumes, 0, lost), crops(case, case.clean, volumes, 1, gained)]
            )
        )
        images = (recon(usual.scan(subject), "--method", method)[0][1] for method in ("tv", "cosign"))
        rows.append([str(usual), *(f"{usual.quality(subject, image)['psnr']:.2f}" for image in images)])
    Image.fromarray((255 * np.hstack(strips).clip(0, 1)).astype(np.uint8).repeat(2, 0).repeat(2, 1)).save(
        ROOT / "docs/failures.png"
    )
    print_table(["PSNR of the demo's head and brain", "tv", "cosign"], rows)


if __name__ == "__main__":
    run_studies(lesions, pictures)
