import resource

import h5py
import numpy as np
import pytest

from tests.scans import ROOT, Raw, ct_scan, mri_scan, run


def test_files_that_are_not_scans(refusal, tmp_path):
    whole = ct_scan().write(tmp_path / "whole.h5").read_bytes()
    for content, cause in [
        (b"", "empty"),
        (b"hello" * 500, "not an HDF5 file"),
        (whole[: len(whole) // 2], "truncated"),
    ]:
        (tmp_path / "bad.h5").write_bytes(content)
        assert cause in refusal(tmp_path / "bad.h5")
        assert (tmp_path / "bad.h5").read_bytes() == content
    assert "No such file" in refusal(tmp_path / "absent.h5")
    assert "folder with no DICOM-CT-PD" in refusal(tmp_path)
    with h5py.File(tmp_path / "other.h5", "w") as file:
        file["images"] = np.ones(3)
    assert "not ISMRMRD" in refusal(tmp_path / "other.h5")
    with h5py.File(tmp_path / "whole.h5", "a") as file:
        del file["dataset/data"]
        file["dataset/data"] = np.ones(3)
    assert "not a list of ISMRMRD acquisitions" in refusal(tmp_path / "whole.h5")


@pytest.mark.parametrize("make", [ct_scan, mri_scan])
@pytest.mark.reported("MagneticResonanceImaging/MRIReco.jl#33")
def test_bad_samples(refusal, make):
    scan = make()
    assert "all samples are zero" in refusal(scan.map_samples(lambda samples: samples * 0))
    assert "no imaging readouts" in refusal(Raw(scan.xml, scan.rows[:0]))
    good = scan.rows[5]["data"]
    for data in (good[:-2], np.concatenate([good, good]), good[:0]):
        scan.rows[5]["data"] = data
        assert f"row 5: its header says {scan.head['number_of_samples'][5]} samples" in refusal(scan)
    for value in (np.nan, np.inf):
        scan.rows[5]["data"] = np.concatenate([np.float32([value]), good[1:]])
        assert "row 5: its samples hold NaN or infinity" in refusal(scan)


@pytest.mark.parametrize(
    ("make", "old", "new", "cause"),
    [
        (mri_scan, "<x>64</x>", "<x>35.9996</x>", "reconSpace/matrixSize/x in the header is 35.9996"),
        (mri_scan, "<y>64</y>", "<y>0</y>", "matrixSize/y"),
        (mri_scan, "<y>64</y>", "", "lacks reconSpace/matrixSize/y"),
        (mri_scan, "<x>64</x>", "<x>60000</x>", "matrixSize/x"),
        (mri_scan, "<x>128</x>", "<x>128,5</x>", "fieldOfView_mm/x in the header is '128,5'"),
        (mri_scan, "cartesian", "rosette", "not one of ISMRMRD's: 'rosette'"),
        (mri_scan, "</encoding>", "", "not well formed"),
        (mri_scan, "?>", '?><!DOCTYPE a [<!ENTITY b "c">]>', "DOCTYPE"),
        (mri_scan, "<encoding>", "<a>" * 5000, "not well formed"),
        (ct_scan, "ct-parallel", "ct-cone", "'ct-cone' is not supported"),
        (ct_scan, "<value>1<", "<value>3<", "ct_convention"),
        (ct_scan, "mu_water_per_mm", "mu", "lacks mu_water_per_mm"),
        (ct_scan, "<value>37.25<", "<value>90<", "detector_center"),
        (ct_scan, "<value>2<", "<value>0.002<", "check the units"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else None,
)
@pytest.mark.reported("ismrmrd/philips_to_ismrmrd#4")
def test_bad_headers(refusal, make, old, new, cause):
    assert cause in refusal(make().edit(old, new))


@pytest.mark.parametrize(
    ("make", "field", "value", "cause"),
    [
        (mri_scan, "kspace_encode_step_2", 1, "kspace_encode_step_2"),
        (mri_scan, "kspace_encode_step_1", 200, "far beyond the 64"),
        (mri_scan, "flags", 1 << 52, "compressed"),
        (mri_scan, "center_sample", 90, "center_sample"),
        (mri_scan, "encoding_space_ref", 1, "encoding space"),
        (mri_scan, "read_dir", (0, 1, 0), "read_dir"),
        (ct_scan, "position", (0, 0, 1), "only a cone beam may move"),
        (ct_scan, "user_float", np.nan, "view angle"),
    ],
)
def test_rows_beyond_what_is_supported(refusal, make, field, value, cause):
    scan = make()
    (scan.head if field in scan.head.dtype.names else scan.head["idx"])[field][3] = value
    message = refusal(scan)
    assert "row 3" in message
    assert cause in message


@pytest.mark.reported("swelborn/tomopyui#12")
def test_data_that_would_give_a_wrong_image(refusal):
    degrees = ct_scan(60)
    degrees.head["user_float"] *= 180 / np.pi
    assert "look like degrees" in refusal(degrees)
    degrees.head["user_float"] = 0
    assert "same angle" in refusal(degrees)
    assert "imaginary" in refusal(ct_scan().map_samples(lambda samples: samples * 1j))
    assert "calibration lines" in refusal(mri_scan(lines=np.arange(0, 64, 2)))


def test_damaged_and_wrong_models(refusal, tmp_path):
    whole, path = (ROOT / "models/ct-cosign.onnx").read_bytes(), tmp_path / "model.onnx"
    flipped = bytearray(whole)
    flipped[len(whole) // 2] ^= 1
    for content in (whole[:100000], bytes(flipped), b"not a model", whole[:-30]):
        path.write_bytes(content)
        assert "damaged" in refusal(ct_scan(), "--model", path)
    assert "the model is for mri" in refusal(ct_scan(), "--model", ROOT / "models/mri-cosign.onnx")
    assert "needs a ControlNet" in refusal(ct_scan(), "--model", ROOT / "models/ct-denoiser.onnx")


def test_an_output_folder_that_cannot_be_written(refusal, tmp_path):
    scan = ct_scan(96).write(tmp_path / "scan.h5")
    for folder in (scan / "below-a-file", "/proc/conrecon"):
        process = run("recon", scan, "-o", folder)
        assert process.returncode == 1
        assert "cannot write to the output folder" in process.stderr
    full_disk = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))}
    assert "cannot write series 1: File too large" in refusal(scan, **full_disk)
