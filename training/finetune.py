"""Fine-tunes the shipped ControlNet on a site's own scans, and writes a model that recon and calibrate take.

    python -m training.finetune FOLDER site.onnx --minutes 60

FOLDER holds DICOM images or fully sampled raw scans, of one modality. A tenth of the patients only validate.
"""

import argparse
import json
import shutil
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pydicom
import SimpleITK
import torch
from torch import Tensor
from torch.nn import functional

from conrecon.binding import BUILD

from .ct_scans import CtScans
from .images import POOL_SUBJECTS, SIZE, in_network_units
from .job import Job
from .mri_scans import MriScans
from .train import SHIPPED, choose_device, train

MODALITIES = {"CT": "ct", "MR": "mri"}
MOST_SLICES = 4000


def _direct_images(folder: Path, scratch: Path) -> Iterator[Path]:
    """Of the fully sampled raw scans. Streaks and aliasing must not be learned as anatomy."""
    subprocess.run(
        [BUILD / "conrecon", "batch", folder, "-o", scratch, "--steps", "1", "--samples", "0"], capture_output=True
    )
    for report in scratch.glob("scans/**/report.json"):
        if json.loads(report.read_text())["method"] == "direct":
            yield from report.parent.glob("series-1/*.dcm")


def find_images(folder: Path, scratch: Path) -> dict[tuple[str, str], list[Path]]:
    """By modality and patient."""
    found = defaultdict(list)
    for path in sorted([*_direct_images(folder, scratch), *folder.rglob("*")]):
        if not (path.is_file() and pydicom.misc.is_dicom(path)):
            continue
        tags = pydicom.dcmread(path, stop_before_pixels=True)
        kind = list(tags.get("ImageType") or [])
        if (
            tags.get("Modality") in MODALITIES
            and "PixelSpacing" in tags
            and kind[:1] == ["ORIGINAL"]
            and "LOCALIZER" not in kind
        ):
            found[MODALITIES[tags.Modality], tags.get("PatientID") or tags.StudyInstanceUID].append(path)
    return found


def read_slices(paths: list[Path], modality: str, most: int) -> Tensor:
    slices = []
    for path in paths[:: -(-len(paths) // most)]:
        image = torch.tensor(
            in_network_units(SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(path)).astype(np.float32), modality)
        )
        rows, columns = (max(image.shape[1:]) - length for length in image.shape[1:])
        square = functional.pad(image[:, None], (columns // 2, columns - columns // 2, rows // 2, rows - rows // 2))
        slices.append(functional.interpolate(square, SIZE, mode="bicubic", antialias=True).clamp(min=0))
    images = torch.cat(slices)
    return images[images.isfinite().all(dim=(1, 2, 3))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("model", type=Path)
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--rate", type=float, default=2e-4)
    args = parser.parse_args()
    if args.model.exists():
        raise SystemExit(f"{args.model} already exists")
    choose_device()
    with tempfile.TemporaryDirectory() as name:
        found = find_images(args.folder, scratch := Path(name))
        if len(found) < 2 or len({modality for modality, _ in found}) > 1:
            raise SystemExit(f"{args.folder} needs original images or full raw scans, of one modality and two patients")
        modality, held = next(iter(found))[0], min(max(1, len(found) // 10), POOL_SUBJECTS)
        patients = [read_slices(paths, modality, max(1, MOST_SLICES // len(found))) for paths in found.values()]
        pool = torch.stack([images[len(images) // 2] for images in patients[:held]])
        scans = (CtScans if modality == "ct" else MriScans)(torch.cat(patients[held:]), pool)
        job = Job(f"{modality}-cosign", scans, [SHIPPED], 8 if torch.cuda.is_available() else 2, compiled=False)
        print(f"Before, on {held} of {len(patients)} patients:\n{job.validate()}", flush=True)
        job.prepare(len(scans.shares))
        train([job], scratch, 60 * args.minutes, args.rate)
        print(f"After:\n{job.validate()}")
        shutil.copy(scratch / f"{job.name}.onnx", args.model)


if __name__ == "__main__":
    main()
