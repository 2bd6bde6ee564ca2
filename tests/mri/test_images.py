import numpy as np
import pytest

from tests.scans import CALIBRATION, CALIBRATION_AND_IMAGING, DUMMY, NAVIGATOR, Raw, make_rows, mri_scan, mri_truth, rms


@pytest.mark.parametrize(
    ("matrix", "encoded"), [((64, 64), None), ((67, 75), None), ((63, 58), (126, 58)), ((64, 61), (127, 70))]
)
def test_any_matrix_gives_the_object_in_place(recon, matrix, encoded):
    truth = mri_truth(matrix)
    full = recon(mri_scan(1, matrix, encoded=encoded, noise=0))
    assert list(full.files) == [1]
    assert np.abs(full[1] - truth).max() < 1e-4
    sparse = recon(mri_scan(2, matrix, encoded=encoded, noise=0.002))
    assert rms(sparse[1] - truth) < 0.02
    assert rms(sparse[2] - truth) < 0.01


@pytest.mark.parametrize("coils", [1, 4, 24])
@pytest.mark.parametrize("method", ["tv", "cosign"])
def test_the_second_series_beats_the_first(recon, coils, method):
    out = recon(mri_scan(coils=coils, noise=0.02), "--method", method)
    assert rms(out[2] - mri_truth()) < 0.85 * rms(out[1] - mri_truth())
    assert out.report["residual_over_noise"] < 1.5


@pytest.mark.parametrize("method", ["tv", "cosign"])
@pytest.mark.parametrize("scale", [3e-12, 7e9])
def test_the_scale_of_the_input_does_not_matter(recon, method, scale):
    scan = mri_scan()
    scaled = recon(scan.map_samples(lambda samples: samples * scale), "--method", method)
    assert rms(scaled[2] / scale - recon(scan, "--method", method)[2]) < 1e-3


def test_whitening_removes_a_noisy_coil_and_keeps_the_brightness(recon):
    mixing = np.eye(6, dtype=complex)
    mixing[:, 0] += [12, 5j, 0, 0, -4, 0]
    for stride in (1, 2):
        scan = mri_scan(stride, mixing=mixing)
        whitened, plain = recon(scan)[1], recon(Raw(scan.xml, scan.rows[40:]))[1]
        assert rms(whitened - mri_truth()) < 0.6 * rms(plain - mri_truth())
        assert whitened[0][mri_truth() == 1].mean() == pytest.approx(1, abs=0.01)


def test_noise_is_measured_or_estimated_and_follows_the_dwell_time(recon):
    scan = mri_scan(mixing=np.eye(6), noise=0.03)

    def level(raw):
        return recon(raw, "--method", "tv").report["noise_level"]

    measured = level(scan)
    energy = np.mean([np.mean(row["data"] ** 2) * 2 for row in scan.rows[40:]])
    assert measured == pytest.approx(0.03 / np.sqrt(energy) + 0.002, rel=0.05)
    assert level(Raw(scan.xml, scan.rows[40:])) == pytest.approx(measured, rel=0.15)
    scan.head["sample_time_us"][:40] = 20
    for row in scan.rows[:40]:
        row["data"] = row["data"] / 2
    assert level(scan) == pytest.approx(measured, rel=1e-3)


@pytest.mark.reported("MagneticResonanceImaging/MRIReco.jl#237")
def test_embedded_calibration_lines_count_whatever_their_flags(recon):
    scan = mri_scan(2)
    expected = recon(scan)[2]
    offset = scan.head["idx"]["kspace_encode_step_1"].astype(int) - 32
    scan.head["flags"] = np.where(
        np.abs(offset + 0.5) < 7, np.where(offset % 2, CALIBRATION, CALIBRATION_AND_IMAGING), 0
    )
    assert np.array_equal(recon(scan)[2], expected)


def test_separate_calibration_of_another_contrast_stays_out_of_the_image(recon):
    scan = mri_scan(lines=np.arange(0, 64, 2), noise=0.002)
    reference = mri_scan(lines=np.arange(22, 42), discs=((3, 0, 0, 50),), noise=0.002)
    reference.head["flags"] = CALIBRATION
    assert rms(recon(Raw(scan.xml, np.concatenate([reference.rows, scan.rows])))[1] - mri_truth()) < 0.02


def test_files_as_users_save_them_give_the_same_pixels(recon):
    scan = mri_scan(slices=2)
    expected = recon(scan, "--method", "direct")[1]
    junk = np.ones((2, 10))
    missing = np.setdiff1d(np.arange(64), scan.head["idx"]["kspace_encode_step_1"])
    padded = scan.map_samples(lambda samples: np.pad(samples, ((0, 0), (3, 5)), constant_values=9))
    for field, value in {"discard_pre": 3, "discard_post": 5, "number_of_samples": 72, "center_sample": 35}.items():
        padded.head[field] = value
    shifted = Raw(scan.xml, scan.rows.copy())
    shifted.head["idx"]["kspace_encode_step_1"] += 10
    limits = "<encodingLimits><kspace_encoding_step_1><center>42</center></kspace_encoding_step_1>"
    variants = {
        "shuffled": Raw(scan.xml, np.random.default_rng(1).permutation(scan.rows)),
        "other readouts": Raw(scan.xml, np.concatenate([make_rows([junk, junk], flags=[DUMMY, NAVIGATOR]), scan.rows])),
        "zero lines": Raw(
            scan.xml, np.concatenate([scan.rows, make_rows(np.zeros((len(missing), 6, 64)), 0, missing)])
        ),
        "discarded samples": padded,
        "stated centre": shifted.edit("<encodingLimits>", limits),
    }
    for name, variant in variants.items():
        assert np.array_equal(recon(variant, "--method", "direct")[1], expected), name


def test_repeated_lines_are_averaged(recon):
    scan = mri_scan(1, noise=0)
    twice = np.concatenate([scan.map_samples(lambda samples, gain=gain: samples * gain).rows for gain in (0.5, 1.5)])
    assert np.abs(recon(Raw(scan.xml, twice))[1] - mri_truth()).max() < 1e-4
