"""Holds a finished bundle against PyTorch, on this machine."""

from pathlib import Path
from typing import Any

import numpy as np

from qareid.runtime.errors import FileError
from qareid.runtime.inference.backends.cpu import CpuBackend
from qareid.runtime.inference.bundle import DEFAULT_CHECKPOINT, DETECTOR_GRAPH, Bundle
from qareid.runtime.inference.detector_parity import check_detector
from qareid.runtime.inference.engine import Engine
from qareid.runtime.inference.images import find_images, read_image, resize
from qareid.runtime.inference.parity import LIMITS, Outputs, check_parity, reference_outputs, worst

FEWEST_IMAGES, MOST_IMAGES = 8, 96


def verify(folder: Path | None, checkpoint: Path | None = None, images: Path | None = None) -> dict[str, Any]:
    """With a checkpoint or images PyTorch runs now. Without, the bundle's stored outputs of it serve."""
    bundle, engine = Bundle.open(folder), Engine.load(folder)
    reference = reference_outputs(bundle)
    if checkpoint or images:
        from qareid.train.model.network import QaReid

        model = QaReid.load(checkpoint := checkpoint or DEFAULT_CHECKPOINT)
        if model.fingerprint() != bundle.manifest.weights:
            raise FileError(bundle.folder, f"was not built from {checkpoint}; pass its own with --checkpoint")
        reference = Outputs.of(model.engine(), read_crops(images, engine) if images else reference.images)
    figures = check_parity(engine, reference)
    if isinstance(engine.backend, CpuBackend) and engine.backend.kernel:  # which long jobs change to
        engine.backend.warm_up()
        figures = worst([figures, check_parity(engine, reference)])
    has_detector = DETECTOR_GRAPH in bundle.manifest.files
    return {
        "engine": engine.describe(),
        "images": len(reference.images),
        "parity": figures,
        "limits": LIMITS[engine.precision],
        "detector": check_detector(bundle, engine.detector) if has_detector else None,
        "result": "passed",  # a failure is raised
    }


def read_crops(folder: Path, engine: Engine) -> np.ndarray:
    paths = find_images(folder)
    if len(paths) < FEWEST_IMAGES:
        raise FileError(folder, f"comparing rankings takes {FEWEST_IMAGES} crops or more, and it has {len(paths)}")
    chosen = paths[:: -(-len(paths) // MOST_IMAGES)]
    return np.stack([resize(read_image(path), engine.shapes.height, engine.shapes.width) for path in chosen])
