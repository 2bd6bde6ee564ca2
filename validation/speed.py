"""Speed beside ASTRA and BART, memory, and the time from a round's last readout to its decision. Needs idle cores.

python -m validation.speed [peers] [scaling] [rounds]
"""

import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

import astra
import h5py
import numpy as np

from training import binding

from .common import CACHE, Protocol, best_time, compare, conrecon, measure, print_table, recon, run_studies, subjects
from .records import FULL, TASKS, split_file


def phantom(*options: object) -> Path:
    path = CACHE / "phantoms" / ("".join(map(str, options)).lstrip("-") + ".h5")
    if not path.exists():
        conrecon("simulate", "phantom:random", *options, "-o", path)
    return path


def beside_astra(size: int, views: int) -> list[str]:
    path = phantom("--modality", "ct", "--size", size, "--views", views)
    with h5py.File(path) as file:
        rows = file["dataset/data"][:]
    sinogram, angles = np.array([data[::2] for data in rows["data"]]), rows["head"]["user_float"][:, 0]
    volume, beam = astra.create_vol_geom(size, size), astra.create_proj_geom("parallel", 1, sinogram.shape[1], angles)
    image, seconds = astra.data2d.create("-vol", volume), []
    for projector in ("line", "linear"):
        identifiers = {"ProjectorId": astra.create_projector(projector, beam, volume), "ReconstructionDataId": image}
        algorithm = astra.algorithm.create(
            {"type": "FBP", "ProjectionDataId": astra.data2d.create("-sino", beam, sinogram)} | identifiers
        )
        seconds.append(best_time(lambda: astra.algorithm.run(algorithm), 2))  # noqa: B023
    scan = binding.Scan(path)
    assert np.corrcoef(astra.data2d.get(image)[::-1].ravel(), scan.fbp(angles, sinogram).ravel())[0, 1] > 0.97
    return compare(
        f"FBP, {size} x {size}, {views} views, in memory: ASTRA",
        min(seconds),
        best_time(lambda: scan.fbp(angles, sinogram), 10),
    )


def beside_bart(folder: Path) -> list[str]:
    path = Protocol("mri").scan(subjects("mri", "test")[0])
    kspace = np.zeros((8, 256, 256), np.complex64)
    with h5py.File(path) as file:
        for row in file["dataset/data"][:]:
            if not row["head"]["flags"]:
                kspace[:, row["head"]["idx"]["kspace_encode_step_1"]] = row["data"].view(np.complex64).reshape(8, -1)
    kspace.tofile(folder / "k.cfl")
    (folder / "k.hdr").write_text("# Dimensions\n256 256 1 8\n")

    def bart() -> None:
        for command in ("ecalib -m1 k maps", "pics -S -e -l1 -r 0.003 -i 100 k maps image"):
            subprocess.run(["bart", *command.split()], cwd=folder, check=True, capture_output=True)

    ours = best_time(lambda: conrecon("recon", path, "-o", folder / "out", "--overwrite"), 5)
    return compare("MRI slice, R = 4, default method, file to DICOM: BART", best_time(bart, 3), ours)


def peers(folder: Path) -> None:
    print_table(
        ["work: peer", "peer", "conrecon", "ratio"],
        [beside_astra(512, 720), beside_astra(301, 257), beside_bart(folder)],
    )


def scaling(folder: Path) -> None:
    def rows() -> Iterator[list[str]]:
        for modality, sampling in (("ct", ("--views", 23)), ("mri", ("--accel", 4))):
            for slices in (20, 200):
                path = phantom("--modality", modality, *sampling, "--slices", slices)
                seconds, megabytes = measure("recon", path, "-o", folder / "out", "--overwrite")
                yield [
                    f"{modality}, {slices} slices",
                    f"{seconds / slices:.2f} s",
                    f"{path.stat().st_size / 1e6:.0f} MB",
                    f"{megabytes:.0f} MB",
                ]

    print_table(["256 x 256, default method", "a slice", "raw file", "peak memory"], rows())


def rounds(folder: Path) -> None:
    for modality in FULL:
        subject = max(
            subjects(modality, "test"), key=lambda path: len(FULL[modality].truth(path)) == 2 + 2 * (modality == "mri")
        )
        full, sparse = FULL[modality].scan(subject), Protocol(modality, views=92, slices=None).scan(subject)
        one_recon = min(recon(sparse)[1]["seconds"] for _ in range(2))

        def play(path: str, full: Path = full, modality: str = modality) -> dict:
            options = [
                "--calibration",
                split_file(modality, "pool"),
                "--target",
                "psnr:99",
                "--rule",
                "max",
                "--task",
                TASKS[modality][0],
            ]
            os.environ["CONRECON_CPU"] = path
            conrecon("acquire", full, *options, "-o", folder / "out", "--overwrite")
            del os.environ["CONRECON_CPU"]
            return json.loads((folder / "out/report.json").read_text())

        best, plain = play("best"), play("plain")
        played, slices = best["rounds"][:-1], best["slices"]
        header = [f"{modality}, R", *(f"{1 / entry['fraction']:.1f}" for entry in played)]
        times = [[f"{entry['seconds'] / unit:.2f}" for entry in played] for unit in (slices, one_recon)]
        print_table(header, [["seconds a slice", *times[0]], ["over one `recon` at R = 4", *times[1]]])
        moved = max(abs(a["bound"] - b["bound"]) for a, b in zip(played, plain["rounds"], strict=False))
        print(f"\nThe bounds move by at most {moved:.1g} dB between the paths {best['cpu_path']} and plain.")


if __name__ == "__main__":
    run_studies(peers, scaling, rounds)
