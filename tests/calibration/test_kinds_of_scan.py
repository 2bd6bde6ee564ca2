"""Rounds and certificates for scans that are no plain stack of slices."""

import json

import numpy as np
import pytest

from tests.beams import Scanner
from tests.kspaces import Subject, cartesian, gridded, limit, line_rows, noisy, partial, spokes
from tests.scans import Output, Raw
from tests.sites import succeed
from tests.wire import CLOSE, Client, opening, readouts

SMALL = {"columns": 48, "centre": 23.25, "pitch": 6, "rows": 6, "centre_row": 2.5, "matrix": (32, 32, 2), "voxel": 4}
ONE_SLICE = limit("slice", 0, 0)


def echoes():
    size = (32, 32, 1)
    kspace = Subject(coils=4).kspace(size, (128, 128, 5))
    rows = [line_rows(noisy(kspace / (n + 1), 0.01, n), contrast=n) for n in range(2)]
    return Raw(cartesian(size=size, limits=limit("contrast", 0, 1)).xml, np.concatenate(rows))


KINDS = {
    "golden angle": lambda: gridded(spokes(55, 32, golden=True), Subject(coils=4), 32, trajectory="goldenangle"),
    "even spokes": lambda: gridded(spokes(52, 32), Subject(coils=4), 32),
    "partial Fourier": partial,
    "slab": lambda: cartesian(Subject(coils=4, solid=True), (24, 32, 8), (128, 128, 110), noise=0.01),
    "echoes": echoes,
    "cone": lambda: Scanner(**SMALL, views=48).scan(),
    "helix": lambda: Scanner(**SMALL, views=48, turns=3, feed=14).scan(),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_scan_stops_with_the_same_images_here_and_over_the_wire(serve, tmp_path, kind):
    scan, rng = KINDS[kind]().edit("<encodingLimits>", "<encodingLimits>" + ONE_SLICE), np.random.default_rng(0)
    paths = [
        scan.map_samples(lambda samples: samples * rng.normal(1, 1e-3)).write(tmp_path / f"{n}.h5") for n in range(3)
    ]
    succeed("calibrate", *paths, "-o", tmp_path / "site.json", "--schedule", "2,1.5", "--samples", 2, "--steps", 1)
    wanted, server = (
        {"calibration": tmp_path / "site.json", "target": "psnr:5", "alpha": 0.5},
        serve("--calibrations", tmp_path),
    )
    options = [part for name, value in wanted.items() for part in (f"--{name}", value)]
    # One of the calibration's own scans, and not its strangest, is never flagged.
    for path in paths:
        succeed("acquire", path, *options, "-o", tmp_path / "here", "--overwrite")
        if (here := Output(tmp_path / "here")).report["certificate"]:
            break
    (first,) = here.report["rounds"]
    assert (first["decision"], first["fraction"]) == ("stop", pytest.approx(0.5, abs=0.06))
    assert kind != "golden angle" or first["steps"] == list(range(27))

    succeed("acquire", path, *options, "-o", tmp_path / "there", "--connect", server.address)
    there = Output(tmp_path / "there")
    assert there.report["certificate"] == here.report["certificate"]
    for number, files in here.files.items():
        assert np.array_equal(there[number], here[number])
        assert there.files[number][0].SeriesDescription == files[0].SeriesDescription

    with Client(server.port) as client:
        client.send(opening(scan, **wanted | {"calibration": "site", "feedback": True}))
        client.until(1028)
        client.send(readouts(scan.rows[np.isin(scan.head["idx"]["kspace_encode_step_1"], first["steps"])]))
        assert client.until(1028).decisions[-1].round == 1
        client.send(CLOSE)
        client.until()
    assert json.loads((tmp_path / "site.json").read_text())["bound_to"].get("partitions") == (
        8 if kind == "slab" else None
    )
