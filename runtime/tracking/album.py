"""Chooses the few crops that a tracklet stores, as they come."""

import numpy as np

from qareid.runtime.tracking.samples import Sample

SPACING = 1.0  # seconds between the first two crops. It doubles with each, so an hour gives a dozen.
BETTER, MUCH_BETTER, WORSE = 1.15, 1.4, 0.6  # ratios of quality
ALIKE = 0.1  # of the distance between strangers: a view this close to a kept one adds nothing


class Album:
    def __init__(self) -> None:
        self.waiting: list[Sample] = []  # for the next piece. A better view can still replace the last.
        self.vectors: list[np.ndarray] = []
        self.best = 0.0
        self.opened = self.due = -np.inf  # when the last crop's turn began, and when the next one's will

    def can_replace(self, clock: float) -> bool:
        return bool(self.waiting) and clock < self.opened + SPACING - 0.01

    def wants(self, quality: float, clock: float) -> bool:
        """Whether a view is worth encoding for its own sake."""
        if self.can_replace(clock):
            return quality > BETTER * self.waiting[-1].quality
        return quality > MUCH_BETTER * self.best

    def offer(self, sample: Sample, stranger_distance: float) -> None:
        clock, vector = sample.place.clock, sample.vector
        if self.can_replace(clock):
            if sample.quality <= self.waiting[-1].quality:
                return
            self.waiting[-1], self.vectors[-1] = sample, vector
        else:
            is_new = all(1 - kept @ vector > ALIKE * stranger_distance for kept in self.vectors)
            is_due = clock >= self.due and is_new and sample.quality >= WORSE * self.best
            if not is_due and not self.wants(sample.quality, clock):
                return
            self.opened, self.due = clock, clock + SPACING * 2 ** len(self.vectors) - 0.01
            self.waiting.append(sample)
            self.vectors.append(vector)
        self.best = max(self.best, sample.quality)

    def take(self) -> list[Sample]:
        samples, self.waiting = self.waiting, []
        return [sample for sample in samples if sample.quality >= WORSE * self.best or sample is samples[-1]]
