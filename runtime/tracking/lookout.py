"""Decides when and where the detector looks. It knows of no track, so it can work ahead of the tracker."""

from typing import NamedTuple

import numpy as np

from qareid.runtime.sources.frames import Frame
from qareid.runtime.support.latency import Latency
from qareid.runtime.tracking.boxes import REPEAT_OVERLAP, overlaps, widened
from qareid.runtime.tracking.detector import Finder
from qareid.runtime.tracking.motion import Change, Glimpse
from qareid.runtime.tracking.track import FEWEST_HITS
from qareid.runtime.tracking.views import View, views_of
from qareid.runtime.tracking.zones import Zones

# Seconds
LONGEST_GAP = 30.5  # between frames of one scene
DETECT_EVERY = 4.95  # while someone is in view and nothing moves
WHOLE_EVERY = 0.95  # while something moves. In between, the detector sees only that, and the people whom it knows.

MARGIN = 0.1  # of a known person's height


class Sight(NamedTuple):
    frame: Frame
    glimpse: Glimpse
    change: Change | None  # since the detector last looked, so that slow changes add up. None in a new scene.
    views: list[View] | None  # None if the detector did not look


def repeats(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    return (overlaps(boxes, others)[0] > REPEAT_OVERLAP).any(1)


class Lookout:
    def __init__(self, detector: Finder, zones: Zones, latency: Latency) -> None:
        self.detector, self.zones, self.latency = detector, zones, latency
        self.seen: Glimpse | None = None  # by the detector
        self.boxes = np.empty((0, 5))  # that it found then, and with a score of 0, earlier ones where nothing changed
        self.shape, self.clock = (0, 0), 0.0
        self.looked = 0.0  # at the whole frame
        self.owed = 0  # looks that a newcomer needs to be confirmed, even if they keep still

    def see(self, frame: Frame) -> Sight:
        clock, glimpse, before = frame.clock or 0.0, Glimpse.of(frame.picture), self.seen
        follows = frame.clock is not None and frame.picture.shape == self.shape and 0 < clock - self.clock < LONGEST_GAP
        self.shape, self.clock = frame.picture.shape, clock
        if not (before and follows):
            return Sight(frame, glimpse, None, self.look(frame, glimpse, self.boxes[:0], None))
        change = Change(before, glimpse)
        calm = self.boxes[[change.is_calm(box) for box in self.boxes]]
        moved = change.patches(calm)
        is_due = len(self.boxes) and (self.owed or clock - self.looked > DETECT_EVERY)
        if len(moved) or len(calm) < len(self.boxes) or is_due:
            regions = np.vstack([moved, widened(self.boxes[self.boxes[:, 4] > 0], MARGIN)])
            is_whole = clock - self.looked > WHOLE_EVERY
            return Sight(frame, glimpse, change, self.look(frame, glimpse, calm, None if is_whole else regions))
        return Sight(frame, glimpse, change, None)

    def look(self, frame: Frame, glimpse: Glimpse, calm: np.ndarray, regions: np.ndarray | None) -> list[View]:
        with self.latency.measure("detect"):
            found = self.detector(frame.picture.rgb(), regions)
        admitted, sure = self.zones.admit(found, self.shape), self.detector.levels.sure
        has_news = not repeats(admitted[admitted[:, 4] >= sure], calm[calm[:, 4] >= sure]).all()
        self.owed = FEWEST_HITS - 1 if has_news else max(0, self.owed - 1)
        self.boxes = np.vstack([found, calm[~repeats(calm, found)] * (1, 1, 1, 1, 0)])
        self.seen, self.looked = glimpse, self.clock if regions is None else self.looked
        return views_of(frame, admitted, self.detector.levels)

    def forget(self) -> None:
        self.seen = None
