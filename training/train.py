"""Trains networks for a fixed time, resuming from the output folder or the shipped weights.

    python -m training.train packed out ct-denoiser,mri-denoiser:60 ct-consistency:30:5e-4 ct-cosign:600:1e-3

Each phase is NETWORKS:SECONDS[:FIRST_RATE[:LAST_RATE]]. The networks of one phase share the device and the time.
"""

import argparse
import pkgutil
import time
from functools import cache
from pathlib import Path

import torch

from .ct_scans import CtScans
from .image_scans import ImageScans, PairScans
from .images import unpack
from .job import Job, Scans
from .mri_scans import MriScans

SHIPPED = Path(__file__).parent.parent / "models"
FIRST_RATE = 2e-3
REPORT_SECONDS = 60
REPORTS_PER_SAVE = 3


@cache
def _scans(packed: Path, modality: str) -> CtScans | MriScans:
    return (CtScans if modality == "ct" else MriScans)(*(unpack(packed, modality, s) for s in ("train", "pool")))


def _scans_for(name: str, args: argparse.Namespace) -> Scans:
    modality, stage = name.split("-", 1)
    if modality != "image":
        return _scans(args.packed, modality)
    if stage == "unknown" and args.pairs:
        return PairScans(args.pairs)
    if stage == "unknown" and not args.operator:
        raise SystemExit("image-unknown needs --pairs or --operator")
    ct, mri = _scans(args.packed, "ct"), _scans(args.packed, "mri")
    assert isinstance(ct, CtScans)
    assert isinstance(mri, MriScans)
    return ImageScans(ct, mri, pkgutil.resolve_name(args.operator) if stage == "unknown" else stage)


def _save(jobs: list[Job], out: Path) -> None:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    for job in jobs:
        job.save(out)


def train(jobs: list[Job], out: Path, seconds: float, first_rate: float = FIRST_RATE, last_rate: float = 0) -> None:
    start, reports = time.monotonic(), 1
    while (elapsed := time.monotonic() - start) < seconds:
        progress = elapsed / seconds
        for job in jobs:
            job.advance(progress, first_rate + (last_rate - first_rate) * progress)
        if elapsed > reports * REPORT_SECONDS:
            print(f"{elapsed:.0f} s:", *(f"{job.name} {job.steps} {job.loss.item():.3f}" for job in jobs), flush=True)
            if reports % REPORTS_PER_SAVE == 0:
                _save(jobs, out)
            reports += 1
    _save(jobs, out)


def choose_device() -> None:
    torch.seed()
    if torch.cuda.is_available():
        torch.set_default_device("cuda")
        torch.backends.cudnn.benchmark = True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("packed", type=Path, help="the folder that training.images wrote")
    parser.add_argument("out", type=Path)
    parser.add_argument("phases", nargs="+")
    parser.add_argument("--batch", type=int, default=8, help="whole slices a step; a power of two")
    parser.add_argument("--geometries", type=int, default=100, help="use only the first few CT geometries")
    parser.add_argument("--pairs", type=Path, help="for image-unknown: a folder with clean/*.png and degraded/*.png")
    parser.add_argument("--operator", help="or MODULE:FUNCTION, which degrades a batch of images")
    parser.add_argument("--compile", action="store_true", help="torch.compile the networks")
    parser.add_argument("--deadline", type=float, default=1e9, help="seconds after the start by which training ends")
    args = parser.parse_args()
    start = time.monotonic()
    choose_device()
    for phase in args.phases:
        names, seconds, *rates = phase.split(":")
        jobs = [
            Job(name, _scans_for(name, args), [args.out, SHIPPED], args.batch, args.compile)
            for name in names.split(",")
        ]
        for job in jobs:
            job.prepare(args.geometries)
            print(f"{job.name} is ready after {time.monotonic() - start:.0f} s", flush=True)
        train(jobs, args.out, min(float(seconds), args.deadline - (time.monotonic() - start)), *map(float, rates))
        for job in jobs:
            print(job.validate(), flush=True)


if __name__ == "__main__":
    main()
