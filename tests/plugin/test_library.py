"""libconrecon as it is installed: its files, its examples, and its calls through ctypes."""

import ctypes
import json
import os
import re
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from conrecon.binding import BUILD
from tests.scans import ROOT, Output, ct_scan, mri_scan
from tests.sites import acquired_part
from tests.wire import stream, with_slice_flags

pytestmark = pytest.mark.release_only
OK, USAGE, FILE, SCAN, MEMORY, CANCELLED = range(6)


def shell(command, **options):
    process = subprocess.run(command, shell=True, capture_output=True, **options)
    assert process.returncode == 0, process.stderr
    return process.stdout.decode()


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("prefix")
    shell(
        f"cmake --install '{BUILD}' --prefix . && cmake -S '{ROOT}/examples' -B host -DCMAKE_PREFIX_PATH=$PWD"
        " && cmake --build host",
        cwd=prefix,
    )
    return prefix


def test_only_conrecon_symbols_are_exported(prefix):
    declared = set(re.findall(r"CONRECON_API [^(;]*?(conrecon_\w+)\(", (prefix / "include/conrecon.h").read_text()))
    for options in ("-D lib*/libconrecon.so", "-g lib*/libconrecon.a"):
        assert set(shell(f"nm -j --defined-only {options}", cwd=prefix).split()) == declared


def test_the_example_in_the_header_builds_with_pkg_config_and_runs(prefix):
    lines = (prefix / "include/conrecon.h").read_text().splitlines()
    (prefix / "disc.c").write_text("\n".join(line[7:] for line in lines if line.startswith(" *     ")))
    environment = os.environ | {"PKG_CONFIG_PATH": "lib/pkgconfig", "LD_LIBRARY_PATH": "lib"}
    text = shell(
        "cc -Wall -Werror disc.c $(pkg-config --cflags --libs conrecon) -lm && ./a.out", cwd=prefix, env=environment
    )
    assert [abs(float(line.split()[2])) < 30 for line in text.splitlines()] == [True] * 3
    shell("c++ -fsyntax-only -Wall -Wextra -pedantic -Werror -x c++ include/conrecon.h", cwd=prefix)
    shell("cc disc.c -Iinclude lib/libconrecon.a $(pkg-config --static --libs conrecon)", cwd=prefix, env=environment)


@pytest.mark.parametrize("host", ["host", "host-static"])
def test_the_example_host_gives_recons_pixels(prefix, recon, tmp_path, host):
    scan = mri_scan(slices=2)
    shell(f"cp host/{host} bin/ && bin/{host} '{tmp_path}/host'", cwd=prefix, input=stream(scan, b""))
    expected, found = recon(scan), Output(tmp_path / "host")
    assert all((found[number] == expected[number]).all() for number in (1, 2, 3))
    assert len((ROOT / "examples/host.c").read_text().splitlines()) < 100


def test_the_example_host_gets_decisions(prefix, site, tmp_path):
    local = site.acquire(site.patient)
    content = stream(acquired_part(site.patient, local.report["rounds"]), b"")
    text = shell(f"host/host '{tmp_path}/host' '{site.path}' {site.target}", cwd=prefix, input=content)
    assert re.findall(r"round \d+: (\w+)", text) == ["continue"] + [
        entry["decision"] for entry in local.report["rounds"]
    ]
    assert Output(tmp_path / "host").report["certificate"] == local.report["certificate"]


class Image(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_int) for name in ("series", "slice", "columns", "rows")),
        ("pixels", ctypes.POINTER(ctypes.c_float)),
    )


