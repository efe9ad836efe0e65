"""The engine: crops to signatures, and signatures to scores, on whichever back end the bundle was built for."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Protocol, Self

import numpy as np

from qareid.runtime.errors import FileError, QaReidError
from qareid.runtime.inference.backends.choice import UNVERIFIED
from qareid.runtime.inference.backends.cpu import CpuBackend, ImageGraph
from qareid.runtime.inference.backends.cuda import Gpu
from qareid.runtime.inference.backends.tensorrt import TensorRtBackend
from qareid.runtime.inference.bundle import DEFAULT_BUNDLE, Bundle
from qareid.runtime.inference.detector_parity import Run
from qareid.runtime.inference.images import resize
from qareid.runtime.inference.signatures import Clothes, Shapes, Signatures, fill_records
from qareid.runtime.inference.thresholds import Thresholds
from qareid.runtime.inference.verifying import verify_engines
from qareid.runtime.support.cores import blocks

SHORTLIST = 128
CHANGED_SHARE = 0.25  # of the shortlist for `any`, kept for those who may have changed
ENCODE_BLOCK = 64  # crops resized and handed to the back end at a time

type Outputs = dict[str, np.ndarray]


class Backend(Protocol):
    name: str

    def encode(self, images: np.ndarray) -> Outputs:
        """Each half's `cells`, `centre` and `vector`, and `parts`, for one or more uint8 images of the model's size."""

    def match(self, queries: Signatures, gallery: Signatures, output: str) -> np.ndarray:
        """One of the matcher's outputs: FP32 logits, queries x gallery. Neither side is empty."""


class Engine:
    folder: Path | None = None  # of its bundle, unless that is the embedded one

    def __init__(
        self, backend: Backend, shapes: Shapes, precision: str, fingerprint: str, thresholds: Thresholds
    ) -> None:
        self.backend, self.shapes, self.precision = backend, shapes, precision
        self.fingerprint, self.thresholds = fingerprint, thresholds
        self.record_type = shapes.record_type(precision)

    @classmethod
    def load(cls, bundle: str | Path | None = None) -> Self:
        """The engine of a bundle folder, or of the embedded model."""
        opened = Bundle.open(bundle)
        if not opened.manifest.for_gpu:
            return cls.on_cpu(opened)
        on_gpu = partial(cls.on_gpu, opened, Gpu(opened.manifest.target))
        if opened.manifest.parity["engines"] == UNVERIFIED:
            verify_engines(opened, on_gpu)
            with suppress(FileError):  # a read-only bundle is checked on every load
                opened.save()
        return on_gpu(opened.manifest.engines["matcher"])

    @classmethod
    def on_cpu(cls, bundle: Bundle) -> Self:
        """Runs the bundle's ONNX graphs, whatever its target."""
        return cls.of(bundle, CpuBackend(bundle))

    @classmethod
    def on_gpu(cls, bundle: Bundle, gpu: Gpu, matcher: str) -> Self:
        return cls.of(bundle, TensorRtBackend(bundle, gpu, matcher))

    @classmethod
    def of(cls, bundle: Bundle, backend: Backend) -> Self:
        manifest = bundle.manifest
        engine = cls(backend, manifest.shapes, manifest.precision, manifest.fingerprint, manifest.thresholds)
        engine.folder = None if bundle.folder == DEFAULT_BUNDLE else bundle.folder.absolute()
        return engine

    @property
    def detector(self) -> Run | None:
        """Runs the bundle's detector, if that is on the GPU."""
        return self.backend.detector if isinstance(self.backend, TensorRtBackend) else None

    def describe(self) -> dict[str, str]:
        return {"backend": self.backend.name, "precision": self.precision}

    def warm_up(self) -> None:
        """For a process that stays up: loads now what only a long job would repay."""
        if isinstance(self.backend, CpuBackend):
            self.backend.warm_up()

    def encode(self, crops: Sequence[np.ndarray]) -> Signatures:
        """One signature for each H x W x 3 uint8 RGB crop of a person."""
        records = np.empty(len(crops), self.record_type)
        for block, outputs in self.run_encoder(crops):
            for prefix in self.shapes.halves:
                fill_records(records[block], outputs, prefix)
        return Signatures(records, self.fingerprint)

    def embed(self, crops: Sequence[np.ndarray]) -> np.ndarray:
        """As `encode(crops).vectors`. On a CPU, a model with two scores runs only the half that makes them."""
        embedder = self.backend.embedder if isinstance(self.backend, CpuBackend) else None
        vectors = np.empty(len(crops), self.record_type["vector"])
        for block, outputs in self.run_encoder(crops, embedder):
            vectors[block] = outputs["vector"]
        return vectors

    def parse(self, crops: Sequence[np.ndarray]) -> list[np.ndarray]:
        """For each crop, the parser's 128 x 64 map of `Part` values."""
        return [parts for _, outputs in self.run_encoder(crops) for parts in outputs["parts"].astype(np.uint8)]

    def shortlist_sizes(self, count: int, clothes: Clothes) -> dict[Clothes, int]:
        """How many of a shortlist's places each embedding fills."""
        if clothes == "changed" or not self.shapes.changed_dims:
            return {clothes: count}
        changed = int(CHANGED_SHARE * count)
        return {"any": count - changed, "changed": changed}

    def thresholds_for(self, clothes: Clothes) -> Thresholds:
        return (self.thresholds.changed if clothes == "changed" else None) or self.thresholds

    def match(self, queries: Signatures, gallery: Signatures, clothes: Clothes = "any") -> np.ndarray:
        """Scores, queries x gallery: logits that are higher for the same person, and the same both ways round."""
        if {queries.model, gallery.model} != {self.fingerprint}:
            raise QaReidError("these signatures come from another model; encode their crops with this engine")
        output = f"{self.shapes.prefix_for(clothes)}scores"
        if not len(queries) or not len(gallery):
            return np.empty((len(queries), len(gallery)), np.float32)
        return self.backend.match(queries, gallery, output)

    def run_encoder(
        self, crops: Sequence[np.ndarray], graph: ImageGraph | None = None
    ) -> Iterator[tuple[slice, Outputs]]:
        for number, crop in enumerate(crops):
            if not is_rgb_image(crop):
                found = f"{crop.dtype} {crop.shape}" if isinstance(crop, np.ndarray) else type(crop).__name__
                raise QaReidError(f"crop {number} must be an H x W x 3 uint8 RGB array, not {found}")
        for block in blocks(len(crops), ENCODE_BLOCK):
            images = np.stack([resize(crop, self.shapes.height, self.shapes.width) for crop in crops[block]])
            yield block, (graph or self.backend.encode)(images)


def is_rgb_image(crop: object) -> bool:
    return isinstance(crop, np.ndarray) and crop.dtype == np.uint8 and crop.shape[2:] == (3,) and crop.size > 0


def top_indices(scores: np.ndarray, count: int) -> np.ndarray:
    """The positions of the `count` highest scores along the last axis, in no order."""
    count = min(count, scores.shape[-1])
    return np.argpartition(scores, -count)[..., -count:] if count else np.zeros((*scores.shape[:-1], 0), np.intp)
