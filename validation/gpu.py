"""Checks --device cuda on a card, and exits with 1 if any row fails. Needs a build with -DCONRECON_CUDA=ON.

python -m validation.gpu
"""

import json
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pydicom
import torch

from conrecon import binding
from training import model_files
from training.networks import Backbone, ControlNet
from training.recipes import WIDTHS

from .common import MODELS, PROGRAM, best_time, conrecon, network_inputs, phantom, print_table

SCANS = {
    "CT": ("ct", "--views", 23),
    "fan CT": ("ct", "--views", 40, "--beam", "fan-arc"),
    "MRI": ("mri", "--accel", 4),
}
Row = tuple[str, float, float]  # what, as measured, and the most that it may be


def _run(scan: Path, folder: Path, *options: object) -> tuple[np.ndarray, float]:
    conrecon("recon", scan, "-o", folder, "--overwrite", *options)
    file = pydicom.dcmread(max(folder.glob("series-[12]/00001.dcm")))
    return file.pixel_array * float(file.RescaleSlope), json.loads((folder / "report.json").read_text())["seconds"]


def scan_rows(name: str, folder: Path) -> Iterator[Row]:
    scan, cuda = phantom("--modality", *SCANS[name]), ("--device", "cuda")
    for method in ("cosign", "tv", "ddfire"):
        here, there = (_run(scan, folder, "--method", method, *options)[0] for options in ((), cuda))
        yield (
            f"{name}, {method}: difference from the CPU",
            float(np.linalg.norm(there - here) / np.linalg.norm(here)),
            0.005,
        )
    checked = ["compute-sanitizer", "--error-exitcode", 9, PROGRAM, "recon", scan, "-o", folder, "--overwrite", *cuda]
    yield f"{name}: compute-sanitizer's status", subprocess.run(list(map(str, checked))).returncode, 0
    few, many = (phantom("--modality", *SCANS[name], "--slices", count) for count in (10, 60))
    learned, direct = (
        _run(many, folder, "--threads", 1, *options)[1] - _run(few, folder, "--threads", 1, *options)[1]
        for options in (cuda, ("--method", "direct"))
    )
    yield f"{name}: ms a learned slice, beyond the direct image", 1000 * (learned - direct) / 50, 5


@torch.no_grad()
def network_row() -> Row:
    path, module = MODELS / "mri-cosign.onnx", PROGRAM.parent / "conrecon-cuda.so"
    inputs, network = network_inputs(2, 256), ControlNet(Backbone(2, WIDTHS))
    model_files.load(network, path)
    network, tensors = network.cuda(), [torch.tensor(value).cuda() for value in inputs]
    theirs = best_time(lambda: [network(*tensors)[0] for _ in range(200)][-1].cpu(), 3)
    short, long = (best_time(lambda n=n: binding.run_network(path, inputs, n, module), 3) for n in (10, 210))  # type: ignore[misc]
    return "the network's time over PyTorch's", (long - short) / theirs, 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        rows = [*(row for name in SCANS for row in scan_rows(name, Path(scratch))), network_row()]
    print_table(["", "measured", "at most"], ([what, f"{value:.3g}", limit] for what, value, limit in rows))
    raise SystemExit(int(any(not value <= limit for _, value, limit in rows)))
