"""One pool of threads for work that splits into jobs, so that no two pools fight over the cores."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

CORES = os.process_cpu_count() or 1
POOL = ThreadPoolExecutor(CORES)

Job = TypeVar("Job")
Result = TypeVar("Result")


def on_all_cores[Job, Result](work: Callable[[Job], Result], jobs: Iterable[Job]) -> list[Result]:
    """As `map`. The caller works too, so it never waits for a thread to wake."""
    numbered, results = list(enumerate(jobs)), {}
    waiting = iter(numbered)

    def take_jobs() -> None:
        try:
            for number, job in waiting:
                results[number] = work(job)
        finally:
            numbered.clear()  # an error, or Ctrl-C, stops the other threads too

    helpers = [POOL.submit(take_jobs) for _ in range(min(CORES, len(numbered)) - 1)]
    take_jobs()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return [results[number] for number in range(len(results))]


def blocks(count: int, size: int) -> list[slice]:
    return [slice(start, start + size) for start in range(0, count, size)]
