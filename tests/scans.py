"""Raw scans with known answers, made without the product, and a way to run it and read what it wrote."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
import pydicom
from ismrmrd.hdf5 import acquisition_dtype

from conrecon.binding import BUILD

ROOT = Path(__file__).parent.parent
MU_WATER = 0.02
NOISE, CALIBRATION, CALIBRATION_AND_IMAGING, REVERSE, NAVIGATOR, DUMMY = (1 << n - 1 for n in (19, 20, 21, 22, 23, 27))

# Density over water's, then x, y and radius in mm.
BODY = ((1, 0, 0, 50), (0.6, 18, -12, 11), (-0.7, -20, 10, 14), (0.2, 5, 28, 7))


@dataclass
class Raw:
    xml: str
    rows: np.ndarray

    @property
    def head(self):
        return self.rows["head"]

    def write(self, path, group="dataset"):
        with h5py.File(path, "w") as file:
            file.create_dataset(f"{group}/xml", data=[self.xml.encode()], dtype=h5py.string_dtype("ascii"))
            file.create_dataset(f"{group}/data", data=self.rows, maxshape=(None,))
        return path

    def edit(self, old, new):
        assert old in self.xml
        return Raw(self.xml.replace(old, new), self.rows)

    def with_header(self, xml):
        return self.edit("<encoding>", xml + "<encoding>")

    def map_samples(self, change):
        """`change` gets and returns [channels, samples]."""
        rows = self.rows.copy()
        for row in rows:
            samples = row["data"].view(np.complex64).reshape(row["head"]["active_channels"], -1)
            row["data"] = np.ascontiguousarray(change(samples.copy()), np.complex64).view(np.float32).ravel()
        return Raw(self.xml, rows)


def make_rows(readouts, slices=0, steps=0, flags=0):
    rows = np.zeros(len(readouts), acquisition_dtype)
    for row, samples in zip(rows, readouts, strict=True):
        row["traj"] = np.zeros(0, np.float32)
        row["data"] = np.ascontiguousarray(samples, np.complex64).view(np.float32).ravel()
        row["head"]["active_channels"], row["head"]["number_of_samples"] = samples.shape
    head = rows["head"]
    head["center_sample"], head["flags"], head["sample_time_us"] = head["number_of_samples"] // 2, flags, 5
    head["read_dir"], head["phase_dir"], head["slice_dir"] = np.eye(3)
    head["idx"]["slice"], head["idx"]["kspace_encode_step_1"] = slices, steps
    head["position"][:, 2] = 5 * head["idx"]["slice"]
    return rows


def make_header(matrix, pixel, trajectory, encoded=None):
    def space(name, size):
        fov = f"<x>{size[0] * pixel[0]:g}</x><y>{size[1] * pixel[1]:g}</y><z>5</z>"
        counts = f"<x>{size[0]}</x><y>{size[1]}</y><z>1</z>"
        return f"<{name}><matrixSize>{counts}</matrixSize><fieldOfView_mm>{fov}</fieldOfView_mm></{name}>"

    return (
        '<?xml version="1.0"?>\n<ismrmrdHeader xmlns="http://www.ismrm.org/ISMRMRD">\n<encoding>'
        f"{space('encodedSpace', encoded or matrix)}\n{space('reconSpace', matrix)}\n"
        f"<encodingLimits></encodingLimits>{trajectory}</encoding>\n</ismrmrdHeader>"
    )


def render(discs, matrix, pixel, centre):
    """[rows, columns], with `centre` the fractional (column, row) at the origin."""
    y, x = np.mgrid[: matrix[1], : matrix[0]]
    x, y = (x - centre[0]) * pixel[0], (y - centre[1]) * pixel[1]
    return sum(value * np.clip((r - np.hypot(x - cx, y - cy)) / pixel[0] + 0.5, 0, 1) for value, cx, cy, r in discs)


def ct_truth(matrix=(64, 64), pixel=(2, 2), discs=BODY):
    return 1000 * (render(discs, matrix, pixel, (np.array(matrix) - 1) / 2) - 1)


def ct_scan(
    views=16, beam="parallel", matrix=(64, 64), pixel=(2, 2), discs=BODY, slices=1, angles=None, photons=0, source=250
):
    """Exact chords of discs, averaged over each detector cell."""
    if angles is None:
        angles = np.arange(views) * (np.pi if beam == "parallel" else 2 * np.pi) / views
    magnification, cells = 1 if beam == "parallel" else 2, round(150 / min(pixel))
    values = {"detector_pitch_mm": min(pixel) * magnification, "detector_center": cells / 2 - 0.25}
    values |= {"mu_water_per_mm": MU_WATER, "source_to_isocenter_mm": source, "source_to_detector_mm": 2 * source}
    s = ((np.arange(4 * cells) - 1.5) / 4 - values["detector_center"]) * values["detector_pitch_mm"]
    tilt = s / (2 * source) if beam == "fan-arc" else np.arctan(s / (2 * source))
    cos, sin, sinogram = np.cos(angles)[:, None], np.sin(angles)[:, None], 0
    for value, x, y, radius in discs:
        side, depth = x * cos + y * sin, source - x * sin + y * cos
        distance = side - s if beam == "parallel" else side * np.cos(tilt) - depth * np.sin(tilt)
        sinogram = sinogram + 2 * MU_WATER * value * np.sqrt(np.maximum(radius**2 - distance**2, 0))
    sinogram = np.tile(sinogram.reshape(len(angles), cells, 4).mean(2), (slices, 1))
    if photons:
        sinogram = np.log(photons / np.maximum(np.random.default_rng(0).poisson(photons * np.exp(-sinogram)), 0.5))
        values["photons_per_ray"] = photons
    rows = make_rows(sinogram[:, None], *np.divmod(np.arange(len(sinogram)), len(angles)))
    rows["head"]["user_float"][:, 0] = np.tile(angles, slices)
    trajectory = (
        f"<trajectory>other</trajectory><trajectoryDescription><identifier>ct-{beam}</identifier>"
        "<userParameterLong><name>ct_convention</name><value>1</value></userParameterLong>"
        + "".join(
            f"<userParameterDouble><name>{k}</name><value>{v}</value></userParameterDouble>" for k, v in values.items()
        )
        + "</trajectoryDescription>"
    )
    return Raw(make_header(matrix, pixel, trajectory), rows)


def mri_truth(matrix=(64, 64), pixel=(2, 2), discs=BODY):
    return render(discs, matrix, pixel, np.array(matrix) // 2)


def coil_kspace(image, coils):
    """[coils, lines, samples], from coils whose root sum of squares is 1."""
    y, x = np.mgrid[-1 : 1 : image.shape[0] * 1j, -1 : 1 : image.shape[1] * 1j]
    angle = 2 * np.pi * np.arange(coils)[:, None, None] / coils
    towards = x * np.cos(angle) + y * np.sin(angle)
    maps = np.exp(1.3 * towards + 1j * (angle + 1.2 * (y * np.cos(angle) - x * np.sin(angle)) + x * y))
    images = np.fft.ifftshift(maps / np.linalg.norm(maps, axis=0) * image, (1, 2))
    return np.fft.fftshift(np.fft.fft2(images, norm="ortho"), (1, 2))


def strided_lines(total, stride, centre=14):
    offset = np.arange(total) - total // 2
    return np.flatnonzero((offset % stride == 0) | (np.abs(offset + 0.5) < centre / 2))


def mri_scan(
    stride=3,
    matrix=(64, 64),
    pixel=(2, 2),
    encoded=None,
    discs=BODY,
    coils=6,
    slices=1,
    noise=0.01,
    lines=None,
    mixing=None,
):
    """`mixing` colours the noise and adds a noise scan."""
    rng, size = np.random.default_rng(0), encoded or matrix
    kspace = coil_kspace(mri_truth(size, pixel, discs), coils)
    lines = strided_lines(size[1], stride) if lines is None else lines

    def draw():
        white = noise / np.sqrt(2) * (rng.normal(size=(coils, size[0], 2)) @ [1, 1j])
        return white if mixing is None else mixing @ white

    readouts = [kspace[:, line] + draw() for _ in range(slices) for line in lines]
    rows = make_rows(readouts, np.repeat(np.arange(slices), len(lines)), np.tile(lines, slices))
    if mixing is not None:
        rows = np.concatenate([make_rows([draw() for _ in range(40)], flags=NOISE), rows])
    return Raw(make_header(matrix, pixel, "<trajectory>cartesian</trajectory>", encoded), rows)


def run(*arguments, **options):
    return subprocess.run(
        [BUILD / "conrecon", *map(str, arguments)], capture_output=True, text=True, errors="replace", **options
    )


class Output:
    def __init__(self, folder):
        self.folder = folder
        self.report = json.loads((folder / "report.json").read_text())
        self.files = {}
        for path in sorted(folder.rglob("*.dcm")):
            file = pydicom.dcmread(path)
            self.files.setdefault(int(file.SeriesNumber), []).append(file)

    def __getitem__(self, series):
        return np.array([f.pixel_array * float(f.RescaleSlope) + float(f.RescaleIntercept) for f in self.files[series]])


def rms(values):
    return np.sqrt(np.mean(np.square(values)))
