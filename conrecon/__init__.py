"""Reconstructs raw CT and MRI scans, from NumPy arrays to NumPy arrays. Research software, not a medical device."""

import ctypes
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from .binding import BUILD, library

__all__ = ["HEAD", "Error", "Result", "readouts", "reconstruct"]

_COUNTERS = (
    "kspace_encode_step_1",
    "kspace_encode_step_2",
    "average",
    "slice",
    "contrast",
    "phase",
    "repetition",
    "set",
    "segment",
)
# The fields of an ISMRMRD acquisition header that `readouts` can fill, with their types and offsets.
_FIELDS = {
    "flags": ("<u8", 2),
    "number_of_samples": ("<u2", 34),
    "active_channels": ("<u2", 38),
    "center_sample": ("<u2", 172),
    "trajectory_dimensions": ("<u2", 176),
    "sample_time_us": ("<f4", 178),
    **{name: ("3<f4", 182 + 12 * i) for i, name in enumerate(("position", "read_dir", "phase_dir", "slice_dir"))},
    **{name: ("<u2", 242 + 2 * i) for i, name in enumerate(_COUNTERS)},
    "angle": ("<f4", 308),
}
HEAD = np.dtype(
    {
        "names": list(_FIELDS),
        "formats": [f for f, _ in _FIELDS.values()],
        "offsets": [o for _, o in _FIELDS.values()],
        "itemsize": 340,
    }
)
_Path = str | os.PathLike[str] | None


class Error(Exception):
    """The library refused, and says why."""


@dataclass
class Result:
    series: dict[int, np.ndarray]  # by number, each [images, rows, columns]; by repetition, phase, idx.slice and plane
    report: dict[str, Any]


class _Image(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_int) for name in ("series", "slice", "columns", "rows")),
        ("pixels", ctypes.POINTER(ctypes.c_float)),
        ("geometry", ctypes.c_double * 12),
        ("learned", ctypes.c_int),
        ("texts", ctypes.c_char_p * 2),
        ("head", ctypes.c_void_p),
        ("plane", ctypes.c_int),
    )


def _call(name: str, *arguments: Any) -> None:
    if getattr(library(), f"conrecon_{name}")(*arguments):
        library().conrecon_message.restype = ctypes.c_char_p
        raise Error(library().conrecon_message().decode(errors="replace"))


def _open(kind: str, verb: str, stack: ExitStack, *arguments: Any) -> ctypes.c_void_p:
    handle = ctypes.c_void_p()
    _call(f"{kind}_{verb}", *arguments, ctypes.byref(handle))
    stack.callback(getattr(library(), f"conrecon_{kind}_free"), handle)
    return handle


@cache
def _shipped() -> ctypes.c_void_p:
    return _open("model", "load", ExitStack(), os.fsencode(BUILD / "models"))


def readouts(data: np.ndarray, trajectory: np.ndarray | None = None, **fields: Any) -> Iterator[dict[str, Any]]:
    """From data[readouts, channels, samples]. Each of HEAD's fields takes one value, or one for each readout."""
    heads = np.zeros(len(data), HEAD)
    heads["active_channels"], heads["number_of_samples"], heads["center_sample"] = *data.shape[1:], data.shape[2] // 2
    heads["trajectory_dimensions"] = 0 if trajectory is None else trajectory.shape[-1]
    heads["read_dir"], heads["phase_dir"], heads["slice_dir"] = np.eye(3)
    for name, values in fields.items():
        heads[name] = values
    content = heads.view(np.uint8).reshape(len(data), -1)
    for i, samples in enumerate(data):
        yield {
            "head": content[i],
            "traj": () if trajectory is None else trajectory[i],
            "data": samples.astype(np.complex64),
        }


def _push(session: ctypes.c_void_p, row: Any) -> None:
    head, data = row["head"].tobytes(), np.ascontiguousarray(row["data"])
    if len(head) != HEAD.itemsize or data.dtype not in (np.float32, np.complex64):
        raise Error("a readout needs a head of 340 bytes, and data of complex64 or pairs of float32")
    arrays = np.ascontiguousarray(row["traj"], np.float32), data
    _call(
        "session_push",
        session,
        head,
        *(x for a in arrays for x in (ctypes.c_void_p(a.ctypes.data), ctypes.c_size_t(a.nbytes // 4))),
    )


def reconstruct(
    header: str | bytes,
    rows: Iterable[Any],
    *,
    model: _Path = None,
    calibration: _Path = None,
    output: _Path = None,
    **parameters: object,
) -> Result:
    """`rows` come from `readouts`, or are those of an ISMRMRD file as h5py reads them. The parameters are the command
    line's, such as method="tv". With `output`, it also writes the folder that `conrecon recon` would."""
    images: dict[int, dict[tuple[int, ...], np.ndarray]] = {}

    def keep(_: Any, pointer: Any) -> None:
        image = pointer.contents
        head = np.frombuffer(ctypes.string_at(image.head, HEAD.itemsize), HEAD)[0]
        place = (int(head["repetition"]), int(head["phase"]), image.slice, image.plane)
        images.setdefault(image.series, {})[place] = np.ctypeslib.as_array(
            image.pixels, (image.rows, image.columns)
        ).copy()

    callback, report = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.POINTER(_Image))(keep), ctypes.c_char_p()
    xml = header.encode() if isinstance(header, str) else header
    with ExitStack() as stack:
        networks = _open("model", "load", stack, os.fsencode(model)) if model else _shipped()
        records = _open("calibration", "load", stack, os.fsencode(calibration)) if calibration else None
        session = _open("session", "create", stack, networks, records)
        for name, value in parameters.items():
            _call(
                "session_set",
                session,
                name.encode(),
                (json.dumps(value) if isinstance(value, bool) else str(value)).encode(),
            )
        _call("session_on_image", session, callback, None)
        _call("session_start", session, xml, ctypes.c_size_t(len(xml)))
        for row in rows:
            _push(session, row)
        _call("session_finish", session)
        _call("session_report", session, ctypes.byref(report))
        if output:
            _call("session_write", session, os.fsencode(output))
        series = {number: np.array([found[place] for place in sorted(found)]) for number, found in images.items()}
        return Result(series, json.loads(report.value or b""))
