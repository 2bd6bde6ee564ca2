import numpy as np
import pytest

from tests.scans import rms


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


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("mri_epi", "'epi'"),
        ("mri_3echo_bipolar", "contrast"),
        ("mri_spiral_jemris", "trajectory"),
        ("ct_tooth_dxchange", "Data Exchange"),
    ],
)
def test_other_kinds_are_refused_by_name(refusal, shared, name, cause):
    assert cause in refusal(shared / f"data/raw/{name}.h5")
