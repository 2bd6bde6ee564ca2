import subprocess

import h5py
import numpy as np
import pytest
import SimpleITK

from tests.scans import ct_scan, ct_truth, mri_truth, rms, run


def simulate(path, *arguments):
    process = run("simulate", *arguments, "-o", path)
    assert process.returncode == 0, process.stderr
    return path


@pytest.mark.parametrize("beam", ["parallel", "fan-flat", "fan-arc"])
def test_a_dicom_series_comes_back_in_place(recon, tmp_path, beam):
    source = recon(ct_scan(96, slices=3))
    out = recon(simulate(tmp_path / "scan.h5", source.folder / "series-1", "--beam", beam, "--views", 200))
    assert rms(out[1] - source[1]) < 30
    for before, after in zip(source.files[1], out.files[1], strict=True):
        assert after.ImagePositionPatient == pytest.approx(before.ImagePositionPatient, abs=1e-3)


def test_a_nifti_volume_comes_back_in_place(recon, tmp_path):
    image = SimpleITK.GetImageFromArray(np.stack([mri_truth((61, 70)) * gain for gain in (1, 2, 3)]))
    image.SetSpacing((1.5, 2, 4))
    image.SetOrigin((10, -20, 30))
    image.SetDirection((-1, 0, 0, 0, -1, 0, 0, 0, 1))
    SimpleITK.WriteImage(image, tmp_path / "head.nii.gz")
    out = recon(simulate(tmp_path / "scan.h5", tmp_path / "head.nii.gz", "--modality", "mri", "--noise", 0))
    back = SimpleITK.ReadImage([file.filename for file in out.files[1]], SimpleITK.sitkFloat64)
    resampled = SimpleITK.Resample(back, image, interpolator=SimpleITK.sitkNearestNeighbor)
    assert np.abs(SimpleITK.GetArrayFromImage(resampled - image)).max() < 1e-3


@pytest.mark.parametrize(
    "options", ["--modality ct --beam fan-arc --photons 1e5 --views 30", "--modality mri --accel 3"]
)
def test_phantom_scans_are_seeded_and_follow_the_schema(recon, tmp_path, options):
    def samples(name, seed):
        with h5py.File(
            simulate(tmp_path / name, "phantom:random", "--size", 64, "--seed", seed, *options.split())
        ) as file:
            schema = "/usr/share/ismrmrd/schema/ismrmrd.xsd"
            subprocess.run(["xmllint", "--noout", "--schema", schema, "-"], input=file["dataset/xml"][0], check=True)
            return np.concatenate(file["dataset/data"]["data"])

    assert np.array_equal(samples("a.h5", 1), samples("b.h5", 1))
    assert not np.array_equal(samples("c.h5", 1), samples("d.h5", 2))
    out = recon(tmp_path / "a.h5")
    assert out.files[1][0].Manufacturer == "simulated"
    assert 0.5 < out.report["residual_over_noise"] < 1.5


def test_resampling_keeps_the_object_in_place(recon, tmp_path):
    source = recon(ct_scan(200, matrix=(128, 90), pixel=(1, 1.25))).folder / "series-1"
    out = recon(simulate(tmp_path / "scan.h5", source, "--size", 64))
    assert out.files[1][0].ImagePositionPatient == pytest.approx([-63, -63, 0], abs=1e-3)
    assert rms(out[1] - ct_truth()) < 0.5 * rms(np.roll(out[1], 1, 2) - ct_truth())


def test_the_water_phantom_is_zero_hu(recon, tmp_path):
    out = recon(simulate(tmp_path / "scan.h5", "phantom:water", "--modality", "ct", "--size", 128))
    assert np.abs(out[1][0, 40:90, 40:90]).max() < 10


def test_refusals_lose_nothing(tmp_path):
    (tmp_path / "mine.h5").write_text("mine")
    for source, cause in [
        ("phantom:water", "already exists"),
        (tmp_path / "mine.h5", "not a DICOM"),
        (tmp_path, "0 DICOM series"),
    ]:
        process = run("simulate", source, "--modality", "ct", "-o", tmp_path / "mine.h5")
        assert process.returncode == 1
        assert cause in process.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
