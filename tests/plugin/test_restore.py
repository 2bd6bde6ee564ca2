"""The image problems, on measurements made without the product."""

import numpy as np
import onnx
import pytest
import SimpleITK
from PIL import Image
from scipy import ndimage

from tests.dicom_checks import assert_valid, brightest_place
from tests.scans import ROOT, Output, ct_scan, ct_truth, rms, run
from training import model_files
from training.recipes import RECIPES

TRUTH = ct_truth()
NOISE = np.random.default_rng(0).normal(size=TRUTH.shape)
BLURRED = ndimage.gaussian_filter(TRUTH, 2, mode="nearest")
HOLE = np.zeros(TRUTH.shape, bool)
HOLE[22:30, 14:26] = True
MEASURED = {
    "denoise": TRUTH + 100 * NOISE,
    "inpaint:14,22,12,8": np.where(HOLE, 3000, TRUTH) + 5 * NOISE,
    "upsample:4": TRUTH.reshape(16, 4, 16, 4).mean((1, 3)),
    "blur:2": BLURRED + 5 * NOISE,
    "motion:8,0": ndimage.convolve1d(TRUTH, np.r_[0.5, [1] * 7, 0.5] / 8, 1, mode="nearest") + 5 * NOISE,
    "saturated:2,500": 1500 * np.tanh((BLURRED + 1000) / 1500) - 1000 + 5 * NOISE,
    "quantised:400": 400 * np.round((TRUTH + 30 * NOISE) / 400),
}


def nifti(path, values):
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(values[None].astype(np.float32)), path)
    return path


@pytest.fixture
def restore(tmp_path):
    def restore(images, problem, *options, status=0):
        if isinstance(images, np.ndarray):
            images, options = nifti(tmp_path / "in.nii", images), ("--modality", "ct", *options)
        process = run("restore", images, "--problem", problem, "-o", tmp_path / "out", "--overwrite", *options)
        assert process.returncode == status, process.stderr
        return process.stderr if status else Output(tmp_path / "out")

    return restore


@pytest.mark.parametrize("problem", MEASURED)
def test_the_default_comes_closer_to_the_truth(restore, problem):
    out = restore(MEASURED[problem], problem, "--samples", 2)
    assert out.report["method"] == ("cosign" if problem == "upsample:4" else "ddfire")
    assert rms(out[2] - TRUTH) < (0.95 if "quantised" in problem else 0.65) * rms(out[1] - TRUTH)


@pytest.mark.parametrize("method", ["cm", "tv"])
def test_the_other_methods_deblur(restore, method):
    out = restore(MEASURED["blur:2"], "blur:2", "--method", method, "--samples", 0)
    assert rms(out[2] - TRUTH) < 0.85 * rms(out[1] - TRUTH)


def test_only_a_known_problem_is_said_to_be_held_to_its_measurements(restore, tmp_path):
    out = restore(MEASURED["upsample:4"], "upsample:4", "--samples", 0)
    assert ", held to the measurements" in out.files[2][0].DerivationDescription
    metadata, model = model_files.describe("image", "unknown", RECIPES["image"]["unknown"]), tmp_path / "unknown.onnx"
    model_files.write(onnx.load(ROOT / "models/image-upsample.onnx"), metadata, model)
    out = restore(MEASURED["blur:2"], "unknown", "--model", model, "--method", "cosign", "--samples", 0)
    assert ", not held to the measurements" in out.files[2][0].DerivationDescription


def test_phase_retrieval(restore):
    out = restore(TRUTH, "coded:4", "--simulate", "--noise", 60, "--samples", 0)
    assert rms(out[2] - TRUTH) < 0.6 * rms(out[1] - TRUTH) < 100
    small = np.tri(32) * (1000 + 200 * NOISE[:32, :32])  # a symmetric outline would trap HIO between twins
    magnitudes = np.abs(np.fft.fftshift(np.fft.fft2(small, (64, 64), norm="ortho")))
    found = restore(magnitudes, "fourier", "--samples", 0)[2][0] + 1000
    assert min(rms(found - small), rms(found[::-1, ::-1] - small)) < 0.1 * rms(small)


def test_a_series_stays_in_its_study_and_its_place(restore, recon):
    source = recon(ct_scan(90, discs=((1, 0, 0, 50), (3, 18, -12, 7))))
    out = restore(source.folder / "series-1", "upsample:4", "--samples", 3, "--components", 2)
    assert_valid(out)
    assert sorted(out.files) == [1, 2, 3, 5, 6]
    assert {files[0].ImageType[0] for files in out.files.values()} == {"DERIVED"}
    assert out.files[2][0].StudyInstanceUID == source.files[1][0].StudyInstanceUID
    assert brightest_place(out, 2) == pytest.approx(brightest_place(source, 1), abs=0.3)


def test_a_png_gets_no_lengths(restore, tmp_path):
    Image.fromarray(np.uint8((TRUTH + 1000) / 10 + 40 + 10 * NOISE)).save(tmp_path / "in.png")
    out = restore(tmp_path / "in.png", "denoise", "--samples", 0)
    assert_valid(out)
    assert "PixelSpacing" not in out.files[2][0]
    assert rms(out[2] - (TRUTH + 1000) / 10 - 39.5) < 6


@pytest.mark.parametrize(
    ("problem", "options", "status", "cause"),
    [
        ("sharpen", (), 2, "must be denoise"),
        ("blur:0", (), 2, "blur:DEVIATION"),
        ("inpaint:60,0,8,8", (), 1, "does not lie within"),
        ("blur:2", ("--method", "cosign"), 1, "trained for the problem blur"),
        ("unknown", (), 1, "cannot solve"),
        ("upsample:3", ("--simulate",), 1, "no multiple of 3"),
    ],
)
def test_refusals(restore, problem, options, status, cause):
    assert cause in restore(TRUTH, problem, *options, status=status)
