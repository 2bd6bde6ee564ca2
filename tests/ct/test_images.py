import os

import numpy as np
import pytest

from tests.scans import BODY, Raw, ct_scan, ct_truth, rms

BEAMS = ["parallel", "fan-flat", "fan-arc"]
WATER = ((1, 8, -5, 48),)


@pytest.mark.parametrize("beam", BEAMS)
@pytest.mark.parametrize(("views", "size"), [(45, 128), (180, 255), (200, 301), (720, 128)])
@pytest.mark.reported("astra-toolbox/astra-toolbox#269", "astra-toolbox/astra-toolbox#162")
def test_water_is_zero_hu(recon, beam, views, size):
    grid = {"matrix": (size, size), "pixel": (128 / size,) * 2}
    image = recon(ct_scan(views, beam, discs=WATER, **grid), "--method", "direct")[1][0]
    inside = image[ct_truth(discs=((1, 8, -5, 40),), **grid) == 0]
    assert abs(inside.mean()) < 2
    assert inside.std() < 10


@pytest.mark.parametrize("beam", BEAMS)
def test_each_method_beats_the_last_on_sparse_views(recon, beam):
    grid = {"matrix": (131, 100), "pixel": (1, 1.25)}
    scan, truth = ct_scan(18, beam, **grid), ct_truth(**grid)
    learned, tv = recon(scan), recon(scan, "--method", "tv")
    assert learned.report["method"] == "cosign"
    assert rms(tv[2] - truth) < 0.25 * rms(tv[1] - truth)
    assert rms(learned[2] - truth) < 0.25 * rms(learned[1] - truth)
    assert learned.report["residual"] < 1.5 * learned.report["noise_level"]
    assert np.array_equal(learned[1], tv[1])


def test_a_full_scan_gets_a_second_series_only_on_request(recon):
    scan = ct_scan(96)
    assert list(recon(scan).files) == [1]
    assert list(recon(scan, "--method", "tv").files) == [1, 2]
    assert list(recon(ct_scan(), "--method", "direct").files) == [1]


@pytest.mark.parametrize("method", ["tv", "cosign"])
def test_a_field_of_view_inside_the_object_shows_that_part(recon, method):
    out = recon(ct_scan(40, matrix=(48, 40), pixel=(1, 1)), "--method", method)
    assert rms(out[2] - ct_truth((48, 40), (1, 1))) < 30


def test_stated_and_estimated_photon_noise_agree(recon):
    scan = ct_scan(40, photons=5000, matrix=(128, 128), pixel=(1, 1))
    stated, estimated = recon(scan), recon(scan.edit("photons_per_ray", "something_else"))
    assert estimated.report["noise_level"] == pytest.approx(stated.report["noise_level"], rel=0.25)
    assert 0.6 < stated.report["residual_over_noise"] < 1.5
    truth = ct_truth((128, 128), (1, 1))
    assert rms(estimated[2] - truth) < 0.3 * rms(estimated[1] - truth)


def test_tv_does_not_depend_on_the_attenuation_scale(recon):
    scan = ct_scan()
    expected, fainter = recon(scan, "--method", "tv")[2], scan.map_samples(lambda samples: samples / 8)
    assert np.abs(recon(fainter.edit("<value>0.02<", "<value>0.0025<"), "--method", "tv")[2] - expected).max() <= 1
    denser = recon(scan.map_samples(lambda samples: samples * 100), "--method", "tv")[2]
    assert rms((denser + 1000) / 100 - 1000 - expected) < 3


def test_smoother_filters_pass_less_noise(recon):
    scan, inside = ct_scan(128, photons=3000, discs=WATER), ct_truth(discs=((1, 8, -5, 40),)) == 0
    filters = ["ramp", "shepp-logan", "cosine", "hamming", "hann"]
    noise = [recon(scan, "--filter", name)[1][0][inside].std() for name in filters]
    assert noise == sorted(noise, reverse=True)


def test_the_default_filter_sharpens_only_a_full_clean_scan(recon):
    def errors(scan):
        return [rms(recon(scan, "--method", "direct", "--filter", name)[1] - ct_truth()) for name in ("auto", "ramp")]

    clean, noisy, sparse = errors(ct_scan(200)), errors(ct_scan(200, photons=100)), errors(ct_scan(30))
    assert clean[0] < 0.9 * clean[1]
    assert noisy[0] < 1.02 * noisy[1]
    assert sparse[0] == sparse[1]


def test_a_large_parallel_image_shows_a_part_of_the_object(recon):
    grid = {"matrix": (300, 261), "pixel": (0.25, 0.3)}
    scan, truth = ct_scan(200, **grid), ct_truth(**grid)
    few = Raw(scan.xml, scan.rows[::2])  # too few for the Fourier method
    assert rms(recon(scan, "--method", "direct")[1] - truth) < rms(recon(few, "--method", "direct")[1] - truth)


def test_a_limited_arc_is_named(recon):
    out = recon(ct_scan(angles=np.linspace(0, 2, 80)), "--method", "direct")
    assert "less than half a turn" in out.report["warnings"][0]


def test_an_empty_slice_is_air(recon):
    scan = ct_scan(slices=2)
    for row in scan.rows[:16]:
        row["data"] = row["data"] * 0
    out = recon(scan)
    assert np.abs(out[2][0] + 1000).max() < 15
    assert rms(out[2][1] - ct_truth(discs=BODY)) < 80


@pytest.mark.parametrize("path", ["plain", "avx2", "best"])
@pytest.mark.parametrize("beam", ["parallel", "fan-flat", "fan-arc"])
def test_slices_in_a_stack_get_the_pixels_that_they_get_alone(recon, beam, path):
    scan, environment = ct_scan(71, beam, (67, 45), slices=11, photons=1e4), os.environ | {"CONRECON_CPU": path}
    slices = scan.head["idx"]["slice"]
    scan.head["user_float"][slices == 2, 0] += 0.1
    whole = recon(scan, "--method", "direct", env=environment)
    for index in (1, 2, 10):
        alone = recon(Raw(scan.xml, scan.rows[slices == index]), "--method", "direct", env=environment)
        assert np.abs(whole[1][index] - alone[1][0]).max() <= float(whole.files[1][0].RescaleSlope)
        assert whole.report["residual"] == pytest.approx(alone.report["residual"], rel=0.1)
