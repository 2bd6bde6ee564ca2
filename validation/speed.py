"""Memory, scaling, and the time from a round's last readout to its decision. Needs idle cores.

python -m validation.speed [scaling] [rounds]
"""

import json
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from .common import (
    Protocol,
    conrecon,
    measure,
    phantom,
    print_table,
    recon,
    run_studies,
    subjects,
)
from .records import FULL, TASKS, calibration_file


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

        scans = [replace(FULL[modality], slices=1).scan(path) for path in subjects(modality, "pool")[:30]]
        calibration = calibration_file(f"{modality}-timing", modality, scans)
        options = ("--calibration", calibration, "--target", "psnr:99", "--rule", "max", "--task", TASKS[modality][0])

        def play(path: str, full: Path = full, options: tuple[object, ...] = options) -> dict:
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
    run_studies(scaling, rounds)
