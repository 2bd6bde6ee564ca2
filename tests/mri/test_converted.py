"""Cartesian files as the converters and the scanners write them."""

import h5py
import numpy as np
import pytest

from tests.kspaces import (
    BALLS,
    PHASE_CORRECTION,
    Subject,
    cartesian,
    encoding,
    error,
    header,
    lattice,
    limit,
    line_rows,
    noisy,
    partial,
    reverse,
    tag,
)
from tests.scans import CALIBRATION, DUMMY, NAVIGATOR, NOISE, Raw, make_rows, mri_scan, run
from tests.wire import stream

SIZE, FOV = (64, 64, 1), (128, 128, 5)
DIRECT = ("--method", "direct")


def test_readouts_that_are_no_image_data_change_nothing(recon):
    scan = cartesian()
    kinds = (DUMMY, NAVIGATOR, PHASE_CORRECTION, *(1 << n - 1 for n in (26, 28, 29, 30, 31)))
    extra = [make_rows([np.full((2 + i % 2 * 6, 20), 1e9)], steps=32, flags=flags) for i, flags in enumerate(kinds)]
    assert np.array_equal(recon(Raw(scan.xml, np.concatenate([*extra, scan.rows])))[1], recon(scan)[1])


@pytest.mark.parametrize("unfolding", ["sense", "grappa"])
@pytest.mark.parametrize("own_space", [False, True])
@pytest.mark.reported("PTB-MR/mrpro#309")
def test_a_separate_reference_scan_with_body_coil_readouts(recon, unfolding, own_space):
    other_contrast, size = Subject(BALLS[:1]), (32, 24, 1) if own_space else SIZE
    centre = None if own_space else lattice(SIZE, centre=(24, 2))[1]
    options = {"mask": centre, "flags": CALIBRATION}
    reference = np.concatenate(
        [line_rows(noisy(other_contrast.kspace(size, FOV)[:n], 1e-3), **options) for n in (2, 8)]
    )
    reference["head"]["encoding_space_ref"] = own_space
    imaging = line_rows(noisy(Subject().kspace(SIZE, FOV), 1e-3), lattice(SIZE, (2, 1))[0])
    xml = header(encoding(more=tag("parallelImaging", calibrationMode="separate")), encoding(size))
    out = recon(Raw(xml, np.concatenate([reference, imaging])), *DIRECT, "--parallel", unfolding)
    assert error(out[1], Subject().image()) < 0.02


def test_the_image_may_be_in_the_second_encoding_space(recon):
    rows = cartesian().rows
    rows["head"]["encoding_space_ref"] = 1
    assert error(recon(Raw(header(encoding((32, 32, 1)), encoding()), rows))[1], Subject().image()) < 0.005


def test_interleaved_frames_calibrate_each_other(recon):
    kspace, lines = Subject().kspace(SIZE, FOV), np.arange(64)[None]
    rows = [line_rows(noisy(kspace, 1e-3, n), lines % 2 == n % 2, repetition=n) for n in range(4)]
    out = recon(Raw(header(encoding(more=tag("parallelImaging", calibrationMode="interleaved"))), np.concatenate(rows)))
    assert max(error(out[series], np.repeat(Subject().image(), 4, 0)) for series in (1, 2)) < 0.02


def test_a_reference_in_the_first_repetition_serves_the_rest(recon):
    first = cartesian(strides=(2, 1))
    second = line_rows(Subject(BALLS[:2]).kspace(SIZE, FOV), lattice(SIZE, (2, 1))[0], repetition=1)
    out = recon(Raw(first.xml, np.concatenate([first.rows, second])), *DIRECT)
    assert error(out[1][1:], Subject(BALLS[:2]).image()) < 0.02


def split_noise():
    whole = mri_scan(mixing=np.diag([6, 1, 1, 2, 1, 1]) + 0.3j * np.eye(6, k=1))
    is_noise = whole.head["flags"] == NOISE
    dependency = tag("measurementDependency", dependencyType="Noise", measurementID="n1")
    scan = Raw(whole.xml, whole.rows[~is_noise]).with_header(tag("measurementInformation", dependency))
    return (
        whole,
        scan,
        Raw(whole.xml, whole.rows[is_noise]).with_header(tag("measurementInformation", measurementID="n1")),
    )


def test_noise_in_another_file_or_an_earlier_connection(recon, refusal, serve, tmp_path):
    whole, scan, noise = split_noise()
    expected = recon(whole, *DIRECT)[1]
    assert np.array_equal(recon(scan, *DIRECT, "--noise", noise.write(tmp_path / "noise.h5"))[1], expected)
    assert "no noise readouts" in refusal(scan, "--noise", scan.write(tmp_path / "scan.h5"))
    server = serve()
    assert not server.exchange(stream(noise)).error
    sent = server.exchange(stream(scan, method="direct"))
    assert np.array_equal(sent[1], server.exchange(stream(whole, method="direct"))[1])


def test_a_noise_scan_is_matched_by_its_coils_names(recon, tmp_path):
    def labels(order):
        return tag("acquisitionSystemInformation", *(tag("coilLabel", coilName=f"H{n}") for n in order))

    whole, scan, noise = split_noise()
    path = (
        noise.map_samples(lambda samples: samples[::-1]).with_header(labels(range(5, -1, -1))).write(tmp_path / "n.h5")
    )
    assert np.array_equal(
        recon(scan.with_header(labels(range(6))), *DIRECT, "--noise", path)[1], recon(whole, *DIRECT)[1]
    )


@pytest.mark.reported("gadgetron/gadgetron#560")
def test_an_absent_noise_scan_is_named(recon):
    assert "noise scan that the header depends on" in recon(split_noise()[1], *DIRECT).report["warnings"][0]


