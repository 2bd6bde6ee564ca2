"""Each kind of scan against an analytic object; its speed beside BART and RTK; and the largest scans. Needs idle cores.

python -m validation.kinds [accuracy] [peers] [large]

RTK is not among the test tools: pip install itk-rtk, or name its folder in PYTHONPATH.
"""

import importlib
import subprocess
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import h5py
import numpy as np

from tests import kspaces
from tests.beams import GEOMETRIES, MARKER, Scanner
from tests.dicom_checks import brightest_place
from tests.kspaces import Subject, cartesian, error, gridded
from tests.scans import MU_WATER, Output, Raw, make_rows

from .common import CACHE, best_time, compare, conrecon, measure, print_table, run_studies

DIRECT = ("--method", "direct")


def reconstruct(scan: Raw, folder: Path, *options: str) -> Output:
    conrecon("recon", scan.write(folder / "scan.h5"), "-o", folder / "out", "--overwrite", *DIRECT, *options)
    return Output(folder / "out")


def time_again(folder: Path, repeats: int) -> float:
    return best_time(
        lambda: conrecon("recon", folder / "scan.h5", "-o", folder / "out", "--overwrite", *DIRECT), repeats
    )


def mri_errors(folder: Path) -> Iterator[list[str]]:
    flat, sharp, solid = Subject(), Subject(blur=0), Subject(solid=True)
    slab, tight = ((64, 64, 56), (128, 128, 112)), ((64, 64, 48), (128, 128, 96))
    folded = (64, 40, 1), (128, 72, 5)
    for name, scan, truth, *options in [
        ("SENSE, R = 3", cartesian(strides=(3, 1)), flat.image()),
        ("GRAPPA, R = 3", cartesian(strides=(3, 1)), flat.image(), "--parallel", "grappa"),
        ("folded object, R = 2", cartesian(None, *folded, (2, 1)), flat.image(*folded)),
        ("partial Fourier, 6/8", kspaces.partial(), sharp.image()),
        ("asymmetric echo, 72%", kspaces.partial(slice(0, 64), slice(18, 64)), sharp.image()),
        ("3D, R = 2 x 2", cartesian(solid, *slab, (2, 2)), solid.image(*slab)),
        ("the same, where the object nearly fills the slab", cartesian(solid, *tight, (2, 2)), solid.image(*tight)),
        ("EPI with ramps and a ghost", kspaces.epi(), flat.image()),
        ("radial", gridded(kspaces.spokes(101)), flat.image()),
        ("spiral", gridded(kspaces.spirals(), trajectory="spiral"), flat.image()),
    ]:
        yield [name, f"{error(reconstruct(scan, folder, *options)[1], truth):.2%}"]


def ct_errors(folder: Path) -> Iterator[list[str]]:
    for name, geometry in GEOMETRIES.items():
        water, miss = 0.0, 0.0
        for detector in ("flat", "arc"):
            scanner = Scanner(detector, **geometry)
            out = reconstruct(scanner.scan(), folder)
            water = max(water, *(abs(image[mask].mean()) for image, mask in zip(out[1], scanner.water(), strict=True)))
            miss = max(miss, np.abs(np.subtract(brightest_place(out, 1), MARKER)).max() / scanner.voxel)
        yield [name, f"{water:.1f} HU", f"{miss:.2f}"]


def accuracy(folder: Path) -> None:
    print_table(["MRI", "error"], mri_errors(folder))
    print_table(["cone beam", "water, worst slice", "marker, in pixels"], ct_errors(folder))


def bart(folder: Path, arrays: dict[str, np.ndarray], *commands: str) -> tuple[float, np.ndarray]:
    """The best time, and the magnitude of `image`."""
    for name, array in arrays.items():
        array.astype(np.complex64).tofile(folder / f"{name}.cfl")
        (folder / f"{name}.hdr").write_text(f"# Dimensions\n{' '.join(map(str, array.shape[::-1]))}\n")

    def work() -> None:
        for command in commands:
            subprocess.run(["bart", *command.split()], cwd=folder, check=True, capture_output=True)

    return best_time(work, 1 + (sum(array.size for array in arrays.values()) < 5e6)), np.abs(
        np.fromfile(folder / "image.cfl", np.complex64)
    )


