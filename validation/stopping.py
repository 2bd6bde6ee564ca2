"""Coverage and acceleration of the stopping rules, over random splits of the `pool` and `test` subjects.

python -m validation.stopping [ct] [mri]
"""

import sys
from collections.abc import Iterator

import numpy as np

from conrecon.binding import Goal

from .common import print_table
from .records import TASKS, Outcome, Records, covered, interval_goal, quality_goal, split_file

ALPHAS = (0.05, 0.1)
CALIBRATING = {"mri": 80, "ct": 56}  # of 100 and 70 subjects; the rest are judged
DOUBLING = (16, 8, 4, 2)
Row = list[str]


def target_for(records: Records, metric: str, acceleration: float) -> float:
    """Where an oracle that knows the true quality reaches this acceleration."""
    sign = -1 if metric == "rmse" else 1
    truths = sign * records.truths(quality_goal(1, 0.1, "max", metric))
    candidates = np.unique(truths.round(3 if metric != "psnr" and np.abs(truths).max() < 2 else 1))
    reached = np.array([1 / records.fraction_at_first(truths > value).mean() for value in candidates])
    return sign * candidates[np.abs(reached - acceleration).argmin()]


def best_single_round(records: Records, truths: np.ndarray, target: float, alpha: float, calibrating: int) -> float:
    """The earliest round whose constant bound, a conformal quantile of all the truths, meets the target."""
    rank = int(alpha * (calibrating + 1) + 1e-9) - 1
    bounds = np.array([np.sort(truths[split[0]], 0)[rank] for split in records.splits(calibrating)])
    return 1 / records.fraction_at_first(bounds > target).mean()


def bound_rows(records: Records, calibrating: int) -> Iterator[Row]:
    for metric, aim in (("psnr", 3), ("psnr", 4), ("psnr", 6), ("ssim", 4), ("rmse", 4)):
        target, sign = target_for(records, metric, aim), -1 if metric == "rmse" else 1
        for alpha in ALPHAS:
            goal = quality_goal(target, alpha, metric=metric)
            verdicts = records.replay(goal, calibrating, flags=True)
            plain, obeyed = (Outcome.of(records, goal, verdicts, obey) for obey in (False, True))
            passed, oracle = (
                verdicts.flagged[..., 0] == 0,
                records.fraction_at_first(sign * verdicts.truth > sign * target),
            )
            share = oracle[passed].mean() / plain.fractions[passed].mean()
            single = best_single_round(records, sign * records.truths(goal), sign * target, alpha, calibrating)
            cells = f"{plain.coverage:.3f} | {obeyed.coverage:.3f} | {1 / oracle[passed].mean():.2f}"
            yield [
                f"{metric}:{target:g}",
                f"{alpha}",
                cells,
                f"{1 / plain.fractions[passed].mean():.2f} ({share:.0%})",
                f"{obeyed.acceleration:.2f}",
                f"{single:.2f}",
            ]


def one_round_rows(records: Records, modality: str, calibrating: int) -> Iterator[Row]:
    for alpha in ALPHAS:
        goals = {name: quality_goal(np.nan, alpha, "one-round", name) for name in Goal.METRICS}
        goals |= {
            f"{TASKS[modality][1]}, {name}": interval_goal(1, np.nan, alpha, name, "one-round") for name in Goal.METHODS
        }
        cells = []
        for goal in goals.values():
            by_round = covered(goal, records.replay(goal, calibrating)).mean((0, 1))
            cells.append(f"{by_round.min():.3f} to {by_round.max():.3f}")
        yield [f"{alpha}", *cells]


def rule_rows(records: Records, calibrating: int, target: float) -> Iterator[Row]:
    rounds = len(records.fractions) - 1
    for name, rule, divisor in (
        ("per round (slides)", "one-round", 1),
        ("Bonferroni", "one-round", rounds),
        ("max", "max", 1),
        ("gated max", "gated", 1),
    ):
        goals = [quality_goal(target, alpha / divisor, rule) for alpha in ALPHAS]
        outcomes = [Outcome.of(records, goal, records.replay(goal, calibrating)) for goal in goals]
        yield [name, *(f"{outcome.coverage:.3f} / {outcome.acceleration:.2f}" for outcome in outcomes)]


def interval_rows(records: Records, doubling: Records, modality: str, calibrating: int) -> Iterator[Row]:
    for task, name in enumerate(TASKS[modality]):
        verdicts = doubling.replay(interval_goal(task, np.nan, 0.1, "lwr", "one-round"), calibrating)
        width = float(f"{np.median(verdicts.bound[..., DOUBLING.index(4)]):.2g}")
        for method in Goal.METHODS:
            cells = []
            for source, rule in ((doubling, "one-round"), (doubling, "gated"), (records, "gated")):
                for goal in (interval_goal(task, width, alpha, method, rule) for alpha in ALPHAS):
                    outcome = Outcome.of(source, goal, source.replay(goal, calibrating))
                    cells.append(f"{outcome.coverage:.3f} / {outcome.acceleration:.2f}")
            yield [f"{name}, width {width:g}", method.upper(), *cells]


def study(modality: str) -> None:
    files, calibrating = [split_file(modality, split) for split in ("pool", "test")], CALIBRATING[modality]
    records, doubling = Records(*files), Records(*files, accelerations=DOUBLING)
    print(f"\n## {modality.upper()}: {calibrating} of {records.count} subjects calibrate")
    header = [
        "target",
        "alpha",
        "coverage",
        "with flags obeyed",
        "oracle",
        "ours, not flagged",
        "ours, all",
        "best single round",
    ]
    print_table(header, bound_rows(records, calibrating))
    print_table(["one-round rule, alpha", *Goal.METRICS, *Goal.METHODS], one_round_rows(records, modality, calibrating))
    target = target_for(records, "psnr", 4)
    rows = zip(rule_rows(doubling, calibrating, target), rule_rows(records, calibrating, target), strict=True)
    schedules = [f"{schedule}, {alpha}" for schedule in ("doubling", "fine") for alpha in ALPHAS]
    print_table(
        [f"psnr:{target:g}, coverage / acceleration", *schedules], (first + second[1:] for first, second in rows)
    )
    header = ["task", "method", *(f"slides' rule, {alpha}" for alpha in ALPHAS), *schedules]
    print_table(header, interval_rows(records, doubling, modality, calibrating))
    if modality == "mri":
        goal, (pool, test) = quality_goal(32, 0.05), records.groups
        verdicts = records.calibration.judge(goal, pool, test, flags=True)[None].view(np.recarray)
        outcome = Outcome.of(records, goal, verdicts, obey_flags=True)
        print_table(
            ["psnr:32", "acceleration", "coverage"],
            [["`pool` calibrates, `test` is judged", f"{outcome.acceleration:.2f}", f"{outcome.coverage:.2f}"]],
        )


if __name__ == "__main__":
    for name in sys.argv[1:] or CALIBRATING:
        study(name)
