"""Which pixels changed, on a small grey copy of each frame."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from qareid.runtime.sources.frames import Picture
from qareid.runtime.tracking.boxes import widened

PIXELS = 240 * 135  # someone 50 pixels tall in 1080p still covers a dozen
LEVELS = 16  # of grey: less is noise
FEWEST_PIXELS = 4
SWAY = 0.04  # the share of their box that someone standing still may change
STIR = 0.1  # the share of its box that changes when something moves
SPECK = np.ones((2, 1), np.uint8)


@dataclass(frozen=True, eq=False)
class Glimpse:
    grey: np.ndarray
    scale: float  # its pixels for each of the frame's

    @classmethod
    def of(cls, picture: Picture) -> Glimpse:
        height, width = picture.shape
        scale = min(1.0, (PIXELS / (height * width)) ** 0.5)
        return cls(picture.grey((max(1, round(height * scale)), max(1, round(width * scale)))), scale)


class Backdrop(NamedTuple):
    """The scene at one moment, and the boxes of the people in it."""

    glimpse: Glimpse
    people: list[np.ndarray]


class Change:
    def __init__(self, before: Glimpse, after: Glimpse) -> None:
        self.scale = after.scale
        differs = (cv2.absdiff(before.grey, after.grey) > LEVELS).view(np.uint8)
        self.mask = cv2.morphologyEx(differs, cv2.MORPH_OPEN, SPECK).view(bool)

    def region(self, box: np.ndarray) -> tuple[slice, slice]:
        left, top, right, bottom = (max(0, int(side * self.scale)) for side in box[:4].tolist())
        return slice(top, bottom + 1), slice(left, right + 1)

    def is_calm(self, box: np.ndarray) -> bool:
        own = self.mask[self.region(box)]
        return bool(np.count_nonzero(own) < SWAY * own.size)

    def patches(self, calm_boxes: np.ndarray) -> np.ndarray:
        """Boxes in the frame around what changed outside those boxes. None, if that is next to nothing."""
        mask = self.mask.astype(np.uint8)
        for box in calm_boxes:
            mask[self.region(box)] = 0
        if np.count_nonzero(mask) < FEWEST_PIXELS:
            return np.empty((0, 4))
        outlines, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        patches = np.array([cv2.boundingRect(outline) for outline in outlines])
        return np.hstack([patches[:, :2], patches[:, :2] + patches[:, 2:]]) / self.scale

    def stirred(self, box: np.ndarray, others: list[np.ndarray]) -> bool:
        """Whether the box changed by itself: not as other people passed, nor with the light or the whole view."""
        free = np.ones_like(self.mask)
        for other in others:
            free[self.region(widened(other, 0.1))] = False
        own, around = self.region(box), self.region(widened(box, 1.0))
        if free[own].sum() < free[own].size / 4 or not free[own].any():
            return False
        share = self.mask[own][free[own]].mean()
        free[own] = False
        share_around = self.mask[around][free[around]].mean() if free[around].any() else 0
        return bool(share > STIR + 1.5 * share_around)
