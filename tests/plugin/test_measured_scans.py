import numpy as np
import pytest

from tests.dicom_checks import assert_valid
from tests.scans import rms


def likeness(a, b):
    return np.corrcoef(a.ravel(), b.ravel())[0, 1]


def test_the_learned_brain_is_closer_to_the_full_scan(recon, shared):
    full, sparse = (recon(shared / f"data/raw/mri_brain_16ch{suffix}.h5") for suffix in ("", "_r4"))
    head = full[1] > 0.1 * full[1].max()
    assert rms((sparse[2] - full[1])[head]) < 0.75 * rms((sparse[1] - full[1])[head])
    assert sparse.report["residual_over_noise"] < 1.5


@pytest.mark.parametrize(
    ("name", "shape"),
    [("mri_gre_oversampled", (1, 160, 160)), ("mri_7slice_8ch", (7, 128, 128)), ("ct_walnut_fan", (1, 256, 256))],
)
def test_supported_scans_show_an_object_in_air(recon, shared, name, shape):
    out = recon(shared / f"data/raw/{name}.h5", "--samples", 0)
    image = out[min(2, len(out.files))] + (1000 if name.startswith("ct") else 0)
    assert image.shape == shape
    assert np.abs(image[:, :8, :8]).mean() < 0.1 * np.percentile(image, 99)
    assert out.report["warnings"] == []


def test_the_epi_scan_has_little_ghost(recon, shared):
    out = recon(shared / "data/raw/mri_epi.h5")
    image = out[1][0]
    assert image[:6, :10].mean() < 0.1 * np.percentile(image, 90)
    assert_valid(out)


def test_the_reversed_echo_lies_on_the_others(recon, shared):
    out = recon(shared / "data/raw/mri_3echo_bipolar.h5")
    first, second, third = (out[number][0] for number in (1, 11, 21))
    assert likeness(second, first + third) > max(0.95, likeness(second[:, ::-1], first + third))
    assert_valid(out)


def test_the_spiral_fits_its_data(recon, shared):
    out = recon(shared / "data/raw/mri_spiral_jemris.h5")
    assert out.report["residual"] < 0.02
    assert_valid(out)


def test_the_tooths_axis_is_found(recon, shared):
    out = recon(shared / "data/raw/ct_tooth_dxchange.h5", "--method", "direct")
    assert out.report["axis_column"] == pytest.approx(296, abs=0.5)
    assert_valid(out)
