"""Speed beside the peers, in one run; the best of several times. Needs idle cores and Debian's `bart`.

    python -m validation.peers [ct] [others] [mri] [network] [reading] [limits] [interfaces]

`others` times what it finds: algotom and itk-rtk (PyPI), leapct (conda-forge), and TomoPy's libtomo-gridrec.so.
ASTRA's CPU code has one thread, so each core gets a share of the slices.
"""

import ctypes
import importlib
import os
import subprocess
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import astra
import h5py
import numpy as np
import onnxruntime
import torch
from torch.utils.flop_counter import FlopCounterMode

from conrecon import binding
from tests.scans import Raw
from tests.wire import Server, stream
from training.networks import Backbone, ControlNet
from training.recipes import WIDTHS

from .common import (
    MODELS,
    PROGRAM,
    ROOT,
    Protocol,
    best_time,
    compare,
    conrecon,
    network_inputs,
    phantom,
    print_table,
    recon,
    run_studies,
    subjects,
)

HEADER = ["work: peer", "peer", "conrecon", "ratio"]
CT_SIZES = ((512, 720, 8), (301, 257, 5), (512, 720, 1))


LARGE = partial(phantom, "--modality", "mri", "--coils", 32, "--slices", 24)


class Sinograms:
    def __init__(self, size: int, views: int, slices: int, beam: str = "parallel") -> None:
        self.path = phantom("--modality", "ct", "--size", size, "--views", views, "--slices", slices, "--beam", beam)
        with h5py.File(self.path) as file:
            rows = file["dataset/data"][:]
        self.values = np.array([data[::2] for data in rows["data"]]).reshape(slices, views, -1)
        self.angles, self.scan = rows["head"]["user_float"][:views, 0], binding.Scan(self.path)
        self.size, self.beam, self.name = size, beam, f"{size}², {views} views x {slices}"
        self.images = self.fbp()

    def fbp(self) -> np.ndarray:
        return self.scan.fbp(self.angles, self.values)

    def astra(self, kind: str) -> float:
        """With its fastest projector."""
        cells, volume, seconds = self.values.shape[2], astra.create_vol_geom(self.size, self.size), []
        parallel = ("parallel", 1, cells, self.angles)
        fan = ("fanflat", 2, cells, self.angles, 2 * self.size, 2 * self.size)
        beam = astra.create_proj_geom(*(parallel if self.beam == "parallel" else fan))
        for projector in ("line", "linear") if self.beam == "parallel" else ("line_fanflat",):
            jobs = []
            for sinogram, image in zip(self.values, self.images, strict=True):
                result = astra.data2d.create("-vol", volume, image)
                identifiers = {
                    "ProjectorId": astra.create_projector(projector, beam, volume),
                    "ProjectionDataId": astra.data2d.create("-sino", beam, sinogram),
                }
                jobs.append(
                    astra.algorithm.create(
                        identifiers | {"type": kind, "VolumeDataId" if kind == "FP" else "ReconstructionDataId": result}
                    )
                )
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                seconds.append(best_time(partial(lambda work: list(pool.map(astra.algorithm.run, work)), jobs), 1))
            assert kind != "FBP" or np.corrcoef(astra.data2d.get(result)[::-1].ravel(), image.ravel())[0, 1] > 0.97
        return min(seconds)


def whole(scan: Path, folder: Path, *options: object) -> float:
    return best_time(lambda: conrecon("recon", scan, "-o", folder / "out", "--overwrite", *options), 5)


def ct_rows(size: tuple[int, int, int], folder: Path) -> Iterator[list[str]]:
    data, fan = Sinograms(*size), Sinograms(*size, "fan-flat")
    theirs, problem = data.astra("FBP"), binding.Problem(data.scan)
    yield compare(f"FBP, {data.name}: ASTRA", theirs, best_time(data.fbp, 8))
    yield compare("the same, file to DICOM: ASTRA in memory", theirs, whole(data.path, folder, "--method", "direct"))
    yield compare("fan FBP: ASTRA's back-projection alone", fan.astra("BP"), best_time(fan.fbp, 5))
    images = np.ones((size[2], *problem.shape), np.float32)
    project = partial(problem.project, images) if size[2] > 1 else partial(problem.forward, images)
    yield compare("forward projection: ASTRA", data.astra("FP"), best_time(project, 5))


