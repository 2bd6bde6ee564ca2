"""--device, with tests/emulated_device.c in place of the card."""

import shutil
import subprocess

import pytest

from conrecon.binding import BUILD
from tests.scans import ROOT, Output, ct_scan, mri_scan, rms

SMALL = {"matrix": (40, 28), "pixel": (3.5, 4.5)}


@pytest.fixture
def emulated(tmp_path):
    shutil.copy(BUILD / "conrecon", tmp_path)
    shutil.copy(BUILD / "tests/emulated_device.so", tmp_path / "conrecon-cuda.so")
    (tmp_path / "models").symlink_to(ROOT / "models")

    def emulated(command, scan, *options):
        arguments = (
            scan.write(tmp_path / "scan.h5"),
            "-o",
            tmp_path / "there",
            "--device",
            "cuda",
            "--threads",
            1,
            *options,
        )
        return subprocess.run([tmp_path / "conrecon", command, *map(str, arguments)], capture_output=True, text=True)

    return emulated


@pytest.mark.parametrize(
    ("beam", "method"),
    [
        ("parallel", "cosign"),
        ("fan-arc", "ddfire"),
        ("fan-flat", "tv"),
        (None, "cosign"),
        (None, "ddfire"),
        (None, "gan"),
    ],
)
def test_it_gives_the_cpus_images(emulated, recon, tmp_path, beam, method):
    scan = ct_scan(13, beam, photons=3e4, **SMALL) if beam else mri_scan(**SMALL)
    options = ("--method", method, "--samples", 2, "--steps", 1 if method == "gan" else 2)
    process, here = emulated("recon", scan, *options), recon(scan, *options)
    assert process.returncode == 0, process.stderr
    there = Output(tmp_path / "there")
    assert rms(there[2] - here[2]) < 2e-3 * rms(here[2])
    assert method == "tv" or rms(there[3] - here[3]) < 0.03 * rms(here[3])
    assert there.report["residual"] == pytest.approx(here.report["residual"], rel=0.02)


@pytest.mark.release_only
def test_rounds_go_on_from_the_devices_image(emulated, sites, tmp_path):
    site = sites["mri"]
    process = emulated("acquire", site.patient, "--calibration", site.path, "--target", site.target)
    assert process.returncode == 0, process.stderr
    there, here = Output(tmp_path / "there").report, site.acquire(site.patient).report
    assert there["reason"] is None
    assert there["certificate"]["bound"] == pytest.approx(here["certificate"]["bound"], abs=0.02)


def test_a_missing_card_is_named(refusal):
    message = refusal(mri_scan(), "--device", "cuda", env={"CUDA_VISIBLE_DEVICES": ""})
    assert "no NVIDIA card" in message or "CONRECON_CUDA" in message
