"""The detector's engine. Frames that cameras bring at the same time go through it together."""

from collections import defaultdict

import numpy as np

from qareid.runtime.inference.backends.cuda import Plan
from qareid.runtime.support.batching import Batcher

FRAME_BATCH = 8
LONGEST_SIDE = 1024

type Maps = dict[str, np.ndarray]


class FramePlan:
    """Called as a `Session` of the detector's graph is, from any thread."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.batcher = plan, Batcher[np.ndarray, Maps]()

    def __call__(self, inputs: Maps) -> Maps:
        return self.batcher.do(inputs["images"], self.run)

    def run(self, jobs: list[np.ndarray]) -> list[Maps]:
        """Only frames of one size are joined: padding one to another's would change what is found at its edges."""
        by_size, results = defaultdict(list), {}
        for number, images in enumerate(jobs):
            by_size[images.shape[1:]].append(number)
        for numbers in by_size.values():
            images = np.concatenate([jobs[number] for number in numbers])
            maps, start = self.plan.run_in_batches(images, FRAME_BATCH), 0
            for number in numbers:
                own = slice(start, start := start + len(jobs[number]))
                results[number] = {name: values[own] for name, values in maps.items()}
        return [results[number] for number in range(len(jobs))]