def beside_bart_nufft(folder: Path, size: int, places: np.ndarray, coils: int, name: str) -> Iterator[list[str]]:
    subject = Subject(coils=coils, blur=100 / size)
    scan, truth = gridded(places, subject, size), subject.image((size, size, 1))
    ours, seconds = error(reconstruct(scan, folder)[1], truth), time_again(folder, 5)
    data = np.array([row.view(np.complex64).reshape(coils, -1, 1) for row in scan.rows["data"]]).swapaxes(0, 1)
    arrays = {"t": size * np.stack([places.real, places.imag, 0 * places.real], -1), "k": data}
    peer, image = bart(folder, arrays, f"nufft -i -t -d {size}:{size}:1 t k coils", "rss 8 coils image")
    work = f"NUFFT, {name}, {size} x {size}, {coils} coils: BART"
    yield [*compare(work, peer, seconds), f"{error(image.reshape(truth.shape), truth):.2%}", f"{ours:.2%}"]


def beside_bart_sense(folder: Path, size: tuple[int, int, int], coils: int) -> list[str]:
    subject, fov = Subject(coils=coils, solid=True, blur=100 / size[0]), (128, 128, 112)
    kspace = subject.kspace(size, fov)
    truth, mask = kspaces.root_sum_of_squares(kspace), np.logical_or(*kspaces.lattice(size, (2, 2), (24, 24)))
    kspace = kspaces.noisy(kspace, 0.003) * mask[..., None]
    scan = Raw(kspaces.header(kspaces.encoding(size, fov)), kspaces.line_rows(kspace, mask))
    ours, seconds = error(reconstruct(scan, folder)[1], truth), time_again(folder, 3)
    peer, image = bart(folder, {"k": kspace}, "ecalib -m1 k maps", "pics -S -l2 -r 0.001 -i 15 k maps image")
    work = f"SENSE, {' x '.join(map(str, size))}, {coils} coils, R = 2 x 2: BART"
    return [*compare(work, peer, seconds), f"{error(image.reshape(truth.shape), truth):.2%}", f"{ours:.2%}"]


