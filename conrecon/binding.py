"""The C operators and network engine as NumPy functions, for training and the studies. Not a stable interface."""

import ctypes
import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

_HERE, _MODULE = Path(__file__).parent, "conrecon-binding.so"
# Where the library and the models are: in the installed package, or else in a checkout's build.
BUILD = _HERE if (_HERE / _MODULE).exists() else Path(os.environ.get("CONRECON_BUILD", _HERE.parent / "build"))
_ERROR_SIZE = 641
_Output = ctypes.CFUNCTYPE(None, ctypes.POINTER(ctypes.c_int), ctypes.POINTER(ctypes.c_float))


@cache
def library() -> ctypes.CDLL:
    return ctypes.CDLL(str(BUILD / _MODULE))


def _floats(values: Any) -> np.ndarray:
    return np.ascontiguousarray(values, np.float32)


def _call(name: str, *arguments: Any, returns: Any = ctypes.c_bool) -> Any:
    """A false or null result raises the library's message. Functions that have none ignore the last argument."""
    function, error = getattr(library(), f"binding_{name}"), ctypes.create_string_buffer(b"out of memory", _ERROR_SIZE)
    function.restype = returns
    result = function(
        *(a.ctypes.data_as(ctypes.c_void_p) if isinstance(a, np.ndarray) else a for a in arguments), error
    )
    if returns and not result:
        raise RuntimeError(error.value.decode())
    return ctypes.c_void_p(result) if returns is ctypes.c_void_p else result


class Scan:
    _handle = None

    def __init__(self, path: Path) -> None:
        size = np.zeros(3, np.intc)
        self._handle = _call("scan", os.fsencode(path), size, returns=ctypes.c_void_p)
        self.shape = tuple(size)

    def __del__(self) -> None:
        _call("scan_free", self._handle, returns=None)

    def fbp(self, angles: np.ndarray, sinograms: np.ndarray) -> np.ndarray:
        """Attenuation per millimetre, in this scan's geometry, for up to eight slices."""
        images = np.empty((len(sinograms), *self.shape[1:]), np.float32)
        _call("fbp", self._handle, _floats(angles), len(angles), len(sinograms), _floats(sinograms), images)
        return images

    def cosign(self, model: Path, steps: int = 0, guidance: float = 1, hard_step: bool = True) -> np.ndarray:
        pixels = np.empty(self.shape, np.float32)
        _call("cosign", self._handle, os.fsencode(model), steps, ctypes.c_float(guidance), hard_step, pixels)
        return pixels


class Problem:
    """One slice, in the operator's units. Images are [rows, columns, channels]."""

    _handle = None

    def __init__(self, scan: Scan, slice_index: int = 0) -> None:
        self._open("problem", scan._handle, slice_index)

    def _open(self, name: str, *arguments: Any) -> None:
        facts, data = np.zeros(6), ctypes.POINTER(ctypes.c_float)()
        self._handle = _call(name, *arguments, facts, ctypes.byref(data), returns=ctypes.c_void_p)
        self.shape = tuple(facts[:3].astype(int))
        self.data = np.ctypeslib.as_array(data, (int(facts[3]),)).copy()
        self.noise, self.density = facts[4:]

    def __del__(self) -> None:
        _call("problem_free", self._handle, returns=None)

    def forward(self, image: np.ndarray) -> np.ndarray:
        data = np.empty_like(self.data)
        _call("forward", self._handle, _floats(image).reshape(self.shape), data, returns=None)
        return data

    def project(self, images: np.ndarray) -> np.ndarray:
        """CT's `forward`, on up to eight slices."""
        sinograms = np.empty((len(images), len(self.data)), np.float32)
        _call("project", self._handle, len(images), _floats(images), sinograms)
        return sinograms

    def adjoint(self, data: np.ndarray) -> np.ndarray:
        image = np.empty(self.shape, np.float32)
        _call("adjoint", self._handle, _floats(data).reshape(self.data.shape), image, returns=None)
        return image

    def solve(self, prior: np.ndarray, spread: np.ndarray, iterations: int) -> np.ndarray:
        image = _floats(prior).reshape(self.shape).copy()
        _call("solve", self._handle, _floats(spread).reshape(self.shape[:2]), iterations, image)
        return image


