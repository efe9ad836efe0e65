"""Finding people in whole frames of any size and shape, with qareid's detector or another maker's graph."""

import hashlib
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Protocol, Self

import numpy as np

from qareid.runtime.inference.bundle import DEFAULT_BUNDLE, DETECTOR_GRAPH, Bundle
from qareid.runtime.inference.detector_parity import Run
from qareid.runtime.inference.engine import Engine
from qareid.runtime.tracking.boxes import centres, cut_out, lie_within, overlaps, sizes, widened, without_repeats
from qareid.runtime.tracking.families import Levels
from qareid.runtime.tracking.graph import OwnGraph, load_graph
from qareid.runtime.tracking.regions import boxes_near

SMALLEST_PERSON = 24  # pixels of height
LONGEST_SHAPE = 1.9  # a longer frame is seen in parts: squeezed or shrunk to fit, its people would be lost
UNPROMPTED = 0.04  # off a score in a tile that no movement pointed to: each tile is one more chance of a false box
TILE, WINDOW_OVERLAP = 540, 0.25


class Finder(Protocol):
    """What the tracker needs of a detector."""

    levels: Levels

    def __call__(self, frame: np.ndarray, regions: np.ndarray | None = None, /) -> np.ndarray:
        """Scored boxes in whole pixels. People need be sought only in the boxes `regions`, if given."""


def windows(shape: tuple[int, ...], height: int, width: int) -> np.ndarray:
    """Overlapping boxes of at most that size, which cover a frame."""

    def stretches(whole: int, part: int) -> list[tuple[int, int]]:
        part = min(part, whole)
        steps = int(np.ceil((whole - part) / (part * (1 - WINDOW_OVERLAP))))
        return [(start, start + part) for start in np.linspace(0, whole - part, 1 + steps).astype(int)]

    pairs = product(stretches(shape[0], height), stretches(shape[1], width))
    return np.array([(left, top, right, bottom) for (top, bottom), (left, right) in pairs])


def nearest(points: np.ndarray, tiles: np.ndarray) -> np.ndarray:
    return np.square(points[:, None] - centres(tiles)).sum(2).argmin(1)


def in_frame(shares: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Scored boxes in shares of an image's size, as whole pixels within it."""
    boxes = np.column_stack([(shares[:, :4].clip(0, 1) * (shape[1::-1] * 2)).round(), shares[:, 4]])
    return without_repeats(boxes[(sizes(boxes) >= (1, SMALLEST_PERSON)).all(1)])


class Detector:
    """Safe to share between threads."""

    def __init__(self, path: str | Path | None = None, run: Run | None = None) -> None:
        """`run` stands in for the CPU, with a graph of qareid's own."""
        self.path = Path(path) if path else DEFAULT_BUNDLE / DETECTOR_GRAPH
        self.graph = OwnGraph(run) if run else load_graph(self.path)
        self.levels = self.graph.family.levels

    @classmethod
    def of(cls, engine: Engine | None) -> Self:
        """The one in the engine's bundle, or the embedded one if that has none."""
        bundle = Bundle.open(engine.folder if engine else None)
        if DETECTOR_GRAPH not in bundle.manifest.files:
            return cls()
        bundle.read(DETECTOR_GRAPH)  # refuses a damaged one
        return cls(bundle.folder / DETECTOR_GRAPH, engine.detector if engine else None)

    @cached_property
    def fingerprint(self) -> str:
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def __call__(self, frame: np.ndarray, regions: np.ndarray | None = None, /) -> np.ndarray:
        short, long = sorted(frame.shape[:2])
        if short < SMALLEST_PERSON:
            return np.empty((0, 5))
        if regions is not None and isinstance(self.graph, OwnGraph) and long <= LONGEST_SHAPE * short:
            return in_frame(boxes_near(self.graph, frame, regions), frame.shape)
        points = None if regions is None else centres(regions)
        side = long if long <= LONGEST_SHAPE * short else max(3 * short // 2, *self.graph.size)
        boxes = self.people_in(frame, windows(frame.shape, side, side))
        if self.graph.family.tiled and long > 2 * max(self.graph.size):
            return self.with_distant_people(frame, boxes, points)
        return boxes

    def people_in(self, frame: np.ndarray, parts: np.ndarray) -> np.ndarray:
        """A box that a part's edge cuts is left to the part that holds all of it."""
        height, width = frame.shape[:2]
        found = [np.empty((0, 5))]
        for part in parts:
            left, top = part[:2]
            image = cut_out(frame, part)
            boxes = in_frame(self.graph(image), image.shape) + np.array([left, top, left, top, 0])
            inner_edges = part != (0, 0, width, height)
            is_cut = ((np.abs(boxes[:, :4] - part) < min(image.shape[:2]) / 100) & inner_edges).any(1)
            found.append(boxes[~is_cut])
        return without_repeats(np.concatenate(found))

    def with_distant_people(self, frame: np.ndarray, boxes: np.ndarray, points: np.ndarray | None) -> np.ndarray:
        """FastestDet sees 352 pixels, too few for the small people of a larger frame. Tiles show them closer."""
        short = min(frame.shape[:2])
        side = max(min(TILE, 2 * short // 3), short // 3, *self.graph.size)
        tiles = windows(frame.shape, side, side)
        is_small = sizes(boxes)[:, 1] < side / 3
        close = boxes[~is_small & (boxes[:, 4] >= self.levels.sure)]
        if points is None:
            chosen = np.arange(len(tiles))
        else:
            chosen = np.unique(nearest(points[~lie_within(points, widened(close, 0.25))], tiles))
        distant = self.people_in(frame, tiles[chosen])
        if points is None:
            distant[:, 4] -= UNPROMPTED
        is_part = overlaps(distant, close)[1].max(1, initial=0) > 0.7
        is_seen_closer = is_small & np.isin(nearest(centres(boxes), tiles), chosen)
        return without_repeats(np.concatenate([boxes[~is_seen_closer], distant[~is_part]]))
