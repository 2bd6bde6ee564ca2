"""cm, ddfire and gan, through each interface."""

import json

import numpy as np
import pytest

from tests.dicom_checks import assert_valid
from tests.scans import ct_scan, ct_truth, mri_scan, mri_truth, rms
from tests.sites import subject, succeed
from tests.wire import CLOSE, opening, readouts

CASES = [("ct", "cm"), ("ct", "ddfire"), ("mri", "cm"), ("mri", "ddfire"), ("mri", "gan")]


@pytest.mark.parametrize(("modality", "method"), CASES)
def test_a_method_beats_the_direct_image_and_is_the_same_over_the_wire(recon, serve, modality, method):
    scan, truth = (ct_scan(12, photons=2e4), ct_truth()) if modality == "ct" else (mri_scan(4, noise=0.03), mri_truth())
    out = recon(scan, "--method", method, "--samples", 2)
    assert rms(out[2] - truth) < rms(out[1] - truth)
    assert out.report["residual_over_noise"] < 1.5
    assert out[3].mean() > 0
    replies = serve().exchange(opening(scan, method=method, samples=2) + readouts(scan.rows) + CLOSE)
    assert replies[2] == pytest.approx(out[2], abs=float(out.files[2][0].RescaleSlope))


def test_rays_with_no_photons(recon):
    scan = ct_scan(40, photons=12)
    poisson, gaussian = (
        recon(scan, "--method", "ddfire", "--samples", 0, "--likelihood", name) for name in ("auto", "gaussian")
    )
    assert rms(poisson[2] - ct_truth()) < rms(gaussian[2] - ct_truth()) < rms(poisson[1] - ct_truth())


@pytest.mark.parametrize("method", ["cm", "ddfire", "gan"])
@pytest.mark.release_only
def test_a_calibration_carries_its_method(sites, tmp_path, method):
    site, path = sites["mri"], tmp_path / "other.json"
    options = ("--method", method, "--schedule", 3, "--samples", 2, "--steps", 1 if method == "gan" else 2)
    succeed("calibrate", *site.scans[:19], "-o", path, *options)
    assert json.loads(path.read_text())["bound_to"]["method"] == method
    out = site.call("acquire", site.patient, "--target", "psnr:5", calibration=path)
    assert (out.report["method"], out.report["rounds"][0]["decision"]) == (method, "stop")
    other = site.call("acquire", subject("mri", 100), "--target", "psnr:5", "--method", method, "--steps", 1)
    assert "method" in other.report["reason"]


def test_components_hold_the_variance_of_the_samples(recon):
    out = recon(mri_scan(), "--samples", 4, "--components", 3)
    assert_valid(out)
    parts = np.array([out[series] for series in (5, 6, 7)])
    assert rms(np.linalg.norm(parts, axis=0) - out[3]) < 0.01 * rms(out[3])
    assert rms(parts[0]) > rms(parts[1]) > rms(parts[2])
    assert (out.folder / "components.png").read_bytes().startswith(b"\x89PNG")


def test_there_is_no_gan_for_ct(refusal):
    assert "gan" in refusal(ct_scan(), "--method", "gan")
