"""The TensorRT and TensorRT-RTX back end."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from qareid.runtime.errors import FileError
from qareid.runtime.inference.backends.cuda import Gpu, Plan
from qareid.runtime.inference.bundle import Bundle
from qareid.runtime.inference.signatures import Signatures
from qareid.runtime.support.cores import blocks

ENCODER_BATCH = 16
# The matcher runs on fixed tiles: ahead-of-time plugins are reported to leak memory when shapes change.
QUERY_TILES = (1, 8)
GALLERY_TILE = 128
GALLERY_MEMORY_SHARE = 0.5  # of the GPU's free memory that one gallery may take


class TensorRtBackend:
    def __init__(self, bundle: Bundle, gpu: Gpu, matcher: str) -> None:
        self.name, self.bundle, self.gpu = bundle.manifest.target, bundle, gpu
        self.resident: WeakKeyDictionary[Signatures, dict[str, Any]] = WeakKeyDictionary()
        with gpu.current():
            self.encoder = Plan(gpu, self.load("encoder.engine"))
            engine = self.load(f"{matcher}.engine")
            self.matchers = {rows: Plan(gpu, engine, profile) for profile, rows in enumerate(QUERY_TILES)}

    def load(self, name: str) -> Any:
        plan, built, here = self.bundle.read(name), self.bundle.manifest.engines["built_for"], self.gpu.identity
        # TensorRT would load another card's engine with only a warning, and may then compute nonsense.
        fits = all(built[key] == here[key] for key in built)
        if fits and (engine := self.gpu.runtime.deserialize_cuda_engine(plan)) is not None:
            return engine
        theirs, ours = (", ".join(f"{key} {value}" for key, value in side.items()) for side in (built, here))
        problem = f"does not load: it was built for {theirs}, and this machine has {ours}"
        raise FileError(self.bundle.folder / name, f"{problem}; {self.bundle.remedy(name)}")

    def encode(self, images: np.ndarray) -> dict[str, np.ndarray]:
        with self.gpu.current():
            results = list(self.encoder.run({"images": images[block]} for block in blocks(len(images), ENCODER_BATCH)))
        return {name: np.concatenate([result[name] for result in results]) for name in results[0]}

    def match(self, queries: Signatures, gallery: Signatures, output: str) -> np.ndarray:
        rows = QUERY_TILES[0] if len(queries) <= 2 else QUERY_TILES[1]
        tiles = [(y, x) for y in blocks(len(queries), rows) for x in blocks(len(gallery), GALLERY_TILE)]
        scores = np.empty((len(queries), len(gallery)), np.float32)
        with self.gpu.current():
            on_gpu = self.keep_on_gpu(gallery)

            def job(y: slice, x: slice) -> dict[str, np.ndarray | int]:
                inputs: dict[str, np.ndarray | int] = {}
                for field in gallery.fields:
                    inputs[f"query_{field}"], values = queries.records[field][y], gallery.records[field]
                    inputs[f"gallery_{field}"] = (
                        int(on_gpu[field]) + x.start * values[0].nbytes if on_gpu else values[x]
                    )
                return inputs

            for tile, result in zip(tiles, self.matchers[rows].run(job(*tile) for tile in tiles), strict=True):
                height, width = scores[tile].shape
                scores[tile] = result[output][:height, :width]
        return scores

    def keep_on_gpu(self, gallery: Signatures) -> dict[str, Any] | None:
        """The gallery's fields on the GPU, for as long as it lives. None if it is one tile, or does not fit."""
        cuda, count = self.gpu.cuda, len(gallery) + -len(gallery) % GALLERY_TILE
        if gallery not in self.resident and count > GALLERY_TILE:
            if count * gallery.records.itemsize > GALLERY_MEMORY_SHARE * cuda.mem_get_info()[0]:
                return None
            fields = {}
            for field in gallery.fields:
                values = gallery.records[field]
                fields[field] = cuda.mem_alloc(count * values[0].nbytes)
                for block in blocks(count, GALLERY_TILE):
                    tile = values[np.arange(block.start, block.stop).clip(max=len(gallery) - 1)]
                    cuda.memcpy_htod(int(fields[field]) + block.start * values[0].nbytes, tile)
            self.resident[gallery] = fields
        return self.resident.get(gallery)
