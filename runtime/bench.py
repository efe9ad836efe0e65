"""A bundle's latency, throughput and memory on this machine, and the cameras that it carries."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from qareid.runtime.inference.engine import SHORTLIST, Engine
from qareid.runtime.inference.images import decode_image, encode_image
from qareid.runtime.support.latency import percentiles
from qareid.runtime.support.memory import peak_memory_mb
from qareid.runtime.synthetic import render_crowd

BATCH_SIZES = (1, 4, 16, 64)
MATCH_SHAPE = (32, 1024)


def timings(work: Callable[[], object], seconds: float, fewest: int = 5) -> list[float]:
    """Milliseconds for each of at least `fewest` calls, after one that warms up."""
    work()
    times, end = list[float](), time.perf_counter() + seconds
    while (start := time.perf_counter()) < end or len(times) < fewest:
        work()
        times.append(1000 * (time.perf_counter() - start))
    return times


def bench(engine: Engine, seconds: float = 1.0, detector: str | Path | None = None) -> dict[str, Any]:
    from qareid.runtime.capacity import cameras_carried  # late, so that `timings` comes without PyAV
    from qareid.runtime.tracking.detector import Detector

    finder = Detector(detector) if detector else Detector.of(engine)
    return engine_figures(engine, seconds) | {"cameras": cameras_carried(engine, finder, 2 * seconds)}


def engine_figures(engine: Engine, seconds: float = 1.0) -> dict[str, Any]:
    crops = render_crowd(22)
    signatures, jpeg = engine.encode(crops), encode_image(crops[0])
    queries, gallery = (signatures[np.arange(count) % len(crops)] for count in MATCH_SHAPE)

    def per_second(work: Callable[[], object], items: int) -> int:
        return round(1000 * items / np.median(timings(work, seconds)))

    engine.warm_up()
    pairs = per_second(lambda: engine.match(queries, gallery), len(queries) * len(gallery))
    throughput = {size: per_second(lambda size=size: engine.encode(crops[:size]), size) for size in BATCH_SIZES}  # type: ignore[misc]
    stages = {
        "decode": lambda: decode_image(jpeg, "a rendered crop"),
        "encode": lambda: engine.encode(crops[:1]),
        "match": lambda: engine.match(queries[:1], gallery[:SHORTLIST]),
    }
    latency = {stage: percentiles(timings(work, seconds)) for stage, work in stages.items()}
    return {
        "engine": engine.describe(),
        "latency_ms": latency,
        "crops_per_second": throughput,
        "pairs_per_second": pairs,
        "peak_memory_mb": peak_memory_mb(),
    }
