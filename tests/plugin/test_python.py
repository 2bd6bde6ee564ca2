"""The Python package."""

import numpy as np
import pytest
from ismrmrd.hdf5 import acquisition_header_dtype

import conrecon
from tests.exports import write_series
from tests.scans import ct_scan, mri_scan

pytestmark = pytest.mark.release_only


def test_rows_of_a_file_give_recons_pixels(recon):
    scan = mri_scan(slices=2)
    result, out = conrecon.reconstruct(scan.xml, scan.rows, samples=2), recon(scan, "--samples", 2)
    assert result.report["residual"] == out.report["residual"]
    for series in (1, 2, 3):
        assert result.series[series] == pytest.approx(out[series], abs=float(out.files[series][0].RescaleSlope))


def test_plain_arrays_and_a_refusal(recon):
    scan = ct_scan()
    sinogram = np.array([data[::2] for data in scan.rows["data"]])[:, None]
    rows = conrecon.readouts(sinogram, angle=scan.head["user_float"][:, 0])
    assert conrecon.reconstruct(scan.xml, rows, method="direct").series[1] == pytest.approx(recon(scan)[1], abs=0.51)
    with pytest.raises(conrecon.Error, match="method must be"):
        conrecon.reconstruct(scan.xml, scan.rows, method="magic")


def test_the_head_is_ismrmrds():
    fields = acquisition_header_dtype.fields
    offsets = {name: field[1] for name, field in fields.items()} | {"angle": fields["user_float"][1]}
    offsets |= {name: fields["idx"][1] + field[1] for name, field in fields["idx"][0].fields.items()}
    assert {name: field[1] for name, field in conrecon.HEAD.fields.items()}.items() <= offsets.items()


def test_fine_tuning_finds_the_originals_of_each_patient(tmp_path):
    from training import finetune

    (folder := tmp_path / "site").mkdir()
    write_series(folder, 1, [0, 3], PatientID="A")
    write_series(folder, 2, [0], PatientID="A", ImageType=["DERIVED", "SECONDARY"])
    for name, views in (("B", 70), ("C", 9)):
        ct_scan(views).with_header(f"<subjectInformation><patientID>{name}</patientID></subjectInformation>").write(
            folder / name
        )
    found = finetune.find_images(folder, tmp_path / "scratch")
    assert {key: len(paths) for key, paths in found.items()} == {("ct", "A"): 2, ("ct", "B"): 1}
    assert finetune.read_slices(found["ct", "B"], "ct", 5)[0, 0, 128, 128] == pytest.approx(0.5, abs=0.02)
