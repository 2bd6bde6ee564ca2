"""The PyTorch twins that training uses, against the C code that runs the trained models."""

import numpy as np
import onnx
import pytest
import torch

from conrecon import binding
from tests.scans import ROOT, ct_scan, mri_scan, rms
from training import gan, image_scans, losses, model_files, mri_twin
from training.ct_twin import CtProblem, Geometry, Projector
from training.networks import Backbone, ControlNet
from training.recipes import CHANNELS, RECIPES, WIDTHS
from training.sampler import Sampler

pytestmark = pytest.mark.release_only
SIZE, RNG = 64, np.random.default_rng(0)


def to_torch(image):
    return torch.tensor(image, dtype=torch.float32).permute(2, 0, 1)[None]


def assert_close(twin, ours, tolerance):
    assert rms(twin - ours) < tolerance * rms(ours)


def ct_pair(path, beam="parallel"):
    """Noisy enough that the C sampler needs no extra hard steps at its end, which training does not have."""
    raw = ct_scan(11, beam, photons=5000).edit("<value>37.25<", "<value>37<")
    scan = binding.Scan(raw.write(path))
    ours = binding.Problem(scan)
    projector = Projector(Geometry(beam, tuple(raw.head["user_float"][:, 0].tolist()), SIZE, 75, 1, 125))
    data, noise = torch.tensor(ours.data).view(11, 75, 1), torch.tensor([ours.noise]).float()
    truth, density = torch.zeros(1, 1, SIZE, SIZE), torch.tensor([ours.density]).float()
    integrals = torch.tensor(np.array([row[::2] for row in raw.rows["data"]]))[..., None]
    deviation = data.norm() / integrals.norm() * (integrals.exp() / 5000).sqrt() + 0.002 * data.square().mean().sqrt()
    return scan, ours, CtProblem(projector, truth, data, deviation**2, noise, density)


def mri_pair(path):
    raw = mri_scan(noise=0.002)
    scan = binding.Scan(raw.write(path))
    ours = binding.Problem(scan)
    kspace, lines = torch.zeros(1, 6, SIZE, SIZE, dtype=torch.complex64), torch.zeros(1, SIZE)
    for row in raw.rows:
        line = row["head"]["idx"]["kspace_encode_step_1"]
        kspace[0, :, :, line], lines[0, line] = torch.tensor(row["data"].view(np.complex64).reshape(6, -1)), 1
    kspace *= float(np.linalg.norm(ours.data)) / kspace.norm()
    centre = kspace[:, :, 8:56, 16:48]
    maps = mri_twin.espirit(centre, lines[:, 16:48], torch.zeros(1), torch.arange(SIZE)[None], (SIZE, SIZE))
    coils = torch.fft.fftshift(torch.fft.ifft2(torch.fft.ifftshift(kspace, (2, 3)), norm="ortho"), (2, 3))
    mask, facts = torch.fft.ifftshift(lines)[:, None, None] / SIZE, torch.tensor([[ours.noise], [ours.density]]).float()
    truth, conjugate = torch.zeros(1, 2, SIZE, SIZE), maps.conj().resolve_conj()
    return scan, ours, mri_twin.MriProblem(truth, maps, conjugate, mask, (conjugate * coils).sum(1), *facts)


@pytest.mark.parametrize("beam", ["parallel", "fan-flat", "fan-arc"])
def test_ct_projector(tmp_path, beam):
    _, ours, twin = ct_pair(tmp_path / "scan.h5", beam)
    image = RNG.normal(size=ours.shape)
    assert_close(twin.projector.forward(to_torch(image).view(-1, 1)).numpy().ravel(), ours.forward(image), 1e-4)
    assert_close(twin.projector.adjoint(twin.data).numpy().reshape(ours.shape), ours.adjoint(ours.data), 1e-4)


def test_espirit_maps(tmp_path):
    _, ours, twin = mri_pair(tmp_path / "scan.h5")
    assert_close(twin.backprojection().numpy(), to_torch(ours.adjoint(ours.data)).numpy(), 3e-3)


