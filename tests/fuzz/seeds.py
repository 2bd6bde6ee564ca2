"""Small, sound inputs for each fuzz target."""

import json

import numpy as np
import onnx

from tests.beams import Scanner, as_counts
from tests.kspaces import PHASE_CORRECTION, Subject, cartesian, gridded, parameters, spokes
from tests.networks import save_network
from tests.scans import REVERSE, ct_scan, mri_scan
from tests.sites import succeed
from tests.wire import CLOSE, config_name, opening, readouts, stream, text, with_slice_flags
from training import model_files
from training.recipes import RECIPES


def _models(folder):
    weights = np.ones((6, 6, 3, 3), np.float32)
    path = save_network(
        folder / "seed.onnx",
        ("Conv", [0, weights, np.ones(6, np.float32)], {"pads": [1] * 4}),
        ("Relu", [1], {}),
        ("MaxPool", [2], {"kernel_shape": [2, 2], "strides": [2, 2]}),
        ("Resize", [3, None, np.array([1, 1, 2, 2], np.float32)], {}),
        ("Add", [4, 1], {}),
        ("Concat", [5, 0], {"axis": 1}),
        ("SpaceToDepth", [6], {"blocksize": 2}),
        ("ConvTranspose", [7, np.ones((48, 1, 2, 2), np.float32)], {"strides": [2, 2]}),
        ("GlobalAveragePool", [8], {}),
        ("Flatten", [9], {}),
        ("Gemm", [10, np.ones((2, 1), np.float32)], {"transB": 1}),
    )
    plain = path.read_bytes()
    model_files.write(onnx.load(path), model_files.describe("ct", "cosign", RECIPES["ct"]["cosign"]), path)
    return [plain, path.read_bytes()]


def _other_kinds():
    subject, size = Subject(coils=2, solid=True), (8, 12, 8)
    cone = {"columns": 12, "centre": 5.5, "pitch": 24, "rows": 4, "centre_row": 1.5, "matrix": (8, 8, 2), "voxel": 16}
    frames = cartesian(subject, (8, 8, 1), trajectory="epi", more=parameters("EPI", rampUpTime=10, flatTopTime=20))
    frames.head["flags"] = [PHASE_CORRECTION, PHASE_CORRECTION | REVERSE] + [0, REVERSE] * 3
    return [
        cartesian(subject, size, (128, 128, 128), (2, 1)),
        frames,
        gridded(spokes(9, 8), subject, 8),
        as_counts(Scanner(**cone, views=10).scan(detector_center=None), fields=2),
        Scanner("arc", **cone, views=8, turns=2, feed=30, spots=((1, 0, 0), (0, 1, 1))).scan(),
    ]


def make_seeds(folder):
    """Also leaves the calibration that one of the streams names in `folder`, where the targets are to run."""
    small = {"matrix": (16, 16), "pixel": (8, 8)}
    mri, ct = (
        with_slice_flags(mri_scan(2, coils=2, slices=2, mixing=np.eye(2), **small)),
        ct_scan(8, "fan-arc", **small),
    )
    full = [mri_scan(1, coils=2, noise=0.01 * k, **small).write(folder / f"{k}.h5") for k in range(1, 5)]
    succeed(
        "calibrate",
        *full,
        "-o",
        folder / "site.json",
        "--schedule",
        "2,1.5",
        "--samples",
        2,
        "--task",
        "below:0.5",
        "--overwrite",
    )
    node = '<configuration><method>tv</method><property name="alpha" value="0.1"/></configuration>'
    bits = "<userParameters><p><name>BitsStored</name><value>12</value></p></userParameters>"
    return {
        "wire": [
            stream(mri, config_name("direct")),
            stream(ct, text(2, node)),
            *(stream(scan, config_name("direct"), phase=True) for scan in _other_kinds()),
            stream(mri_scan(1, coils=1, **small), b"", pixels="integer", report=True),
            opening(mri, calibration="site", target="psnr:30", feedback=True) + readouts(mri.rows[40:50]) + CLOSE,
        ],
        "header": [
            item.encode() for item in (mri.with_header(bits).xml, ct.xml, node, '{"parameters": {"task": ["below:1"]}}')
        ],
        "model": _models(folder),
        "calibration": [json.dumps(json.loads((folder / "site.json").read_text()), separators=(",", ":")).encode()],
    }