def ct(folder: Path) -> None:
    print_table(HEADER, (row for size in CT_SIZES for row in ct_rows(size, folder)))


def rtk_iteration(data: Sinograms) -> float:
    """One forward and one back-projection, which is nearly all of an iteration of any method."""
    itk, views = importlib.import_module("itk"), np.ascontiguousarray(data.values.swapaxes(0, 1))
    geometry, volume = itk.RTK.ThreeDCircularProjectionGeometry.New(), np.ascontiguousarray(data.images.swapaxes(0, 1))
    for angle in data.angles:
        geometry.AddProjection(1e4, 1e4, float(np.degrees(angle)))
    projections, image = itk.image_from_array(views), itk.image_from_array(volume)
    projections.SetOrigin([-(views.shape[2] - 1) / 2, -(views.shape[1] - 1) / 2, 0])
    image.SetOrigin([-(length - 1) / 2 for length in volume.shape[::-1]])
    kinds = type(image), type(image)
    forward = itk.RTK.JosephForwardProjectionImageFilter[kinds].New(
        projections, image, Geometry=geometry, InPlace=False
    )
    back = itk.RTK.BackProjectionImageFilter[kinds].New(image, projections, Geometry=geometry, InPlace=False)
    return best_time(forward.Update, 1) + best_time(back.Update, 1)


def leap(data: Sinograms, *directions: str) -> float:
    """On the CPU, with its faster back-projector."""
    model, (slices, views, cells) = importlib.import_module("leapctype").tomographicModels(), data.values.shape
    model.set_gpu(-1)
    model.set_parallelbeam(views, slices, cells, 1, 1, (slices - 1) / 2, (cells - 1) / 2, np.degrees(data.angles))
    model.set_volume(data.size, data.size, slices, 1, 1)
    model.set_projector("VD")
    rays, volume = np.ascontiguousarray(data.values.swapaxes(0, 1)), data.images.copy()
    assert np.corrcoef(model.backproject(rays, np.zeros_like(volume)).ravel(), volume.ravel())[0, 1] > 0.5
    return sum(best_time(partial(getattr(model, direction), rays, volume), 3) for direction in directions)


def gridrec(data: Sinograms) -> float:
    """TomoPy's Fourier method, called as its Python does: each core gets a share of the slices."""
    library, (slices, views, cells) = ctypes.CDLL("libtomo-gridrec.so"), data.values.shape
    angles, centres = np.ascontiguousarray(data.angles), np.full(slices, (cells - 1) / 2, np.float32)
    volume, cores = np.zeros_like(data.images), os.cpu_count() or 1

    def share(rays: np.ndarray, images: np.ndarray) -> None:
        library.gridrec(
            rays.ctypes,
            len(rays),
            views,
            cells,
            centres.ctypes,
            angles.ctypes,
            images.ctypes,
            data.size,
            data.size,
            b"shepp",
            None,
        )

    with ThreadPoolExecutor(cores) as pool:
        seconds = best_time(
            lambda: list(pool.map(share, *(np.array_split(x, cores) for x in (data.values, volume)))), 8
        )
    assert np.corrcoef(volume[:, ::-1].ravel(), data.images.ravel())[0, 1] > 0.95
    return seconds


def algotom(data: Sinograms) -> float:
    reconstruct = importlib.import_module("algotom.rec.reconstruction").fbp_reconstruction
    options = {"angles": data.angles, "apply_log": False, "filter_name": None, "gpu": False, "ncore": os.cpu_count()}
    return best_time(lambda: reconstruct(data.values.swapaxes(0, 1), (data.values.shape[2] - 1) / 2, **options), 2)


