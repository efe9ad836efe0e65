"""Chooses the few crops that a tracklet stores, as they come."""

import numpy as np

from qareid.runtime.tracking.tracklets import Crop

SPACING = 1.0  # seconds between the first two crops. It doubles with each, so an hour gives a dozen.
BETTER, MUCH_BETTER, WORSE = 1.15, 1.4, 0.6  # ratios of quality
ALIKE = 0.1  # of the distance between strangers: a view this close to a kept one adds nothing


class Album:
    def __init__(self) -> None:
        self.waiting: list[Crop] = []  # for the next piece. A better view can still replace the last.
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

    def offer(self, crop: Crop, stranger_distance: float) -> None:
        clock, vector = crop.place.clock, crop.signature.vectors[0]
        if self.can_replace(clock):
            if crop.quality <= self.waiting[-1].quality:
                return
            self.waiting[-1], self.vectors[-1] = crop, vector
        else:
            is_new = all(1 - kept @ vector > ALIKE * stranger_distance for kept in self.vectors)
            is_due = clock >= self.due and is_new and crop.quality >= WORSE * self.best
            if not is_due and not self.wants(crop.quality, clock):
                return
            self.opened, self.due = clock, clock + SPACING * 2 ** len(self.vectors) - 0.01
            self.waiting.append(crop)
            self.vectors.append(vector)
        self.best = max(self.best, crop.quality)

    def take(self) -> tuple[Crop, ...]:
        crops, self.waiting = self.waiting, []
        return tuple(crop for crop in crops if crop.quality >= WORSE * self.best or crop is crops[-1])
