"""ONNX files are the only checkpoints: the product runs them, and training resumes from them."""

import copy
import io
import warnings
import zlib
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

from .networks import HINT_IMAGES, MEMORY, SCAN_FEATURES, SIZE_MULTIPLE, Backbone, ControlNet
from .recipes import Recipe

FORMAT_VERSION = 1
_HALF, _CRC = ".half", "conrecon.crc32"


def describe(modality: str, stage: str, recipe: Recipe | None) -> dict[str, str]:
    """The metadata that docs/training.md lists."""
    metadata = {"format": FORMAT_VERSION, "modality": modality, "kind": stage, "size_multiple": SIZE_MULTIPLE}
    if recipe:
        metadata |= {
            "kind": "controlnet",
            "sampler": "renoise" if recipe.renoise else "draw" if recipe.adversarial else "refine",
            "hint": recipe.hint,
            "levels": " ".join(map(str, recipe.levels)),
            "sample_level": recipe.sample_level,
            "solver_iterations": recipe.solver_iterations,
        }
    if modality == "image":
        metadata["problem"] = stage
    return {f"conrecon.{key}": str(value) for key, value in metadata.items()}


def _trace(network: Backbone | ControlNet) -> onnx.ModelProto:
    size = 2 * SIZE_MULTIPLE
    channels = (network.backbone if isinstance(network, ControlNet) else network).channels
    shapes, outputs = {"image": (channels, size), "level": (1, 1)}, ["output"]
    if isinstance(network, ControlNet):
        shapes |= {"hints": (HINT_IMAGES * channels, size), "scan": (SCAN_FEATURES, 1)}
        shapes |= {"memory": (MEMORY, size // 2), "guidance": (1, 1)}
        outputs += ["trust", "next_memory"]
    axes = {}
    for name in [name for name, (_, side) in shapes.items() if side > 1] + outputs:
        prefix = "half_" if "memory" in name else ""
        axes[name] = {2: f"{prefix}rows", 3: f"{prefix}columns"}
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"), torch.device("cpu"):
        torch.onnx.export(
            copy.deepcopy(network).cpu().to(memory_format=torch.contiguous_format),  # type: ignore[call-overload]
            tuple(torch.zeros(1, depth, side, side) for depth, side in shapes.values()),
            buffer,  # type: ignore[arg-type]
            input_names=list(shapes),
            output_names=outputs,
            dynamic_axes=axes,
            opset_version=13,
            keep_initializers_as_inputs=True,  # or the exporter merges equal weights, and their names are lost
            autograd_inlining=False,
            dynamo=False,
        )
    return onnx.load_from_string(buffer.getvalue())


def save(network: Backbone | ControlNet, metadata: dict[str, str], path: Path) -> None:
    """Weights are stored in half precision, behind Cast nodes."""
    model = _trace(network)
    graph = model.graph
    names = [weight.name for weight in graph.initializer]
    for weight in graph.initializer:
        weight.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(weight).astype(np.float16), weight.name + _HALF))
    nodes = [helper.make_node("Cast", [name + _HALF], [name], to=onnx.TensorProto.FLOAT) for name in names]
    inputs = [value for value in graph.input if value.name not in names]
    for node in graph.node:
        node.ClearField("doc_string")
    graph.CopyFrom(helper.make_graph([*nodes, *graph.node], "conrecon", inputs, graph.output, graph.initializer))
    onnx.checker.check_model(model)
    write(model, metadata, path)


def write(model: onnx.ModelProto, metadata: dict[str, str], path: Path) -> None:
    """The checksum is the last metadata value, and so the file's last eight bytes; it covers all before them."""
    helper.set_model_props(model, {key: value for key, value in metadata.items() if key != _CRC} | {_CRC: 8 * "0"})
    covered = model.SerializeToString()[:-8]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(covered + f"{zlib.crc32(covered):08x}".encode())


def load(network: Backbone | ControlNet, path: Path) -> None:
    weights = onnx.load(path).graph.initializer
    network.load_state_dict({w.name.removesuffix(_HALF): torch.tensor(numpy_helper.to_array(w)) for w in weights})
