"""Holds a bundle's detector against PyTorch's maps of the same frames."""

from collections.abc import Callable

import numpy as np

from qareid.runtime.inference.backends.cpu import Session
from qareid.runtime.inference.bundle import DETECTOR_GRAPH, Bundle
from qareid.runtime.inference.parity import Outputs, relative_errors, require_finite, require_within, worst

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
    return np.concatenate([maps[name].reshape(len(maps[name]), 5, -1) for name in sorted(maps)], 2).swapaxes(1, 2)


def compare_cells(ours: np.ndarray, true: np.ndarray) -> dict[str, float]:
    likeliest = np.unravel_index(true[..., 4].argsort(None)[-LIKELIEST_CELLS:], true.shape[:2])
    our_chances, true_chances = ((1 + np.tanh(cells[..., 4] / 2)) / 2 for cells in (ours, true))
    figures = {
        "maps": relative_errors(ours, true).max(),
        "chance_p95": np.percentile(np.abs(our_chances - true_chances)[likeliest], 95),
        "box_p95": np.percentile(np.abs(ours - true)[likeliest][:, :4], 95),
    }
    return {name: float(f"{value:.3g}") for name, value in figures.items()}


def check_detector(bundle: Bundle, run: Run | None = None) -> dict[str, float]:
    """The worse figures of a batch and of single frames, on the CPU unless `run` is given. Raises `ParityError`."""
    reference, precision = Outputs.from_bytes(bundle.read(DETECTOR_REFERENCE)), bundle.manifest.precision
    run = run or Session(bundle.read(DETECTOR_GRAPH), for_gpu=bundle.manifest.for_gpu)
    name = f"the {precision.upper()} detector"
    together = cells_of(run({"images": reference.images}))
    alone = np.concatenate([cells_of(run({"images": image[None]})) for image in reference.images])
    require_finite(name, [together, alone])
    figures = worst([compare_cells(ours, cells_of(reference.values)) for ours in (together, alone)])
    require_within(name, figures, LIMITS[precision])
    return figures
