"""Scans from ../shared/tools/make_scan.py, the program as a user runs it, and scores from score.py."""

import importlib
import json
import os
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from conrecon.binding import BUILD

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
CACHE = ROOT / "out" / "validation"
PROGRAM = BUILD / "conrecon"
MODELS, STUDY_MODELS = BUILD / "models", ROOT / "out" / "models"


@cache
def tool(name: str) -> ModuleType:
    if not (SHARED / "tools").is_dir():
        print("Skipped: this study needs the data folder ../shared.")
        raise SystemExit(0)
    sys.path.append(str(SHARED / "tools"))
    return importlib.import_module(name)


def subjects(modality: str, split: str) -> list[Path]:
    tool("make_scan")
    return sorted((SHARED / "data" / modality / split).glob("*.h5"))


@dataclass(frozen=True)
class Protocol:
    """make_scan.py's options, with its defaults; but one slice a subject."""

    modality: str
    views: int = 23
    beam: str = "parallel"
    photons: float = 0
    accel: int = 4
    coils: int = 8
    noise: float = 0.01
    slices: int | None = 1
    seed: int = 0

    def __str__(self) -> str:
        if self.modality == "mri":
            return f"MRI, R = {self.accel}" + (f", noise {self.noise:g}" if self.noise != 0.01 else "")
        beam = "" if self.beam == "parallel" else f" {self.beam}"
        return f"CT, {self.views}{beam} views" + (f", {self.photons:,.0f} photons" if self.photons else "")

    def truth(self, subject: Path) -> np.ndarray:
        return tool("make_scan").read_subject(subject, self.slices)[0]

    def scan(self, subject: Path) -> Path:
        path = CACHE / "-".join(map(str, vars(self).values())) / subject.name
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            maker = tool("make_scan")
            make = maker.ct_scan if self.modality == "ct" else maker.mri_scan
            maker.write(
                path.with_suffix(".part"), *make(*maker.read_subject(subject, self.slices), Namespace(**vars(self)))
            )
            path.with_suffix(".part").rename(path)
        return path

    def quality(self, subject: Path, images: np.ndarray) -> dict[str, float]:
        return tool("score").quality(self.modality, self.truth(subject), images)


def conrecon(*arguments: object) -> str:
    return subprocess.run([PROGRAM, *map(str, arguments)], check=True, stdout=subprocess.PIPE, text=True).stdout


def recon(scan: Path, *options: object) -> tuple[list[np.ndarray], dict[str, Any]]:
    """Each series' volume, and the report."""
    with tempfile.TemporaryDirectory() as folder:
        conrecon("recon", scan, "-o", folder, *options)
        volumes = [volume for _, volume in tool("score").read_series(folder)]
        return volumes, json.loads(Path(folder, "report.json").read_text())


def phantom(*options: object) -> Path:
    path = CACHE / "phantoms" / ("".join(map(str, options)).lstrip("-") + ".h5")
    if not path.exists():
        conrecon("simulate", "phantom:random", *options, "-o", path)
    return path


def print_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    print("\n| " + " | ".join(map(str, header)) + " |\n|" + "---|" * len(header))
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def best_time(work: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def compare(work: str, peer: float, ours: float) -> list[str]:
    return [work, f"{1000 * peer:.0f} ms", f"{1000 * ours:.0f} ms", f"{peer / ours:.1f}x"]


def measure(*arguments: object) -> tuple[float, float]:
    """A command's seconds, and its peak memory in MB. A child's count would start from this process's own size."""
    command = ["/usr/bin/time", "-f", "%e %M", str(PROGRAM), *map(str, arguments)]
    seconds, kilobytes = subprocess.run(command, check=True, capture_output=True, text=True).stderr.split()[-2:]
    return float(seconds), int(kilobytes) * 1024 / 1e6


def run_studies(*studies: Callable[[Path], None]) -> None:
    """Those that the command line names, or all; each in a folder of its own."""
    processor = next(line for line in Path("/proc/cpuinfo").read_text().splitlines() if "model name" in line)
    path = recon(phantom("--modality", "ct", "--size", 16))[1]["cpu_path"]
    print(f"{processor.split(': ')[1]} x {os.cpu_count()}, {path}")
    for study in [study for study in studies if study.__name__ in sys.argv] or studies:
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            study(Path(folder))


def build_with_clang(name: str, sanitizers: str, *options: str) -> Path:
    """Its OpenMP runtime, unlike GCC's, tells ThreadSanitizer about its barriers."""
    command = [str(ROOT / "scripts/build"), "-DCONRECON_TESTS=ON", f"-DCONRECON_SANITIZE={sanitizers}", *options]
    environment = os.environ | {"BUILD": name, "CC": "clang", "CXX": "clang++"}
    subprocess.run([*command, "-DCMAKE_BUILD_TYPE=RelWithDebInfo"], env=environment, check=True, stdout=sys.stderr)
    return ROOT / name


def network_inputs(channels: int, side: int) -> list[np.ndarray]:
    """For a ControlNet."""
    shapes = ((channels, side), (1, 1), (3 * channels, side), (2, 1), (16, side // 2), (1, 1))
    return [np.random.default_rng(0).random((1, depth, size, size), np.float32) for depth, size in shapes]
