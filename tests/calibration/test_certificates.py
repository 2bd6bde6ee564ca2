"""calibrate, acquire and recon --calibration, on small scans of random discs."""

import json
import os
import signal
import subprocess
import time
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy import ndimage
from skimage.metrics import structural_similarity

from conrecon.binding import BUILD
from tests.networks import save_network
from tests.scans import ct_scan, mri_scan, rms, run
from tests.sites import SCHEDULE, SUBJECTS, acquired_part, subject, succeed

CALLBACK = """double conrecon_task(void *context, const float *pixels, int columns, int rows, const double *voxel_mm) {
    return pixels[rows / 2 * columns + columns / 2] * voxel_mm[2]; }"""


def assert_uncertified(out, cause):
    assert out.report["certificate"] is None
    assert cause in out.report["reason"]
    assert cause in out.text
    assert all(entry["bound"] is None and entry["decision"] != "stop" for entry in out.report.get("rounds", []))
    assert all("Certified" not in files[0].ImageComments for files in out.files.values())


def test_a_scan_stops_with_its_certificate_everywhere(site):
    out = site.acquire(site.patient)
    *earlier, last = rounds = out.report["rounds"]
    certificate = out.report["certificate"]
    assert [(entry["decision"], entry["bound"]) for entry in earlier] == [("continue", None)] * len(earlier)
    assert [entry["next_steps"] for entry in earlier] == [entry["steps"] for entry in rounds[1:]]
    assert last["decision"] == "stop"
    assert float(site.target[5:]) < last["bound"] == certificate["bound"]
    assert (certificate["metric"], certificate["alpha"], certificate["subjects"]) == ("psnr", 0.05, SUBJECTS)
    assert last["fraction"] == pytest.approx(len(acquired_part(site.patient, rounds).rows) / len(site.patient.rows))
    assert f"PSNR >= {np.floor(100 * last['bound']) / 100:g} dB" in out.files[2][0].ImageComments
    assert out.text.count("estimate") == len(rounds)
    assert out.text.count("bound") == 1
    assert len(ElementTree.parse(out.folder / "rounds.svg").findall("{*}circle")) == len(rounds) + 1


def test_what_was_not_acquired_has_no_effect_and_recon_agrees(site):
    out = site.acquire(site.patient)
    single = site.call("recon", acquired_part(site.patient, out.report["rounds"]))
    assert all(np.array_equal(single[series], out[series]) for series in (1, 2, 3))
    assert single.report["certificate"]["rule"] == "one-round"
    assert single.report["certificate"]["bound"] >= out.report["certificate"]["bound"]


