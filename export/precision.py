"""A graph in the precision, and the form of it, that a target runs."""

import onnx

from qareid.calibration.qdq import quantize_for_cpu, quantize_for_tensorrt
from qareid.calibration.ranges import Ranges
from qareid.export.half import to_half


def in_precision(graph: onnx.ModelProto, target: str, precision: str, ranges: Ranges) -> onnx.ModelProto:
    if precision == "int8":
        return (quantize_for_cpu if target == "cpu" else quantize_for_tensorrt)(graph, ranges)
    return to_half(graph) if precision == "fp16" else graph
