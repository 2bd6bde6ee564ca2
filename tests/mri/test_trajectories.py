"""3D, EPI, radial and spiral scans."""

import numpy as np
import pytest

from tests.dicom_checks import assert_valid, brightest_place
from tests.kspaces import PHASE_CORRECTION, Subject, cartesian, epi, error, gridded, spirals, spokes
from tests.scans import Raw
from tests.wire import stream

SIZE, FOV, SOLID = (40, 40, 30), (128, 128, 120), Subject(solid=True, blur=2.5)


@pytest.mark.parametrize(
    ("strides", "shear", "unfolding"),
    [((1, 1), 0, "auto"), ((2, 2), 0, "sense"), ((2, 2), 1, "sense"), ((2, 2), 0, "grappa")],
)
def test_3d_undersampled_both_ways(recon, strides, shear, unfolding):
    out = recon(cartesian(SOLID, SIZE, FOV, strides, shear), "--method", "direct", "--parallel", unfolding)
    assert error(out[1], SOLID.image(SIZE, FOV)) < 0.02
    assert (out.files[1][0].MRAcquisitionType, out.files[1][0].SliceThickness) == ("3D", 4)


def test_3d_falls_back_to_tv_and_cosign_can_be_forced(recon):
    scan, truth = cartesian(SOLID, SIZE, FOV, (3, 2), noise=0.02), SOLID.image(SIZE, FOV)
    out, forced = recon(scan), recon(scan, "--method", "cosign", "--samples", 0, "--steps", 2)
    assert (out.report["method"], out.report["fallback"]) == ("tv", "it is a 3D scan")
    assert max(error(out[2], truth), error(forced[2], truth)) < error(out[1], truth)
    assert "may make the image worse: it is a 3D scan" in "".join(forced.report["warnings"])


@pytest.mark.parametrize("handedness", [1, -1])
def test_a_marker_in_an_oversampled_slab_lies_at_its_place(recon, serve, handedness):
    marker = Subject(((1, 16, -32, 20, 3),), coils=1, solid=True)
    scan = cartesian(marker, (32, 32, 20), (128, 128, 80), recon=((32, 32, 16), (128, 128, 64)))
    scan.head["position"], scan.head["slice_dir"] = (1, 2, 30), (0, 0, handedness)
    out = recon(scan)
    assert brightest_place(out, 1) == pytest.approx([17, -30, 30 + 20 * handedness], abs=0.01)
    assert_valid(out)
    images = serve().exchange(stream(scan)).images
    assert [image.head.image_index for image in images] == list(range(1, 17))
    assert max(images, key=lambda image: image.pixels.max()).head.position[2] == 30 + 20 * handedness


@pytest.mark.parametrize("ramp", [0, 100])
def test_epi_has_no_ghost(recon, ramp):
    scan = epi(ramp=ramp)
    assert error(recon(scan)[1], Subject().image()) < 0.02
    uncorrected = recon(Raw(scan.xml, scan.rows[scan.head["flags"] & PHASE_CORRECTION == 0]))
    assert error(uncorrected[1], Subject().image()) > 0.1
    assert "may have a ghost" in uncorrected.report["warnings"][0]


@pytest.mark.parametrize(
    ("places", "trajectory"),
    [(spokes(101), "radial"), (spokes(144, golden=True), "goldenangle"), (spirals(), "spiral")],
)
def test_non_cartesian_scans(recon, places, trajectory):
    out = recon(gridded(places, trajectory=trajectory))
    assert error(out[1], Subject().image()) < 0.02
    assert list(out.files) == [1]


@pytest.mark.parametrize(
    "options", [{"unit": 64}, {"unit": 2 * np.pi}, {"unit": 500}, {"third": 0}, {"third": np.abs(spokes(101))}]
)
@pytest.mark.reported("ismrmrd/ismrmrd#160")
def test_units_and_density_weights_of_a_trajectory(recon, options):
    assert error(recon(gridded(spokes(101), **options))[1], recon(gridded(spokes(101)))[1]) < 1e-3


def test_trajectories_that_cannot_be_read(refusal):
    assert "3D non-Cartesian" in refusal(gridded(spokes(101), third=spokes(101).real))
    assert "no known unit" in refusal(gridded(spokes(101), unit=17))
    assert "does not carry two coordinates" in refusal(cartesian(trajectory="radial"))


def test_few_spokes_are_mended_by_each_method(recon):
    scan, truth = gridded(spokes(13, golden=True), Subject(blur=0.8), noise=0.01), Subject(blur=0.8).image()
    out = recon(scan)
    assert out.report["fallback"] == "it is not Cartesian"
    assert max(error(out[2], truth), error(recon(scan, "--method", "cosign")[2], truth)) < error(out[1], truth)
