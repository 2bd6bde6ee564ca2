"""The image problems, on the middle slice of `test` subjects.

    python -m validation.restoring [problems] [retrieval] [peers]

`problems` also scores the ControlNets that it finds in out/models. `peers` needs: pip install deepinv==0.5.0
"""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK
import torch
from scipy import fft, signal

from training import model_files
from training.networks import Backbone
from training.recipes import WIDTHS
from training.sampler import scalings

from .common import MODELS, STUDY_MODELS, Protocol, conrecon, print_table, run_studies, subjects, tool

PROBLEMS = {"denoise": 100, "inpaint:104,104,48,48": 20, "upsample:4": 20, "blur:2": 20, "motion:15,30": 20}
PROBLEMS |= {"saturated:2,1000": 20, "quantised:200": 0}
SIDE, PEER_NOISE = 128, 0.02


def images(split: str, count: int) -> np.ndarray:
    return np.concatenate([Protocol("ct").truth(subject) for subject in subjects("ct", split)[:count]])


def restore(volume: np.ndarray, problem: str, *options: object) -> list[np.ndarray]:
    with tempfile.TemporaryDirectory() as folder:
        SimpleITK.WriteImage(SimpleITK.GetImageFromArray(volume.astype(np.float32)), path := f"{folder}/in.nii")
        conrecon("restore", path, "--modality", "ct", "--problem", problem, "-o", f"{folder}/out", *options)
        return [values for _, values in tool("score").read_series(f"{folder}/out")]


def psnr(found: np.ndarray, truth: np.ndarray) -> float:
    return float(np.mean(10 * np.log10(2000**2 / np.mean((found - truth) ** 2, (-2, -1)))))


def problems(_: Path) -> None:
    truth = images("test", 20)

    def row(problem: str, noise: float) -> list[str]:
        def score(*options: object) -> str:
            found = restore(truth, problem, "--simulate", "--noise", noise, "--samples", 0, *options)[-1]
            return f"{psnr(found, truth):.2f}"

        name = problem.split(":")[0]
        trained = [
            path for path in (folder / f"image-{name}.onnx" for folder in (MODELS, STUDY_MODELS)) if path.exists()
        ]
        cells = [
            "" if (name, m) == ("saturated", "tv") else score("--method", m) for m in ("direct", "tv", "cm", "ddfire")
        ]
        return [f"`{problem}`", f"{noise:g}", *cells, score("--model", trained[0]) if trained else ""]

    print_table(
        ["PSNR, one sample", "noise, HU", "input", "tv", "cm", "ddfire", "cosign"], (row(*p) for p in PROBLEMS.items())
    )


