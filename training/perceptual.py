"""Exports the feature network of a perceptual metric, for --perceptual.

    python -m training.perceptual lpips vgg16.safetensors vgg.pth lpips.onnx
    python -m training.perceptual dists vgg16.safetensors weights.pt dists.onnx

The second argument is torchvision's VGG-16 (timm/vgg16.tv_in1k on Hugging Face). The third is the metric's own weights:
weights/v0.1/vgg.pth of the `lpips` package, or weights.pt of `DISTS-pytorch`.
"""

import argparse
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from safetensors.torch import load_file
from torch import Tensor

from . import model_files

STAGES = ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28))  # the convolutions' places in `features`
MEAN, DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def network(formula: str, vgg: dict[str, Tensor]) -> onnx.ModelProto:
    """From a grey image between 0 and 1 to the features that the formula compares."""
    nodes: list[onnx.NodeProto] = []
    constants: list[onnx.TensorProto] = []

    def add(kind: str, *inputs: str | np.ndarray, **attributes: object) -> str:
        names = [item if isinstance(item, str) else f"{len(nodes)}.{place}" for place, item in enumerate(inputs)]
        arrays = [(item, name) for item, name in zip(inputs, names, strict=True) if not isinstance(item, str)]
        constants.extend(numpy_helper.from_array(array.astype(np.float32), name) for array, name in arrays)
        nodes.append(helper.make_node(kind, names, [str(len(nodes))], **attributes))  # type: ignore[arg-type]
        return nodes[-1].output[0]

    def pool(x: str, channels: int) -> str:
        if formula == "lpips":
            return add("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
        window = np.tile(np.outer([1, 2, 1], [1, 2, 1]) / 16, (channels, 1, 1, 1))
        squares = add("Mul", x, x)
        return add(
            "Sqrt", add("Conv", squares, window, np.full(channels, 1e-12), group=channels, strides=[2, 2], pads=[1] * 4)
        )

    outputs = [add("Conv", "image", np.ones((3, 1, 1, 1)))] if formula == "dists" else []
    x = add("Conv", "image", (1 / DEVIATION).reshape(3, 1, 1, 1), -MEAN / DEVIATION)
    for stage in STAGES:
        for place in stage:
            weight, bias = (vgg[f"features.{place}.{part}"].numpy() for part in ("weight", "bias"))
            x = pool(x, weight.shape[1]) if place == stage[0] > 0 else x
            x = add("Relu", add("Conv", x, weight, bias, pads=[1] * 4))
        outputs.append(x)
    image = helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, [1, 1, "rows", "columns"])
    results = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, None, None, None]) for name in outputs]
    graph = helper.make_graph(nodes, formula, [image], results, constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)


def channel_weights(formula: str, stored: dict[str, Tensor]) -> Tensor:
    if formula == "lpips":
        return torch.cat([stored[f"lin{layer}.model.1.weight"].flatten() for layer in range(len(STAGES))])
    weights = torch.cat([stored["alpha"].flatten(), stored["beta"].flatten()])
    return weights / weights.sum()


def export(name: str, formula: str, vgg: dict[str, Tensor], weights: Tensor, path: Path) -> None:
    values = {"format": "1", "kind": "features", "metric": name, "formula": formula}
    values["weights"] = " ".join(f"{weight:.8g}" for weight in weights.tolist())
    model_files.write(network(formula, vgg), {f"conrecon.{key}": value for key, value in values.items()}, path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("formula", choices=["lpips", "dists"])
    for argument in ("vgg", "weights", "out"):
        parser.add_argument(argument, type=Path)
    parser.add_argument("--name", help="for the metric, where the weights are not the published ones")
    args = parser.parse_args()
    stored = torch.load(args.weights, "cpu", weights_only=True)
    export(
        args.name or args.formula, args.formula, load_file(args.vgg), channel_weights(args.formula, stored), args.out
    )
