"""Contrasts, sets, phases and repetitions, and the phase image."""

import numpy as np
import pytest

from tests.dicom_checks import assert_valid
from tests.kspaces import BALLS, Subject, encoding, error, header, line_rows, tag
from tests.scans import Raw, run
from tests.wire import stream

SIZE, FOV = (64, 64, 1), (128, 128, 5)
SUBJECTS = (Subject(), Subject(BALLS[:1]))


def frames(counter, subjects=SUBJECTS, more=""):
    """They alternate line by line."""
    rows = [line_rows(subject.kspace(SIZE, FOV), **{counter: n}) for n, subject in enumerate(subjects)]
    return Raw(header(encoding(), more), np.stack(rows, 1).ravel())


@pytest.mark.reported("MagneticResonanceImaging/MRIReco.jl#20")
def test_interleaved_echoes_get_a_series_each(recon, serve):
    scan = frames("contrast", more=tag("sequenceParameters", tag("TE", 2.5), tag("TE", 7)))
    out, replies = recon(scan), serve().exchange(stream(scan))
    assert list(out.files) == [1, 11]
    for number, subject, echo in zip(out.files, SUBJECTS, ((1, 2.5), (2, 7)), strict=True):
        assert error(out[number], subject.image()) < 0.001
        assert error(replies[number], subject.image()) < 0.001
        assert (out.files[number][0].EchoNumbers, out.files[number][0].EchoTime) == echo
    assert out[1].max() / out[11].max() == pytest.approx(SUBJECTS[0].image().max() / SUBJECTS[1].image().max(), 1e-3)
    assert_valid(out)


def test_sets_get_a_series_each_and_overwrite_removes_them_all(recon, tmp_path):
    out = recon(frames("set"))
    assert error(out[1001], SUBJECTS[1].image()) < 0.001
    single = frames("set", SUBJECTS[:1]).write(tmp_path / "single.h5")
    assert run("recon", single, "-o", out.folder, "--overwrite").returncode == 0
    assert [path.name for path in out.folder.glob("series-*")] == ["series-1"]


@pytest.mark.parametrize("counter", ["phase", "repetition"])
def test_frames_share_a_series_and_have_their_times(recon, counter):
    scan = frames(counter)
    number = scan.head["idx"][counter].astype(int)
    scan.head["acquisition_time_stamp"] = (10 * 3600 + 1.5 * number) * 400 + np.arange(len(number)) // 2
    scan.head["physiology_time_stamp"][:, 0] = 4 + 16 * number
    out = recon(scan)
    assert error(out[1], np.concatenate([subject.image() for subject in SUBJECTS])) < 0.001
    first, second = out.files[1]
    assert (first.AcquisitionTime, second.AcquisitionTime) == ("100000.0000", "100001.5000")
    assert (second.TemporalPositionIdentifier, second.NumberOfTemporalPositions) == (2, 2)
    assert first.ImagePositionPatient == second.ImagePositionPatient
    assert (second.get("TriggerTime"), second.AcquisitionNumber) == ((50, None) if counter == "phase" else (None, 2))
    assert_valid(out)


def test_differences_of_phase_are_true(recon, serve):
    scan = frames("contrast", (Subject(), Subject(phase=1.25)))
    out, inside = recon(scan, "--phase"), Subject().image() > 0.2 * Subject().image().max()
    assert list(out.files) == [1, 11, 14, 4]
    assert np.abs(np.angle(np.exp(1j * (out[14] - out[4] - 1.25))))[inside].max() < 0.01
    assert np.abs(serve().exchange(stream(scan, phase=True))[14] - out[14])[inside].max() < 1e-3
    assert_valid(out)
