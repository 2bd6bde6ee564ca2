"""Per-subject records from `conrecon calibrate`, kept on disk, and their replay over random splits of the subjects."""

import json
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from conrecon import binding
from conrecon.binding import Goal

from .common import CACHE, PROGRAM, Protocol, conrecon, subjects

SPLITS = 2000
FULL = {"mri": Protocol("mri", accel=1, slices=None), "ct": Protocol("ct", views=368, slices=None)}
TASKS = {"mri": ("mean:128,110,6", "above:0.8"), "ct": ("mean:128,128,6", "below:-950")}


def calibration_file(name: str, modality: str, scans: Sequence[Path], with_tasks: bool = True) -> Path:
    """Made again only when the model changes."""
    checksum = zlib.crc32((PROGRAM.parent / f"models/{modality}-cosign.onnx").read_bytes())
    path = CACHE / f"{name}-{checksum:08x}.json"
    if not path.exists():
        tasks = [word for task in TASKS[modality] for word in ("--task", task)] if with_tasks else []
        conrecon("calibrate", *scans, "-o", path, *tasks)
    return path


def split_file(modality: str, split: str) -> Path:
    return calibration_file(
        f"{modality}-{split}", modality, [FULL[modality].scan(s) for s in subjects(modality, split)]
    )


class Records:
    """The subjects of several calibration files as one list; `groups` holds each file's indices."""

    def __init__(self, *paths: Path, accelerations: Sequence[int] | None = None) -> None:
        files: list[dict[str, Any]] = [json.loads(path.read_text()) for path in paths]
        records, ends = [record for file in files for record in file["records"]], files[0]["round_ends"]
        kept = [i for i, end in enumerate(ends[:-1]) if accelerations is None or ends[-1] / end in accelerations]
        for record in records:
            for key in ("slices", "task_samples"):
                record[key] = [record[key][i] for i in kept]
        ends = [ends[i] for i in kept] + ends[-1:]
        with tempfile.NamedTemporaryFile("w") as merged:
            json.dump(files[0] | {"records": records, "subjects": len(records), "round_ends": ends}, merged)
            merged.flush()
            self.calibration = binding.Calibration(Path(merged.name), len(kept))
        self.fractions, self.count = np.array(ends) / ends[-1], len(records)
        self.groups = np.split(np.arange(self.count), np.cumsum([file["subjects"] for file in files])[:-1])

    def splits(self, calibrating: int, among: np.ndarray | None = None) -> Iterator[list[np.ndarray]]:
        rng = np.random.default_rng(0)
        for _ in range(SPLITS):
            yield np.split(rng.permutation(np.arange(self.count) if among is None else among), [calibrating])

    def replay(self, goal: Goal, calibrating: int, flags: bool = False) -> np.recarray:
        """[splits, judged subjects, rounds]"""
        verdicts = [self.calibration.judge(goal, first, rest, flags) for first, rest in self.splits(calibrating)]
        return np.array(verdicts).view(np.recarray)

    def truths(self, goal: Goal) -> np.ndarray:
        return self.calibration.judge(goal, np.arange(self.count), np.arange(self.count)).truth

    def fraction_at_first(self, stops: np.ndarray) -> np.ndarray:
        return self.fractions[np.where(stops.any(-1), stops.argmax(-1), -1)]


def quality_goal(target: float, alpha: float, rule: str = "gated", metric: str = "psnr") -> Goal:
    return Goal(Goal.RULES.index(rule), Goal.METRICS.index(metric), -1, 0, target, alpha, 0)


def interval_goal(task: int, width: float, alpha: float, method: str, rule: str = "gated") -> Goal:
    return Goal(Goal.RULES.index(rule), 0, task, Goal.METHODS.index(method), width, alpha, 0)


def covered(goal: Goal, verdicts: np.recarray) -> np.ndarray:
    if goal.task >= 0:
        return (verdicts.low <= verdicts.truth) & (verdicts.truth <= verdicts.high)
    return verdicts.truth <= verdicts.bound if Goal.METRICS[goal.metric] == "rmse" else verdicts.truth >= verdicts.bound


@dataclass
class Outcome:
    """A completed scan counts as covered, with acceleration 1. Acceleration is 1 / the mean share acquired."""

    coverage: float
    acceleration: float
    fractions: np.ndarray

    @staticmethod
    def of(records: Records, goal: Goal, verdicts: np.recarray, obey_flags: bool = False) -> "Outcome":
        stops = (verdicts.meets > 0) & ~(obey_flags & (verdicts.flagged > 0))
        held = np.take_along_axis(covered(goal, verdicts), stops.argmax(-1)[..., None], -1)[..., 0] | ~stops.any(-1)
        fractions = records.fraction_at_first(stops)
        return Outcome(held.mean(), 1 / fractions.mean(), fractions)