def _aligned(found: np.ndarray, truth: np.ndarray) -> float:
    """Fourier magnitudes do not show a shift or a half turn."""
    scores = []
    for image in (found, found[::-1, ::-1]):
        peak = np.unravel_index(signal.correlate(truth + 1000, image + 1000, "same").argmax(), truth.shape)
        scores.append(psnr(np.roll(image, np.subtract(peak, SIDE // 2), (0, 1)), truth))
    return max(scores)


def retrieval(_: Path) -> None:
    truth = images("test", 10).reshape(-1, SIDE, 2, SIDE, 2).mean((2, 4))

    def row(problem: str) -> list[str]:
        volumes = restore(truth, problem, "--simulate", "--noise", 40, "--samples", 0)
        return [
            f"`{problem}`",
            *(f"{np.mean([_aligned(*p) for p in zip(v, truth, strict=True)]):.2f}" for v in volumes),
        ]

    print_table(["PSNR, noise of 40 HU", "HIO or error reduction", "ddfire"], map(row, ("fourier", "coded:4")))


def _denoiser() -> Callable[..., torch.Tensor]:
    network = Backbone(1, WIDTHS).requires_grad_(False)
    model_files.load(network, MODELS / "ct-denoiser.onnx")

    def denoise(noisy: torch.Tensor, sigma: Any, **_: Any) -> torch.Tensor:
        level = torch.as_tensor(sigma).float().reshape(-1, 1, 1, 1).clamp(min=0.002)
        scale_in, skip, out = scalings(level)
        return skip * noisy + out * network(scale_in * noisy.float(), level.log() / 2)

    return denoise


def _physics(deepinv: Any) -> Iterator[tuple[str, Any, Callable[[torch.Tensor], torch.Tensor]]]:
    """conrecon's problem; deepinv's operator; and its data as conrecon's measurement."""
    shape, mask = (1, SIDE, SIDE), torch.ones(1, 1, SIDE, SIDE)
    mask[..., 52:76, 52:76] = 0
    yield "inpaint:52,52,24,24", deepinv.physics.Inpainting(shape, mask[0]), lambda y: y
    kernel = torch.exp(-(torch.arange(-6.0, 7) ** 2) / 8)
    yield (
        "blur:2",
        deepinv.physics.BlurFFT(shape, (kernel[:, None] * kernel / kernel.sum() ** 2)[None, None]),
        lambda y: y,
    )
    basis = torch.block_diag(*[torch.tensor(fft.dct(np.eye(4), norm="ortho", axis=0)).float()] * (SIDE // 4))
    means = torch.zeros(1, 1, SIDE, SIDE)
    means[..., ::4, ::4] = 0.25
    blocks = deepinv.physics.DecomposablePhysics(
        V_adjoint=lambda x: basis @ x @ basis.T, V=lambda x: basis.T @ x @ basis, img_size=shape, mask=means
    )
    yield "upsample:4", blocks, lambda y: y[..., ::4, ::4]


def peers(_: Path) -> None:
    """Each peer gets the best of its settings on `pool`. The images fade at their edges, where the blurs differ."""
    import deepinv

    denoise, fade = _denoiser(), np.outer(*[signal.windows.tukey(SIDE, 0.25)] * 2)
    pool, test = (
        (images(s, n)[:, 64:192, 64:192] + 1000).clip(0, 2000) * fade / 2000 for s, n in (("pool", 2), ("test", 6))
    )
    fidelity, sampling = deepinv.optim.L2(), deepinv.sampling
    makers: dict[str, tuple[Callable[..., Any], tuple[Any, ...]]] = {
        "DiffPIR": (
            lambda n, s: sampling.DiffPIR(denoise, fidelity, PEER_NOISE, n, *s),
            ((0.3, 1), (0.3, 7), (1, 1), (1, 7)),
        ),
        "DDRM": (lambda n, s: sampling.DDRM(denoise, np.geomspace(s, 0.005, n)), (1, 5)),
        "DPS": (lambda n, s: sampling.DPS(denoise, num_steps=n, weight=s, dtype=torch.float32), (3, 10, 20, 40)),
    }

    def measure(physics: Any, truth: np.ndarray) -> torch.Tensor:
        torch.manual_seed(0)
        return physics(torch.tensor(truth[:, None]).float())

    def run(name: str, physics: Any, steps: int, setting: Any, truth: np.ndarray) -> float:
        sampler = makers[name][0](steps, setting)
        found = torch.cat([sampler(y[None].clone(), physics) for y in measure(physics, truth)])
        return psnr(2000 * found.detach().nan_to_num().clamp(0, 1).numpy()[:, 0], 2000 * truth)

    def rows() -> Iterator[list[str]]:
        for problem, physics, as_image in _physics(deepinv):
            physics.set_noise_model(deepinv.physics.GaussianNoise(PEER_NOISE))
            measured = 2000 * as_image(measure(physics, test)).numpy()[:, 0] - 1000
            for steps in (20, 100):
                options = ("--noise", 2000 * PEER_NOISE, "--method", "ddfire", "--steps", steps, "--samples", 0)
                scores = [psnr(restore(measured, problem, *options)[1].clip(-1000, 1000) + 1000, 2000 * test)]
                for name, (_, settings) in makers.items():
                    tried = {setting: run(name, physics, steps, setting, pool) for setting in settings}
                    scores.append(run(name, physics, steps, max(tried, key=tried.__getitem__), test))
                yield [f"`{problem}`", str(steps), *(f"{score:.2f}" for score in scores)]

    print_table(["PSNR, one sample", "evaluations", "ddfire", *makers], rows())


if __name__ == "__main__":
    run_studies(problems, retrieval, peers)
