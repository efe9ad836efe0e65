"""The model as FP32 ONNX graphs with dynamic batches."""

import logging
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import onnxsim
import torch
from onnx.utils import Extractor
from torch import Tensor, nn
from torch.export import Dim

from qareid.export.gpu import plugin
from qareid.export.portable import with_uint8_only_cast
from qareid.runtime.inference.signatures import SIDES, Shapes
from qareid.train.model.matcher import Product, bidirectional_maxima
from qareid.train.model.network import QaReid

OPSET = 19  # the first with FP16 quantisation scales

type Named = dict[str, Tensor]
type Examples = dict[
    str, tuple[Tensor, list[str]]
]  # an example of each input, and the names of its leading dynamic axes


class Graph(nn.Module):
    """A function of a module, from named inputs to named outputs, in the form that the exporter takes."""

    def __init__(self, model: nn.Module, function: Callable[[Named], Named], inputs: Examples) -> None:
        super().__init__()
        self.model, self.function, self.inputs = model, function, inputs

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.function(dict(zip(self.inputs, inputs, strict=True))).values())

    def export(self) -> onnx.ModelProto:
        inputs = self.inputs
        outputs = self.eval().function({name: example for name, (example, _) in inputs.items()})
        dims = {name: Dim(name) for _, names in inputs.values() for name in names}
        logging.getLogger("torch.onnx").setLevel(logging.ERROR)
        with warnings.catch_warnings(), torch.no_grad():
            warnings.simplefilter("ignore")
            program = torch.onnx.export(
                self.eval(),
                tuple(example for example, _ in inputs.values()),
                input_names=list(inputs),
                output_names=list(outputs),
                dynamic_shapes=(tuple(dict(enumerate(dims[name] for name in names)) for _, names in inputs.values()),),
                opset_version=OPSET,
                verbose=False,
            )
        assert program is not None
        return simplify(program.model_proto)


def simplify(model: onnx.ModelProto) -> onnx.ModelProto:
    for node in model.graph.node:
        # A convolution is named after its PyTorch module, so that stored INT8 ranges outlive the exporter's version.
        if node.op_type == "Conv":
            node.name = node.input[1].removeprefix("model.").removesuffix(".weight")
        del node.metadata_props[:]  # stack traces, with the builder's paths in them
    for holder in (model.graph, *model.graph.input, *model.graph.output, *model.graph.value_info):
        del holder.metadata_props[:]
    return with_uint8_only_cast(onnxsim.simplify(model)[0])


def export_encoder(model: QaReid) -> onnx.ModelProto:
    images = torch.zeros(2, model.config.height, model.config.width, 3, dtype=torch.uint8)
    return Graph(model.encoder, lambda inputs: model.encode(inputs["images"]), {"images": (images, ["batch"])}).export()


def embedder_of(encoder: onnx.ModelProto) -> onnx.ModelProto:
    """The part of an encoder that makes `vector`, which is all that a tracker asks of most crops."""
    return Extractor(encoder).extract_model(["images"], ["vector"])


def signature_inputs(shapes: Shapes, precision: str) -> Examples:
    inputs: Examples = {}
    for count, side in enumerate(SIDES, start=2):
        records = np.zeros(count, shapes.record_type(precision))
        inputs |= {f"{side}_{name}": (torch.tensor(records[name]), [side]) for name in records.dtype.names or ()}
    return inputs


def export_matcher(model: QaReid, precision: str, maxima: Product = bidirectional_maxima) -> onnx.ModelProto:
    """Two batches of signatures to FP32 logits. `maxima` is the step that each target does in its own way."""
    return Graph(model, lambda inputs: model.score(inputs, maxima), signature_inputs(model.shapes, precision)).export()


def export_head(model: QaReid) -> onnx.ModelProto:
    """The matcher from the maxima on, for the CPU kernel that computes them."""
    maxima = {f"{half}maxima": (torch.zeros(2, 3, 2, model.shapes.cells), list(SIDES)) for half in model.shapes.halves}
    fields = {name: each for name, each in signature_inputs(model.shapes, "fp32").items() if "cells" not in name}
    return Graph(model, model.score, maxima | fields).export()


def integer_maxima(queries: Tensor, gallery: Tensor) -> Tensor:
    """INT8 cells in the operator that ONNX Runtime multiplies as integers. It is quick only if the left is uint8."""

    def multiply(left: Tensor, right: Tensor) -> Tensor:
        plus_128 = torch.tensor(128, dtype=torch.uint8)
        inputs, shape = (left.to(torch.uint8) ^ plus_128, right, plus_128), (left.shape[0], right.shape[1])
        return torch.onnx.ops.symbolic("MatMulInteger", inputs, dtype=torch.int32, shape=shape, version=OPSET)

    return bidirectional_maxima(queries, gallery, multiply)


def tensorrt_maxima(queries: Tensor, gallery: Tensor) -> Tensor:
    """TensorRT multiplies as integers what comes through DequantizeLinear."""

    def dequantize(cells: Tensor) -> Tensor:
        inputs = (cells, torch.ones(()), torch.zeros((), dtype=torch.int8))
        return torch.onnx.ops.symbolic(
            "DequantizeLinear", inputs, dtype=torch.float32, shape=cells.shape, version=OPSET
        )

    if queries.dtype == torch.int8:
        queries, gallery = dequantize(queries), dequantize(gallery)
    return bidirectional_maxima(queries, gallery)


def plugin_maxima(queries: Tensor, gallery: Tensor) -> Tensor:
    shape = (queries.shape[0], gallery.shape[0], 2, queries.shape[1])
    attributes: dict[str, Any] = {"plugin_namespace": plugin.NAMESPACE, "aot": 1}
    name = f"{plugin.NAMESPACE}::{plugin.NAME}"
    return torch.onnx.ops.symbolic(name, (queries, gallery), attributes, dtype=torch.float32, shape=shape, version=1)


def export_plugin_matcher(model: QaReid, precision: str) -> onnx.ModelProto:
    """INT8 cells enter as INT32, the same bytes four at a time: TensorRT 10 refuses a plugin raw INT8 inputs."""
    matcher = export_matcher(model, precision, plugin_maxima)
    for cells in (each.type.tensor_type for each in matcher.graph.input if each.name.endswith("cells")):
        if cells.elem_type == onnx.TensorProto.INT8:
            cells.elem_type = onnx.TensorProto.INT32
            cells.shape.dim[2].dim_value //= 4
    return matcher
