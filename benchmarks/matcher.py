"""The matcher beside the alternatives, one query against a gallery: `python benchmarks/matcher.py paper`.

Only the first two rows include the head. The others stop at the maxima, or at their sums, of one half of a signature.
Where a signature has two halves, those two match both, and their times are halved.
"""

from argparse import ArgumentParser
from collections.abc import Callable
from pathlib import Path

import numkong
import numpy as np
import onnx.parser
import torch

from qareid.runtime import Engine, Signatures
from qareid.runtime.inference.backends.cpu import Session
from qareid.runtime.inference.backends.instructions import supported_instruction_sets
from qareid.runtime.inference.bundle import DEFAULT_BUNDLE
from qareid.runtime.support.cores import CORES, blocks, on_all_cores
from qareid.runtime.synthetic import render_crowd
from qareid.train.teaching.teachers import import_openvino

from peak import products_at_peak
from timing import bundle_of, print_machine, print_table, side_by_side

openvino = import_openvino()

Match = Callable[[], np.ndarray]  # each gallery image's mean maximum, both directions together
CACHED_PRODUCTS = 2**19  # the block that suited the alternatives best

# ONNX Runtime's quickest form: the gallery is made uint8 beforehand.
INTEGER_GRAPH = """
<ir_version: 9, opset_import: ["" : 17]>
maxima (uint8[G, {cells}, {channels}] gallery, int8[{channels}, {cells}] query)
    => (int32[G, {cells}] rows, int32[G, {cells}] columns)
<uint8 zero = {{64}}>
{{
    products = MatMulInteger (gallery, query, zero)
    rows = ReduceMax <axes = [1], keepdims = 0> (products)
    columns = ReduceMax <axes = [2], keepdims = 0> (products)
}}
"""


def einsum_and_max(query: torch.Tensor, gallery: torch.Tensor) -> torch.Tensor:
    """As QAConv does it."""
    products = torch.einsum("nc,gmc->gnm", query, gallery)
    return torch.cat([products.max(1)[0], products.max(2)[0]], 1).mean(1)


def mean_of(*maxima: np.ndarray) -> np.ndarray:
    return np.concatenate(maxima, 1).mean(1)


def alternatives(query: np.ndarray, gallery: np.ndarray, compiles: bool) -> dict[str, Match]:
    cells, channels = query.shape
    parts = blocks(len(gallery), max(1, CACHED_PRODUCTS // cells**2))
    floats, unsigned, transposed = gallery.astype(np.float32), (gallery + 64).astype(np.uint8), query.T.copy()
    float_query = query.astype(np.float32)

    def in_pytorch(function: Callable) -> Match:
        tensors = torch.from_numpy(floats).split(4 * parts[0].stop)
        return lambda: torch.cat([function(torch.from_numpy(float_query), each) for each in tensors]).numpy()

    text = INTEGER_GRAPH.format(cells=cells, channels=channels)
    graph = onnx.parser.parse_model(text).SerializeToString()
    session = Session(graph)
    compiled = openvino.Core().compile_model(openvino.Core().read_model(graph), "CPU")
    packed_query, *packed = (numkong.maxsim_pack(each) for each in (float_query, *floats))

    def in_threads(work: Callable[[slice], np.ndarray]) -> Match:
        return lambda: np.concatenate(on_all_cores(work, parts))

    def angular(block: slice) -> np.ndarray:
        sums = [
            numkong.maxsim_packed(packed_query, each) + numkong.maxsim_packed(each, packed_query)
            for each in packed[block]
        ]
        return -np.array(sums)

    return {
        "QAConv's einsum and max, PyTorch": in_pytorch(einsum_and_max),
        **({"the same, torch.compile": in_pytorch(torch.compile(einsum_and_max, dynamic=False))} if compiles else {}),
        "ONNX Runtime INT8 graph": in_threads(
            lambda block: mean_of(*session({"gallery": unsigned[block], "query": transposed}).values())
        ),
        "OpenVINO, the same graph": lambda: np.concatenate(
            [mean_of(*compiled([unsigned[block], transposed]).to_tuple()) for block in parts]
        ),
        "numkong, which compares angles": in_threads(angular),
    }


def kernel_alone(engine: Engine, query: Signatures, gallery: Signatures) -> Match:
    kernel, parts = engine.backend.kernel, blocks(len(gallery), -(-len(gallery) // CORES))
    packed = kernel.pack(query.records["cells"])
    return lambda: np.concatenate(
        on_all_cores(lambda block: kernel.head_inputs(packed, gallery.records[block])["maxima"][0].mean((1, 2)), parts)
    )


def without_the_kernel(bundle: Path) -> Engine:
    engine = Engine.load(bundle)
    engine.backend.kernel = None
    return engine


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("preset", choices=["paper", "edge"])
    parser.add_argument("--gallery", type=int, help="default: 1,008 for paper, 20,000 for edge")
    parser.add_argument("--seconds", type=float, default=1.5)
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile")
    arguments = parser.parse_args()
    bundle = DEFAULT_BUNDLE if arguments.preset == "edge" else bundle_of(arguments.preset, "int8")
    engine, graph_engine = Engine.load(bundle), without_the_kernel(bundle)
    signatures, count = (
        engine.encode(render_crowd(6)),
        arguments.gallery or {"paper": 1008, "edge": 20_000}[arguments.preset],
    )
    query, gallery = signatures[0], signatures[1 + np.arange(count) % 17]
    cells = (query.records["cells"][0], np.ascontiguousarray(gallery.records["cells"]))
    contenders = {"qareid's kernel alone": kernel_alone(engine, query, gallery)} | alternatives(
        *cells, not arguments.no_compile
    )
    reference = contenders["QAConv's einsum and max, PyTorch"]()
    agreement = {name: f"{np.corrcoef(work(), reference)[0, 1]:.4f}" for name, work in contenders.items()}
    ours, products = "qareid, with its head", count * engine.shapes.cells**2 * engine.shapes.channels
    graph, instructions = "qareid's ONNX graph, with its head", supported_instruction_sets()[0]
    peak = products_at_peak(instructions)
    contenders = {
        ours: lambda: engine.match(query, gallery),
        graph: lambda: graph_engine.match(query, gallery),
        "the cores' INT8 peak": lambda: on_all_cores(peak, [products // CORES] * CORES),
    } | contenders
    engine.warm_up()
    times = side_by_side(contenders, arguments.seconds)
    for name in (ours, graph):
        times[name] /= len(engine.shapes.halves)
    rows = [
        [name, f"{1000 * count / ms:,.0f}", f"{ms / times[ours]:.2f}x", agreement.get(name, "")]
        for name, ms in times.items()
    ]
    print_machine("torch", "onnxruntime", "openvino", "numba", "numkong")
    print_table(
        f"Matcher, `{arguments.preset}`, {count:,} images, with {instructions}",
        ["matcher", "pairs/s", "our lead", "correlation with einsum"],
        rows,
    )


if __name__ == "__main__":
    main()