@pytest.mark.parametrize(("pair", "tolerance"), [(ct_pair, 1e-3), (mri_pair, 2e-2)])
def test_hard_step(tmp_path, pair, tolerance):
    _, ours, twin = pair(tmp_path / "scan.h5")
    prior, spread = np.zeros(ours.shape), RNG.uniform(0.005, 0.02, (SIZE, SIZE, 1))
    assert_close(
        twin.solve(to_torch(prior), to_torch(spread), 5).numpy(),
        to_torch(ours.solve(prior, spread, 5)).numpy(),
        tolerance,
    )


def shipped(modality):
    network = ControlNet(Backbone(CHANNELS[modality], WIDTHS))
    model_files.load(network, ROOT / f"models/{modality}-cosign.onnx")
    return network


@pytest.mark.parametrize(("modality", "pair"), [("ct", ct_pair), ("mri", mri_pair)])
def test_the_whole_sampler(tmp_path, modality, pair):
    scan, _, twin = pair(tmp_path / "scan.h5")
    with torch.no_grad():
        image = Sampler(shipped(modality), RECIPES[modality]["cosign"]).chain(twin)[-1].estimate[0].numpy()
    pixels = scan.cosign(ROOT / f"models/{modality}-cosign.onnx")[0]
    if modality == "ct":
        assert_close(2000 * image[0], pixels + 1000, 1e-2)
    else:
        magnitude = np.hypot(*image).T
        assert_close(magnitude * pixels.sum() / magnitude.sum(), pixels, 1e-2)


@pytest.mark.parametrize("modality", ["ct", "mri"])
def test_training_resumes_from_a_shipped_file_without_loss(tmp_path, modality):
    metadata = model_files.describe(modality, "cosign", RECIPES[modality]["cosign"])
    model_files.save(shipped(modality), metadata, tmp_path / "again.onnx")
    again, original = onnx.load(tmp_path / "again.onnx"), onnx.load(ROOT / f"models/{modality}-cosign.onnx")
    assert again.graph.initializer == original.graph.initializer
    assert again.metadata_props[:-1] == original.metadata_props[:-1]


def test_the_sample_loss_is_least_at_the_true_spread():
    torch.manual_seed(0)
    truth, first, second = torch.randn(3, 4, 1, 128, 128)
    slopes = []
    for spread in (0.8, 1.25):
        deviation = torch.tensor(spread, requires_grad=True)
        losses.sample_loss(deviation * first - truth, deviation * second - truth).backward()
        slopes.append(deviation.grad.item())
    assert slopes[0] < 0 < slopes[1]


@pytest.mark.parametrize(
    ("problem", "operator"),
    [
        ("blur:1.5", image_scans.blur(1.5)),
        ("motion:7,30", image_scans.motion(7, 30)),
        ("upsample:4", image_scans.upsample(4)),
        ("inpaint:3,5,8,9", image_scans.inpaint(3, 5, 8, 9)),
    ],
)
def test_image_operators(problem, operator):
    image = RNG.normal(size=(24, 32, 1))
    twin = operator[0](to_torch(image)).numpy()
    assert_close(twin.ravel(), binding.Degradation(problem, (24, 32), twin, 0.1).forward(image), 1e-4)


def test_the_gans_reward_is_least_at_the_true_spread():
    torch.manual_seed(0)
    truth, first, second = torch.randn(3, 4, 1, 128, 128)
    values = [gan.reward_loss(truth, spread * first, spread * second, 1.25).mean() for spread in (0.8, 1, 1.25)]
    assert values[0] > values[1] < values[2]


@pytest.mark.parametrize("draw", [0.0, 0.9])
def test_a_batch_of_one_has_a_loss_with_samples_and_without(tmp_path, monkeypatch, draw):
    monkeypatch.setattr(losses.random, "random", lambda: draw)
    with torch.no_grad():
        loss = losses.chain_loss(Sampler(shipped("ct"), RECIPES["ct"]["cosign"]), ct_pair(tmp_path / "scan.h5")[2])
    assert loss.isfinite()
