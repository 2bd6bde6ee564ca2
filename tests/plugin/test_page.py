"""report.html in a browser, and the other image formats."""

import html
import json
import re
import subprocess

import ismrmrd
import numpy as np
import pytest
import SimpleITK

from tests.dicom_checks import read_in_itk
from tests.scans import ct_scan, mri_scan

MARKUP = "</script><img src=x onerror=\"document.title='run'\"><!--<script>"
PROBE = """<script>
const canvases = document.querySelectorAll("canvas"), picture = i => canvases[i].toDataURL();
const move = (id, values) => Object.assign(byId(id), values).dispatchEvent(new Event("input", {bubbles: true}));
const found = {text: document.body.innerText, title: document.title, images: document.images.length,
               plot: !byId("plot").hidden, grey: [...canvases[0].getContext("2d").getImageData(32, 32, 1, 1).data]};
const moves = {slice: {value: 0}, level: {value: 0.2}, width: {value: 1}, overlay: {checked: true}};
for (const [id, values] of Object.entries(moves)) {
    const before = picture(1);
  move(id, values);
  found[id] = picture(1) != before;
}
document.body.textContent = JSON.stringify(found);
</script>"""


def browse(out):
    (page := out.folder / "probe.html").write_text((out.folder / "report.html").read_text() + PROBE)
    command = [
        "chromium",
        "--headless",
        "--no-sandbox",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        f"--user-data-dir={out.folder}/profile",
    ]
    dom = subprocess.run([*command, "--dump-dom", page.as_uri()], capture_output=True, text=True, check=True).stdout
    return json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.S)[1]))


def test_the_controls_work_and_the_headers_text_stays_text(recon):
    scan = mri_scan(slices=2).with_header(
        "<subjectInformation><patientName>Doe^Jane</patientName></subjectInformation>"
        f"<measurementInformation><protocolName>{html.escape(MARKUP)}</protocolName></measurementInformation>"
    )
    found = browse(out := recon(scan))
    assert (found["title"], found["images"], found["plot"]) == ("conrecon report", 1, False)
    assert MARKUP in found["text"]
    assert "No certificate: no calibration was given" in found["text"]
    assert all(found[control] for control in ("slice", "level", "width", "overlay"))
    assert found["grey"][:3] == pytest.approx([255 * out[1][1, 32, 32] / float(out.files[1][0].WindowWidth)] * 3, abs=2)
    text = (out.folder / "report.html").read_text()
    assert ("Doe" in text, "http://" in text, "https://" in text) == (False, False, False)
    assert "Doe^Jane" in (recon(scan, "--identify", "--method", "direct").folder / "report.html").read_text()


def test_it_shows_the_rounds_and_the_certificate(sites):
    found = browse(sites["mri"].acquire(sites["mri"].patient))
    assert found["plot"]
    assert re.search("PSNR >= .*at most 5 get", found["text"], re.S)


def test_nifti_and_ismrmrd_hold_the_dicom_images(recon):
    scan = ct_scan(slices=3, matrix=(64, 48), pixel=(2, 2.5))
    scan.head["read_dir"], scan.head["phase_dir"] = (0.6, 0.8, 0), (-0.8, 0.6, 0)
    out = recon(scan, "--nifti", "--mrd", "--method", "tv")
    with ismrmrd.Dataset(out.folder / "images.h5", create_if_needed=False) as file:
        for series in (1, 2):
            nifti, dicom = SimpleITK.ReadImage(out.folder / f"series-{series}.nii"), read_in_itk(out, series)
            assert SimpleITK.GetArrayFromImage(nifti) == pytest.approx(out[series], abs=0.51)
            for get in ("GetOrigin", "GetSpacing", "GetDirection"):
                assert getattr(nifti, get)() == pytest.approx(getattr(dicom, get)(), abs=1e-4)
            images = [file.read_image(f"image_{series}", index) for index in range(3)]
            assert np.array([image.data[0, 0] for image in images]) == pytest.approx(out[series], abs=0.51)
            assert images[2].position[2] == 10


def test_uneven_slices_get_no_nifti(recon):
    scan = ct_scan(slices=3)
    scan.head["position"][scan.head["idx"]["slice"] == 2, 2] = 17
    out = recon(scan, "--nifti", "--method", "direct")
    assert "no NIfTI" in out.report["warnings"][0]
    assert not list(out.folder.glob("*.nii"))
