"""C-STORE to Orthanc."""

import io
import json
import subprocess

import pydicom
import pytest

from tests.pacs import Orthanc
from tests.scans import Output, ct_scan, mri_scan, run
from tests.wire import stream, wait_for

MARK = "waiting-for-pacs"


@pytest.fixture
def make_pacs(tmp_path):
    made = []

    def make_pacs(**settings):
        made.append(Orthanc(tmp_path / f"pacs-{len(made)}", **settings))
        return made[-1]

    yield make_pacs
    for pacs in made:
        pacs.stop()


def assert_stored(pacs, folder):
    stored = pacs.instances()
    for files in Output(folder).files.values():
        for file in files:
            copy = pydicom.dcmread(io.BytesIO(pacs.get(f"/instances/{stored[file.SOPInstanceUID]}/file")))
            assert copy.PixelData == file.PixelData
    assert not (folder / MARK).exists()


def test_recon_sends_and_what_fails_waits_for_send(make_pacs, recon, attempt, tmp_path):
    pacs = make_pacs()
    process, waiting = attempt(ct_scan(slices=2), "--pacs", pacs.destination)
    assert process.returncode == 1
    assert "cannot reach the PACS" in process.stderr
    pacs.start()
    assert run("send", waiting, "--pacs", pacs.destination.replace("ARCHIVE", "OTHER")).returncode == 1
    assert (waiting / MARK).exists()
    assert_stored(pacs, recon(mri_scan(), "--pacs", pacs.destination).folder)
    recon(mri_scan(1))
    assert run("send", tmp_path, "--pacs", pacs.destination).stdout.count("confirmed") == 1
    assert_stored(pacs, waiting)
    assert len(pacs.instances()) == 9


def test_series_survive_an_outage_and_a_restart(make_pacs, serve, tmp_path):
    pacs, out = make_pacs(), tmp_path / "out"
    first = serve("-o", out, "--pacs", pacs.destination)
    names = [first.exchange(stream(scan)).written for scan in (ct_scan(), mri_scan(1), mri_scan(1))]
    wait_for(lambda: "pacs=waiting" in first.log())
    first.kill()
    (out / names[1] / "series-1/00001.dcm").write_text("damaged")  # must not hold up the others
    second = serve("-o", out, "--pacs", pacs.destination)
    assert json.loads(run("health", second.address).stdout)["waiting_for_pacs"] == 3
    pacs.start()
    names.append(second.exchange(stream(mri_scan())).written)
    wait_for(lambda: second.log().count("pacs=stored") == 3)
    assert (out / names.pop(1) / MARK).exists()
    for name in names:
        assert_stored(pacs, out / name)


def test_an_image_that_the_pacs_refuses_keeps_waiting(make_pacs, attempt):
    pacs = make_pacs(DicomAlwaysAllowStore=False).start()
    process, folder = attempt(mri_scan(1), "--pacs", pacs.destination)
    assert (process.returncode, (folder / MARK).exists(), pacs.instances()) == (1, True, {})


def test_tls_checks_both_ends(make_pacs, recon, tmp_path):
    def certify(name):
        key, certificate = tmp_path / f"{name}.key", tmp_path / f"{name}.crt"
        request = f"openssl req -x509 -nodes -newkey rsa:2048 -subj /CN={name} -addext subjectAltName=IP:127.0.0.1"
        subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
        return str(key), str(certificate)

    (pacs_key, pacs_certificate), (key, certificate) = certify("pacs"), certify("client")
    pacs = make_pacs(
        DicomTlsEnabled=True,
        DicomTlsCertificate=pacs_certificate,
        DicomTlsPrivateKey=pacs_key,
        DicomTlsTrustedCertificates=certificate,
    ).start()
    folder, own = recon(mri_scan(1)).folder, ("--tls-cert", certificate, "--tls-key", key)
    for destination, options in [
        (pacs.destination, ()),
        (pacs.destination, ("--tls-ca", pacs_certificate)),
        (pacs.destination, ("--tls-ca", certificate, *own)),
        (pacs.destination.replace("127.0.0.1", "localhost"), ("--tls-ca", pacs_certificate, *own)),
    ]:
        assert run("send", folder, "--pacs", destination, *options).returncode == 1
    assert not pacs.instances()
    assert run("send", folder, "--pacs", pacs.destination, "--tls-ca", pacs_certificate, *own).returncode == 0
    assert_stored(pacs, folder)
    assert "cannot read" in run("send", folder, "--pacs", pacs.destination, "--tls-ca", tmp_path / "absent").stderr
