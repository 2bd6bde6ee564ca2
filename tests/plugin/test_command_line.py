import os
import pty
import signal
import subprocess
import time

import numpy as np
import pytest
from PIL import Image

from conrecon.binding import BUILD
from tests.kinds import KINDS
from tests.scans import ROOT, Output, ct_scan, mri_scan, rms, run


@pytest.mark.parametrize("make", [ct_scan, mri_scan])
@pytest.mark.reported("mikgroup/sigpy#73")
def test_a_seed_repeats_exactly_at_any_thread_count(recon, make):
    scan = make(slices=3)
    first = recon(scan, "--threads", 1)
    for threads in (2, 7):
        again = recon(scan, "--threads", threads)
        assert all(np.array_equal(first[series], again[series]) for series in (1, 2, 3))
    reseeded = recon(scan, "--seed", 1)
    assert np.array_equal(first[2], reseeded[2])
    assert not np.array_equal(first[3], reseeded[3])


@pytest.mark.parametrize("make", KINDS)
@pytest.mark.parametrize("path", ["avx2", "avx512"])
@pytest.mark.reported("mikgroup/sigpy#73")
def test_each_vector_path_matches_the_plain_one(recon, make, path):
    if recon(mri_scan(1), env=os.environ | {"CONRECON_CPU": path}).report["cpu_path"] != path:
        pytest.skip(f"this processor lacks {path}")
    plain, fast = (
        recon(KINDS[make](), "--method", "cosign", "--samples", 0, env=os.environ | {"CONRECON_CPU": name})
        for name in ("plain", path)
    )
    assert rms(fast[1] - plain[1]) < 5e-4 * rms(plain[1])
    assert rms(fast[2] - plain[2]) < 5e-3 * rms(plain[2])


def test_steps_guidance_and_samples_are_options(recon, refusal):
    scan = ct_scan()
    default, short = recon(scan), recon(scan, "--steps", 2, "--samples", 0)
    unguided = recon(scan, "--guidance", 0.5)
    assert list(short.files) == [1, 2]
    assert short.report["sampler"]["steps"] == 2
    assert not np.array_equal(default[2], short[2])
    assert not np.array_equal(default[2], unguided[2])
    assert max(out.report["residual_over_noise"] for out in (default, short, unguided)) < 1.5
    assert "only" in refusal(scan, "--steps", 30)


def test_the_papers_recipe_runs(recon):
    out = recon(ct_scan(), "--model", ROOT / "models/ct-paper.onnx", "--samples", 2)
    assert out.report["residual_over_noise"] < 1.5
    assert out[3].max() > 0


def test_the_report_and_the_preview(recon):
    out = recon(mri_scan())
    assert out.report["certificate"] is None
    assert out.report["reason"]
    assert out.report["seconds"] > 0
    assert out.report["warnings"] == []
    preview = np.array(Image.open(out.folder / "preview.png"))
    assert preview.shape == (256, 3 * 256 + 8)
    assert np.corrcoef(preview[::4, 260:516:4].ravel(), out[2].ravel())[0, 1] > 0.99


def test_output_is_replaced_only_on_request_and_the_input_is_untouched(tmp_path):
    scan, out = ct_scan(slices=2).write(tmp_path / "scan.h5"), tmp_path / "a b" / "é"
    before = scan.read_bytes()
    assert run("recon", scan, "-o", out, "--method", "tv").returncode == 0
    (out / "notes.txt").write_text("mine")
    second = run("recon", scan, "-o", out, "--method", "direct")
    assert second.returncode == 1
    assert "--overwrite" in second.stderr
    assert list(Output(out).files) == [1, 2]
    assert run("recon", scan, "-o", out, "--method", "direct", "--overwrite").returncode == 0
    assert sorted(path.name for path in out.iterdir()) == [
        "notes.txt",
        "preview.png",
        "report.html",
        "report.json",
        "series-1",
    ]
    assert scan.read_bytes() == before


def test_an_interrupt_exits_with_1_and_leaves_nothing(tmp_path):
    scan, out = ct_scan(slices=300).write(tmp_path / "scan.h5"), tmp_path / "out"
    process = subprocess.Popen([BUILD / "conrecon", "recon", scan, "-o", out])
    while not out.exists() and process.poll() is None:
        time.sleep(0.01)
    time.sleep(0.5)  # past its trial of the folder
    process.send_signal(signal.SIGTERM)
    assert process.wait() == 1
    assert not list(out.iterdir())


def test_progress_shows_only_on_a_terminal(tmp_path):
    scan = ct_scan(96, slices=3).write(tmp_path / "scan.h5")
    assert run("recon", scan, "-o", tmp_path / "piped").stderr == ""
    reader, terminal = pty.openpty()
    subprocess.run([BUILD / "conrecon", "recon", scan, "-o", tmp_path / "shown"], stderr=terminal, check=True)
    assert b"of 3 slices" in os.read(reader, 1000)


@pytest.mark.parametrize(
    "arguments",
    [
        "",
        "frobnicate",
        "recon",
        "recon a",
        "recon a b -o c",
        "recon a -o",
        "recon a -o b --method x",
        "recon a -o b --x",
        "recon a -o b --threads 0",
        "recon a -o b --seed 1.5",
        "recon a -o b --task below:0",
        "calibrate a -o b --schedule 2,4",
        "acquire a -o b --target psnr:33",
        "acquire a -o b --calibration c --target psnr",
        "acquire a -o b --calibration c --target ssim:95",
        "acquire a -o b --calibration c --target width:1",
        "acquire a -o b --calibration c --target psnr:33 --alpha 5",
        "acquire a -o b --calibration c --target psnr:33 --shift 0.05",
        "simulate phantom:water -o b",
        "simulate phantom:x --modality ct -o b",
    ],
)
def test_wrong_usage_exits_with_2(arguments):
    process = run(*arguments.split())
    assert process.returncode == 2
    assert "usage:" in process.stderr


@pytest.mark.parametrize(
    "command", ["", "recon", "info", "simulate", "calibrate", "acquire", "serve", "health", "send"]
)
def test_help_has_examples(command):
    process = run(*command.split(), "--help")
    assert process.returncode == 0
    assert "example" in process.stdout


def test_info_describes_without_naming_the_patient(tmp_path):
    scan = mri_scan().with_header("<subjectInformation><patientName>Doe^J</patientName></subjectInformation>")
    text = run("info", scan.write(tmp_path / "scan.h5", group="other name")).stdout
    assert all(part in text for part in ("64 x 64, 6 coils", "undersampled", "2 (cosign)"))
    assert "Doe" not in text
    assert "controlnet" in run("info", ROOT / "models/mri-cosign.onnx").stdout


def test_headers_as_other_writers_spell_them(recon):
    scan = ct_scan(96)
    expected = recon(scan)[1]
    prefixed = scan.edit("<ismrmrdHeader xmlns=", "<m:ismrmrdHeader xmlns:m=").edit(
        "</ismrmrdHeader", "</m:ismrmrdHeader"
    )
    for variant in (
        prefixed,
        scan.edit("<?xml", "\ufeff<?xml"),
        scan.edit("<?xml", "\n  <?xml").edit("\n", "\r\n"),
        scan.edit("<x>64</x>", "<x>\n 64.0 <!-- pixels --></x>").edit("<value>0.02<", "<value><![CDATA[2E-2]]><"),
    ):
        assert np.array_equal(recon(variant)[1], expected)
