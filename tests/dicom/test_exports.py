"""PACS exports as input."""

import shutil
from pathlib import Path

import numpy as np
import pydicom
import pytest

from tests.dicom_checks import assert_valid
from tests.exports import example, write_enhanced, write_series
from tests.scans import Output, ct_truth, mri_scan, run
from tests.sites import succeed

COPY = ("--problem", "denoise", "--method", "direct", "--overwrite")


@pytest.fixture
def copy(tmp_path):
    def copy(path, *options):
        succeed("restore", path, "-o", tmp_path / "out", *COPY, *options)
        return Output(tmp_path / "out")

    return copy


def heights(out):
    return [float(file.ImagePositionPatient[2]) for file in out.files[1]]


def test_a_mixed_export_is_sorted_and_the_result_refers_to_its_sources(copy, tmp_path):
    export, text = tmp_path / "export", {"SpecificCharacterSet": "ISO_IR 144", "PatientName": "Иванов^Пётр"}
    uids = write_series(export / "a", 2, [9, 0, 6, 3], SeriesDescription="Грудь", **text)
    write_series(export / "a", 1, [0], ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    shutil.copytree(export / "a", export / "copy")
    for name in ("DICOMDIR", "reportsi.dcm", "README.txt"):
        shutil.copy(example(name), export)
    out = copy(export / "DICOMDIR")
    assert_valid(out)
    assert heights(out) == [0, 3, 6, 9]
    assert out[1] == pytest.approx(np.array([ct_truth() + height for height in heights(out)]), abs=1)
    assert [file.SourceImageSequence[0].ReferencedSOPInstanceUID for file in out.files[1]] == [
        uids[h] for h in heights(out)
    ]
    source = pydicom.dcmread(example("CT_small.dcm"))
    assert (out.files[1][0].PatientName, out.files[1][0].StudyInstanceUID) == (
        text["PatientName"],
        source.StudyInstanceUID,
    )
    assert out.files[1][0].FrameOfReferenceUID == source.FrameOfReferenceUID

    write_series(export / "b", 2, [1, 2])
    assert "--series" in run("simulate", export, "-o", tmp_path / "scan.h5").stderr
    listing = succeed("info", export)
    assert [line.split()[:4:3] for line in listing.splitlines()[1:]] == [["1", "1"], ["2", "4"], ["2.2", "2"]]
    assert ("Грудь" in listing, "Иванов" in listing) == (True, False)
    assert "2 slices" in succeed("simulate", export, "--series", "2.2", "--views", 9, "-o", tmp_path / "scan.h5")

    cut = next((export / "b").iterdir())
    cut.write_bytes(cut.read_bytes()[:-3000])
    assert f"{cut.name} is damaged" in run("restore", export, "--series", "2.2", "-o", tmp_path / "x", *COPY).stderr


@pytest.mark.parametrize("kind", ["RLE", "bigendian", "implicit", "jp2klossless", "jpeg_ls_lossless", "padded"])
def test_every_transfer_syntax_gives_the_same_pixels(copy, kind):
    assert (copy(example(f"MR_small_{kind}.dcm"))[1] == pydicom.dcmread(example("MR_small.dcm")).pixel_array).all()


@pytest.mark.parametrize("name", ["chrArab", "chrFren", "chrGreek", "chrH31", "chrH32", "chrI2", "chrX2"])
def test_names_keep_their_characters(copy, name):
    path = pydicom.data.get_charset_files(f"{name}.dcm")[0]
    assert str(copy(path, "--modality", "mri").files[1][0].PatientName).rstrip("=") == str(
        pydicom.dcmread(path).PatientName
    ).rstrip("=")


def test_frames_keep_their_places(copy, tmp_path):
    out = copy(write_enhanced(tmp_path / "frames", [9, 6, 0], [1, 1, 1]))
    assert heights(out) == [9, 6, 0]
    assert out[1] == pytest.approx(np.array([ct_truth() + height for height in heights(out)]), abs=1)
    assert [file.SourceImageSequence[0].ReferencedFrameNumber for file in out.files[1]] == [1, 2, 3]
    assert (
        "rescale"
        in run("restore", write_enhanced(tmp_path / "frames", [0, 3], [1, 2]), "-o", tmp_path / "x", *COPY).stderr
    )


def test_a_dose_is_refused_and_no_lengths_are_invented(copy, tmp_path):
    assert "dose" in run("restore", example("rtdose_1frame.dcm"), "-o", tmp_path / "x", *COPY).stderr
    assert "PixelSpacing" not in copy(example("image_dfl.dcm")).files[1][0]


def test_our_own_mri_keeps_its_scale_in_silence(recon, tmp_path):
    source = recon(mri_scan(1))
    assert run("restore", source.folder / "series-1", "-o", tmp_path / "x", *COPY).stderr == ""
    assert Output(tmp_path / "x")[1] == pytest.approx(source[1], abs=1e-3)


def test_real_exports(copy, shared):
    assert "(localiser)" in succeed("info", Path(example("DICOMDIR")).parent)
    out = copy(shared / "data/dicom_series")
    assert len(heights(out)) == len(list((shared / "data/dicom_series").glob("*.dcm")))
    assert heights(out) == sorted(heights(out))


@pytest.mark.release_only
def test_assess(tmp_path):
    for patient in range(11):
        values = ct_truth((48, 48), discs=((1, 0, 0, 40), (0.5, patient, -12, 5 + patient / 2)))
        write_series(tmp_path / "export", 1, [0], values, PatientID=str(patient), SeriesDescription="Chest")
        write_series(tmp_path / "export", 2, [0, 1], PatientID=str(patient), SeriesDescription="Head")
    options = ("--match", "chest", "--size", 48, "--schedule", "4,2", "--alpha", 0.1, "--target", "psnr:15")
    text = succeed("assess", tmp_path / "export", "-o", tmp_path / "out", *options)
    assert "4.0 times shorter" in text.splitlines()[-2]
    assert "of 11 subjects" in (tmp_path / "out/assessment.txt").read_text()
    assert "certified stop at alpha = 0.1, scans are" in text
