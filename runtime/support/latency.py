"""How long each stage takes per item."""

import time
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

REMEMBERED = 10_000  # measurements per stage


def percentiles(milliseconds: Sequence[float]) -> dict[str, float]:
    return {f"p{rank}": round(float(np.percentile(milliseconds, rank)), 3) for rank in (50, 95, 99)}


class Latency:
    def __init__(self) -> None:
        self.milliseconds: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=REMEMBERED))

    @contextmanager
    def measure(self, stage: str, items: int = 1) -> Iterator[None]:
        """Work done in a batch is shared out among its items."""
        start = time.perf_counter()
        yield
        if items:
            self.milliseconds[stage].append(1000 * (time.perf_counter() - start) / items)

    def each[Item](self, stage: str, items: Iterable[Item]) -> Iterator[Item]:
        """Measures how long each item takes to come."""
        start = time.perf_counter()
        for item in items:
            self.milliseconds[stage].append(1000 * (time.perf_counter() - start))
            yield item
            start = time.perf_counter()

    def take(self) -> dict[str, list[float]]:
        """Removes the measurements, for another process to `add`."""
        return {stage: [each.popleft() for _ in range(len(each))] for stage, each in list(self.milliseconds.items())}

    def add(self, milliseconds: dict[str, list[float]]) -> None:
        for stage, values in milliseconds.items():
            if values:
                self.milliseconds[stage] += values

    def summary(self) -> dict[str, dict[str, float]]:
        return {stage: percentiles(list(values)) for stage, values in list(self.milliseconds.items())}