def others(_: Path) -> None:
    def row(work: str, theirs: Callable[[], float], ours: float) -> list[str]:
        try:
            return compare(work, theirs(), ours)
        except (ImportError, OSError) as error:
            return [work, f"not timed: {' '.join(str(error).split())}", "", ""]

    data, sparse = Sinograms(*CT_SIZES[0]), Sinograms(256, 46, 8)
    problem, fbp = binding.Problem(sparse.scan), best_time(data.fbp, 8)
    iteration = 8 * best_time(lambda: problem.adjoint(problem.forward(np.ones(problem.shape))), 20)
    rows = [
        row(f"FBP, {data.name}: TomoPy's gridrec", partial(gridrec, data), fbp),
        row("the same: LEAP's back-projection alone", partial(leap, data, "backproject"), fbp),
        row("the same: algotom", partial(algotom, data), fbp),
        row(f"projection and back, {sparse.name}: LEAP", partial(leap, sparse, "project", "backproject"), iteration),
        row("the same: ASTRA", lambda: sparse.astra("FP") + sparse.astra("BP"), iteration),
        row("the same: RTK", partial(rtk_iteration, sparse), iteration),
    ]
    print_table(HEADER, rows)


def mri(folder: Path) -> None:
    protocol, subject = Protocol("mri"), subjects("mri", "test")[0]
    path, kspace = protocol.scan(subject), np.zeros((8, 256, 256), np.complex64)
    with h5py.File(path) as file:
        for row in file["dataset/data"][:]:
            if not row["head"]["flags"]:
                kspace[:, row["head"]["idx"]["kspace_encode_step_1"]] = row["data"].view(np.complex64).reshape(8, -1)
    kspace.tofile(folder / "k.cfl")
    (folder / "k.hdr").write_text("# Dimensions\n256 256 1 8\n")

    def bart(command: str) -> float:
        return best_time(
            lambda: subprocess.run(["bart", *command.split()], cwd=folder, check=True, capture_output=True), 2
        )

    def beside(name: str, method: str) -> list[str]:
        ours = protocol.quality(subject, recon(path, "--method", method)[0][1])["psnr"]
        return compare(
            f"{name}, file to DICOM, {ours:.1f} dB: BART's l1, {psnr:.1f} dB",
            maps + sparse,
            whole(path, folder, "--method", method),
        )

    maps, sense = bart("ecalib -m1 k maps"), bart("pics -S -l2 -r 0.01 -i 20 k maps image")
    sparse = bart("pics -S -e -l1 -r 0.003 -i 100 k maps image")
    psnr = protocol.quality(subject, np.abs(np.fromfile(folder / "image.cfl", np.complex64)).reshape(1, 256, 256))[
        "psnr"
    ]
    scan = binding.Scan(path)
    problem = binding.Problem(scan)
    solve = best_time(lambda: problem.solve(np.zeros(problem.shape), np.full(problem.shape[:2], 0.1), 20), 10)
    rows = [
        compare("ESPIRiT, 256², 8 coils, R = 4: BART", maps, best_time(lambda: binding.Problem(scan), 10) - solve),
        compare("CG-SENSE, 20 iterations: BART", sense, solve),
        beside("`tv`", "tv"),
        beside("`cosign` with its samples", "cosign"),
    ]
    print_table(HEADER, rows)


def evaluation_seconds(path: Path, inputs: list[np.ndarray]) -> float:
    """The difference of two lengths of run leaves out loading and planning."""
    short, long = (best_time(partial(binding.run_network, path, inputs, runs), 15) for runs in (1, 7))
    return (long - short) / 6


def network(_: Path) -> None:
    def row(modality: str, channels: int, side: int) -> list[str]:
        path, inputs = MODELS / f"{modality}-cosign.onnx", network_inputs(channels, side)
        ours, session = evaluation_seconds(path, inputs), onnxruntime.InferenceSession(path)
        feed = {port.name: value for port, value in zip(session.get_inputs(), inputs, strict=True)}
        theirs = best_time(lambda: session.run(None, feed), 90)
        return compare(f"one evaluation, {modality}, {side}²: ONNX Runtime", theirs, ours)

    print_table(HEADER, [row("mri", 2, 256), row("ct", 1, 400)])


def reading(_: Path) -> None:
    path, library = LARGE(), ctypes.CDLL("libismrmrd.so")

    def theirs() -> None:
        dataset, row = ctypes.create_string_buffer(256), ctypes.create_string_buffer(1024)
        library.ismrmrd_init_dataset(dataset, bytes(path), b"dataset")
        library.ismrmrd_open_dataset(dataset, False)
        library.ismrmrd_init_acquisition(row)
        for index in range(library.ismrmrd_get_number_of_acquisitions(dataset)):
            assert library.ismrmrd_read_acquisition(dataset, index, row) == 0
        library.ismrmrd_close_dataset(dataset)

    name = f"reading {path.stat().st_size / 1e6:.0f} MB: libismrmrd"
    print_table(HEADER, [compare(name, best_time(theirs, 2), best_time(lambda: binding.Scan(path), 3))])


