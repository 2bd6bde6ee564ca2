"""The server's speed on loopback, beside python-ismrmrd-server. Needs idle cores.

python -m validation.serving PATH_OF_ITS_CHECKOUT
"""

import contextlib
import socket
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from conrecon.binding import BUILD
from tests import wire
from tests.pacs import free_port
from tests.scans import Raw, make_header, make_rows, mri_scan

from .common import conrecon, print_table

REQUIRED = (
    "<acquisitionSystemInformation><systemFieldStrength_T>3</systemFieldStrength_T></acquisitionSystemInformation>"
    "<experimentalConditions><H1resonanceFrequency_Hz>128000000</H1resonanceFrequency_Hz></experimentalConditions>"
)


@contextlib.contextmanager
def peer_server(checkout: str) -> Iterator[int]:
    port = free_port()
    command = [sys.executable, "main.py", "-H", "127.0.0.1", "-p", str(port)]
    process = subprocess.Popen(command, cwd=checkout, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def is_up() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        wire.wait_for(is_up)
        yield port
    finally:
        process.kill()
        process.wait()


def median(measure: Callable[[], float], repeats: int) -> float:
    return statistics.median([measure() for _ in range(repeats + 1)][1:])


def ingest(port: int, path: Path, peer_config: str = "") -> float:
    """In GB/s, until the server answers what follows the last readout."""
    wire.wait_for(lambda: not list(path.parent.rglob("*.part")))
    time.sleep(0.3)
    with wire.Client(port) as client, path.open("rb") as file:
        start = time.perf_counter()
        client.send(wire.config_name(peer_config))
        client.socket.sendfile(file)
        client.send(wire.CLOSE if peer_config else struct.pack("<H3Q", 6, 0, 0, 0))
        client.until(4 if peer_config else 7)
        return path.stat().st_size / (time.perf_counter() - start) / 1e9


def bare_loopback(path: Path) -> float:
    """In GB/s: what any server would get if it did nothing with the bytes."""

    def send(port: int) -> None:
        with socket.create_connection(("127.0.0.1", port)) as client, path.open("rb") as file:
            client.sendfile(file)

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as pool:
        pool.submit(send, listener.getsockname()[1])
        with listener.accept()[0] as connection:
            start, buffer = time.perf_counter(), bytearray(1 << 17)
            while connection.recv_into(buffer):
                pass
            return path.stat().st_size / (time.perf_counter() - start) / 1e9


def ingest_row(ports: list[int], folder: Path, samples: int, slices: int) -> list[str]:
    """Slices interleave, as they do in a multi-slice scan, and none ends, so neither server reconstructs."""
    line = np.random.default_rng(0).normal(size=(32, samples, 2)) @ [1, 1j]
    row = make_rows([line])
    rows = np.repeat(row, 256 * slices)
    rows["head"]["idx"]["kspace_encode_step_1"], rows["head"]["idx"]["slice"] = np.divmod(np.arange(len(rows)), slices)
    xml = make_header((min(samples, 256), 256), (1, 1), "<trajectory>cartesian</trajectory>", (samples, 256))
    path = folder / "stream.mrd"
    path.write_bytes(wire.opening(Raw(xml, rows).with_header(REQUIRED), b"") + wire.readouts(rows))
    cases = [(ports[0], "null"), (ports[0], "simplefft"), (ports[1], ""), (ports[2], "")]
    discarding, peer, ours, writing = (median(partial(ingest, port, path, config), 3) for port, config in cases)
    wire.wait_for(lambda: not list(folder.rglob("*.part")))
    for kept in (folder / "out/unfinished").iterdir():
        kept.unlink()
    work = f"32 coils x {samples} samples, {path.stat().st_size / 1e6:,.0f} MB"
    return [
        work,
        f"{peer:.2f} GB/s",
        f"{ours:.2f} GB/s",
        f"{ours / peer:.1f}x",
        f"{writing:.2f} GB/s",
        f"{discarding:.2f} GB/s",
        f"{median(partial(bare_loopback, path), 3):.2f} GB/s",
    ]


def first_image(port: int, scan: Raw) -> float:
    """In ms, from the last readout. Both servers have had time to take in the others."""
    with wire.Client(port) as client:
        client.send(wire.opening(scan, wire.config_name("simplefft")) + wire.readouts(scan.rows[:-1]))
        last = wire.readouts(scan.rows[-1:])
        time.sleep(0.4)
        start = time.perf_counter()
        client.send(last)
        client.until(1022)
        seconds = time.perf_counter() - start
        client.send(wire.CLOSE)
        client.until()
    return 1000 * seconds


def latency_row(ports: list[int], size: int, oversampling: int, coils: int) -> list[str]:
    scan = wire.with_slice_flags(
        mri_scan(1, (size, size), (1, 1), (oversampling * size, size), coils=coils)
    ).with_header(REQUIRED)
    peer, ours, writing = (median(partial(first_image, port, scan), 9) for port in ports)
    work = f"{size} x {size}, {coils} coils" + (", readout oversampled" if oversampling > 1 else "")
    return [work, f"{peer:.0f} ms", f"{ours:.1f} ms", f"{peer / ours:.1f}x", f"{writing:.1f} ms"]


def interface_row(port: int, folder: Path, slices: int) -> list[str]:
    scan = wire.with_slice_flags(mri_scan(4, (256, 256), (0.5, 0.5), coils=8, slices=slices))
    path, content = scan.write(folder / "scan.h5"), wire.stream(scan, b"")

    def seconds(work: Callable[[], object]) -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    works: list[Callable[[], object]] = [
        lambda: conrecon("recon", path, "-o", folder / "images", "--overwrite"),
        lambda: wire.exchange(port, content),
        lambda: subprocess.run(
            [BUILD / "examples/host", tempfile.mkdtemp(dir=folder)], input=content, check=True, capture_output=True
        ),
    ]
    return [f"MRI, R = 4, {slices} x 256 x 256", *(f"{min(seconds(work) for _ in range(2)):.2f} s" for work in works)]


if __name__ == "__main__":
    subprocess.run(["cmake", "--build", BUILD, "--target", "host"], check=True, stdout=sys.stderr)
    with tempfile.TemporaryDirectory() as temporary, peer_server(sys.argv[1]) as peer_port:
        folder = Path(temporary)
        servers = [wire.Server(folder / "log"), wire.Server(folder / "log", "-o", folder / "out")]
        ports, columns = [peer_port, *(server.port for server in servers)], ["peer", "conrecon", "ratio", "with `-o`"]
        try:
            print_table(
                ["ingest", *columns, "peer, discarding", "bare socket"],
                (ingest_row(ports, folder, *size) for size in ((512, 24), (256, 16), (128, 4))),
            )
            print_table(
                ["last readout to first image", *columns],
                (latency_row(ports, *size) for size in ((256, 1, 16), (256, 2, 16), (120, 1, 4), (384, 2, 32))),
            )
            print_table(
                ["default method, to DICOM", "`recon`", "`serve -o`", "C API"],
                (interface_row(ports[2], folder, n) for n in (1, 20)),
            )
        finally:
            for server in servers:
                server.stop()
