"""An MRD client written from the protocol's description, and a server process to point it at."""

import json
import socket
import struct
import subprocess
import time
from dataclasses import dataclass, field
from xml.etree import ElementTree

import numpy as np
from ismrmrd import ImageHeader

from conrecon.binding import BUILD

CLOSE = struct.pack("<H", 4)
FIRST_IN_SLICE, LAST_IN_SLICE, ROUND_END = 1 << 6, 1 << 7, 1 << 63


def text(kind, content):
    content = content.encode() if isinstance(content, str) else content
    return struct.pack("<HI", kind, len(content)) + content


def config_name(name):
    return struct.pack("<H1024s", 1, name.encode())


def opening(scan, config=None, /, **parameters):
    wanted = text(5, json.dumps({"version": "1.1.0", "parameters": parameters})) if parameters else b""
    return (config_name("default.xml") if config is None else config) + text(3, scan.xml) + wanted


def readouts(rows):
    return b"".join(b"\xf0\x03" + row["head"].tobytes() + row["traj"].tobytes() + row["data"].tobytes() for row in rows)


def stream(scan, config=None, /, **parameters):
    return opening(scan, config, **parameters) + readouts(scan.rows) + CLOSE


def with_parameters(scan, **values):
    items = (
        f"<userParameterString><name>{k}</name><value>{v}</value></userParameterString>" for k, v in values.items()
    )
    return scan.edit("</encoding>", f"</encoding><userParameters>{''.join(items)}</userParameters>")


def with_slice_flags(scan):
    """As a scanner sends it: counted, and with the first and last readout of each slice marked."""
    scan.head["scan_counter"] = np.arange(len(scan.rows))
    for number in np.unique(scan.head["idx"]["slice"]):
        own = np.flatnonzero((scan.head["idx"]["slice"] == number) & (scan.head["flags"] == 0))
        scan.head["flags"][own[[0, -1]]] = FIRST_IN_SLICE, LAST_IN_SLICE
    return scan


@dataclass
class Image:
    head: ImageHeader
    meta: dict
    stored: np.ndarray

    def number(self, name):
        return float(self.meta[name][0])

    @property
    def pixels(self):
        return self.stored * self.number("RescaleSlope") / self.number("conrecon_gain")


@dataclass
class Decision:
    round: int
    verdict: str
    acquired: int
    total: int
    estimate: float
    bound: float
    rounds: list  # the steps of each that is left
    positions: np.ndarray

    @classmethod
    def parse(cls, payload):
        version, number, verdict, acquired, total, left, estimate, bound, _ = struct.unpack_from("<6i3d", payload)
        count = total - acquired if left else 0
        assert (version, len(payload)) == (1, 48 + 12 * count + 4 * left)
        steps, ends = np.split(np.frombuffer(payload, "<i4", offset=48 + 8 * count), [count])
        rounds = [part.tolist() for part in np.split(steps, ends - acquired)[:-1]]
        positions = np.frombuffer(payload, "<f8", count, 48)
        return cls(
            number, ("continue", "stop", "complete")[verdict], acquired, total, estimate, bound, rounds, positions
        )


@dataclass
class Replies:
    ids: list = field(default_factory=list)
    texts: list = field(default_factory=list)
    images: list = field(default_factory=list)
    decisions: list = field(default_factory=list)
    report: dict | None = None

    def series(self, number):
        return [image for image in self.images if image.head.image_series_index == number]

    def __getitem__(self, number):
        """The last image of each slice."""
        latest = {image.head.slice: image.pixels for image in self.series(number)}
        return np.array([latest[key] for key in sorted(latest)])

    @property
    def error(self):
        return "".join(line for line in self.texts if line.startswith("ERROR "))

    @property
    def written(self):
        return next((line.split()[-1] for line in self.texts if "written as" in line), None)


class Client:
    def __init__(self, port, timeout=120):
        self.socket = socket.create_connection(("127.0.0.1", port), timeout)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.file, self.replies, self.send = self.socket.makefile("rb"), Replies(), self.socket.sendall

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.file.close()
        self.socket.close()

    def take(self, size):
        content = self.file.read(size)
        if len(content) < size:
            raise EOFError("the server hung up before its close")
        return content

    def sized(self, width):
        return self.take(int.from_bytes(self.take(width), "little"))

    def read(self):
        kind, replies = int.from_bytes(self.take(2), "little"), self.replies
        if kind in (5, 7, 8):
            self.take(8 * (kind == 7))
            replies.texts.append(self.sized(4 if kind == 5 else 8).decode())
        elif kind == 1022:
            head, root = (
                ImageHeader.from_buffer_copy(self.take(198)),
                ElementTree.fromstring(self.sized(8).strip(b"\0")),
            )
            meta = {item.findtext("name"): [value.text for value in item.iter("value")] for item in root}
            pixel, (columns, rows, _) = np.dtype({2: "<i2", 5: "<f4"}[head.data_type]), head.matrix_size
            stored = np.frombuffer(self.take(rows * columns * pixel.itemsize), pixel).reshape(rows, columns)
            replies.images.append(Image(head, meta, stored))
        elif kind == 1028 and self.sized(4) == b"conrecon_round\0":
            replies.decisions.append(Decision.parse(self.sized(4)))
        elif kind == 1028:
            replies.report = json.loads(self.sized(4))
        else:
            assert kind == 4
        replies.ids.append(kind)
        return kind

    def until(self, kind=4):
        while (found := self.read()) != kind:
            assert found != 4, self.replies.texts
        return self.replies


def exchange(port, content):
    with Client(port) as client:
        client.send(content)
        return client.until()


def wait_for(condition, seconds=60):
    end = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < end, "waited in vain"
        time.sleep(0.02)
    return found


class Server:
    def __init__(self, log_path, *options, prefix=(), **process_options):
        self.log_path = log_path
        with log_path.open("a") as log:
            command = [*prefix, BUILD / "conrecon", "serve", "--port", 0, *options]
            self.process = subprocess.Popen(
                list(map(str, command)), stdout=subprocess.PIPE, stderr=log, **process_options
            )
        with self.process.stdout as out:
            line = out.readline().decode()
        assert line.startswith("listening on 127.0.0.1:"), self.log()
        self.address = line.split()[-1]
        self.port = int(self.address.split(":")[1])

    def log(self):
        return self.log_path.read_text()

    def exchange(self, content):
        return exchange(self.port, content)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.terminate()
        try:
            return self.process.wait(120)
        finally:
            self.process.kill()
