"""Runs every conrecon command, and the Python, that the manual and --help show."""

import re
import shlex
import shutil
import subprocess

import numpy as np
import pytest
import SimpleITK
from PIL import Image

from conrecon.binding import BUILD
from tests.exports import write_series
from tests.networks import export_narrow_vgg
from tests.pacs import Orthanc
from tests.scans import ROOT, ct_truth, mri_scan, mri_truth, run
from tests.sites import succeed

pytestmark = pytest.mark.release_only
PAGES = "\n".join(path.read_text() for path in (ROOT / "README.md", *ROOT.glob("docs/*.md")))
HELP = succeed("--help")
HELP += "".join(succeed(name, "--help") for name in re.findall(r"^  conrecon ([a-z]+) ", HELP, re.M))
LINES = re.findall(r"^ *(?:build/)?conrecon (\w.*?)(?: +#.*)?$", PAGES + HELP, re.M)
EXAMPLES = sorted({line for line in LINES if not re.search(r"\[|^COMMAND|^reconstructs", line)})
SMALLER = {"calibrate": "--schedule 3 --steps 1", "assess": "--size 32 --schedule 3", "restore": "--steps 1"}


@pytest.fixture(scope="module")
def desk(tmp_path_factory, sites):
    """The files that the examples name."""
    desk = tmp_path_factory.mktemp("desk")
    for folder in ("scans", "full-scans", "calibrations", "out/models"):
        (desk / folder).mkdir(parents=True)
    for scan in sites["mri"].scans[:2]:
        for folder in ("scans", "full-scans"):
            shutil.copy(scan, desk / folder)
    for name in ("scan.h5", "sparse.h5"):
        mri_scan().write(desk / name)
    sites["mri"].patient.write(desk / "full.h5")
    shutil.copy(sites["ct"].scans[0], desk / "ct.h5")
    for name in ("brain.json", "calibrations/brain.json"):
        shutil.copy(sites["mri"].path, desk / name)
    shutil.copy(ROOT / "models/mri-cosign.onnx", desk / "site.onnx")
    export_narrow_vgg("lpips", "lpips", desk / "lpips.onnx")
    for folder in ("series", "chest-ct", "export"):
        write_series(desk / folder, 2, [0], ct_truth(), SeriesDescription="chest")
    for name in ("head.nii.gz", "brain.nii.gz"):
        SimpleITK.WriteImage(SimpleITK.GetImageFromArray(np.float32([mri_truth()])), desk / name)
    Image.fromarray(np.uint8(100 * mri_truth((16, 16), (8, 8)))).save(desk / "small.png")
    quick = ("--schedule", 3, "--steps", 1, "--samples", 2)
    succeed("calibrate", sites["mri"].scans[0], "-o", desk / "chest.json", "--task", "below:-950", *quick)
    succeed("recon", desk / "scan.h5", "-o", desk / "images", "--method", "direct")
    return desk


@pytest.fixture(scope="module")
def pacs(tmp_path_factory):
    yield (orthanc := Orthanc(tmp_path_factory.mktemp("pacs") / "store").start())
    orthanc.stop()


@pytest.mark.parametrize("example", EXAMPLES)
def test_a_command(desk, pacs, serve, tmp_path, example):
    """Addresses become those of the test's own servers."""
    shutil.copytree(desk, here := tmp_path / "desk")
    line, name = re.sub(r"\w+@127.0.0.1:4242", pacs.destination, example), example.split()[0]
    if name == "serve":
        assert run("health", serve(*shlex.split(line)[1:], cwd=here).address).returncode == 0
        return
    if name == "health" or "--connect" in line:
        address = serve("--calibrations", here / "calibrations").address
        line = f"health {address}" if name == "health" else line.replace("127.0.0.1:9002", address)
    line += f" {SMALLER.get(name, '')}" + " --overwrite" * (" -o " in line)
    process = subprocess.run(f"{BUILD}/conrecon {line}", shell=True, cwd=here, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr


def test_the_python(desk, monkeypatch):
    monkeypatch.chdir(desk)
    exec(re.search("```python\n(.*?)```", PAGES, re.S)[1], found := {})
    assert found["learned"].shape == found["spread"].shape == (1, 64, 64)


def test_every_link_leads_somewhere():
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "models/README.md"):
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page, file)
            titles = re.findall("^#+ (.*)", target.read_text(), re.M) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles], (page, file)
