"""What some sightings say of one person's looks, and how strongly two such sets are linked."""

from collections import Counter
from collections.abc import Hashable

import numpy as np

from qareid.runtime.inference.thresholds import SAME_CAMERA

# At 0 a link is the mean over all pairs, which poor views drag down. At 1 it is the cosine of the two centroids, which
# lets a mixed cluster draw in more strangers.
DENOISING = 0.5


class Evidence:
    """Sums over sightings, whose centred embeddings are scaled so that their products are in deviations."""

    __slots__ = ("count", "doubt", "length", "total", "views", "weight")

    def __init__(self, total: np.ndarray, length: float, doubt: float, count: int, views: Counter) -> None:
        self.total, self.length, self.doubt, self.count = total, length, doubt, count
        self.views: Counter[Hashable] = views
        agreement = max(float(total @ total) ** 0.5 / length, 1e-3)
        self.weight = 1 / (count * agreement**DENOISING)

    def __add__(self, other: Evidence) -> Evidence:
        sums = (self.length + other.length, self.doubt + other.doubt, self.count + other.count)
        return Evidence(self.total + other.total, *sums, self.views + other.views)

    @property
    def point(self) -> np.ndarray:
        """The product of two points is their link, before what the cameras explain is taken off."""
        return self.total * self.weight

    def link(self, other: Evidence, caution: float = 0.0) -> float:
        """In deviations above strangers. With `caution`, thin evidence across unknown cameras counts for less."""
        doubt = self.doubt * other.doubt
        likeness = (float(self.total @ other.total) - doubt) * self.weight * other.weight
        shared = sum(self.views[view] * other.views[view] for view in self.views.keys() & other.views.keys())
        thin = caution * doubt / (self.length * other.length * min(self.count, other.count))
        return likeness - max(SAME_CAMERA * shared / (self.count * other.count), thin)
