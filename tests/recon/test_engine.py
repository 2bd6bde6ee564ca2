"""The engine against ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest

from conrecon.binding import run_network
from tests.networks import save_network
from tests.scans import ROOT, rms

pytestmark = pytest.mark.release_only
RNG = np.random.default_rng(0)


@pytest.fixture(params=["plain", "avx2", "avx512"], ids=lambda path: f"up to {path}")
def compare(request, monkeypatch):
    monkeypatch.setenv("CONRECON_CPU", request.param)

    def compare(path, inputs):
        session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        expected = session.run(
            None, {port.name: value for port, value in zip(session.get_inputs(), inputs, strict=True)}
        )
        for ours, theirs in zip(run_network(path, inputs, runs=2), expected, strict=True):
            assert rms(ours.reshape(theirs.shape) - theirs) <= 1e-4 * rms(theirs)

    return compare


def normal(*shape):
    return RNG.normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("path", sorted((ROOT / "models").glob("*.onnx")), ids=lambda path: path.stem)
def test_shipped_models(compare, path):
    sizes = {"rows": 48, "columns": 80, "half_rows": 24, "half_columns": 40}
    shapes = [
        [sizes.get(d.dim_param, d.dim_value) for d in port.type.tensor_type.shape.dim]
        for port in onnx.load(path).graph.input
    ]
    compare(path, [0.3 * normal(*shape) for shape in shapes])


PADDED, HALVING, TWICE = {"pads": [1] * 4}, {"kernel_shape": [2, 2], "strides": [2, 2]}, np.float32([1, 1, 2, 2])
NETWORKS = {
    "u-net": [
        ("Conv", [0, normal(8, 6, 3, 3) / 7, normal(8)], PADDED),
        ("LeakyRelu", [1], {"alpha": 0.2}),
        ("MaxPool", [2], HALVING),
        ("ConvTranspose", [3, normal(8, 5, 2, 2) / 3, normal(5)], {"strides": [2, 2]}),
        (
            "Resize",
            [3, None, TWICE],
            {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"},
        ),
        ("Resize", [3, None, TWICE], {"mode": "linear"}),
        ("Concat", [2, 4, 5, 6], {"axis": 1}),
        ("Conv", [7, normal(2, 29, 1, 1) / 9], {}),
        ("Tanh", [8], {}),
    ],
    "resnet": [
        ("Sub", [0, normal(1, 6, 1, 1)], {}),
        ("Div", [1, np.float32([2])], {}),
        ("Conv", [2, normal(16, 6, 7, 7) / 17], {"strides": [2, 2], "pads": [3] * 4}),
        ("Relu", [3], {}),
        ("Conv", [4, normal(16, 4, 3, 3) / 6], {"group": 4, "dilations": [2, 2], "pads": [2] * 4}),
        ("Add", [4, 5], {}),
        ("Relu", [6], {}),
        ("GlobalAveragePool", [7], {}),
        ("Sigmoid", [8], {}),
        ("Mul", [9, 7], {}),
        ("MaxPool", [10], {"kernel_shape": [3, 3], "strides": [2, 2]} | PADDED),
    ],
    "vgg": [
        ("AveragePool", [0], HALVING),
        ("AveragePool", [1], {"kernel_shape": [3, 3]} | PADDED),
        ("Flatten", [2], {}),
        ("Gemm", [3, normal(9, 6 * 6 * 10), normal(9)], {"transB": 1}),
        ("Relu", [4], {}),
        ("Gemm", [5, normal(9, 3)], {}),
    ],
    "blocks": [
        ("SpaceToDepth", [0], {"blocksize": 2}),
        ("DepthToSpace", [1], {"blocksize": 2, "mode": "CRD"}),
        ("Conv", [2, normal(6, 6, 1, 3)], {"pads": [0, 2, 0, 0]}),
        ("Sub", [0, 3], {}),
        ("Identity", [4], {}),
    ],
}


@pytest.mark.parametrize("size", [(23, 29), (24, 36), (3, 201)])
@pytest.mark.parametrize("width", [32, 48, 128])
def test_three_by_three_layers_with_ragged_tiles(compare, tmp_path, size, width):
    layers = [
        ("Conv", [0, normal(width, 6, 3, 3), normal(width)], PADDED),
        ("Add", [1, normal(width, 1, 1)], {}),
        ("Relu", [2], {}),
    ]
    layers += [("Conv", [3, normal(width, width, 3, 3) / 17], PADDED), ("Add", [3, 4], {})]
    compare(save_network(tmp_path / "network.onnx", *layers), [normal(1, 6, *size)])


@pytest.mark.parametrize("name", NETWORKS)
def test_operators_of_common_networks(compare, tmp_path, name):
    compare(save_network(tmp_path / "network.onnx", *NETWORKS[name]), [normal(1, 6, 12, 20)])


@pytest.mark.parametrize(
    ("layer", "cause"),
    [
        (("Softmax", [0], {}), "operator Softmax is not supported"),
        (("MaxPool", [0], HALVING | {"ceil_mode": 1}), "'ceil_mode' of MaxPool"),
        (("Resize", [0, None, TWICE], {"mode": "cubic"}), "'mode' of Resize"),
        (("Conv", [0, normal(4, 5, 3, 3)], {}), "do not fit"),
        (("Conv", [0, normal(4, 6, 30, 3)], {}), "smaller than its kernel"),
        (("Conv", [0, normal(4, 6, 3, 3) * np.inf], {}), "NaN or infinity"),
        (("Relu", [7], {}), "not defined"),
    ],
)
def test_anything_else_is_refused_by_name(tmp_path, layer, cause):
    with pytest.raises(RuntimeError, match=cause):
        run_network(save_network(tmp_path / "network.onnx", layer), [normal(1, 6, 12, 20)])
