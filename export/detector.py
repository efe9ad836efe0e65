"""The person detector's checkpoint as a graph, in any precision that the encoder has."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import onnxsim
import torch
from onnx import numpy_helper
from torch import nn

from qareid.calibration.ranges import measure_ranges
from qareid.export.graphs import Graph
from qareid.export.precision import in_precision
from qareid.runtime.support.files import atomic_file
from qareid.runtime.tracking.families import OWN_STRIDES
from qareid.train.checkpoint import Checkpoint
from qareid.train.detection.network import ABREAST, PersonDetector
from qareid.train.detection.scenes import Scene, on_canvas

CALIBRATION_FRAMES = 128


def export_detector(model: PersonDetector) -> onnx.ModelProto:
    """Traced at one size and then opened to all, since only its one Reshape knows the size."""
    examples = {"images": (torch.zeros(2, 64, 96, 3, dtype=torch.uint8), ["batch"])}
    graph = Graph(nn.ModuleDict({"detector": model}), lambda inputs: model(inputs["images"]), examples).export()
    [reshape] = (node for node in graph.graph.node if node.op_type == "Reshape")
    reshape.input[1] = "abreast"
    del reshape.attribute[:]  # so that a zero copies that side
    graph.graph.initializer.append(numpy_helper.from_array(np.array([0, 0, -1, 3 * ABREAST]), "abreast"))
    del graph.graph.value_info[:]
    sides = graph.graph.input[0].type.tensor_type.shape.dim
    sides[1].dim_param, sides[2].dim_param = "height", "width"
    for output in graph.graph.output:
        sides, stride = output.type.tensor_type.shape.dim, OWN_STRIDES[output.name]
        sides[2].dim_param, sides[3].dim_param = f"height/{stride}", f"width/{stride}"
    return onnxsim.simplify(graph)[0]


def calibrate_detector(checkpoint: Path, scenes: Sequence[Scene]) -> Path:
    """Adds INT8 ranges to the checkpoint, and writes its graph for CPUs beside it."""
    saved, graph = Checkpoint.read(checkpoint, "detector"), export_detector(PersonDetector.load(checkpoint))
    frames = np.stack([on_canvas(scene).image for scene in scenes[:: -(-len(scenes) // CALIBRATION_FRAMES)]])
    saved.notes["ranges"] = measure_ranges(graph, frames)
    saved.write(checkpoint)
    with atomic_file(path := checkpoint.with_suffix(".onnx")) as partial:
        partial.write_bytes(in_precision(graph, "cpu", "int8", saved.notes["ranges"]).SerializeToString())
    return path
