"""The embedding alone, as the plain ONNX model that other trackers and servers take."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from qareid.export.graphs import Graph
from qareid.runtime.inference.backends.cpu import Session
from qareid.runtime.inference.images import resize
from qareid.runtime.inference.parity import LIMITS, relative_errors, require_finite, require_within
from qareid.runtime.support.files import atomic_file
from qareid.runtime.synthetic import render_crowd
from qareid.train.model.layers import IMAGENET_DEVIATION, IMAGENET_MEAN
from qareid.train.model.network import QaReid

INPUT, OUTPUT = "images", "embeddings"
REFERENCE_PEOPLE = 8


def export_embedding(checkpoint: Path, out: Path, verify: bool = True) -> dict[str, Any]:
    """N x 3 x H x W float RGB, normalised as for ImageNet, to `Signatures.vectors`."""
    model = QaReid.load(checkpoint)
    height, width = model.shapes.height, model.shapes.width
    images = np.stack([resize(crop, height, width) for crop in render_crowd(REFERENCE_PEOPLE)])
    with torch.no_grad():
        expected = model.eval().encode(torch.from_numpy(images))["vector"].numpy()
    model.encoder.normalise = nn.Identity()  # type: ignore[assignment]  # the caller does that

    def embed(inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        return {OUTPUT: model.encode(inputs[INPUT])["vector"]}

    example = {INPUT: (torch.zeros(2, 3, height, width), ["batch"])}
    graph = Graph(model.encoder, embed, example).export().SerializeToString()
    parity = check_embedding(graph, images, expected) if verify else "unverified"
    out.parent.mkdir(parents=True, exist_ok=True)
    with atomic_file(out) as partial:
        partial.write_bytes(graph)
    shapes = {"input": f"{INPUT}, N x 3 x {height} x {width}", "output": f"{OUTPUT}, N x {expected.shape[1]}"}
    return {"embedding": str(out), **shapes, "parity": parity}


def check_embedding(graph: bytes, images: np.ndarray, expected: np.ndarray) -> dict[str, float]:
    """Prepares the images as another program would, and runs them in a batch and alone."""
    session, name = Session(graph), "the embedding model"
    pixels = ((images / 255 - IMAGENET_MEAN) / IMAGENET_DEVIATION).transpose(0, 3, 1, 2).astype(np.float32)
    ours = np.concatenate([session({INPUT: batch})[OUTPUT] for batch in (pixels[:1], pixels[1:])])
    require_finite(name, [ours, session({INPUT: np.zeros_like(pixels[:1])})[OUTPUT]])
    errors = relative_errors(ours, expected)
    figures = {f"signature_p{each}": float(f"{np.percentile(errors, each):.3g}") for each in (50, 95)}
    require_within(name, figures, LIMITS["fp32"])
    return figures
