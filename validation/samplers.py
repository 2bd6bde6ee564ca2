"""Every method side by side, on the middle slice of each `test` subject.

    python -m validation.samplers lpips.onnx [methods] [likelihoods] [gan]

training.perceptual makes the first argument. The FBP-UNet has a row if training left it in out/models.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from conrecon import binding

from .common import STUDY_MODELS, Protocol, conrecon, print_table, recon, run_studies, subjects, tool
from .quality import spread_over_error
from .records import Outcome, Records, quality_goal

CT, MRI = Protocol("ct", 46, photons=1e4), Protocol("mri")
FULL = {"ct": Protocol("ct", 368), "mri": Protocol("mri", accel=1)}
TARGET, UNET = 32, STUDY_MODELS / "ct-unet.onnx"


def lpips(protocol: Protocol, subject: Path, image: np.ndarray) -> float:
    """On the scale on which score.py takes PSNR."""
    truth = protocol.truth(subject)
    if protocol.modality == "ct":
        inside = tool("make_scan").scan_circle(truth.shape[-1])
        image, truth = (inside * (values + 1000) / 2000 for values in (image, truth))
    else:
        image, truth = image * np.vdot(image, truth) / np.vdot(image, image) / truth.max(), truth / truth.max()
    return binding.perceptual(Path(sys.argv[1]), image[0], truth[0])


def acceleration(modality: str, method: str, folder: Path) -> str:
    """Each subject is judged by the other 19, with two samples and four rounds."""
    path, scans = folder / f"{modality}-{method}.json", [FULL[modality].scan(s) for s in subjects(modality, "test")]
    conrecon("calibrate", *scans, "-o", path, "--method", method, "--samples", 2, "--schedule", "12,8,5,3")
    records, goal = Records(path), quality_goal(TARGET, 0.1)
    return f"{Outcome.of(records, goal, records.replay(goal, len(scans) - 1)).acceleration:.1f}"


def _scores(protocol: Protocol, images: list[np.ndarray]) -> list[str]:
    pairs = list(zip(subjects(protocol.modality, "test"), images, strict=True))
    qualities = [protocol.quality(*pair) | {"lpips": lpips(protocol, *pair)} for pair in pairs]
    return [f"{np.mean([q[key] for q in qualities]):.{n}f}" for key, n in (("psnr", 2), ("ssim", 3), ("lpips", 3))]


def seconds(protocol: Protocol, method: str) -> str:
    scan = protocol.scan(subjects(protocol.modality, "test")[0])
    return f"{min(recon(scan, '--method', method)[1]['seconds'] for _ in range(2)):.2f}"


def method_row(protocol: Protocol, method: str, folder: Path) -> list[str]:
    people = subjects(protocol.modality, "test")
    if method == "FBP-UNet":
        images = [binding.Scan(protocol.scan(subject)).cosign(UNET, hard_step=False) for subject in people]
        return [method, *_scores(protocol, images), "", "1", "", ""]
    runs = [recon(protocol.scan(subject), "--method", method) for subject in people]
    spread, evaluations, rate = "", "", ""
    if sampler := runs[0][1]["sampler"]:
        ratios = [spread_over_error(protocol, s, *run[0][1:3]) for s, run in zip(people, runs, strict=True)]
        count = sampler["steps"] + sampler["samples"] if method == "cosign" else sampler["steps"] * sampler["samples"]
        spread, evaluations = f"{np.mean(ratios):.2f}", str(count)
        rate = acceleration(protocol.modality, method, folder)
    scores = _scores(protocol, [volumes[method != "direct"] for volumes, _ in runs])
    return [method, *scores, spread, evaluations, seconds(protocol, method), rate]


def methods(folder: Path) -> None:
    for protocol in (CT, MRI):
        header = [protocol, "PSNR", "SSIM", "LPIPS", "spread / error", "evaluations", "seconds", "acceleration"]
        names = [
            "direct",
            "tv",
            "cosign",
            "cm",
            "ddfire",
            *(["gan"] if protocol is MRI else ["FBP-UNet"] * UNET.exists()),
        ]
        print_table(header, (method_row(protocol, name, folder) for name in names))


def _psnrs(protocol: Protocol, *options: object) -> np.ndarray:
    people = subjects(protocol.modality, "test")
    return np.array([protocol.quality(s, recon(protocol.scan(s), *options)[0][1])["psnr"] for s in people])


def _gain(name: str, better: np.ndarray, worse: np.ndarray) -> list[str]:
    gain = better - worse
    error = gain.std(ddof=1) / len(gain) ** 0.5
    return [name, f"{better.mean():.2f}", f"{worse.mean():.2f}", f"{gain.mean():.2f} ± {error:.2f}"]


def likelihoods(_: Path) -> None:
    scan, options = replace(CT, photons=1e3), ("--method", "ddfire", "--samples", 0)
    row = _gain(str(scan), _psnrs(scan, *options), _psnrs(scan, *options, "--likelihood", "gaussian"))
    print_table(["ddfire, one sample", "Poisson", "Gaussian", "gain"], [row])


def gan(_: Path) -> None:
    options = ("--method", "gan", "--samples")
    print_table(
        ["gan", "mean of 8", "one", "gain"], [_gain(str(MRI), _psnrs(MRI, *options, 8), _psnrs(MRI, *options, 0))]
    )


if __name__ == "__main__":
    run_studies(methods, likelihoods, gan)
