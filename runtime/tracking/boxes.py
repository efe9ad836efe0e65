"""Boxes are rows of left, top, right and bottom, in pixels. A detector's have a fifth column, the score."""

import cv2
import numpy as np

type Box = tuple[int, int, int, int]

REPEAT_OVERLAP = 0.45


def whole_pixels(box: np.ndarray) -> Box:
    left, top, right, bottom = map(int, box[:4])
    return left, top, right, bottom


def centres(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., :2] + boxes[..., 2:4]) / 2


def sizes(boxes: np.ndarray) -> np.ndarray:
    """Widths and heights."""
    return boxes[..., 2:4] - boxes[..., :2]


def corners(middles: np.ndarray, extents: np.ndarray) -> np.ndarray:
    return np.concatenate([middles - extents / 2, middles + extents / 2], -1)


def widened(boxes: np.ndarray, share: float) -> np.ndarray:
    """With a margin all round, of that share of their height."""
    return corners(centres(boxes), sizes(boxes) + 2 * share * sizes(boxes)[..., 1:])


def overlaps(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each pair of boxes: intersection over union, and the share of the first that lies in the second."""
    a, b = first[:, None, :4], second[None, :, :4]
    shared = (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(min=0).prod(-1)
    area_a, area_b = (sizes(box).prod(-1).clip(min=1e-9) for box in (a, b))
    return shared / (area_a + area_b - shared), shared / area_a


def overlaps_any(box: np.ndarray, others: list[np.ndarray]) -> bool:
    """Whether one of the others is a repeat of the box."""
    return bool(others) and bool(overlaps(box[None], np.array(others))[0].max() > REPEAT_OVERLAP)


def lie_within(points: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Whether each point is in any of the boxes."""
    return ((points[:, None] >= boxes[:, :2]) & (points[:, None] <= boxes[:, 2:4])).all(2).any(1)


def without_repeats(boxes: np.ndarray) -> np.ndarray:
    """Non-maximum suppression."""
    rectangles = np.column_stack([boxes[:, :2], sizes(boxes)])
    return boxes[np.array(cv2.dnn.NMSBoxes(rectangles.tolist(), boxes[:, 4].tolist(), 0.0, REPEAT_OVERLAP), int)]


def cut_out(image: np.ndarray, box: Box) -> np.ndarray:
    left, top, right, bottom = box
    return image[top:bottom, left:right]
