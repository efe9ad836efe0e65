"""Holds an engine against PyTorch's outputs on the same images."""

import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from qareid.runtime.errors import QaReidError
from qareid.runtime.inference.bundle import Bundle
from qareid.runtime.inference.signatures import CLOTHES, Clothes, Shapes, Signatures
from qareid.runtime.support.cores import blocks

REFERENCE_FILE = "reference.npz"
LARGE_GALLERY = 260  # more than two of a GPU's tiles, so that it stays on the GPU, and ends in a ragged one

# The most that each figure may be. Errors are relative: to a signature's length, or to the scores' spread.
# A pixel that the parser labels otherwise moves one signature, so typical and high errors are judged apart.
LIMITS = {
    "fp32": {"signature_p50": 0.002, "signature_p95": 0.02, "score_p50": 0.002, "score_p95": 0.02, "misordered": 0.002},
    "fp16": {"signature_p50": 0.02, "signature_p95": 0.08, "score_p50": 0.02, "score_p95": 0.08, "misordered": 0.01},
    "int8": {"signature_p50": 0.2, "signature_p95": 0.3, "score_p50": 0.12, "score_p95": 0.35, "misordered": 0.08},
}


class Matching(Protocol):
    """What is asked of an `Engine`, which checks itself with this module as it loads."""

    shapes: Shapes
    precision: str

    def describe(self) -> dict[str, str]: ...
    def encode(self, crops: Sequence[np.ndarray]) -> Signatures: ...
    def match(self, queries: Signatures, gallery: Signatures, clothes: Clothes) -> np.ndarray: ...


class ParityError(QaReidError):
    pass


@dataclass(frozen=True)
class Outputs:
    images: np.ndarray
    values: dict[str, np.ndarray]  # `cells`, `vectors` and `scores`, for each half of the signature

    @classmethod
    def of(cls, engine: Matching, images: np.ndarray) -> Self:
        return next(cls.in_batches(engine, images, len(images)))

    @classmethod
    def in_batches(cls, engine: Matching, images: np.ndarray, size: int, copies: int = 1) -> Iterator[Self]:
        """Encodes and queries `size` at a time. The gallery holds `copies` of the images: each gives outputs."""
        batches = [engine.encode(list(images[block])) for block in blocks(len(images), size)]
        signatures, gallery = Signatures.concatenate(batches), Signatures.concatenate(batches * copies)
        records, values, scores = signatures.records, {}, {}
        for half, clothes in zip(engine.shapes.halves, CLOTHES, strict=False):
            values[f"{half}cells"] = records[f"{half}cells"] * records[f"{half}scale"][:, None, None]
            values[f"{half}vectors"] = signatures.vectors_for(clothes)
            scores[f"{half}scores"] = np.concatenate([engine.match(batch, gallery, clothes) for batch in batches])
        for columns in blocks(len(gallery), len(images)):
            yield cls(images, values | {name: each[:, columns] for name, each in scores.items()})

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        values = dict(np.load(io.BytesIO(data), allow_pickle=False))
        return cls(values.pop("images"), values)

    def to_bytes(self) -> bytes:
        values = {name: each.astype(np.float16) if "cells" in name else each for name, each in self.values.items()}
        np.savez_compressed(buffer := io.BytesIO(), images=self.images, allow_pickle=False, **values)
        return buffer.getvalue()


def reference_outputs(bundle: Bundle) -> Outputs:
    return Outputs.from_bytes(bundle.read(REFERENCE_FILE))


def relative_errors(ours: np.ndarray, reference: np.ndarray) -> np.ndarray:
    ours, reference = (each.reshape(len(each), -1).astype(np.float64) for each in (ours, reference))
    return np.linalg.norm(ours - reference, axis=1) / np.linalg.norm(reference, axis=1).clip(min=1e-12)


def compare(ours: Outputs, reference: Outputs) -> dict[str, float]:
    """Each figure for the half in which it is worse."""
    halves = [name.removesuffix("scores") for name in reference.values if name.endswith("scores")]
    return worst([compare_half(ours.values, reference.values, half) for half in halves])


def worst(figures: Sequence[dict[str, float]]) -> dict[str, float]:
    return {name: max(each[name] for each in figures) for name in figures[0]}


def compare_half(ours: dict[str, np.ndarray], reference: dict[str, np.ndarray], half: str) -> dict[str, float]:
    cells, vectors = (relative_errors(ours[half + name], reference[half + name]) for name in ("cells", "vectors"))
    signature = np.maximum(cells, vectors)
    others = ~np.eye(len(signature), dtype=bool)
    our_scores, true_scores = (each[f"{half}scores"][others].reshape(len(others), -1) for each in (ours, reference))
    score = np.abs(our_scores - true_scores) / max(true_scores.std(), 1e-12)
    our_order, true_order = (scores[:, :, None] > scores[:, None] for scores in (our_scores, true_scores))
    figures = {
        f"{name}_p{percentile}": np.percentile(errors, percentile)
        for name, errors in (("signature", signature), ("score", score))
        for percentile in (50, 95)
    }
    figures["misordered"] = (true_order & ~our_order).sum() / max(1, int(true_order.sum()))  # pairs within each ranking
    return {name: float(f"{value:.3g}") for name, value in figures.items()}


def ways_of_running(engine: Matching, images: np.ndarray) -> Iterator[tuple[str, list[Outputs]]]:
    """On a GPU, one query and many each have a profile of their own, and a large gallery has its own path."""
    on_gpu = engine.describe()["backend"].startswith("tensorrt")
    for way, size in (("in a batch", len(images)), ("one at a time", 1)):
        yield way, list(Outputs.in_batches(engine, images, size))
        if on_gpu:
            copies = -(-LARGE_GALLERY // len(images))
            yield f"{way}, with a gallery kept on the GPU", list(Outputs.in_batches(engine, images, size, copies))


def require_finite(name: str, arrays: Iterable[np.ndarray]) -> None:
    if not all(np.isfinite(values).all() for values in arrays):
        raise ParityError(f"{name} gives values that are not finite")


def require_within(name: str, figures: dict[str, float], limits: dict[str, float]) -> None:
    if over := [f"{key} is {value} (limit {limits[key]})" for key, value in figures.items() if value > limits[key]]:
        raise ParityError(f"{name} disagrees with PyTorch: {', '.join(over)}")


def check_parity(engine: Matching, reference: Outputs) -> dict[str, float]:
    """The worst figures of every way. Raises `ParityError` if one is over its limit, or if any output is not finite."""
    name, figures = f"the {engine.precision.upper()} model on {engine.describe()['backend']}", []
    blank = Outputs.of(engine, np.stack([np.full_like(reference.images[0], level) for level in (0, 255)]))
    require_finite(name, blank.values.values())
    for way, outputs in ways_of_running(engine, reference.images):
        require_finite(f"{name}, {way},", (values for each in outputs for values in each.values.values()))
        figures.append(worst([compare(each, reference) for each in outputs]))
        require_within(f"{name}, {way},", figures[-1], LIMITS[engine.precision])
    return worst(figures)
