"""batch, and work that is split into shards."""

import csv
import os
import subprocess

import pytest

from conrecon.binding import BUILD
from tests.exports import write_series
from tests.scans import Output, ct_scan, mri_scan, run
from tests.sites import succeed
from tests.wire import stream, wait_for

ODD = '=1+1 <b>"é", #?%'


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "scans"
    (folder / "sub/deep").mkdir(parents=True)
    patient = "<subjectInformation><patientID>{}</patientID></subjectInformation>"
    patient += "<studyInformation><studyID>7</studyID></studyInformation>"
    mri_scan(1).with_header(patient.format("A")).write(folder / "a.h5")
    ct_scan(70).with_header(patient.format("A")).write(folder / "sub/deep/no extension")
    mri_scan().with_header(patient.format("B")).write(folder / ODD)
    (folder / "stream.bin").write_bytes(stream(mri_scan(1)))
    (folder / "cut.h5").write_bytes((folder / "a.h5").read_bytes()[:3000])
    (folder / "notes.txt").write_text("not a scan")
    (folder / "._a.h5").write_text("a Mac's")
    (folder / "sub/loop").symlink_to(folder)
    write_series(folder / "images", 1, [0, 1])
    os.mkfifo(folder / "pipe")
    return folder


def summary(out):
    with (out / "summary.csv").open(newline="") as file:
        return {row.pop("input"): row | {"seconds": ""} for row in csv.DictReader(file)}


def written(out):
    return {path: path.stat().st_mtime_ns for path in out.rglob("report.json")}


def test_it_goes_on_past_a_bad_file_and_redoes_only_what_failed_or_changed(folder, recon):
    out = folder / "study"
    process = run("batch", f"{folder}/", "-o", out)
    assert (process.returncode, "cut.h5: the HDF5 file is truncated" in process.stderr) == (1, True)
    rows = summary(out)
    assert {name: row["status"] for name, row in rows.items()} == {
        **dict.fromkeys(["a.h5", "sub/deep/no extension", f"'{ODD}", "stream.bin"], "done"),
        "cut.h5": "failed",
        **dict.fromkeys(["notes.txt", "pipe", "images"], "skipped"),
    }
    assert rows["cut.h5"]["cause"] == "the HDF5 file is truncated or damaged"
    page = (out / "summary.html").read_text()
    assert "<b>" not in page
    assert 'href="scans/%3D1%2B1%20%3Cb%3E%22%C3%A9%22%2C%20%23%3F%25/report.html"' in page
    outputs = [Output(out / "scans" / name) for name in ("a.h5", "sub/deep/no extension", ODD)]
    assert (outputs[2][2] == recon(folder / ODD)[2]).all()
    studies = [output.files[1][0].StudyInstanceUID for output in outputs]
    assert studies[0] == studies[1] != studies[2]

    before = written(out)
    mri_scan(1).write(folder / "cut.h5")
    mri_scan(1, slices=2).write(folder / "a.h5")
    assert "2 done, 0 failed, 3 done earlier" in succeed("batch", folder, "-o", out, "--threads", 1, "--memory", 1)
    assert [path.parent.name for path in before if written(out)[path] != before[path]] == ["a.h5"]
    assert summary(out)["a.h5"]["slices"] == "2"
    assert "5 done" in succeed("batch", folder, "-o", out, "--method", "direct")


def test_shards_merge_to_the_single_run(folder, tmp_path):
    for shard in ("0/3", "2/3"):
        run("batch", folder, "-o", tmp_path / "shared", "--shard", shard, "--method", "direct")
    assert 0 < len(written(tmp_path / "shared")) < 4
    for out in ("shared", "single"):
        run("batch", folder, "-o", tmp_path / out, "--method", "direct")
    assert summary(tmp_path / "shared") == summary(tmp_path / "single")
    assert run("batch", folder, "-o", tmp_path / "x", "--shard", "3/3").returncode == 2


def test_a_missing_calibration_is_found_before_any_scan(folder, tmp_path):
    process = run("batch", folder, "-o", tmp_path / "out", "--calibration", "absent.json")
    assert (process.returncode, process.stderr.count("absent.json"), (tmp_path / "out").exists()) == (1, 1, False)


def test_output_that_no_batch_wrote_is_kept(folder, tmp_path):
    succeed("recon", folder / "a.h5", "-o", tmp_path / "out/scans/a.h5")
    before = written(tmp_path / "out")
    run("batch", folder, "-o", tmp_path / "out", "--method", "direct")
    assert "already exists" in summary(tmp_path / "out")["a.h5"]["cause"]
    assert before.items() <= written(tmp_path / "out").items()


def test_a_killed_batch_resumes(tmp_path):
    (folder := tmp_path / "scans").mkdir()
    for index in range(12):
        mri_scan(1).write(folder / f"{index}.h5")
    process = subprocess.Popen([BUILD / "conrecon", "batch", folder, "-o", out := tmp_path / "out"])
    wait_for(lambda: list(out.glob("scans/*/report.json")))
    process.kill()
    process.wait()
    before = {path: path.stat().st_mtime_ns for path in out.glob("scans/*/report.json")}
    succeed("batch", folder, "-o", out)
    assert before.items() <= written(out).items()
    assert len(written(out)) == len(list(out.rglob("*.dcm"))) == 12


def test_calibration_shards_merge_to_the_single_run(sites, tmp_path):
    command, folder = ("calibrate", *sites["mri"].scans[:5], "--schedule", 3, "--steps", 1), tmp_path / "a[1]"
    for shard in ("0/3", "1/3"):
        succeed(*command, "-o", folder / "shared.json", "--shard", shard)
    assert "4 subjects of an earlier run" in succeed(*command, "-o", folder / "shared.json")
    succeed(*command, "-o", folder / "single.json")
    assert (folder / "shared.json").read_text() == (folder / "single.json").read_text()
    assert len(list(folder.iterdir())) == 2
