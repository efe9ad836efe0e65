"""Holds an engine against PyTorch's outputs on the same images."""

import io
from dataclasses import dataclass, replace

import numpy as np

from qareid.runtime.errors import QaReidError
from qareid.runtime.inference.engine import Engine

REFERENCE_FILE = "reference.npz"

# The most that each figure may be. Errors are relative: to a signature's length, or to the scores' spread.
# A pixel that the parser labels otherwise moves one signature, so typical and high errors are judged apart.
LIMITS = {
    "fp32": {"signature_p50": 0.002, "signature_p95": 0.02, "score_p50": 0.002, "score_p95": 0.02, "misordered": 0.002},
    "fp16": {"signature_p50": 0.02, "signature_p95": 0.08, "score_p50": 0.02, "score_p95": 0.08, "misordered": 0.01},
    "int8": {"signature_p50": 0.2, "signature_p95": 0.3, "score_p50": 0.12, "score_p95": 0.35, "misordered": 0.08},
}


class ParityError(QaReidError):
    pass


@dataclass(frozen=True)
class Outputs:
    images: np.ndarray
    cells: np.ndarray
    vectors: np.ndarray
    scores: np.ndarray

    @classmethod
    def of(cls, engine: Engine, images: np.ndarray) -> Outputs:
        signatures = engine.encode(list(images))
        cells = signatures.records["cells"] * signatures.records["scale"][:, None, None]
        return cls(images, cells, signatures.vectors, engine.match(signatures, signatures))

    @classmethod
    def from_bytes(cls, data: bytes) -> Outputs:
        return cls(**np.load(io.BytesIO(data), allow_pickle=False))

    def to_bytes(self) -> bytes:
        np.savez_compressed(buffer := io.BytesIO(), **vars(replace(self, cells=self.cells.astype(np.float16))))
        return buffer.getvalue()


def relative_errors(ours: np.ndarray, reference: np.ndarray) -> np.ndarray:
    ours, reference = (each.reshape(len(each), -1).astype(np.float64) for each in (ours, reference))
    return np.linalg.norm(ours - reference, axis=1) / np.linalg.norm(reference, axis=1).clip(min=1e-12)


def compare(ours: Outputs, reference: Outputs) -> dict[str, float]:
    signature = np.maximum(
        relative_errors(ours.cells, reference.cells), relative_errors(ours.vectors, reference.vectors)
    )
    others = ~np.eye(len(ours.scores), dtype=bool)
    our_scores, true_scores = (each.scores[others].reshape(len(others), -1) for each in (ours, reference))
    score = np.abs(our_scores - true_scores) / max(true_scores.std(), 1e-12)
    our_order, true_order = (scores[:, :, None] > scores[:, None] for scores in (our_scores, true_scores))
    figures = {
        f"{name}_p{percentile}": np.percentile(errors, percentile)
        for name, errors in (("signature", signature), ("score", score))
        for percentile in (50, 95)
    }
    figures["misordered"] = (true_order & ~our_order).sum() / max(1, true_order.sum())  # pairs within each ranking
    return {name: float(f"{value:.3g}") for name, value in figures.items()}


def check_parity(engine: Engine, reference: Outputs) -> dict[str, float]:
    """The measured figures. Raises `ParityError` if one is over its limit, or if any output is not finite."""
    ours = Outputs.of(engine, reference.images)
    blank = Outputs.of(engine, np.stack([np.full_like(reference.images[0], level) for level in (0, 255)]))
    name = f"the {engine.precision.upper()} model on {engine.backend.name}"
    if not all(np.isfinite(values).all() for each in (ours, blank) for values in vars(each).values()):
        raise ParityError(f"{name} gives values that are not finite")
    figures, limits = compare(ours, reference), LIMITS[engine.precision]
    if over := [f"{key} is {value} (limit {limits[key]})" for key, value in figures.items() if value > limits[key]]:
        raise ParityError(f"{name} disagrees with PyTorch: {', '.join(over)}")
    return figures