def test_the_recorded_quality_is_that_of_the_written_series(site, recon, tmp_path):
    scan = subject(site.modality, 200, slices=2)
    for row in scan.rows[len(scan.rows) // 2 :]:
        row["data"] = row["data"] * 0.8
    succeed(
        "calibrate",
        scan.write(tmp_path / "one.h5"),
        "-o",
        tmp_path / "one.json",
        "--schedule",
        4,
        "--task",
        "below:-800",
        "--task",
        "mean:40,38,5",
    )
    stored = json.loads((tmp_path / "one.json").read_text())
    reference, image = (
        recon(scan)[1],
        recon(acquired_part(scan, [{"steps": stored["steps"][: stored["round_ends"][0]]}]))[2],
    )
    y, x = np.mgrid[:64, :64]
    dark = [ndimage.binary_fill_holes(plane >= -500) & (plane < -800) for plane in reference]
    truths = [np.sum(dark) * 2 * 2 * 5 / 1000, reference[:, np.hypot(x - 40, y - 38) <= 5].mean()]
    assert stored["records"][0]["task_truths"] == pytest.approx(truths, rel=5e-3, abs=0.05)

    region, peak = np.ones((64, 64), bool), reference.max()
    if site.modality == "ct":
        region, peak = np.hypot(x - 31.5, y - 31.5) <= 30, 2000
        reference, image = (np.maximum(volume + 1000, 0) * region for volume in (reference, image))
    for true, ours, record in zip(reference, image, stored["records"][0]["slices"][0], strict=True):
        error, ssim = (
            rms((true - ours)[region]),
            structural_similarity(true, ours, data_range=peak, full=True)[1][region].mean(),
        )
        assert record[:3] == pytest.approx(
            [20 * np.log10(peak / error), -10 * np.log10(1 - ssim), -20 * np.log10(error)], abs=0.02
        )


def test_target_rule_and_alpha_are_chosen_at_scan_time(site):
    default, shown = site.acquire(site.patient), site.acquire(site.patient, "--rule", "max")
    assert all(entry["bound"] for entry in shown.report["rounds"] if entry["decision"] != "complete")
    assert (
        len(shown.report["rounds"])
        >= len(default.report["rounds"])
        >= len(site.acquire(site.patient, "--alpha", 0.3).report["rounds"])
    )
    assert site.acquire(site.patient, "--target", "ssim:0.3").report["certificate"]["bound"] > 0.3
    assert site.acquire(site.patient, "--target", "rmse:500").report["certificate"]["bound"] < 500
    out = site.acquire(site.patient, "--target", "psnr:90")
    assert_uncertified(out, "no round met the target")
    assert (out.report["rounds"][-1]["decision"], out.report["rounds"][-1]["fraction"], list(out.files)) == (
        "complete",
        1,
        [1],
    )
    assert len(acquired_part(site.patient, out.report["rounds"]).rows) == len(site.patient.rows)


@pytest.mark.parametrize("method", ["ar", "lwr", "cqr"])
def test_a_scan_stops_on_the_width_of_an_interval(sites, method):
    site = sites["ct"]
    tasks = ("--task", "below:-800.0", "--task", "mean:40,38,5")
    certificate = site.acquire(site.patient, "--target", "width:4", *tasks, "--interval", method).report["certificate"]
    volume, mean = certificate["intervals"]
    assert volume["high"] - volume["low"] == pytest.approx(certificate["bound"])
    assert certificate["bound"] < 4
    assert volume["estimate"] == pytest.approx(5 * np.pi * 9**2 / 1000, rel=0.3)
    assert mean["low"] < mean["high"] < mean["low"] + 100


def test_a_classifier_and_a_callback_are_tasks(sites, recon, tmp_path):
    site = sites["mri"]
    layers = [
        ("GlobalAveragePool", [0], {}),
        ("Flatten", [1], {}),
        ("Gemm", [2, np.float32([[3]])], {}),
        ("Sigmoid", [3], {}),
    ]
    save_network(tmp_path / "classifier.onnx", *layers, channels=1)
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "task.so"], input=CALLBACK, text=True, check=True
    )
    tasks = ("--task", "classifier:classifier.onnx", "--task", "callback:task.so")
    succeed("calibrate", site.scans[0], "-o", tmp_path / "one.json", "--schedule", 2, *tasks, cwd=tmp_path)
    stored, reference = json.loads((tmp_path / "one.json").read_text()), recon(site.scans[0])[1]
    truths = [1 / (1 + np.exp(-3 * reference.mean())), 5 * reference[0, 32, 32]]
    assert stored["records"][0]["task_truths"] == pytest.approx(truths, rel=1e-2)
    assert np.mean(stored["records"][0]["task_samples"][0], 1) == pytest.approx(truths, rel=0.05)
    assert_uncertified(site.acquire(site.patient, *tasks[2:], cwd=tmp_path), "was not calibrated")


def test_no_certificate_for_another_scanner_protocol_or_sampler(sites):
    site = sites["mri"]
    system = "<acquisitionSystemInformation><{0}>{1}</{0}></acquisitionSystemInformation>".format
    for cause, header in {
        "vendor": system("systemVendor", "simulated"),
        "scanner_model": system("systemModel", "é\n"),
        "field_strength": system("systemFieldStrength_T", 3),
        "protocol": "<measurementInformation><protocolName>knee</protocolName></measurementInformation>",
    }.items():
        assert_uncertified(site.acquire(site.patient.with_header(header)), cause)
    assert_uncertified(site.acquire(subject("mri", 100, coils=4)), "channels")
    assert_uncertified(site.acquire(subject("mri", 100, matrix=(64, 72))), "matrix")
    assert_uncertified(site.acquire(subject("ct", 100)), "modality")
    for option, value in {"steps": 3, "guidance": 0.9, "samples": 3, "seed": 1}.items():
        assert_uncertified(site.acquire(site.patient, f"--{option}", value), option)
    assert_uncertified(site.acquire(site.patient, "--alpha", 0.01), "too few subjects")
    assert_uncertified(site.acquire(site.patient, "--shift", 0.02), "needs 33")
    assert site.acquire(site.patient.edit("<x>128</x><y>128</y>", "<x>140</x><y>140</y>")).report["certificate"]


@pytest.mark.release_only
@pytest.mark.parametrize(("columns", "pipeline"), [(256, 1), (264, 2)])
def test_only_scans_that_the_fourier_fbp_changed_have_a_new_pipeline(tmp_path, columns, pipeline):
    scan = subject("ct", 0, matrix=(columns, 256), pixel=(0.5, 0.5)).write(tmp_path / "scan.h5")
    succeed("calibrate", scan, "-o", tmp_path / "site.json", "--schedule", 3, "--samples", 2, "--steps", 1)
    assert json.loads((tmp_path / "site.json").read_text())["bound_to"]["pipeline"] == pipeline


