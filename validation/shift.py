"""What becomes of the MRI certificates on scans unlike the calibration's.

python -m validation.shift
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from .common import CACHE, conrecon, print_table, subjects
from .records import FULL, Outcome, Records, calibration_file, quality_goal, split_file

TARGET, ALPHA = 32, 0.05
BRAINS = 8  # `test` subjects, two slices each, for the changes of noise and coils


def phantoms(name: str, seeds: range, slices: int, extent: float) -> Path:
    paths = [CACHE / "phantoms" / f"{name}-{seed}.h5" for seed in seeds]
    for seed, path in zip(seeds, paths, strict=True):
        if not path.exists():
            options = ("--size", 96, "--slices", slices, "--extent", extent, "--seed", seed)
            conrecon("simulate", "phantom:random", "--modality", "mri", *options, "-o", path)
    return calibration_file(f"phantoms-{name}", "mri", paths, with_tasks=False)


def judge(name: str, base: list[Path], shifted: Path | None, calibrating: int, target: float) -> list[str]:
    """Other coil counts are a mismatch and never get this far; the match is skipped here, to see what it saves."""
    records, goal = Records(*base, *filter(None, [shifted])), quality_goal(target, ALPHA)
    splits = records.splits(calibrating, np.concatenate(records.groups[: len(base)]))
    judged = [
        records.calibration.judge(goal, first, records.groups[-1] if shifted else rest, True) for first, rest in splits
    ]
    verdicts = np.array(judged).view(np.recarray)
    ignored, obeyed = (Outcome.of(records, goal, verdicts, obey) for obey in (False, True))
    return [
        name,
        f"{verdicts.flagged.mean():.1%}",
        f"{ignored.coverage:.3f}",
        f"{obeyed.coverage:.3f}",
        f"{obeyed.acceleration:.2f}",
    ]


def rows() -> Iterator[list[str]]:
    pool, test = split_file("mri", "pool"), split_file("mri", "test")
    yield judge("brain: no shift", [pool, test], None, 80, TARGET)
    yield judge("spine", [pool, test], split_file("mri", "shift"), 80, TARGET)
    base = replace(FULL["mri"], slices=2)
    for name, protocol in {
        "4x the noise": replace(base, noise=0.04),
        "4 coils": replace(base, coils=4),
        "16 coils": replace(base, coils=16),
    }.items():
        scans = [protocol.scan(subject) for subject in subjects("mri", "test")[:BRAINS]]
        yield judge(name, [pool], calibration_file(f"mri-{name.replace(' ', '-')}", "mri", scans), 80, TARGET)
    central = phantoms("central", range(76), 2, 0.3)
    yield judge("phantoms, central slices: no shift", [central], None, 56, TARGET)
    yield judge("phantoms, halfway to the ends", [central], phantoms("halfway", range(100, 120), 2, 1), 56, TARGET)
    yield judge("phantoms, whole height", [central], phantoms("whole", range(200, 212), 8, 1), 56, TARGET)


if __name__ == "__main__":
    print_table(
        [f"psnr:{TARGET}, alpha = {ALPHA}", "flagged", "coverage, flag ignored", "coverage", "acceleration"], rows()
    )