def test_any_group_name(recon, refusal, tmp_path):
    path = cartesian().write(tmp_path / "scan.h5", "study 1/dataset_2")
    expected = recon(path)[1]
    with h5py.File(path, "a") as file, h5py.File(mri_scan().write(tmp_path / "other.h5")) as other:
        other.copy("dataset", file, "second")
    assert "choose one with --group" in refusal(path)
    assert "no scan in the group 'third'" in refusal(path, "--group", "third")
    assert np.array_equal(recon(path, "--group", "study 1/dataset_2")[1], expected)


@pytest.mark.parametrize(
    ("size", "fov", "matrix", "image_fov"),
    [
        ((128, 80, 1), (256, 160, 5), (64, 64, 1), FOV),  # oversampled both ways
        ((128, 48, 1), (256, 128, 5), (64, 64, 1), FOV),  # a lower phase resolution
        ((64, 64, 1), FOV, (128, 128, 1), FOV),  # interpolated
        ((96, 96, 1), FOV, (64, 64, 1), FOV),
        ((65, 57, 1), (130, 114, 5), (63, 55, 1), (126, 110, 5)),
        ((64, 56, 1), (128, 112, 5), (64, 64, 1), FOV),  # a rectangular field in a square image
    ],
)
def test_encoded_and_recon_spaces_that_differ(recon, size, fov, matrix, image_fov):
    subject = Subject(blur=2.4)
    out = recon(cartesian(subject, size, fov, recon=(matrix, image_fov)))
    assert error(out[1], subject.image(matrix, image_fov)) < 0.005
    assert out.files[1][0].PixelSpacing == pytest.approx([image_fov[1] / matrix[1], image_fov[0] / matrix[0]])
    assert list(out.files) == [1]


@pytest.mark.reported("ismrmrd/ismrmrd#131")
def test_a_turbo_spin_echo_header_keeps_a_disc_round(recon):
    size, fov, subject = (512, 228, 1), (512, 228 * 432 / 216 / 2, 5), Subject(((1, 0, 0, 0, 60),), coils=1)
    kspace = subject.kspace(size, fov)[:, :, 20:209]
    xml = header(encoding(size, fov, ((512, 432, 1), (256, 216, 5)), limit("kspace_encoding_step_1", 0, 188, 94)))
    out = recon(Raw(xml, line_rows(kspace)))
    assert out.files[1][0].PixelSpacing == [0.5, 0.5]
    assert error(out[1], subject.image((512, 432, 1), (256, 216, 5))) < 0.01
    assert list(out.files) == [1]


@pytest.mark.parametrize(
    ("old", "new", "warning"),
    [
        ("<encodingLimits>", "<encodingLimits>" + limit("kspace_encoding_step_1", 0, 63, 0), "does not fit the data"),
        ("<encodingLimits>", "<encodingLimits>" + limit("kspace_encoding_step_1", 0, 127, 64), "does not fit the data"),
        ("<encodingLimits>", "<encodingLimits>" + limit("slice", 0, 3), "states 4 slices"),
        ("<z>1</z>", "<z>16</z>", "taken as 2D"),
    ],
    ids=["centre 0", "twice the lines", "slices", "partitions"],
)
def test_limits_and_matrices_that_disagree_with_the_data(recon, old, new, warning):
    out = recon(cartesian().edit(old, new))
    assert error(out[1], Subject().image()) < 0.005
    assert warning in "".join(out.report["warnings"])


def test_oversampling_that_the_header_does_not_mention(recon):
    out = recon(Raw(header(encoding()), cartesian(size=(128, 64, 1), fov=(256, 128, 5)).rows))
    assert error(out[1], Subject().image()) < 0.005


@pytest.mark.parametrize(
    "options",
    [{}, {"lines": slice(0, 48)}, {"lines": slice(0, 64), "samples": slice(18, 64)}, {"stride": 2}],
    ids=["late", "early", "echo", "with SENSE"],
)
def test_partial_fourier_recovers_what_zeros_would_blur(recon, options):
    out = recon(partial(**options))
    assert error(out[1], Subject(blur=0).image()) < 0.02
    assert list(out.files) == ([1, 2, 3] if "stride" in options else [1])


@pytest.mark.reported("ismrmrd/siemens_to_ismrmrd#142")
def test_a_wrong_centre_is_named_and_can_be_overridden(recon):
    scan = partial(stated_centre=24)
    assert "--centre-line 16" in "".join(recon(scan).report["warnings"])
    out = recon(scan, "--centre-line", 16)
    assert np.array_equal(out[1], recon(partial())[1])
    assert out.report["warnings"] == []


@pytest.mark.parametrize("stride", [2, 3])
def test_grappa_agrees_with_the_full_scan(recon, stride):
    out = recon(cartesian(strides=(stride, 1)), *DIRECT, "--parallel", "grappa")
    assert error(out[1], Subject().image()) < 0.02
    assert "GRAPPA" in out.files[1][0].SeriesDescription


def test_an_object_that_folds_over_the_field_of_view(recon):
    size, fov = (64, 40, 1), (128, 72, 5)
    out, truth = recon(cartesian(size=size, fov=fov, strides=(2, 1))), Subject().image(size, fov)
    assert error(out[1], truth) < 0.02
    assert error(out[2], truth) < 0.02


def test_a_bipolar_echo_is_turned_round(recon):
    rows = cartesian().rows
    reverse(rows)
    assert error(recon(Raw(header(encoding()), rows))[1], Subject().image()) < 0.005


def test_info_counts_what_a_file_holds(tmp_path):
    rows = np.concatenate([line_rows(Subject().kspace(SIZE, FOV), contrast=n) for n in range(3)])
    assert "contrasts          3" in run("info", Raw(header(encoding()), rows).write(tmp_path / "scan.h5")).stdout
