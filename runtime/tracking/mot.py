"""Tracklets as MOTChallenge rows: frame, identifier, left, top, width, height and score."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from qareid.runtime.tracking.boxes import sizes
from qareid.runtime.tracking.tracklets import Key, Piece


class MotTable:
    """Gathers pieces whose frames are numbered in order."""

    def __init__(self) -> None:
        self.trails: dict[tuple[Key, int], list[tuple[float, ...]]] = defaultdict(list)
        self.first_frames: dict[Key, int] = {}  # stills that share a time can share a key, but not a frame

    def add(self, pieces: Iterable[Piece]) -> None:
        for piece in pieces:
            if not piece.number:
                self.first_frames[piece.key] = piece.trail[0].number
            trail = self.trails[piece.key, self.first_frames[piece.key]]
            trail += [(place.number, *place.box, place.score) for place in piece.trail]

    def rows(self) -> np.ndarray:
        """By frame. Where someone was hidden, their box moves in a straight line."""
        tables = [np.empty((0, 7))]
        for identifier, trail in enumerate(sorted(self.trails.values()), 1):
            seen = np.array(trail)
            frames = np.arange(seen[0, 0], seen[-1, 0] + 1)
            boxes = np.column_stack([np.interp(frames, seen[:, 0], column) for column in seen[:, 1:].T])
            identifiers = np.full(len(frames), identifier)
            tables.append(np.column_stack([frames, identifiers, boxes[:, :2], sizes(boxes), boxes[:, 4]]))
        rows = np.concatenate(tables)
        return rows[np.argsort(rows[:, 0], kind="stable")]


def write_rows(rows: np.ndarray, path: Path) -> None:
    """The three last columns are for places on the ground, which are unknown."""
    np.savetxt(path, rows, fmt="%d,%d,%.1f,%.1f,%.1f,%.1f,%.3f,-1,-1,-1")