def test_no_certificate_for_other_sampling_or_a_strange_object(site):
    make = ct_scan if site.modality == "ct" else mri_scan
    sparse = site.call("recon", make())
    assert_uncertified(sparse, "not those of a round")
    assert list(sparse.files) == [1, 2, 3]
    assert_uncertified(site.call("recon", site.patient), "fully sampled")
    assert_uncertified(site.call("recon", make(), "--method", "tv"), "not tv")
    strange = make(80 if site.modality == "ct" else 1, discs=((1, 30, 10, 15), (2, -20, -35, 6)))
    assert_uncertified(site.acquire(strange, "--target", "psnr:1"), "out of distribution")


def test_a_nan_in_the_calibration_gives_no_certificate(sites, tmp_path):
    site = sites["ct"]
    stored = json.loads(site.path.read_text())
    stored["records"][-1]["slices"][0][0][0] = None
    (tmp_path / "nan.json").write_text(json.dumps(stored))
    assert_uncertified(site.acquire(site.patient, calibration=tmp_path / "nan.json"), "NaN")


def test_threads_do_not_move_a_bound_and_vector_paths_hardly(site):
    def bounds(*options, **more):
        return [
            entry["bound"]
            for entry in site.acquire(site.patient, "--rule", "max", "--target", "psnr:90", *options, **more).report[
                "rounds"
            ][:-1]
        ]

    assert bounds("--threads", 1) == bounds("--threads", 3)
    assert bounds(env=os.environ | {"CONRECON_CPU": "plain"}) == pytest.approx(bounds(), abs=0.2)


def test_the_file_as_editors_save_it_and_damaged(sites, tmp_path):
    site, path = sites["ct"], tmp_path / "edited.json"
    path.write_text(
        "\ufeff" + json.dumps(site.stored, indent=4, sort_keys=True).replace("\n", "\r\n").replace(": 1.0,", ": 1,")
    )
    assert (
        site.acquire(site.patient, calibration=path).report["certificate"]
        == site.acquire(site.patient).report["certificate"]
    )
    assert succeed("info", path).splitlines()[-7:] == site.summary.splitlines()[-7:]
    damaged = {
        "format 3": json.dumps(site.stored | {"format": 3}),
        "not the number": json.dumps(site.stored | {"records": site.stored["records"][1:]}),
        "record 1": json.dumps(site.stored | {"tasks": []}),
        "schedule": json.dumps(site.stored | {"round_ends": [20, 10, 80]}),
        "not JSON": site.path.read_text()[:5000],
        "not a conrecon calibration": "{}",
    }
    for cause, text in damaged.items():
        path.write_text(text)
        process = run("acquire", site.scans[0], "--calibration", path, "--target", "psnr:1", "-o", tmp_path / "out")
        assert process.returncode == 1
        assert cause in process.stderr


def test_a_subject_counts_once_and_is_not_named(tmp_path):
    named = "<subjectInformation><patientName>Doe^Jane</patientName><patientID>X-{}</patientID></subjectInformation>"
    scans = [
        subject("ct", seed).with_header(named.format(seed // 2)).write(tmp_path / f"Doe{seed}.h5") for seed in range(4)
    ]
    scans += [subject("ct", seed).write(tmp_path / f"{name}.h5") for name, seed in (("a", 4), ("copy", 4), ("b", 5))]
    text = succeed("calibrate", *scans, "-o", tmp_path / "out.json", "--schedule", 4)
    assert "4, which allow alpha = 0.2 or more" in text
    assert "3 scans that repeat" in text
    assert not any(word in (tmp_path / "out.json").read_text() for word in ("Doe", "X-", str(tmp_path)))


def test_calibrate_checks_every_scan_first(tmp_path):
    first = subject("mri", 0).write(tmp_path / "first.h5")
    for cause, scan in {"not fully sampled": mri_scan(), "channels is 4": subject("mri", 1, coils=4)}.items():
        process = run("calibrate", first, scan.write(tmp_path / "odd.h5"), "-o", tmp_path / "out.json")
        assert process.returncode == 1
        assert "odd.h5" in process.stderr
        assert cause in process.stderr
    assert not list(tmp_path.glob("out*"))


@pytest.mark.release_only
def test_a_killed_calibration_resumes_to_the_same_file(sites, tmp_path):
    site, path = sites["ct"], tmp_path / "again.json"
    arguments = [
        "calibrate",
        *reversed(site.scans),
        "-o",
        path,
        *SCHEDULE,
        "--task",
        "mean:40,38,5",
        "--task",
        "below:-800",
    ]
    process = subprocess.Popen([BUILD / "conrecon", *map(str, arguments), "--threads", "1"])
    journal = tmp_path / "again.json.partial"
    while process.poll() is None and (not journal.exists() or journal.read_text().count("\n") < 4):
        time.sleep(0.005)
    process.send_signal(signal.SIGKILL)
    process.wait()
    with journal.open("a") as file:
        file.write('{"half a li')
    assert "subjects of an earlier run" in succeed(*arguments)
    assert path.read_text() == site.path.read_text()
    assert not journal.exists()
    assert "already exists" in run(*arguments).stderr
