"""Situations that users of other reconstruction programs have reported. `pytest -m reported` runs them all."""

import struct
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import onnx
import pytest
from ismrmrd import ImageHeader

from tests.dicom_checks import assert_valid, read_in_itk
from tests.kspaces import Subject, error, gridded, spokes
from tests.scans import ROOT, Raw, ct_scan, ct_truth, mri_scan, rms, run
from tests.sites import subject
from tests.wire import CLOSE, config_name, opening, readouts, stream
from training import model_files
from training.recipes import RECIPES


@pytest.mark.reported("gadgetron/gadgetron#560")
def test_a_connection_with_only_a_config_is_closed(serve):
    assert serve().exchange(config_name("default.xml") + CLOSE).ids == [4]


@pytest.mark.reported("SyneRBI/SIRF#1128")
def test_an_image_with_broken_attributes_harms_no_scan(serve):
    head = ImageHeader(data_type=5, channels=1, matrix_size=(2, 2, 1), attribute_string_len=7)
    image = struct.pack("<H", 1022) + bytes(head) + struct.pack("<Q", 7) + b"<meta><" + bytes(16)
    server, scan = serve(), mri_scan(1)
    assert "only images came" in server.exchange(opening(scan) + image + CLOSE).error
    mixed = server.exchange(opening(scan) + image + readouts(scan.rows) + CLOSE)
    assert np.array_equal(mixed[1], server.exchange(stream(scan))[1])


@pytest.mark.reported("kspaceKelvin/python-ismrmrd-server#17", "ismrmrd/ismrmrd#132")
def test_interleaved_slices_make_one_even_series(recon):
    scan = mri_scan(1, slices=4)
    scan.head["position"][:, 2] = 6 * np.array([0, 2, 1, 3])[scan.head["idx"]["slice"]]
    out = recon(scan)
    assert [file.ImagePositionPatient[2] for file in out.files[1]] == [0, 6, 12, 18]
    assert read_in_itk(out, 1).GetSpacing() == (2, 2, 6)
    assert_valid(out)


@pytest.mark.reported("SyneRBI/SIRF#290")
def test_runs_at_once_share_a_read_only_input(recon, tmp_path):
    path = mri_scan().write(tmp_path / "scan.h5")
    before = path.read_bytes()
    path.chmod(0o444)
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(lambda _: recon(path, "--method", "tv", "--threads", 1)[2], range(3))
    assert all(np.array_equal(first, other) for other in others)
    assert path.read_bytes() == before


def test_a_large_file_and_a_link_to_it_read_as_a_small_one(recon, tmp_path):
    path = mri_scan(1).write(tmp_path / "scan.h5")
    expected = recon(path)[1]
    with path.open("ab") as file:
        file.truncate(100 << 20)
    with h5py.File(tmp_path / "link.h5", "w") as file:
        file["dataset"] = h5py.ExternalLink("scan.h5", "dataset")
    assert np.array_equal(recon(path)[1], expected)
    assert np.array_equal(recon(tmp_path / "link.h5")[1], expected)


@pytest.mark.reported("MagneticResonanceImaging/MRIReco.jl#138")
def test_frames_with_different_numbers_of_spokes(recon):
    scan = gridded(spokes(42, golden=True))
    scan.head["idx"]["repetition"] = np.repeat([0, 1, 2], [8, 13, 21])
    errors = [error(frame[None], Subject().image()) for frame in recon(scan)[2]]
    assert 0.06 > errors[0] > errors[2]


@pytest.mark.reported("mrirecon/bart#334")
@pytest.mark.parametrize("value", [0, np.nan])
def test_a_broken_prior_never_stops_a_scan_or_passes_unseen(sites, attempt, tmp_path, value):
    network, path = onnx.load(ROOT / "models/ct-cosign.onnx"), tmp_path / "broken.onnx"
    for tensor in network.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT16:
            weights = np.full_like(onnx.numpy_helper.to_array(tensor), value)
            tensor.CopyFrom(onnx.numpy_helper.from_array(weights, tensor.name))
    del network.metadata_props[:]
    model_files.write(network, model_files.describe("ct", "cosign", RECIPES["ct"]["cosign"]), path)
    process = attempt(ct_scan(), "--model", path)[0]
    assert process.returncode == 1
    assert "model" in process.stderr
    site = sites["ct"]
    options = ("--calibration", site.path, "--target", "psnr:1", "--model", path, "-o", tmp_path / "played")
    assert " stop\n" not in run("acquire", site.scans[0], *options).stdout


@pytest.mark.reported("mrirecon/bart#251")
def test_a_header_that_asks_for_too_much_memory_is_refused_at_once(refusal):
    scan = mri_scan().edit("<x>64</x><y>64</y><z>1</z>", "<x>4096</x><y>4096</y><z>4096</z>")
    assert "need more memory" in refusal(Raw(scan.xml, scan.rows[:1]))


@pytest.mark.reported("hyungjin-chung/DiffusionMBIR#1")
def test_each_round_says_how_long_its_decision_took(site):
    report = site.acquire(subject(site.modality, 100), "--target", "psnr:90").report
    assert 0 < sum(entry["seconds"] for entry in report["rounds"]) < report["seconds"]


@pytest.mark.reported("wustl-cig/DOLCE#9")
def test_identical_slices_flicker_less_than_their_noise(recon):
    out, body = recon(ct_scan(slices=8, photons=1e5), "--samples", 0), ct_truth() > -500
    direct, learned = (rms(out[series].std(0)[body]) for series in (1, 2))
    assert learned < 0.7 * direct
    same = recon(ct_scan(slices=2))[2]
    assert np.array_equal(same[0], same[1])