def limits(_: Path) -> None:
    """A kernel's own operations, beside those of a large matrix product; and reading, beside a copy to new memory."""
    matrix, block = np.ones((2000, 2000), np.float32), np.ones(400_000_000, np.uint8)
    peak, copying = 2 * len(matrix) ** 3 / best_time(lambda: matrix @ matrix, 3), block.size / best_time(block.copy, 3)
    data, inputs, path = Sinograms(*CT_SIZES[0]), network_inputs(2, 256), MODELS / "mri-cosign.onnx"
    updates, problem = 8 * 720 * np.pi * 256**2, binding.Problem(data.scan)
    fourier = 360 * 5 * 1280 * np.log2(1280) + 720 * 640 * 88 + (384 + 256) * 5 * 768 * np.log2(768)
    with FlopCounterMode(display=False) as counter:
        ControlNet(Backbone(2, WIDTHS))(*map(torch.tensor, inputs))
    sense = binding.Problem(binding.Scan(phantom("--modality", "mri", "--accel", 4)))
    solve = partial(sense.solve, np.zeros(sense.shape), np.full(sense.shape[:2], 0.1), 20)
    rates = {
        "the network, counted as plain convolutions": counter.get_total_flops() / evaluation_seconds(path, inputs),
        "Fourier FBP: its FFTs, and 88 a gridded point": 8 * fourier / best_time(data.fbp, 8),
        "fan back-projection: 4 a pixel and view": 4 * updates / best_time(Sinograms(*CT_SIZES[0], "fan-flat").fbp, 5),
        "projection: 4": 4 * updates / best_time(partial(problem.project, np.ones((8, *problem.shape), np.float32)), 5),
        "CG-SENSE: its FFTs, and 14 a coil's pixel": 21 * 8 * 256**2 * (2 * 5 * 8 + 14) / best_time(solve, 10),
    }
    rows = [[name, f"{rate / 1e9:.0f} GFLOP/s", f"{rate / peak:.0%}"] for name, rate in rates.items()]
    read = LARGE().stat().st_size / best_time(lambda: binding.Scan(LARGE()), 3)
    header = ["kernel", "rate", f"of {peak / 1e9:.0f} GFLOP/s, or {copying / 1e9:.1f} GB/s"]
    print_table(header, [*rows, ["reading", f"{read / 1e9:.1f} GB/s", f"{read / copying:.0%}"]])


def interfaces(folder: Path) -> None:
    host, server = folder / "host", Server(folder / "log")
    build = ["cc", "-O2", ROOT / "examples/host.c", "-I", ROOT / "plugin/library", "-L", PROGRAM.parent, "-lconrecon"]
    subprocess.run([*map(str, build), f"-Wl,-rpath,{PROGRAM.parent}", "-o", host], check=True)

    def row(*options: object) -> list[str]:
        with h5py.File(path := phantom("--modality", *options)) as file:
            content = stream(Raw(file["dataset/xml"][0].decode(), file["dataset/data"][:]), b"")
        folders = (folder / f"{path.stem}-{index}" for index in range(2))
        works: list[Callable[[], object]] = [
            lambda: conrecon("recon", path, "-o", folder / "out", "--overwrite"),
            lambda: server.exchange(content),
            lambda: subprocess.run([host, next(folders)], input=content, check=True, capture_output=True),
        ]
        return [f"`{' '.join(map(str, options))}`", *(f"{best_time(work, 2):.2f}" for work in works)]

    scans = [("mri", "--accel", 3, "--size", 90), ("mri", "--accel", 5, "--size", 330, "--coils", 20, "--slices", 4)]
    scans += [("ct", "--views", 31, "--size", 110), ("ct", "--views", 900, "--size", 600, "--slices", 8)]
    print_table(["seconds, default method", "command line", "server", "C API"], (row(*scan) for scan in scans))
    server.stop()


if __name__ == "__main__":
    run_studies(ct, others, mri, network, reading, limits, interfaces)
