"""A detector for tests. It speaks as YOLOv8 does, and boxes whatever is not backdrop in each half of the picture."""

import numpy as np
import onnx
from onnx import numpy_helper

from helpers import BACKDROP

GRAPH = """
<ir_version: 9, opset_import: ["": 17]>
blobs (float[1, 3, 480, 480] image) => (float[1, 5, 32] boxes) {
    offset = Sub(image, backdrop)
    distance = Abs(offset)
    farthest = ReduceMax<axes = [1]>(distance)
    smooth = AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1], count_include_pad = 1>(farthest)
    is_busy = Greater(smooth, threshold)
    busy = Cast<to = 1>(is_busy)
    halved = Mul(busy, halves)
    columns = ReduceMax<axes = [2], keepdims = 0>(halved)
    rows = ReduceMax<axes = [3], keepdims = 0>(halved)
    lines = Concat<axis = 0>(columns, rows)
    rising = Mul(lines, places)
    falling = Mul(lines, places_back)
    high = ReduceMax<axes = [2], keepdims = 0>(rising)
    low_back = ReduceMax<axes = [2], keepdims = 0>(falling)
    low = Sub(side, low_back)
    sum = Add(low, high)
    centre = Mul(sum, half)
    extent = Sub(high, low)
    size = Add(extent, margins)
    found = ReduceMax<axes = [2], keepdims = 0>(columns)
    score = Mul(found, confidence)
    table = Concat<axis = 0>(centre, size, score)
    padded = Pad(table, padding)
    boxes = Unsqueeze(padded, batch_axis)
}
"""


def save_blob_detector(path):
    places = np.arange(480)
    halves = np.stack([places < 240, places >= 240])[None, :, None]
    floats = {"backdrop": BACKDROP / 255, "threshold": 0.12, "side": 480, "half": 0.5, "margins": 12, "confidence": 0.9}
    floats |= {"places": places, "places_back": 480 - places, "halves": halves}
    constants = {name: np.asarray(value, np.float32) for name, value in floats.items()}
    constants |= {"padding": np.int64([0, 0, 0, 30]), "batch_axis": np.int64([0])}
    model = onnx.parser.parse_model(GRAPH)
    model.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in constants.items())
    onnx.save(model, path)
    return path
