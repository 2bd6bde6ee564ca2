import numpy as np
import pytest
import SimpleITK
from scipy.spatial.transform import Rotation

from tests.dicom_checks import assert_valid
from tests.scans import ct_scan, mri_scan

PATIENT = """<subjectInformation><patientName>Müller^Zoë</patientName><patientWeight_kg>61.5</patientWeight_kg>
<patientID>P-17</patientID><patientBirthdate>1970-02-03</patientBirthdate><patientGender>F</patientGender>
</subjectInformation><studyInformation><studyDate>2026-05-06</studyDate><studyTime>07:08:09.5+02:00</studyTime>
<studyID>S1</studyID><accessionNumber>4711</accessionNumber><studyInstanceUID>1.2.3.4</studyInstanceUID></studyInformation>
<measurementInformation><patientPosition>HFS</patientPosition><protocolName>head</protocolName></measurementInformation>"""


@pytest.mark.parametrize("make", [ct_scan, mri_scan])
def test_fields_uids_and_marks(recon, make):
    out = recon(make(slices=2).with_header(PATIENT))
    assert_valid(out)
    files = [file for series in out.files.values() for file in series]
    for file in files:
        assert (file.PatientName, file.PatientID, file.PatientBirthDate) == ("Müller^Zoë", "P-17", "19700203")
        assert (file.StudyDate, file.StudyTime, file.StudyInstanceUID) == ("20260506", "070809.5", "1.2.3.4")
        assert (file.PatientPosition, file.AccessionNumber, file.ContentQualification) == ("HFS", "4711", "RESEARCH")
        assert ("LEARNED" in file.ImageType) == ("Learned" in file.ImageComments) == (file.SeriesNumber > 1)
        assert file.file_meta.MediaStorageSOPInstanceUID == file.SOPInstanceUID
        assert file.SOPInstanceUID.is_valid
    counts = [
        len({file[name].value for file in files})
        for name in ("SOPInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")
    ]
    assert counts == [6, 3, 1]


def test_awkward_text_stays_one_valid_value(recon):
    awkward = PATIENT.replace("Müller^Zoë", "a\\b^c^d^e^f^g\nh=i=j=k").replace("P-17", "é" * 70).replace("S1", "s" * 40)
    awkward = awkward.replace("1970-02-03", "03.02.1970").replace("1.2.3.4", "../1_02").replace(">F<", ">female<")
    out = recon(mri_scan(1).with_header(awkward.replace("07:08", "25:08")))
    assert_valid(out)
    file = out.files[1][0]
    assert str(file.PatientName).startswith("a/b^c^d^e^f g h")
    assert file.PatientID.startswith("é" * 27 + "~")
    assert (file.PatientBirthDate, file.PatientSex, file.StudyTime) == ("", "", "")
    assert file.StudyInstanceUID.startswith("2.25.")


@pytest.mark.parametrize(
    "make", [lambda **options: ct_scan(120, **options), lambda **options: mri_scan(1, noise=0, **options)]
)
@pytest.mark.reported("gadgetron/gadgetron#1003")
def test_an_oblique_marker_lies_at_its_patient_position_in_itk(recon, make):
    scan = make(matrix=(80, 51), pixel=(1.5, 2.25), discs=((1, 21, -27, 6),), slices=4)
    read, phase, normal = Rotation.from_euler("xyz", (20, -35, 50), degrees=True).as_matrix().T
    centre, place = np.array([12, -40, 77]), np.array([0, 2, 1, 3])[scan.head["idx"]["slice"]]
    scan.head["read_dir"], scan.head["phase_dir"], scan.head["slice_dir"] = read, phase, normal
    scan.head["position"] = centre + 5 * place[:, None] * normal
    scaled = scan.rows[place == 2]
    for row in scaled:
        row["data"] = row["data"] * 2
    scan.rows[place == 2] = scaled
    out = recon(scan)
    assert_valid(out)

    image = SimpleITK.ReadImage(SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(str(out.folder / "series-1")))
    volume = SimpleITK.GetArrayFromImage(image)
    assert volume == pytest.approx(out[1], abs=1e-6)
    assert image.GetSpacing() == pytest.approx((1.5, 2.25, 5), abs=1e-4)
    weight = np.maximum(volume[2] - (volume[2].max() + volume[2].min()) / 2, 0)
    row, column = (np.sum(weight * index) / weight.sum() for index in np.indices(weight.shape))
    expected = centre + 10 * normal + 21 * read - 27 * phase
    assert image.TransformContinuousIndexToPhysicalPoint((column, row, 2)) == pytest.approx(expected, abs=0.1)
    assert volume.max((1, 2)).argmax() == 2


@pytest.mark.parametrize("scale", [1e-7, 1, 1e6])
@pytest.mark.reported("neurodesk/neurocontainers#3105")
def test_windows_show_the_values_at_any_scale(recon, scale):
    out = recon(mri_scan().map_samples(lambda samples: samples * scale))
    assert_valid(out)
    for series, (file,) in out.files.items():
        assert 0.4 * out[series].max() < file.WindowCenter + file.WindowWidth / 2 < 1.2 * out[series].max()
        assert file.WindowWidth >= 1 or file.VOILUTFunction == "LINEAR_EXACT"
        assert file.pixel_array.max() > 16000


def test_a_home_made_file_without_geometry_is_stacked_and_says_so(recon):
    scan = mri_scan(1, slices=3)
    scan.head["position"] = scan.head["read_dir"] = scan.head["phase_dir"] = 0
    out = recon(scan)
    assert_valid(out)
    assert [file.ImagePositionPatient[2] for file in out.files[1]] == [0, 5, 10]
    assert all("nominal" in warning for warning in out.report["warnings"])
    assert len(out.report["warnings"]) == 2