class Degradation(Problem):
    """One of `restore`'s problems, for an image of this shape."""

    def __init__(self, problem: str, shape: tuple[int, int], measured: np.ndarray, noise: float) -> None:
        size = np.array(shape[::-1], np.intc)
        self._open("degradation", problem.encode(), size, _floats(measured), ctypes.c_double(noise))


class _CtGeometry(ctypes.Structure):
    """ct/geometry.h"""

    _fields_ = (
        *((name, ctypes.c_int) for name in ("beam", "cells")),
        *((name, ctypes.c_double) for name in ("pitch", "centre", "source_to_axis", "source_to_detector")),
        *((name, ctypes.c_int) for name in ("columns", "rows")),
        ("pixel", ctypes.c_double * 2),
    )


class CtProjector(Problem):
    """`forward` and `adjoint` alone, for a centred detector that passes through the axis. Lengths are in pixels."""

    def __init__(self, beam: str, angles: Sequence[float], size: int, cells: int, pitch: float, source: float) -> None:
        kind = ("parallel", "fan-flat", "fan-arc").index(beam)
        geometry = _CtGeometry(kind, cells, pitch, (cells - 1) / 2, source, source, size, size, (1, 1))
        self._handle = _call("projector", ctypes.byref(geometry), _floats(angles), len(angles), returns=ctypes.c_void_p)
        self.shape, self.data = (size, size, 1), np.zeros(len(angles) * cells, np.float32)


class Winograd(ctypes.Structure):
    """recon/winograd.h; the arrays are addresses."""

    _fields_ = (
        *((name, ctypes.c_int) for name in ("rows", "columns", "inputs", "outputs")),
        *((name, ctypes.c_void_p) for name in ("source", "target", "bias", "shift", "residual")),
        ("relu", ctypes.c_bool),
        ("weights", ctypes.c_void_p),
    )
    PANEL = 16

    def run(self) -> None:
        _call("winograd", ctypes.byref(self), None)

    def add_gradient(self, sums: np.ndarray) -> None:
        _call("winograd", ctypes.byref(self), sums)


def perceptual(path: Path, first: np.ndarray, second: np.ndarray) -> float:
    """Of two images between 0 and 1."""
    distance = np.zeros(1)
    _call("perceptual", os.fsencode(path), *first.shape, _floats(first), _floats(second), distance)
    return float(distance[0])


def run_network(
    path: Path, inputs: Sequence[np.ndarray], runs: int = 1, device: Path | None = None
) -> list[np.ndarray]:
    """Inputs and outputs are [1, channels, rows, columns]. `device` is the module of one."""
    arrays = [_floats(value[0].transpose(1, 2, 0)) for value in inputs]
    shapes = np.array([value.shape[1:] for value in inputs], np.intc)
    outputs = []

    def take(shape: Any, values: Any) -> None:
        outputs.append(np.ctypeslib.as_array(values, (1, shape[1], shape[2], shape[0])).transpose(0, 3, 1, 2).copy())

    _call(
        "network",
        os.fsencode(path),
        device and os.fsencode(device),
        shapes,
        np.array([a.ctypes.data for a in arrays], np.uintp),
        runs,
        _Output(take),
    )
    return outputs


class Goal(ctypes.Structure):
    """calibration/certifier.h; the enumerations are in its order."""

    _fields_ = (
        *((name, ctypes.c_int) for name in ("rule", "metric", "task", "method")),
        *((name, ctypes.c_double) for name in ("target", "alpha", "shift")),
    )
    RULES, METRICS, METHODS = ("gated", "max", "one-round"), ("psnr", "ssim", "rmse"), ("ar", "lwr", "cqr")


class Calibration:
    _handle = None

    def __init__(self, path: Path, rounds: int) -> None:
        self._handle, self._rounds = _call("calibration", os.fsencode(path), returns=ctypes.c_void_p), rounds

    def __del__(self) -> None:
        _call("calibration_free", self._handle, returns=None)

    def judge(self, goal: Goal, calibrating: np.ndarray, judged: np.ndarray, flags: bool = False) -> np.recarray:
        """Verdicts [judged, rounds], from a calibration on the subjects at these indices."""
        fields = "truth", "estimate", "bound", "low", "high", "meets", "flagged"
        values = np.zeros((len(judged), self._rounds), [(name, float) for name in fields])
        order = np.concatenate([calibrating, judged]).astype(np.intc)
        _call("judge", self._handle, ctypes.byref(goal), order, len(calibrating), len(judged), flags, values)
        return values.view(np.recarray)
