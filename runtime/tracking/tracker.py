"""Follows people through consecutive frames, and keeps a few good crops of each."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from qareid.runtime.support.latency import Latency
from qareid.runtime.tracking.detector import Detector, overlaps
from qareid.runtime.tracking.visits import Box, Sighting, Source, Visit, crop_bytes

CROPS_PER_VISIT = 3
CROP_SPACING = 1.0  # seconds
LOST_AFTER = 2.0  # seconds unseen
FARTHEST_STEP = 0.6  # body heights from where a person was expected
MOST_COLOUR_CHANGE = 0.5  # Hellinger distance from one frame to the next
MOTION_WIDTH, MOTION_LEVELS, MOTION_PIXELS = 160, 16, 4
SWAY = 0.04  # the share of their box that someone standing still may change


def centre(box: np.ndarray) -> np.ndarray:
    return (box[:2] + box[2:4]) / 2


def whole_pixels(box: np.ndarray) -> Box:
    left, top, right, bottom = map(int, box[:4])
    return left, top, right, bottom


def colours(frame: np.ndarray, box: np.ndarray) -> np.ndarray:
    """The square root of the colour histogram of the box's middle, a unit vector."""
    left, top, right, bottom = whole_pixels(box)
    margin = (right - left) // 5
    middle = np.ascontiguousarray(frame[top:bottom:2, left + margin : right - margin : 2])
    counts = cv2.calcHist([middle], [0, 1, 2], None, [4, 4, 4], [0, 256] * 3).ravel()
    return np.sqrt(counts / counts.sum())


@dataclass(eq=False)
class Track:
    visit: Visit
    box: np.ndarray
    colours: np.ndarray
    velocity: np.ndarray = field(default_factory=lambda: np.zeros(2))
    hits: int = 0
    kept: list[tuple[float, float, Sighting]] = field(default_factory=list)  # quality and clock, best first

    def cost(self, box: np.ndarray, seen_colours: np.ndarray, clock: float) -> float:
        """Under 1 if the box can be this person."""
        expected = centre(self.box) + self.velocity * min(clock - self.visit.end, 1.0)
        step = np.linalg.norm(centre(box) - expected) / max(box[3] - box[1], self.box[3] - self.box[1])
        change = np.sqrt(max(0, 1 - self.colours @ seen_colours))
        return float(np.hypot(step / FARTHEST_STEP, change / MOST_COLOUR_CHANGE) / 1.15)

    def move(self, box: np.ndarray, seen_colours: np.ndarray, clock: float) -> None:
        if elapsed := clock - self.visit.end:
            self.velocity += ((centre(box) - centre(self.box)) / elapsed - self.velocity) / 2
        self.box, self.colours, self.visit.end, self.hits = box, seen_colours, clock, self.hits + 1

    def wants(self, quality: float, clock: float) -> bool:
        near = [kept for kept, when, _ in self.kept if abs(when - clock) < CROP_SPACING]
        return quality > max(near, default=self.kept[-1][0] if len(self.kept) == CROPS_PER_VISIT else 0)

    def keep(self, quality: float, clock: float, sighting: Sighting) -> None:
        others = [each for each in self.kept if abs(each[1] - clock) >= CROP_SPACING]
        self.kept = sorted([*others, (quality, clock, sighting)], key=lambda each: -each[0])[:CROPS_PER_VISIT]
        good = [sighting for quality, _, sighting in self.kept if quality > self.kept[0][0] / 2]
        self.visit.sightings = sorted(good, key=lambda sighting: sighting.time)


def qualities(boxes: np.ndarray, height: int, width: int) -> np.ndarray:
    """Best are sure, tall, upright boxes that neither the frame's edge nor another person cuts."""
    sizes = boxes[:, 2:4] - boxes[:, :2]
    at_edge = (np.abs(boxes[:, :4] - [0, 0, width, height]) < 3).any(1)
    hidden = (overlaps(boxes, boxes)[1] * (1 - np.eye(len(boxes)))).max(1, initial=0)
    upright = (sizes[:, 1] / sizes[:, 0] / 2).clip(max=1)
    return boxes[:, 4] * np.sqrt((sizes[:, 1] / 256).clip(max=1)) * upright * (1 - 0.4 * at_edge) * (1 - 0.8 * hidden)


class Tracker:
    def __init__(self, detector: Detector, latency: Latency) -> None:
        self.detector, self.latency = detector, latency
        self.tracks: list[Track] = []
        self.live: list[Track] = []
        self.in_view: list[Track] = []
        self.last_detected: np.ndarray = np.empty(0, np.uint8)
        self.frames = 0

    def visits(self, fewest_hits: int = 1) -> list[Visit]:
        return [track.visit for track in self.tracks if track.hits >= min(fewest_hits, self.frames)]

    def add(self, frame: np.ndarray, clock: float, source: Source, time: float, offset: float | None = None) -> None:
        self.frames += 1
        if not self.has_moved(frame):
            for track in self.in_view:
                track.move(track.box, track.colours, clock)
            return
        with self.latency.measure("detect"):
            boxes = self.detector(frame)
        self.live = [track for track in self.live if clock - track.visit.end <= LOST_AFTER]
        seen_colours = [colours(frame, box) for box in boxes]
        owners, self.in_view = self.assign(boxes, seen_colours, clock), []
        for index, (box, quality) in enumerate(zip(boxes, qualities(boxes, *frame.shape[:2]), strict=True)):
            if index not in owners:
                if box[4] < self.detector.sure:
                    continue
                owners[index] = Track(Visit([], whole_pixels(box), clock, clock), box, seen_colours[index])
                self.tracks.append(owners[index])
                self.live.append(owners[index])
            track = owners[index]
            track.move(box, seen_colours[index], clock)
            self.in_view.append(track)
            if track.wants(quality, clock):
                pixels = whole_pixels(box)
                track.keep(quality, clock, Sighting(source, time, pixels, crop_bytes(frame, pixels), offset))

    def assign(self, boxes: np.ndarray, seen_colours: list[np.ndarray], clock: float) -> dict[int, Track]:
        """The track of each box that has one, cheapest pairs first."""
        pairs = [
            (track.cost(box, seen_colours[index], clock), index, track)
            for index, box in enumerate(boxes)
            for track in self.live
        ]
        owners: dict[int, Track] = {}
        for cost, index, track in sorted(pairs, key=lambda pair: pair[0]):
            if cost < 1 and index not in owners and track not in owners.values():
                owners[index] = track
        return owners

    def has_moved(self, frame: np.ndarray) -> bool:
        """Compares with the last frame that the detector saw, so that slow changes add up."""
        size = (MOTION_WIDTH, max(1, MOTION_WIDTH * frame.shape[0] // frame.shape[1]))
        small = cv2.resize(cv2.resize(frame, (2 * size[0], 2 * size[1])), size, interpolation=cv2.INTER_AREA)
        if small.shape == self.last_detected.shape:
            changed = cv2.cvtColor(cv2.absdiff(small, self.last_detected), cv2.COLOR_RGB2GRAY) > MOTION_LEVELS
            for track in self.in_view:
                left, top, right, bottom = whole_pixels(track.box * MOTION_WIDTH / frame.shape[1])
                if (own := changed[top : bottom + 1, left : right + 1]).sum() < SWAY * own.size:
                    own[:] = False
            if np.count_nonzero(changed) < MOTION_PIXELS:
                return False
        self.last_detected = small
        return True
