import numpy as np
import pytest

from tests.beams import GEOMETRIES, HELIX, MARKER, Scanner, as_counts
from tests.dicom_checks import assert_valid, brightest_place
from tests.scans import rms
from tests.wire import stream


@pytest.mark.parametrize("detector", ["flat", "arc"])
@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_water_and_places(recon, detector, geometry):
    scanner = Scanner(detector, **GEOMETRIES[geometry])
    out = recon(scanner.scan(), "--method", "direct")
    for image, water in zip(out[1], scanner.water(), strict=True):
        assert abs(image[water].mean()) < 5
        assert image[water].std() < 20
    assert brightest_place(out, 1) == pytest.approx(MARKER, abs=0.3)
    assert out.report["warnings"] == []


def test_a_table_that_moves_and_a_source_that_moves_agree(recon, serve):
    scan = Scanner(**HELIX).scan()
    out = recon(scan)
    assert_valid(out)
    assert np.abs(np.array([image.pixels for image in serve().exchange(stream(scan)).series(1)]) - out[1]).max() <= 0.5
    scan.head["user_float"][:, 1], scan.head["position"] = scan.head["position"][:, 2], 0
    assert np.array_equal(recon(scan)[1], out[1])


@pytest.mark.parametrize("geometry", [{}, HELIX])
def test_few_views_are_mended_by_each_method(recon, geometry):
    scanner = Scanner(**geometry | {"views": 21, "matrix": (64, 64, 6)})
    out, forced = recon(scanner.scan()), recon(scanner.scan(), "--method", "cosign", "--samples", 0)
    assert out.report["fallback"] == "it is a cone-beam scan"
    direct, tv, learned = (rms(image[scanner.water()]) for image in (out[1], out[2], forced[2]))
    assert max(tv, learned) < 0.25 * direct
    assert abs(out[2][scanner.water()].mean()) < 10


def test_counts_with_no_stated_axis(recon):
    scanner = Scanner(centre=44.6)
    out = recon(as_counts(scanner.scan(detector_center=None)))
    assert out.report["axis_column"] == pytest.approx(44.6, abs=0.15)
    assert abs(out[1][scanner.water()].mean()) < 10


def test_paths_that_are_refused_or_named(recon, refusal):
    scan = Scanner(**HELIX).scan()
    scan.head["position"][:, 2] += 0.01 * scan.head["position"][:, 2] ** 2
    assert "varying pitch" in refusal(scan)
    assert "helical pitch" in refusal(Scanner(**HELIX | {"feed": 40}).scan())
    assert "end slices" in recon(Scanner(**HELIX | {"turns": 1.5}).scan()).report["warnings"][0]
    assert "end slices" in recon(Scanner(matrix=(64, 64, 30)).scan()).report["warnings"][0]
