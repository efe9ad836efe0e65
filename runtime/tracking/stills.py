"""Cutting people out of pictures, as the image files that a gallery keeps."""

import numpy as np

from qareid.runtime.inference.images import encode_image, shrink
from qareid.runtime.tracking.boxes import Box, cut_out, sizes, whole_pixels
from qareid.runtime.tracking.detector import Finder

LARGEST_CROP = 384  # pixels: the `paper` preset's height
LARGEST_KEPT_FILE = 64_000  # bytes


def crop_of(image: np.ndarray, box: Box) -> np.ndarray:
    """A copy, which keeps no frame in memory."""
    return shrink(cut_out(image, box), LARGEST_CROP).copy()


def crop_bytes(image: np.ndarray, box: Box) -> bytes:
    return encode_image(crop_of(image, box))


def whole_crop(image: np.ndarray, data: bytes = b"") -> bytes:
    """For an image that is a crop already. A small one loses nothing, and its file, `data`, is kept as it is."""
    if max(image.shape) > LARGEST_CROP:
        return encode_image(shrink(image, LARGEST_CROP))
    return data if 0 < len(data) <= LARGEST_KEPT_FILE else encode_image(image, ".png")


def people_in(image: np.ndarray, detector: Finder) -> list[tuple[Box, bytes]]:
    """Everyone in a photo, tallest first."""
    boxes = detector(image)
    boxes = boxes[boxes[:, 4] >= detector.levels.sure]
    tallest_first = map(whole_pixels, boxes[np.argsort(-sizes(boxes)[:, 1], kind="stable")])
    return [(box, crop_bytes(image, box)) for box in tallest_first]