def beside_rtk(folder: Path, size: int, views: int) -> list[str]:
    itk, cells = importlib.import_module("itk"), 3 * size // 2
    middle, voxel = (cells - 1) / 2, 128 / size
    scanner = Scanner("flat", cells, cells, 1.5 * voxel, middle, middle, views=views, matrix=(size,) * 3, voxel=voxel)
    integrals = scanner.integrals(fine=1)
    ours, seconds = reconstruct(Raw(scanner.header(), scanner.rows_of(integrals)), folder)[1], time_again(folder, 3)
    geometry, views_image = itk.RTK.ThreeDCircularProjectionGeometry.New(), itk.image_from_array(integrals)
    views_image.SetSpacing([scanner.pitch, scanner.pitch, 1])
    views_image.SetOrigin([-middle * scanner.pitch] * 2 + [0])
    for angle in scanner.angles():
        geometry.AddProjection(scanner.source, scanner.distance, np.degrees(angle))
    grid = itk.image_from_array(np.zeros((size,) * 3, np.float32))
    grid.SetSpacing([voxel] * 3)
    grid.SetOrigin([-(size - 1) / 2 * voxel] * 3)
    fdk = itk.RTK.FDKConeBeamReconstructionFilter[type(grid)].New(grid, views_image, Geometry=geometry)
    peer = best_time(fdk.Update, 1)
    image = 1000 * (itk.array_from_image(fdk.GetOutput())[::-1].swapaxes(0, 1) / MU_WATER - 1)
    middle_slices = slice(size // 4, 3 * size // 4)
    water = scanner.water()[middle_slices]
    spreads = (f"{np.sqrt(np.mean(one[middle_slices][water] ** 2)):.1f} HU" for one in (image, ours))
    return [*compare(f"FDK, {size} cubed, {views} views of {cells} x {cells}: RTK", peer, seconds), *spreads]


def peers(folder: Path) -> None:
    def rows() -> Iterator[list[str]]:
        yield from beside_bart_nufft(folder, 256, kspaces.spokes(402, 256), 16, "radial")
        yield from beside_bart_nufft(folder, 150, kspaces.spirals(24, 150), 4, "spiral")
        yield beside_bart_sense(folder, (128, 128, 96), 8)
        yield beside_bart_sense(folder, (100, 90, 60), 6)
        yield beside_rtk(folder, 256, 360)
        yield beside_rtk(folder, 150, 200)

    print_table(["work: peer", "peer", "conrecon", "ratio", "peer's error", "ours"], rows())


def cached(name: str, xml: str, parts: Callable[[], Iterable[np.ndarray]]) -> Path:
    path = CACHE / "large" / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with h5py.File(Raw(xml, make_rows([])).write(path.with_suffix(".part")), "a") as file:
            data = file["dataset/data"]
            for rows in parts():
                data.resize((len(data) + len(rows),))
                data[-len(rows) :] = rows
        path.with_suffix(".part").rename(path)
    return path


def slab(strides: tuple[int, int]) -> Path:
    size, fov, subject = (256, 256, 192), (128, 128, 96), Subject(coils=32, solid=True, blur=0.3)
    mask = np.logical_or(*kspaces.lattice(size, strides, (24, 24)))

    def parts() -> Iterator[np.ndarray]:
        for z in np.flatnonzero(mask.any(1)):
            lines = np.flatnonzero(mask[z])
            k = np.stack(np.broadcast_arrays(np.arange(256) - 128, lines[:, None] - 128, z - 96), -1) / fov
            noise = np.random.default_rng(z).standard_normal((len(lines), 32, 512), np.float32).view(np.complex64)
            rows = make_rows(subject.signal(k).swapaxes(0, 1) + 2 * noise, steps=lines)
            rows["head"]["idx"]["kspace_encode_step_2"] = z
            yield rows

    return cached(f"slab-{strides[0]}.h5", kspaces.header(kspaces.encoding(size, fov)), parts)


def helix() -> Path:
    spots = ((0.15, 0, 0), (-0.15, 0.3, 2))
    scanner = Scanner(
        "arc", 736, 64, 1.2, 369.625, 31.5, 595, 1085.6, 1152, 10000 / 1152, 35, spots, (512, 512, 280), 0.9
    )
    body = ((1, (0, 0, 0), (170, 120, 4000)), (1, (60, -30, 20), (12, 12, 12)))

    def parts() -> Iterator[np.ndarray]:
        heads = scanner.rows_of(np.zeros((10000, 1, 1)))["head"]
        for head, *place in zip(heads, scanner.angles(), scanner.heights(), scanner.shifts(), strict=True):
            rows = make_rows([scanner.view(*place, body, 1)])
            head["active_channels"], head["number_of_samples"] = 64, 736
            rows["head"] = head
            yield rows

    return cached("helix.h5", scanner.header(), parts)


def large(folder: Path) -> None:
    def rows() -> Iterator[list[str]]:
        for name, path, options in [
            ("256 x 256 x 192, 32 coils, full", slab((1, 1)), ()),
            ("the same at R = 2 x 2, direct", slab((2, 2)), DIRECT),
            ("the same, by default: also tv", slab((2, 2)), ()),
            ("helix of 10,000 views of 736 x 64, to 512 x 512 x 280", helix(), ()),
        ]:
            seconds, megabytes = measure("recon", path, "-o", folder / "out", "--overwrite", *options)
            yield [name, f"{path.stat().st_size / 1e9:.1f} GB", f"{seconds:.0f} s", f"{megabytes / 1e3:.1f} GB"]

    print_table(["scan", "raw file", "file to DICOM", "peak memory"], rows())


if __name__ == "__main__":
    run_studies(accuracy, peers, large)
