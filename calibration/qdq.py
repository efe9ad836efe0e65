"""Writes INT8 into the encoder's graph as QuantizeLinear and DequantizeLinear, in the form that each target wants."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from qareid.calibration.ranges import Ranges
from qareid.calibration.trunks import Trunks
from qareid.runtime.errors import QaReidError
from qareid.runtime.inference.backends.amx import WEIGHT_SHIFT

AMX_CHANNELS = 64


def quantize_for_cpu(encoder: onnx.ModelProto, ranges: Ranges) -> onnx.ModelProto:
    """uint8 activations, which ONNX Runtime is quick on. 7-bit weights, which cannot saturate where VNNI is absent."""
    editor = Editor(encoder, ranges)
    for name in editor.trunks.stored_activations():
        low, high = editor.range_of(name)
        editor.quantize_activation(name, (high - low) / 255, np.uint8(round(-255 * low / (high - low))))
    return with_weight_shift(editor.finish(largest_weight=63))


def quantize_for_tensorrt(encoder: onnx.ModelProto, ranges: Ranges) -> onnx.ModelProto:
    """Symmetric int8 throughout, the only form that TensorRT accepts."""
    editor = Editor(encoder, ranges)
    for name in editor.trunks.convolution_and_skip_inputs():
        editor.quantize_activation(name, max(map(abs, editor.range_of(name))) / 127, np.int8(0))
    return editor.finish(largest_weight=127)


def with_weight_shift(model: onnx.ModelProto) -> onnx.ModelProto:
    """Adds the number that backends/amx.py describes to each kernel that is large enough to gain by it."""
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    nodes = []
    for node in model.graph.node:
        kernel = constants.get(node.input[0]) if node.op_type == "DequantizeLinear" else None
        if kernel is not None and len(kernel) >= AMX_CHANNELS and kernel[0].size >= 9 * AMX_CHANNELS:
            for place in (0, 2):  # the weights, and their zero points
                shifted = f"{node.input[place]}/shifted"
                nodes.append(helper.make_node("Add", [node.input[place], WEIGHT_SHIFT], [shifted], shifted))
                node.input[place] = shifted
        nodes.append(node)
    return rebuild(model, nodes, constants | {WEIGHT_SHIFT: np.array(0, np.int8)})


class Editor:
    def __init__(self, encoder: onnx.ModelProto, ranges: Ranges) -> None:
        self.model, self.ranges = onnx.ModelProto(), ranges
        self.model.CopyFrom(encoder)
        self.trunks = Trunks(self.model)
        self.constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in self.model.graph.initializer}
        self.following: dict[str, list[onnx.NodeProto]] = {}  # by activation: the nodes that round it

    def range_of(self, activation: str) -> tuple[float, float]:
        label = self.trunks.labels[activation]
        if label not in self.ranges:
            raise QaReidError(f"the checkpoint holds no INT8 range for {label}; pass --calibration FOLDER")
        return self.ranges[label]

    def parameters(self, name: str, scale: np.ndarray | float, zero: np.ndarray | np.integer) -> list[str]:
        # The floor keeps a dead channel's scale above zero in FP16 as well.
        self.constants |= {f"{name}/scale": np.maximum(scale, 1e-7).astype(np.float32), f"{name}/zero": np.array(zero)}
        return [f"{name}/scale", f"{name}/zero"]

    def quantize_activation(self, name: str, scale: float, zero: np.integer) -> None:
        parameters = self.parameters(name, scale, zero)
        self.following[name] = [
            helper.make_node("QuantizeLinear", [name, *parameters], [f"{name}/int8"], f"{name}/quantize"),
            helper.make_node("DequantizeLinear", [f"{name}/int8", *parameters], [f"{name}/rounded"], f"{name}/restore"),
        ]

    def quantize_weights(self, convolution: onnx.NodeProto, largest: int) -> onnx.NodeProto:
        """One scale per output channel. The bias stays in floating point."""
        weights, name = self.constants[convolution.input[1]], f"{convolution.name}/weights"
        scale = np.maximum(np.abs(weights).max((1, 2, 3)) / largest, 1e-7)
        self.constants[f"{name}/int8"] = round_weights(weights / scale[:, None, None, None], largest)
        inputs = [f"{name}/int8", *self.parameters(name, scale, np.zeros(len(scale), np.int8))]
        convolution.input[1] = name
        return helper.make_node("DequantizeLinear", inputs, [name], f"{name}/restore", axis=0)

    def finish(self, largest_weight: int) -> onnx.ModelProto:
        graph = self.model.graph
        nodes = [self.quantize_weights(convolution, largest_weight) for convolution in self.trunks.convolutions]
        made_in_trunks = {node.output[0] for node in self.trunks.nodes}
        for node in graph.node:
            for index, name in enumerate(node.input):
                # The parser shares the trunk's input, and must see it unrounded.
                if name in self.following and made_in_trunks & {name, node.output[0]}:
                    node.input[index] = f"{name}/rounded"
            nodes += [node, *self.following.get(node.output[0], [])]
        return rebuild(self.model, nodes, self.constants)


def round_weights(weights: np.ndarray, largest: int) -> np.ndarray:
    """Rounds so that each kernel's errors cancel. Neighbouring activations are alike, so their sum is what shows."""
    exact = weights.reshape(len(weights), -1, weights[0, 0].size if weights[0, 0].size > 1 else weights.shape[1])
    floors = np.floor(exact)
    raised = np.rint((exact - floors).sum(2, keepdims=True))
    nearest_first = (floors - exact).argsort(2).argsort(2)
    return (floors + (nearest_first < raised)).clip(-largest, largest).reshape(weights.shape).astype(np.int8)


def rebuild(model: onnx.ModelProto, nodes: list[onnx.NodeProto], constants: dict[str, np.ndarray]) -> onnx.ModelProto:
    """A model with the same inputs and outputs, these nodes, and the constants that they use."""
    used = {name for node in nodes for name in node.input}
    initializers = [
        numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items() if name in used
    ]
    graph = helper.make_graph(nodes, model.graph.name, model.graph.input, model.graph.output, initializers)
    return helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)
