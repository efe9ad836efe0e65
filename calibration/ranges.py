"""The range of each trunk activation on a set of images. One calibration serves every target."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from qareid.calibration.trunks import Trunks
from qareid.runtime.errors import FileError
from qareid.runtime.inference.images import find_images, read_image, resize
from qareid.runtime.support.cores import blocks
from qareid.runtime.support.progress import progress

FEWEST_IMAGES = 32
MOST_IMAGES = 512
BLANK_DEVIATION = 4  # grey levels
BATCH = 4

Ranges = dict[str, tuple[float, float]]


def calibration_images(folder: Path, height: int, width: int) -> np.ndarray:
    """Distinct, non-blank crops from all over the folder."""
    paths = find_images(folder)
    chosen = [paths[index] for index in np.random.default_rng(0).permutation(len(paths))[:MOST_IMAGES]]
    images = {image.tobytes(): image for image in (resize(read_image(path), height, width) for path in chosen)}
    usable = [image for image in images.values() if image.std((0, 1)).max() > BLANK_DEVIATION]
    if len(usable) < FEWEST_IMAGES:
        rest = f" ({len(chosen) - len(usable)} more are blank or repeated)" if len(usable) < len(chosen) else ""
        raise FileError(folder, f"INT8 calibration needs {FEWEST_IMAGES} crops or more, and found {len(usable)}{rest}")
    return np.stack(usable)


def measure_ranges(encoder: onnx.ModelProto, images: np.ndarray) -> Ranges:
    """The mean over small batches of each activation's extremes, so that no lone outlier sets a scale."""
    trunks, probed = Trunks(encoder), onnx.ModelProto()
    names = trunks.stored_activations()
    probed.CopyFrom(encoder)
    probed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session = onnxruntime.InferenceSession(probed.SerializeToString(), providers=["CPUExecutionProvider"])
    extremes = [
        [(values.min(), values.max()) for values in session.run(names, {"images": images[block]})]
        for block in progress(blocks(len(images), BATCH), "Calibrating")
    ]
    ranges = zip(names, np.mean(extremes, 0).tolist(), strict=True)
    return {trunks.labels[name]: (min(low, 0.0), max(high, 1e-6)) for name, (low, high) in ranges}
