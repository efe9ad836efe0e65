"""Evidence that a view shows the person of a track, as log odds.

Each model's cosines lie on a scale of their own. So a distance is judged by where it falls between those of the
tracklet's own views and those of this camera's strangers.
"""

from collections import deque
from statistics import fmean, median

import numpy as np

from qareid.runtime.tracking.views import View

VIEWS_KEPT = 8
PRIOR_STRANGER = 0.65  # cosine distance, until the camera has shown some
PRIOR_OWN = 0.35  # as a share of the strangers'
PRIOR_WEIGHT = 3  # in measurements
OWN_RANGE = (0.25, 0.6)  # someone who has only stood still will yet turn round
BOUNDARY = 0.6  # of the way from own to strangers. More joins more.
STEEPNESS, EMBEDDING_RANGE = 12.0, (-8.0, 4.0)
COLOUR_BOUNDARY, COLOUR_STEEPNESS, COLOUR_RANGE = 0.3, 15.0, (-4.0, 2.0)  # of Hellinger distances
OTHER_COLOURS = 0.45  # beyond this, two clear views are of strangers
LEAST_COLOUR_JUMP = 0.15


class Strangers:
    """How far apart one camera's different people lie."""

    def __init__(self) -> None:
        self.distances: deque[float] = deque(maxlen=100)
        self.level = PRIOR_STRANGER

    def add(self, distances: list[float]) -> None:
        self.distances += distances
        self.level = max(1e-3, median([*self.distances, PRIOR_STRANGER]))

    @property
    def trust(self) -> float:
        return (len(self.distances) + 1) / (len(self.distances) + 1 + PRIOR_WEIGHT)


class Looks:
    """One track's colours, which are cheap and seen in every frame, and its latest embeddings, which are dear."""

    def __init__(self, view: View) -> None:
        self.colours, self.colour_spread = view.colours, LEAST_COLOUR_JUMP
        self.vectors: np.ndarray | None = None
        self.own_distances: deque[float] = deque(maxlen=VIEWS_KEPT)
        self.is_whole = False  # whether a view of the whole person is among them

    def colour_distance(self, view: View) -> float:
        return max(0.0, 1 - float(self.colours.dot(view.colours))) ** 0.5

    def colours_jump(self, view: View) -> bool:
        return self.colour_distance(view) > max(LEAST_COLOUR_JUMP, 1.6 * self.colour_spread)

    def distance(self, view: View) -> float | None:
        if not view.sample or self.vectors is None:
            return None
        return 1 - float(max(self.vectors.dot(view.sample.vector).tolist()))

    def log_odds(self, view: View, strangers: Strangers, is_return: bool = False) -> float:
        """Many people wear the same colours, so those cannot vouch for someone's return."""
        evidence = clipped(COLOUR_STEEPNESS * (COLOUR_BOUNDARY - self.colour_distance(view)), COLOUR_RANGE)
        if is_return:
            evidence = min(evidence, 0.0)
        if (distance := self.distance(view)) is not None:
            shares = [own / strangers.level for own in self.own_distances]
            own = clipped(fmean(shares + [PRIOR_OWN] * PRIOR_WEIGHT), OWN_RANGE)
            way = (distance / strangers.level - own) / (1 - own)
            odds = clipped(STEEPNESS * (BOUNDARY - way), EMBEDDING_RANGE)
            evidence += odds * strangers.trust if odds > 0 else odds  # a small distance says little without its scale
        return evidence if view.is_clear and self.is_whole else evidence / 2

    def add(self, view: View) -> None:
        self.colour_spread += (self.colour_distance(view) - self.colour_spread) / 4
        mixed = 3 * self.colours + view.colours
        self.colours = mixed / mixed.dot(mixed) ** 0.5
        if view.sample:
            if (distance := self.distance(view)) is not None:
                self.own_distances.append(distance)
            latest = view.sample.vector[None]
            self.vectors = latest if self.vectors is None else np.concatenate([self.vectors, latest])[-VIEWS_KEPT:]
            self.is_whole |= view.is_clear


def clipped(value: float, limits: tuple[float, float]) -> float:
    return min(max(value, limits[0]), limits[1])
