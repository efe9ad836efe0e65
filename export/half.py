"""Turns the encoder's trunks to FP16. The parser, normalisation and reductions stay in FP32."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from qareid.calibration.qdq import rebuild
from qareid.calibration.trunks import Trunks


def to_half(encoder: onnx.ModelProto) -> onnx.ModelProto:
    (model := onnx.ModelProto()).CopyFrom(encoder)
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    in_trunks = {node.output[0] for node in Trunks(model).nodes}
    nodes: list[onnx.NodeProto] = []
    converted: set[str] = set()

    def as_seen_from(name: str, half: bool) -> str:
        """The tensor's FP16 or FP32 version, converted on first use where it was made in the other."""
        wanted, made = (f"{name}/fp16", name) if half else (name, f"{name}/fp16")
        if half != (name in in_trunks) and name not in converted:
            converted.add(name)
            if name in constants:
                constants[wanted] = constants[name].astype(np.float16)
            else:
                nodes.append(
                    helper.make_node("Cast", [made], [wanted], to=TensorProto.FLOAT16 if half else TensorProto.FLOAT)
                )
        return wanted

    for node in model.graph.node:
        half = node.output[0] in in_trunks
        values = node.input[:1] if node.op_type == "Resize" else node.input[:]  # its scales are always FP32
        node.input[: len(values)] = [name and as_seen_from(name, half) for name in values]
        if half:
            node.output[0] += "/fp16"
        nodes.append(node)
    return rebuild(model, nodes, constants)
