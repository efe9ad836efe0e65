"""The TensorRT and TensorRT-RTX back end."""

from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from qareid.runtime.errors import FileError
from qareid.runtime.inference.backends.choice import PLUGIN_MATCHER, STANDARD_MATCHER, UNVERIFIED, give_up_plugin
from qareid.runtime.inference.backends.cuda import Gpu, GpuError, Plan
from qareid.runtime.inference.backends.frames import FramePlan
from qareid.runtime.inference.bundle import DETECTOR_GRAPH, Bundle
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
            self.use_matcher(matcher)
            has_detector = DETECTOR_GRAPH in bundle.manifest.files
            self.detector = FramePlan(Plan(gpu, self.load("detector.engine"))) if has_detector else None

    def use_matcher(self, matcher: str) -> None:
        engine = self.load(f"{matcher}.engine")
        self.matchers = {rows: Plan(self.gpu, engine, profile) for profile, rows in enumerate(QUERY_TILES)}
        self.matcher = matcher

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
        return self.encoder.run_in_batches(images, ENCODER_BATCH)

    def match(self, queries: Signatures, gallery: Signatures, output: str) -> np.ndarray:
        try:
            return self.match_tiles(queries, gallery, output)
        except GpuError as failure:
            if self.matcher != PLUGIN_MATCHER or self.bundle.manifest.parity["engines"] == UNVERIFIED:
                raise
            self.fall_back(failure)
        return self.match_tiles(queries, gallery, output)

    def fall_back(self, failure: GpuError) -> None:
        """For a plugin that passed its check, and failed later. The bundle remembers, as CUDA may not recover."""
        give_up_plugin(self.bundle, failure)
        with suppress(FileError):
            self.bundle.save()
        try:
            with self.gpu.current():
                self.gpu.stream.synchronize()
                self.use_matcher(STANDARD_MATCHER)
        except GpuError:
            raise GpuError(f"the plugin faulted, and this process has lost the GPU; start again: {failure}") from None

    def match_tiles(self, queries: Signatures, gallery: Signatures, output: str) -> np.ndarray:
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
            fields: dict[str, Any] = {}
            self.gpu.context.free_with(gallery, fields)
            for field in gallery.fields:
                values = gallery.records[field]
                fields[field] = cuda.mem_alloc(count * values[0].nbytes)
                for block in blocks(count, GALLERY_TILE):
                    tile = values[np.arange(block.start, block.stop).clip(max=len(gallery) - 1)]
                    cuda.memcpy_htod(int(fields[field]) + block.start * values[0].nbytes, tile)
            self.resident[gallery] = fields
        return self.resident.get(gallery)
