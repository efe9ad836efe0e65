"""Rank-1, mAP and speed beside a peer: `python benchmarks/accuracy.py VIPeR WARD Market-1501 --peer 0277.xml`.

The peer is any ONNX or OpenVINO embedding model, run in OpenVINO's throughput mode and ranked by cosine.
"""

from argparse import ArgumentParser
from dataclasses import replace
from pathlib import Path

import numpy as np

from qareid.runtime import Engine, read_image
from qareid.runtime.evaluation.datasets import Dataset, Protocol, Sample, albums_of, load_dataset
from qareid.runtime.evaluation.metrics import Metrics
from qareid.runtime.evaluation.scoring import evaluate, with_swapped
from qareid.runtime.inference.images import resize
from qareid.runtime.support.cores import blocks, on_all_cores
from qareid.train.model.network import QaReid
from qareid.train.teaching.teachers import GraphTeacher, import_openvino

from timing import print_machine, print_table, side_by_side

TIMED_CROPS = 256


def protocols_of(dataset: Dataset) -> dict[str, Protocol]:
    protocols = {dataset.name: dataset.protocols["general"]}
    if dataset.name == "Market-1501":
        swapped = with_swapped(dataset.protocols, dataset.training)["swapped"]
        for clothes in ("changed", "any"):
            protocols[f"the same, simulated change of clothes, `{clothes}`"] = replace(swapped, clothes=clothes)
    return protocols


def load_peer(path: Path, dataset: Dataset) -> GraphTeacher:
    albums = list(albums_of(dataset.for_validation().queries + dataset.for_validation().gallery).values())[:24]
    peer = GraphTeacher(path)
    peer.choose_convention(
        np.array([[resize(read_image(album[n].path), 128, 64) for n in (0, -1)] for album in albums])
    )
    return peer


def peer_result(peer: GraphTeacher, protocol: Protocol) -> dict:
    def embed_some(samples: list[Sample]) -> np.ndarray:
        return peer(np.stack([resize(read_image(sample.path), *peer.size) for sample in samples]))[0]

    def embed(samples: list[Sample]) -> np.ndarray:
        vectors = np.concatenate(on_all_cores(embed_some, [samples[part] for part in blocks(len(samples), 16)]))
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    metrics = Metrics(protocol)
    metrics.add(0, embed(protocol.queries) @ embed(protocol.gallery).T)
    return metrics.result()


def print_speed(engine: Engine, path: Path, peer: GraphTeacher, crops: list[np.ndarray]) -> None:
    """Our side includes resizing. The peer's crops are made ready beforehand, and it gives only its embedding."""
    openvino = import_openvino()
    queue = openvino.AsyncInferQueue(openvino.Core().compile_model(path, "CPU", {"PERFORMANCE_HINT": "THROUGHPUT"}))
    pixels = peer.prepare(np.stack([resize(crop, *peer.size) for crop in crops])).transpose(0, 3, 1, 2)
    ready = np.ascontiguousarray(pixels, np.float32)

    def run_peer() -> None:
        for image in ready:
            queue.start_async(image[None], share_inputs=True)
        queue.wait_all()

    times = side_by_side({"qareid": lambda: engine.encode(crops), path.stem: run_peer}, 5)
    rows = [[name, round(1000 * len(crops) / ms), f"{ms / times['qareid']:.2f}x"] for name, ms in times.items()]
    print_table("Encoder", ["model", "crops a second", "our lead"], rows)


def figures(result: dict) -> str:
    return f"{result['top1']:.1f} / {result['mAP']:.1f}"


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("datasets", type=Path, nargs="+")
    parser.add_argument("--bundle", type=Path, help="default: the embedded model")
    parser.add_argument("--checkpoint", type=Path, help="adds a column for PyTorch")
    parser.add_argument("--shortlist", type=int, help="default: every pair; 0 ranks by the embeddings alone")
    parser.add_argument("--peer", type=Path)
    arguments = parser.parse_args()
    engine, datasets = Engine.load(arguments.bundle), list(map(load_dataset, arguments.datasets))
    peer = load_peer(arguments.peer, datasets[0]) if arguments.peer else None
    print_machine("onnxruntime", "openvino")
    if peer:
        samples = datasets[0].protocols["general"].gallery[:TIMED_CROPS]
        print_speed(engine, arguments.peer, peer, [read_image(sample.path) for sample in samples])
    engines = {f"qareid {engine.precision.upper()}": engine}
    if arguments.checkpoint:
        engines["PyTorch"] = QaReid.load(arguments.checkpoint).engine()
    rows = []
    for protocols in map(protocols_of, datasets):
        results = [evaluate(each, protocols, arguments.shortlist) for each in engines.values()]
        for name, protocol in protocols.items():
            theirs = ["" if protocol.donors else figures(peer_result(peer, protocol))] if peer else []
            rows.append([name, *(figures(result[name]) for result in results), *theirs])
    print_table("Rank-1 / mAP", ["set", *engines, *([arguments.peer.stem] if peer else [])], rows)


if __name__ == "__main__":
    main()
