"""The CPU back end: ONNX Runtime for the encoder, and the fused kernel or an ONNX graph for the matcher."""

import platform
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from qareid.runtime.inference.backends.amx import HAS_AMX, with_shifted_weights
from qareid.runtime.inference.bundle import Bundle
from qareid.runtime.inference.signatures import Signatures, matcher_inputs
from qareid.runtime.support.cores import CORES, blocks, on_all_cores

if TYPE_CHECKING:
    from qareid.runtime.inference.backends.kernel import FusedKernel

IS_X86 = platform.machine() in ("x86_64", "AMD64")  # numba is installed only there
ENCODE_PIXELS = 60_000  # per call and core: small batches keep the activations in cache
GRAPH_PRODUCTS = 2**19  # per call: the graph stores them
KERNEL_MAXIMA = 2**16  # per call
PRODUCTS_WORTH_A_THREAD = 2**20
PRODUCTS_WORTH_THE_KERNEL = 2**31  # in all: a smaller job does not repay the half second and 100 MB of loading numba


class Session:
    def __init__(self, graph: bytes, threads: int = 1, for_gpu: bool = False) -> None:
        import onnxruntime  # late: a GPU needs none of it, and some Jetsons abort as it loads

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 3
        # A thread that spins between layers takes a core from a decoder or another camera, and doubles the work.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        if for_gpu:  # its weights have 8 bits, which would saturate the integer kernels of a CPU without VNNI
            options.add_session_config_entry("session.disable_quant_qdq", "1")
        if HAS_AMX and isinstance(graph, bytes):
            graph = with_shifted_weights(graph)
        self.session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        self.inputs = [each.name for each in self.session.get_inputs()]
        self.outputs = [each.name for each in self.session.get_outputs()]

    def __call__(self, inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        results = self.session.run(self.outputs, {name: inputs[name] for name in self.inputs})
        return dict(zip(self.outputs, results, strict=True))


class ImageGraph:
    """Each core works on its own images, in a session with no threads of its own."""

    def __init__(self, graph: bytes, for_gpu: bool = False) -> None:
        self.graph, self.for_gpu = graph, for_gpu

    @cached_property
    def session(self) -> Session:
        return Session(self.graph, for_gpu=self.for_gpu)

    @cached_property
    def shared_session(self) -> Session:
        """For fewer images than cores, which share each image."""
        return Session(self.graph, CORES, self.for_gpu)

    def __call__(self, images: np.ndarray) -> dict[str, np.ndarray]:
        count, height, width, _ = images.shape
        if count < CORES:
            return self.shared_session({"images": images})
        size = max(1, min(ENCODE_PIXELS // (height * width), count // CORES))
        results = on_all_cores(self.session, [{"images": images[block]} for block in blocks(count, size)])
        return {name: np.concatenate([result[name] for result in results]) for name in results[0]}


class CpuBackend:
    name = "onnxruntime"

    def __init__(self, bundle: Bundle) -> None:
        self.shapes = bundle.manifest.shapes
        # Read now, so that damage shows at once and a rebuild cannot change them. Sessions are made on first use.
        optional = [name for name in ("head", "embedder") if f"{name}.onnx" in bundle.manifest.files]
        self.graphs = {name: bundle.read(f"{name}.onnx") for name in ("encoder", "matcher", *optional)}
        self.encoder = ImageGraph(self.graphs["encoder"], bundle.manifest.for_gpu)
        self.embedder = ImageGraph(self.graphs["embedder"]) if "embedder" in optional else self.encoder
        self.products = 0

    @cached_property
    def matcher(self) -> Session:
        return Session(self.graphs["matcher"])

    @cached_property
    def head(self) -> Session:
        return Session(self.graphs["head"])

    @cached_property
    def kernel(self) -> FusedKernel | None:
        if "head" not in self.graphs or not IS_X86:
            return None
        from qareid.runtime.inference.backends.instructions import supported_instruction_sets
        from qareid.runtime.inference.backends.kernel import FusedKernel

        names = supported_instruction_sets()
        return FusedKernel(names[0], self.shapes.cells, self.shapes.channels) if names else None

    def warm_up(self) -> None:
        """Loads the kernel, and uses it from the next match on, as it would after a long job."""
        if self.kernel:
            self.products = max(self.products, PRODUCTS_WORTH_THE_KERNEL)

    def encode(self, images: np.ndarray) -> dict[str, np.ndarray]:
        return self.encoder(images)

    def match(self, queries: Signatures, gallery: Signatures, output: str) -> np.ndarray:
        if len(queries) > len(gallery):  # the kernel packs its queries, and reads its gallery in place
            return self.match(gallery, queries, output).T
        pair_products = len(self.shapes.halves) * self.shapes.cells**2
        self.products += len(queries) * len(gallery) * pair_products
        kernel = self.kernel if self.products >= PRODUCTS_WORTH_THE_KERNEL else None
        packed = {half: kernel.pack(queries.records[f"{half}cells"]) for half in self.shapes.halves if kernel}
        scores = np.empty((len(queries), len(gallery)), np.float32)

        def fill(tile: tuple[slice, slice]) -> None:
            rows, part = tile[0], gallery[tile[1]]
            inputs = matcher_inputs(queries[rows], part)
            for half, panels in packed.items():
                inputs |= kernel.head_inputs([each[rows] for each in panels], part.records, half)  # type: ignore[union-attr]
            scores[tile] = (self.head if kernel else self.matcher)(inputs)[output]

        most = KERNEL_MAXIMA // self.shapes.cells if kernel else GRAPH_PRODUCTS // pair_products
        share = max(-(-scores.size // CORES), PRODUCTS_WORTH_A_THREAD // pair_products)
        on_all_cores(fill, tiles(*scores.shape, max(1, min(most, share))))
        return scores


def tiles(queries: int, gallery: int, pairs: int) -> list[tuple[slice, slice]]:
    """Parts of the score matrix, of at most so many pairs each."""
    rows = min(queries, max(1, pairs // 64, pairs // gallery))
    across = -(-gallery // (pairs // rows))
    across += -across % CORES if across > 1 else 0  # equal shares, so that no core idles at the end
    return list(product(blocks(queries, rows), blocks(gallery, -(-gallery // across))))
