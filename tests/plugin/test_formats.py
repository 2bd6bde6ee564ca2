"""Data Exchange, NXtomo and DICOM-CT-PD, written here from their descriptions."""

import struct

import h5py
import numpy as np
import pydicom
import pytest

from tests.beams import MARKER, Scanner
from tests.dicom_checks import assert_valid, brightest_place
from tests.scans import BODY, MU_WATER, ct_scan, ct_truth, rms
from tests.sites import succeed

DEGREES = np.arange(120) * 1.5
INTEGRALS = np.array([row[::2] for row in ct_scan(angles=np.radians(DEGREES)).rows["data"]])
COUNTS = np.round(100 + 5e4 * np.exp(-INTEGRALS[:, None] * [[1], [0.5]])).astype(np.uint16)
FLATS, DARKS = np.full((3, 2, 75), 50100, np.uint16), np.full((2, 2, 75), 100, np.uint16)
TRUTH = ct_truth((75, 75), discs=BODY)


def exchange(path, sinograms=False, **replaced):
    with h5py.File(path, "w") as file:
        for name, values in (
            {"data": COUNTS, "data_white": FLATS, "data_dark": DARKS, "theta": DEGREES} | replaced
        ).items():
            if values is not None:
                turned = sinograms and values.ndim == 3
                dataset = file.create_dataset(
                    f"exchange/{name}", data=values.swapaxes(0, 1) if turned else values, compression="gzip"
                )
                if turned:
                    dataset.attrs["axes"] = "y:theta:x"
    return path


def nexus(path, unit="degree", scale=1, pixel=(2000, "um")):
    with h5py.File(path, "w") as file:
        entry = file.create_group("entry0000")
        entry["definition"] = "NXtomo"
        entry["instrument/detector/data"] = np.concatenate([DARKS, FLATS, COUNTS, DARKS * 0])
        entry["instrument/detector/image_key"] = np.repeat([2, 1, 0, 3], [2, 3, 120, 2])
        entry["sample/rotation_angle"] = np.r_[np.zeros(5), DEGREES, 0, 0] * scale
        entry["sample/rotation_angle"].attrs["units"] = unit
        for axis in "xy" if pixel else "":
            entry[f"instrument/detector/{axis}_pixel_size"] = pixel[0]
            entry[f"instrument/detector/{axis}_pixel_size"].attrs["units"] = pixel[1]
    return path


def test_no_millimetres_or_hu_are_invented(recon, tmp_path):
    out = recon(exchange(tmp_path / "scan.h5"))
    file = out.files[1][0]
    assert ("PixelSpacing" in file, "ImagePositionPatient" in file, file.RescaleType) == (False, False, "US")
    assert rms(out[1][0] / (2 * MU_WATER) * 1000 - 1000 - TRUTH) < 40
    assert out[1][1].sum() / out[1][0].sum() == pytest.approx(0.5, abs=0.01)
    assert out.report["axis_column"] == pytest.approx(37.25, abs=0.15)
    assert_valid(out)


def test_lengths_and_water_can_be_given(recon, refusal, tmp_path):
    path = exchange(tmp_path / "scan.h5")
    out = recon(path, "--pixel-size", 2, "--water", MU_WATER)
    assert (out.files[1][0].PixelSpacing, out.files[1][0].RescaleType) == ([2, 2], "HU")
    assert rms(out[1][0] - TRUTH) < 40
    assert "also needs pixel-size" in refusal(path, "--water", MU_WATER)


def test_layouts_and_units_give_the_same_image(recon, tmp_path):
    expected = recon(exchange(tmp_path / "a.h5"), "--pixel-size", 2)[1]
    assert np.array_equal(recon(exchange(tmp_path / "b.h5", sinograms=True), "--pixel-size", 2)[1], expected)
    for options in ({}, {"unit": "rad", "scale": np.pi / 180, "pixel": (0.002, "m")}):
        out = recon(nexus(tmp_path / "c.nx", **options))
        assert rms(out[1] - expected) < 1e-3 * rms(expected)
        assert (out.files[1][0].PixelSpacing, out.files[1][0].RescaleType) == ([2, 2], "US")
    assert_valid(out)
    assert "PixelSpacing" not in recon(nexus(tmp_path / "d.nx", pixel=None)).files[1][0]


