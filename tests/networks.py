"""Small ONNX files."""

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

from training import perceptual


def save_network(path, *layers, channels=6):
    """Each layer is (operator, inputs, attributes); an input is the index of an earlier result, or a constant."""
    nodes, weights = [], []
    for index, (operator, inputs, attributes) in enumerate(layers, 1):
        names = []
        for value in inputs:
            if isinstance(value, np.ndarray):
                weights.append(numpy_helper.from_array(value, f"w{len(weights)}"))
            names.append(weights[-1].name if isinstance(value, np.ndarray) else "" if value is None else f"t{value}")
        nodes.append(helper.make_node(operator, names, [f"t{index}"], **attributes))
    ports = [
        helper.make_tensor_value_info(name, 1, shape)
        for name, shape in (("t0", (1, channels, "h", "w")), (f"t{len(layers)}", None))
    ]
    graph = helper.make_graph(nodes, "test", ports[:1], ports[1:], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path)
    return path


def export_narrow_vgg(name, formula, path, width=8):
    """With random weights. Gives those of the channels."""
    torch.manual_seed(0)
    vgg = {}
    for place in (place for stage in perceptual.STAGES for place in stage):
        vgg[f"features.{place}.weight"] = torch.randn(width, width if place else 3, 3, 3) / 6
        vgg[f"features.{place}.bias"] = torch.rand(width) / 10
    weights = torch.rand(5 * width if formula == "lpips" else 2 * (5 * width + 3))
    perceptual.export(name, formula, vgg, weights / weights.sum(), path)
    return (weights / weights.sum()).numpy()
