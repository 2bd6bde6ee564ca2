"""What is trained: the size of each modality's networks, and the variants of the ControlNet sampler."""

from dataclasses import dataclass

CHANNELS = {"ct": 1, "mri": 2, "image": 1}
WIDTHS = (48, 64, 96, 128)
DATA_DEVIATION = 0.5


@dataclass(frozen=True)
class Recipe:
    """How a ControlNet is trained and run. recon/cosign.c reads those for running from the model file."""

    hint: str  # backprojection, least-squares or tv
    levels: tuple[float, ...]  # the noise level of each evaluation
    solver_iterations: int  # of each hard step
    renoise: bool = False  # the paper's sampler: every evaluation starts from a noised image; the backbone is frozen
    through_hard_step: bool = True
    sample_level: float = 0.25  # noise on the estimate, in the evaluation that draws a sample
    adversarial: bool = False  # a GAN's generator: no estimate, and each sample is one evaluation on the hint
    start: str = ""  # the network that a first run starts from; by default the modality's consistency model


def _falling(count: int) -> tuple[float, ...]:
    return tuple(round(0.2 * (0.03 / 0.2) ** (k / (count - 1)), 4) for k in range(count))


RECIPES = {
    "ct": {
        "paper": Recipe("backprojection", (80.0, 30.0), 12, renoise=True, through_hard_step=False),
        "hint": Recipe("tv", (0.05,), 12, through_hard_step=False),
        "through": Recipe("tv", (0.05,), 12),
        "repeat-tv": Recipe("tv", _falling(4), 8),
        "cosign": Recipe("least-squares", (0.2, 0.1, 0.07, 0.055, 0.045, 0.038, 0.033, 0.03), 8),
        "unet": Recipe("backprojection", (0.2,), 12, through_hard_step=False, start="ct-cosign"),
    },
    "mri": {
        "paper": Recipe("backprojection", (80.0, 30.0), 12, renoise=True, through_hard_step=False),
        "hint": Recipe("least-squares", (0.05,), 12, through_hard_step=False),
        "through": Recipe("least-squares", (0.05,), 12),
        "cosign": Recipe("least-squares", _falling(8), 5),
        "gan": Recipe("tv", (0.06,), 5, adversarial=True, start="mri-cosign"),
    },
    "image": {
        task: Recipe("backprojection", (0.2, 0.06), 5, start="ct-cosign")
        for task in ("denoise", "inpaint", "upsample", "blur", "motion", "saturated", "unknown")
    },
}
