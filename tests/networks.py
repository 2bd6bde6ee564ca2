"""Small ONNX files."""

import numpy as np
import onnx
from onnx import helper, numpy_helper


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
