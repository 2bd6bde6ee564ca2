"""The server under broken clients, kill -9, a full disk and a PACS that is down.

`threads` needs clang, and `disk` needs user namespaces.

python -m validation.robustness [clients] [threads] [kills] [disk]
"""

import contextlib
import json
import os
import random
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from tests import wire
from tests.pacs import Orthanc
from tests.scans import Output, ct_scan, mri_scan

from .common import build_with_clang, conrecon

SCANS = [mri_scan(slices=2), ct_scan(slices=2), mri_scan(1, slices=3), mri_scan(2, (48, 40), mixing=np.eye(6))]
STREAMS = [wire.stream(wire.with_slice_flags(scan)) for scan in SCANS]


def break_off(port: int, content: bytes, rng: random.Random) -> None:
    damaged = bytearray(content[: rng.randrange(len(content))] if rng.random() < 0.5 else content)
    for _ in range(rng.choice([1, 30, 300]) if len(damaged) == len(content) else 0):
        damaged[rng.randrange(len(damaged))] = rng.randrange(256)
    with wire.Client(port) as client, contextlib.suppress(OSError):
        client.send(damaged)
        if rng.random() < 0.5:
            client.socket.shutdown(1)
            client.file.read()


def footprint(server: wire.Server) -> str:
    wire.wait_for(lambda: json.loads(conrecon("health", server.address))["scans"] == 0)
    time.sleep(0.5)
    process = Path(f"/proc/{server.process.pid}")
    resident = int((process / "statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    return f"{resident / 1e6:.0f} MB, {len(os.listdir(process / 'fd'))} descriptors"


def clients(folder: Path) -> None:
    server = wire.Server(folder / "log", "-o", folder / "out")
    expected = [server.exchange(content) for content in STREAMS]

    def play(seed: int) -> bool | None:
        rng = random.Random(seed)
        kind = rng.randrange(len(STREAMS))
        if seed % 5 == 0:
            break_off(server.port, STREAMS[kind], rng)
            return None
        replies = server.exchange(STREAMS[kind])
        return bool(replies.written) and all(np.array_equal(replies[n], expected[kind][n]) for n in (1, 2, 3))

    results: list[bool | None] = []
    with ThreadPoolExecutor(8) as pool:
        for start in range(0, 1000, 200):
            results += pool.map(play, range(start, start + 200))
            print(f"after {len(results)} scans from 8 clients: {footprint(server)}")
    print(f"{results.count(True)} intact scans right, {results.count(False)} wrong; exit status {server.stop()}")


def threads(_: Path) -> None:
    build = build_with_clang("build-threads", "thread")
    options = "ignore_noninstrumented_modules=1 exitcode=99"
    tests = [f"tests/plugin/test_{name}.py" for name in ("server", "server_faults", "feedback")]
    command = [sys.executable, "-m", "pytest", "-q", *tests, "tests/dicom/test_store.py"]
    subprocess.run(command, env=os.environ | {"CONRECON_BUILD": str(build), "TSAN_OPTIONS": options}, check=True)


def check_folders(out: Path, reported: list[str]) -> set[str]:
    """Gives the SOPInstanceUIDs."""
    outputs = [Output(path) for path in out.glob("2*")]
    assert set(reported) <= {output.folder.name for output in outputs}
    for output in outputs:
        assert len(output.files) == (3 if output.report["method"] == "cosign" else 1)
        assert all(len(output[number]) == output.report["slices"] for number in output.files)
    uids = {file.SOPInstanceUID for output in outputs for files in output.files.values() for file in files}
    assert len(uids) == len(list(out.rglob("*.dcm")))
    print(f"{len(reported)} scans reported as written, {len(outputs)} on the disk, all whole")
    return uids


def kills(folder: Path) -> None:
    """The PACS is down for 30 of the 100 runs."""
    pacs, rng = Orthanc(folder / "pacs").start(), random.Random(0)
    reported: list[str] = []
    options = ("-o", folder / "out", "--pacs", pacs.destination)

    def keep_scanning(port: int, content: bytes) -> None:
        with contextlib.suppress(OSError, EOFError):
            while True:
                with wire.Client(port) as client:
                    try:
                        client.send(content)
                        client.until()
                    finally:
                        reported.extend(filter(None, [client.replies.written]))

    try:
        for run in range(100):
            if run in (30, 60):
                (pacs.stop if run == 30 else pacs.start)()
            server = wire.Server(folder / "log", *options)
            scanners = [threading.Thread(target=keep_scanning, args=(server.port, c)) for c in STREAMS[1:]]
            for scanner in scanners:
                scanner.start()
            time.sleep(rng.uniform(0, 0.5))
            server.kill()
            for scanner in scanners:
                scanner.join()
        server = wire.Server(folder / "log", *options)
        wire.wait_for(lambda: json.loads(conrecon("health", server.address))["waiting_for_pacs"] == 0, 600)
        assert server.stop() == 0
        uids = check_folders(folder / "out", reported)
        assert uids == set(pacs.instances())
        print(f"after 100 kills, all their {len(uids)} images are in the PACS")
    finally:
        pacs.stop()


def disk(folder: Path) -> None:
    """The output is a file system of 2 MB, seen through the server's own view of the mounts."""
    (folder / "out").mkdir()
    mount = ("unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=2m tmpfs "$0" && exec "$@"', folder / "out")
    server = wire.Server(folder / "log", "-o", folder / "out", prefix=mount)
    replies = [server.exchange(content) for content in STREAMS * 25]
    refused = [reply.error for reply in replies if not reply.written]
    assert refused
    assert all("No space left" in error for error in refused), set(refused)
    check_folders(Path(f"/proc/{server.process.pid}/root{folder}/out"), [r.written for r in replies if r.written])
    print(f"{len(refused)} clients got their images and were told of the full disk; exit status {server.stop()}")


if __name__ == "__main__":
    for study in (clients, threads, kills, disk):
        if study.__name__ in sys.argv or len(sys.argv) == 1:
            with tempfile.TemporaryDirectory() as temporary:
                study(Path(temporary))