def test_what_a_tomography_file_lacks_is_named(refusal, tmp_path):
    assert "no flat fields" in refusal(exchange(tmp_path / "a.h5", data_white=None))
    assert "one angle for each" in refusal(exchange(tmp_path / "a.h5", theta=DEGREES[1:]))
    assert "data_white" in refusal(exchange(tmp_path / "a.h5", data_white=FLATS[..., 1:]))
    assert "angle" in refusal(exchange(tmp_path / "a.h5", theta=np.r_[np.nan, DEGREES[1:]]))
    assert "furlong" in refusal(nexus(tmp_path / "a.nx", unit="furlong"))


def mayo(folder, scanner, implicit, shape="CYLINDRICAL"):
    folder.mkdir()
    (folder / "LICENSE").write_text("not DICOM")
    views = zip(scanner.integrals(), scanner.angles(), scanner.heights(), scanner.shifts(), strict=True)
    for number, (values, angle, height, (sideways, up, outwards)) in enumerate(views):
        file = pydicom.Dataset()
        file.SOPClassUID, file.SOPInstanceUID, file.SeriesInstanceUID = (
            "1.2.840.10008.5.1.4.1.1.66",
            f"1.2.{number}",
            "1.3",
        )
        file.PatientID, file.RescaleSlope, file.RescaleIntercept = "L001", 1e-4, -0.1
        file.Rows, file.Columns, file.BitsAllocated, file.PixelRepresentation = scanner.columns, scanner.rows, 16, 0
        file.PixelData = np.round((values[:, ::-1].T + 0.1) * 1e4).astype("<u2").tobytes()
        radius = scanner.source + outwards
        floats = {
            0x70291002: scanner.pitch,
            0x70291006: scanner.pitch,
            0x70311001: angle % (2 * np.pi),
            0x70311002: -height,
        }
        floats |= {0x70311003: scanner.source, 0x70311031: scanner.distance, 0x7033100B: np.arctan2(sideways, radius)}
        floats |= {0x7033100C: -up, 0x7033100D: np.hypot(sideways, radius) - scanner.source}
        for tag, value in floats.items():
            file.add_new(tag, "FL", value)
        file.add_new(0x70311033, "UN", struct.pack("<2f", scanner.columns - scanner.centre, scanner.centre_row + 1))
        for tag, kind, value in (
            (0x7029100B, "CS", shape),
            (0x70291010, "US", scanner.rows),
            (0x70291011, "US", scanner.columns),
            (0x70411001, "DS", MU_WATER),
        ):
            file.add_new(tag, kind, value)
        file.file_meta = pydicom.FileMetaDataset()
        file.file_meta.TransferSyntaxUID = "1.2.840.10008.1.2" if implicit else "1.2.840.10008.1.2.1"
        file.save_as(folder / f"{number * 7919 % 10007}.dcm", enforce_file_format=True)
    return folder


@pytest.mark.parametrize("implicit", [False, True])
@pytest.mark.reported("llnl/LEAP#29")
def test_a_helix_in_dicom_ct_pd(recon, tmp_path, implicit):
    scanner = Scanner("arc", rows=12, centre_row=5.5, turns=3, feed=15, views=192, spots=((0, 0, 0), (0.7, 0.5, 4)))
    out = recon(mayo(tmp_path / "views", scanner, implicit))
    assert brightest_place(out, 1) == pytest.approx(MARKER, abs=0.4)
    assert abs(out[1][:, 52:62, 50:60].mean()) < 10
    assert out.files[1][0].PatientID == "L001"
    assert_valid(out)


def test_projections_are_one_scan_of_a_batch(tmp_path):
    (tmp_path / "in").mkdir()
    folder = mayo(tmp_path / "in/views", Scanner("arc", views=24), False)
    assert "detector rows" in succeed("info", folder)
    assert "1 done, 0 failed" in succeed("batch", tmp_path / "in", "-o", tmp_path / "out", "--method", "direct")
    assert (tmp_path / "out/scans/views/series-1").is_dir()


def test_folders_that_are_refused(refusal, tmp_path):
    assert "CYLINDRICAL or FLAT" in refusal(mayo(tmp_path / "a", Scanner(views=2), True, "SPHERICAL"))
    folder = mayo(tmp_path / "b", Scanner(views=2), False)
    file = pydicom.dcmread(folder / "0.dcm")
    del file[0x70311001]
    file.save_as(folder / "0.dcm")
    assert "0.dcm: it is not a DICOM-CT-PD projection: it lacks the angular position" in refusal(folder)
