"""Runs an engine through a data set's protocols, in bounded memory."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from qareid.runtime.errors import QaReidError
from qareid.runtime.evaluation.datasets import Protocol, Sample
from qareid.runtime.evaluation.dressing import cloth_of, clothes_mask, dress
from qareid.runtime.evaluation.metrics import Metrics
from qareid.runtime.evaluation.searching import Scene, views_of
from qareid.runtime.inference.engine import SHORTLIST, Engine, top_indices
from qareid.runtime.inference.images import read_image
from qareid.runtime.inference.signatures import Clothes, Signatures
from qareid.runtime.support.progress import progress

BLOCK = 256  # images, or rows of scores, in memory at a time
BELOW_ANY_LOGIT = -1e3


def with_swapped(protocols: dict[str, Protocol], donors: list[Sample]) -> dict[str, Protocol]:
    """Adds the simulated change of clothes, on the protocol in which people keep theirs."""
    return protocols | {
        "swapped": replace(protocols.get("sc") or protocols["general"], donors=tuple(donors), clothes="changed")
    }


def encode_blocks(engine: Engine, count: int, read: Callable[[slice], list[np.ndarray]]) -> Signatures:
    """The signatures live in a nameless temporary file, so that a large set need not fit in memory."""
    with tempfile.TemporaryFile() as file:
        for start in progress(range(0, count, BLOCK), "Encoding"):
            file.write(engine.encode(read(slice(start, start + BLOCK))).records.data)
        file.flush()
        records = np.memmap(file, engine.record_type, "r") if count else np.empty(0, engine.record_type)
    return Signatures(np.asarray(records), engine.fingerprint)


def encode_samples(engine: Engine, samples: list[Sample]) -> Signatures:
    return encode_blocks(engine, len(samples), lambda block: [read_image(sample.path) for sample in samples[block]])


def encode_swapped(engine: Engine, samples: list[Sample], pool: Sequence[Sample]) -> Signatures:
    """Each person wears the cloth of another from the pool, the same on every run, and is then parsed afresh."""
    people, rng = np.array([sample.person for sample in pool]), np.random.default_rng(0)
    if len(set(people)) < 2:
        raise QaReidError("swapping clothes takes two training people or more")
    donors = [pool[int(rng.choice(np.flatnonzero(people != sample.person)))] for sample in samples]

    def read(block: slice) -> list[np.ndarray]:
        wearers, givers = ([read_image(sample.path) for sample in side[block]] for side in (samples, donors))
        covers = map(clothes_mask, wearers, engine.parse(wearers), strict=True)
        return list(map(dress, wearers, covers, map(cloth_of, givers, engine.parse(givers), strict=True), strict=True))

    return encode_blocks(engine, len(samples), read)


def score_blocks(
    engine: Engine, queries: Signatures, gallery: Signatures, clothes: Clothes, shortlist: int | None
) -> Iterator[tuple[int, np.ndarray]]:
    """Rows of scores. Whatever misses a shortlist ranks below it, in the order of the embeddings."""
    for start in progress(range(0, len(queries), BLOCK), "Matching"):
        block = queries[start : start + BLOCK]
        if shortlist is None:
            yield start, engine.match(block, gallery, clothes)
            continue
        sizes = engine.shortlist_sizes(shortlist, clothes)
        cosines = {kind: block.vectors_for(kind) @ gallery.vectors_for(kind).T for kind in sizes}
        nearest = np.hstack([top_indices(cosines[kind], size) for kind, size in sizes.items()])
        scores = cosines[clothes].astype(np.float64) + BELOW_ANY_LOGIT
        for row, chosen in enumerate(nearest):
            scores[row, chosen] = engine.match(block[row], gallery[chosen], clothes)[0]
        yield start, scores


def reranked_rows(
    engine: Engine,
    queries: Signatures,
    gallery: Signatures,
    clothes: Clothes,
    shortlist: int | None,
    protocol: Protocol,
) -> Iterator[tuple[int, np.ndarray]]:
    """Each query is searched for alone, in a gallery that has learned its cameras' biases and knows no labels."""
    scene = Scene(engine, clothes, gallery, views_of(protocol.gallery))
    paths, views = np.array([str(sample.path) for sample in protocol.gallery]), views_of(protocol.queries)
    for row in progress(range(len(queries)), "Matching"):
        others = np.flatnonzero(paths != str(protocol.queries[row].path))
        places, deviations = scene.search(queries[row], views[row].infrared, others, count=shortlist or SHORTLIST)
        scores = (scene.vectors @ queries[row].vectors_for(clothes)[0]).astype(np.float64) + BELOW_ANY_LOGIT
        scores[places] = deviations
        yield row, scores[None]


def evaluate(
    engine: Engine, protocols: dict[str, Protocol], shortlist: int | None = None, rerank: bool = False
) -> dict[str, dict[str, Any]]:
    """Top-1, mAP and the count of valid queries for each protocol. A shortlist of 0 ranks by the vectors alone."""
    encoded: dict[tuple[bool, tuple[Sample, ...]], Signatures] = {}

    def signatures(samples: list[Sample], donors: tuple[Sample, ...] = ()) -> Signatures:
        key = (bool(donors), tuple(samples))
        if key not in encoded:
            encoded[key] = encode_swapped(engine, samples, donors) if donors else encode_samples(engine, samples)
        return encoded[key]

    metrics = {name: Metrics(protocol) for name, protocol in protocols.items()}
    sharing_scores: dict[tuple[Signatures, Signatures, Clothes], list[Metrics]] = {}
    for name, protocol in protocols.items():
        sides = (signatures(protocol.queries, protocol.donors), signatures(protocol.gallery), protocol.clothes)
        sharing_scores.setdefault(sides, []).append(metrics[name])
    for sides, group in sharing_scores.items():
        task = (engine, *sides, shortlist)
        for start, scores in reranked_rows(*task, group[0].protocol) if rerank else score_blocks(*task):
            for member in group:
                member.add(start, scores)
    return {name: member.result() | {"clothes": member.protocol.clothes} for name, member in metrics.items()}
