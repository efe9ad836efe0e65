"""Holds a bundle's detector against PyTorch's maps of the same frames."""

from collections.abc import Callable

import numpy as np

from qareid.runtime.inference.bundle import DETECTOR_GRAPH, Bundle
from qareid.runtime.inference.parity import Outputs, ParityError, relative_errors
from qareid.runtime.tracking.families import OWN_STRIDES, sigmoid

DETECTOR_REFERENCE = "detector_reference.npz"
LIKELIEST_CELLS = 64

# The most that each figure may be. Maps' errors are relative. The others are in the cells likeliest to hold someone:
# chances from 0 to 1, and boxes in cells and logarithms.
LIMITS = {
    "fp32": {"maps": 0.002, "chance_p95": 0.002, "box_p95": 0.005},
    "fp16": {"maps": 0.02, "chance_p95": 0.02, "box_p95": 0.05},
    "int8": {"maps": 0.15, "chance_p95": 0.2, "box_p95": 0.3},
}

type Run = Callable[[dict[str, np.ndarray]], dict[str, np.ndarray]]


def cells_of(maps: dict[str, np.ndarray]) -> np.ndarray:
    """Frames x cells x 5."""
    return np.concatenate([maps[name].reshape(len(maps[name]), 5, -1) for name in OWN_STRIDES], 2).swapaxes(1, 2)


def check_detector(bundle: Bundle, run: Run | None = None) -> dict[str, float]:
    """The measured figures, of its graph on the CPU unless `run` is given. Raises `ParityError` past a limit."""
    reference, precision = Outputs.from_bytes(bundle.read(DETECTOR_REFERENCE)), bundle.manifest.precision
    if not run:
        from qareid.runtime.inference.backends.cpu import Session  # a device that builds engines may lack it

        run = Session(bundle.read(DETECTOR_GRAPH))
    ours, true = cells_of(run({"images": reference.images})), cells_of(reference.values)
    likeliest = np.unravel_index(true[..., 4].argsort(None)[-LIKELIEST_CELLS:], true.shape[:2])
    figures = {
        "maps": relative_errors(ours, true).max(),
        "chance_p95": np.percentile(np.abs(sigmoid(ours[..., 4]) - sigmoid(true[..., 4]))[likeliest], 95),
        "box_p95": np.percentile(np.abs(ours - true)[likeliest][:, :4], 95),
    }
    limits = LIMITS[precision]
    if over := [
        f"{key} is {value:.3g} (limit {limits[key]})" for key, value in figures.items() if not value <= limits[key]
    ]:
        raise ParityError(f"the {precision.upper()} detector disagrees with PyTorch: {', '.join(over)}")
    return {name: float(f"{value:.3g}") for name, value in figures.items()}
