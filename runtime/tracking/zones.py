"""Where in a camera's frames people count."""

from dataclasses import dataclass

import cv2
import numpy as np

from qareid.runtime.tracking.boxes import centres, sizes

type Polygon = tuple[tuple[float, float], ...]


def inside(points: np.ndarray, polygons: tuple[Polygon, ...]) -> np.ndarray:
    outlines = [np.array(polygon, np.float32) for polygon in polygons]
    found = (any(cv2.pointPolygonTest(each, point, False) >= 0 for each in outlines) for point in points.tolist())
    return np.fromiter(found, bool, len(points))


@dataclass(frozen=True)
class Zones:
    """Lengths are shares of the frame's width and height, so that they hold for any of a camera's streams."""

    watch: tuple[Polygon, ...] = ()  # none means the whole frame
    ignore: tuple[Polygon, ...] = ()
    least_height: float = 0.0

    def admit(self, boxes: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
        """The boxes that count. A person is where their feet are: at the middle of the box's lower edge."""
        if self == EVERYWHERE:
            return boxes
        shares = boxes[:, :4] / (shape[::-1] * 2)
        counts = sizes(shares)[:, 1] >= self.least_height
        feet = np.column_stack([centres(shares)[:, 0], shares[:, 3]])
        if self.watch:
            counts &= inside(feet, self.watch)
        if self.ignore:
            counts &= ~inside(feet, self.ignore)
        return boxes[counts]


EVERYWHERE = Zones()