class Session:
    def __init__(self, library, model, on_image=None):
        self.library, self.handle, self.images = library, ctypes.c_void_p(), {}
        assert library.conrecon_session_create(model, None, ctypes.byref(self.handle)) == OK

        def keep(_, pointer):
            image = pointer.contents
            self.images[image.series, image.slice] = np.ctypeslib.as_array(
                image.pixels, (image.rows, image.columns)
            ).copy()
            if on_image:
                on_image(self)

        self.callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.POINTER(Image))(keep)
        self.call("on_image", self.callback, None)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.call("free")

    def call(self, name, *arguments):
        return getattr(self.library, f"conrecon_session_{name}")(self.handle, *arguments)

    def push(self, row):
        return self.call(
            "push",
            row["head"].tobytes(),
            None,
            ctypes.c_size_t(0),
            row["data"].tobytes(),
            ctypes.c_size_t(row["data"].size),
        )

    def play(self, scan):
        status = self.call("start", scan.xml.encode(), ctypes.c_size_t(len(scan.xml)))
        for row in scan.rows:
            status = status or self.push(row)
        return status


@pytest.fixture(scope="module")
def library():
    library = ctypes.CDLL(str(BUILD / "libconrecon.so"))
    library.conrecon_message.restype = ctypes.c_char_p
    return library


@pytest.fixture(scope="module")
def model(library):
    model = ctypes.c_void_p()
    assert library.conrecon_model_load(None, ctypes.byref(model)) == OK
    yield model
    library.conrecon_model_free(model)


def test_threads_share_a_model_and_get_the_servers_floats(library, model, serve):
    scans, server = [with_slice_flags(make(slices=3)) for make in (ct_scan, mri_scan)] * 2, serve()

    def reconstruct(scan):
        with Session(library, model) as session:
            report = ctypes.c_char_p()
            assert (session.play(scan), session.call("finish"), session.call("report", ctypes.byref(report))) == (
                OK,
            ) * 3
            assert json.loads(report.value)["slices"] == 3
            return session.images

    with ThreadPoolExecutor(4) as pool:
        for scan, images in zip(scans, pool.map(reconstruct, scans), strict=True):
            replies = server.exchange(stream(scan))
            assert len(images) == 9
            assert all((pixels == replies[series][number]).all() for (series, number), pixels in images.items())


def test_cancel_from_a_callback_and_from_another_thread(library, model):
    scan, began = mri_scan(slices=30), threading.Event()
    with Session(library, model, lambda session: session.call("cancel")) as session:
        assert (session.play(scan) or session.call("finish")) == CANCELLED
        assert {series for series, _ in session.images} == {1}
    with Session(library, model, lambda _: began.set()) as session, ThreadPoolExecutor(1) as pool:
        assert (session.call("set", b"samples", b"256"), session.play(scan)) == (OK, OK)
        finishing = pool.submit(session.call, "finish")
        assert began.wait(60)
        session.call("cancel")
        assert finishing.result() == CANCELLED
        assert session.push(scan.rows[0]) == CANCELLED


def test_failures_have_a_status_and_a_message_and_print_nothing(library, model, capfd):
    def failure(status):
        return status, library.conrecon_message().decode()

    scan = mri_scan()
    assert failure(library.conrecon_model_load(b"absent.onnx", ctypes.byref(ctypes.c_void_p())))[0] == FILE
    assert library.conrecon_session_finish(None) == USAGE
    with Session(library, model) as session:
        assert failure(session.call("set", b"method", b"magic")) == (
            USAGE,
            "method must be one of direct, tv, cosign, cm, ddfire, gan, not 'magic'",
        )
        assert session.call("set", b"colour", b"red") == session.push(scan.rows[0]) == USAGE
        header = b'<?xml version="1.0" encoding="Shift_JIS"?><a>\xff\xff</a>'
        assert session.call("start", header, ctypes.c_size_t(len(header))) == SCAN
        scan.rows["data"][2] = scan.rows["data"][2][:-2]
        status, message = failure(session.play(scan))
        assert (status, message[:6]) == (SCAN, "row 2:")
        assert failure(session.call("finish")) == (status, message)
    with Session(library, model) as session:
        assert (session.call("set", b"memory", b"1"), session.play(mri_scan(1, slices=9))) == (OK, MEMORY)
    with Session(library, None) as session:
        assert (session.play(mri_scan(1)), session.call("finish")) == (OK, OK)
    assert capfd.readouterr() == ("", "")
