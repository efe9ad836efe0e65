"""Knowing people again by where they are, when the same contents are read twice. Other contents inherit nothing."""

import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from qareid.runtime.store import trails
from qareid.runtime.tracking.boxes import overlaps

SLACK = 0.3  # seconds by which two readings' frames may differ
SAME_PERSON = 0.35  # the mean intersection over union
WITHIN_ERASED = 0.6  # the share of either box that lies in the other: detectors draw different boxes


class Twin(NamedTuple):
    overlap: float
    tracklet: int | None  # None for a place that was erased


class History:
    """What earlier readings found in a recording, and what was erased from it."""

    def __init__(self, rows: list[sqlite3.Row]) -> None:
        """Rows of a tracklet or None, and a piece's `first`, `last` and `trail`."""
        self.rows = rows
        self.spans = np.array([row[1:3] for row in rows])

    def twins(self, trail: np.ndarray) -> Iterator[Twin]:
        """The earlier pieces that lie on a trail."""
        begins, ends = trail[0, 0] - SLACK, trail[-1, 0] + SLACK
        for index in np.flatnonzero((self.spans[:, 0] <= ends) & (self.spans[:, 1] >= begins)):
            tracklet, first, _, data = self.rows[index]
            old = trails.unpack(first, data)
            old = old[(old[:, 0] >= begins) & (old[:, 0] <= ends)]
            if not len(old):
                continue
            before, now = old[:, 1:], trails.resample(trail, old[:, 0])[:, 1:]
            overlap, inside = (float(each.diagonal().mean()) for each in overlaps(before, now))
            around = float(overlaps(now, before)[1].diagonal().mean())
            if overlap > SAME_PERSON or (tracklet is None and max(inside, around) > WITHIN_ERASED):
                yield Twin(overlap, tracklet)

    def covers(self, tracklet: int | None, positions: np.ndarray) -> np.ndarray:
        """Which of the positions an earlier reading has followed that tracklet through."""
        own = self.spans[[tracklet is not None and row[0] == tracklet for row in self.rows]]
        return (positions >= own[:, 0].min(initial=np.inf) - 1e-3) & (
            positions <= own[:, 1].max(initial=-np.inf) + 1e-3
        )
