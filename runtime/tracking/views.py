"""The people in one frame: how good a look each box gives, its colours, and its signature if that is asked for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from qareid.runtime.inference.images import decode_pixels
from qareid.runtime.inference.infrared import is_infrared
from qareid.runtime.inference.signatures import Signatures
from qareid.runtime.sources.frames import Frame
from qareid.runtime.tracking.boxes import overlaps, sizes, whole_pixels
from qareid.runtime.tracking.families import Levels
from qareid.runtime.tracking.stills import crop_bytes
from qareid.runtime.tracking.tracklets import Crop, Place

type Encode = Callable[[Sequence[np.ndarray]], Signatures]

THUMBNAIL = (32, 64)
SHARP = 0.5  # a crisp thumbnail's second derivative across, as a share of its contrast
FULL_HEIGHT = 256  # pixels: a taller crop shows the encoder no more
MOST_HIDDEN = 0.25  # the share of a clear view that others may cover
LEAST_UPRIGHT = 1.1  # height over width


@dataclass(eq=False)
class View:
    box: np.ndarray
    place: Place
    colours: np.ndarray
    quality: float
    edges: np.ndarray  # whether the frame's left, top, right and bottom cut it
    is_sure: bool
    is_clear: bool  # of other people
    is_scrap: bool  # a squat shape that reaches in from the edge: more often a hand or a head than a person
    crop: Crop | None = None

    @property
    def is_cut(self) -> bool:
        return bool(self.edges.any())


def colours(thumbnail: np.ndarray) -> np.ndarray:
    """The square roots of the colour histograms of the middle's upper and lower halves, as one unit vector."""
    halves = np.split(np.ascontiguousarray(thumbnail[4:60, 8:24]), 2)
    counts = np.concatenate([cv2.calcHist([half], [0, 1, 2], None, [4, 4, 4], [0, 256] * 3).ravel() for half in halves])
    return np.sqrt(counts / counts.sum())


def sharpness(thumbnail: np.ndarray) -> float:
    """From 0 to 1. Measured across, the way that a walker blurs."""
    grey = cv2.cvtColor(thumbnail, cv2.COLOR_RGB2GRAY)
    detail = cv2.meanStdDev(cv2.Sobel(grey, cv2.CV_16S, 2, 0, ksize=1))[1].item()
    return min(1.0, detail / (cv2.meanStdDev(grey)[1].item() + 1) / SHARP)


def views_of(frame: Frame, boxes: np.ndarray, levels: Levels) -> list[View]:
    """Best are sure, tall, upright, sharp boxes that neither the frame's edge nor another person cuts."""
    height, width = frame.picture.shape
    widths, heights = sizes(boxes).T
    scores = boxes[:, 4]
    is_sure, is_certain = scores >= levels.sure, scores >= levels.certain
    edges = np.abs(boxes[:, :4] - [0, 0, width, height]) < max(3, height / 200)
    is_cut = edges.any(1)
    is_scrap = is_cut & (heights < LEAST_UPRIGHT * widths) & ~is_certain
    covered = overlaps(boxes, boxes)[1] * (1 - np.eye(len(boxes)))
    hidden = covered[:, is_sure].max(1, initial=0)
    is_clear = hidden <= MOST_HIDDEN
    shapes = np.sqrt((heights / FULL_HEIGHT).clip(max=1)) * (heights / widths / 2).clip(max=1)
    qualities = scores * shapes * (1 - 0.4 * is_cut) * (1 - 0.8 * hidden)
    views = []
    for row, box in enumerate(boxes):
        left, top, right, bottom = pixels = whole_pixels(box)
        thumbnail = cv2.resize(frame.picture.rgb()[top:bottom, left:right], THUMBNAIL)
        quality = float(qualities[row]) * (1 + 3 * sharpness(thumbnail)) / 4
        place, flags = Place.of(frame, pixels, float(box[4])), (is_sure[row], is_clear[row], is_scrap[row])
        views.append(View(box, place, colours(thumbnail), quality, edges[row], *flags))
    return views


def encode_views(frame: Frame, views: list[View], encode: Encode) -> None:
    """Gives each view its crop, as a gallery would store it, so that nothing is encoded twice."""
    images = [crop_bytes(frame.picture.rgb(), view.place.box) for view in views]
    signatures = encode(pixels := [decode_pixels(image, frame.source) for image in images])
    for number, (view, image) in enumerate(zip(views, images, strict=True)):
        view.crop = Crop(view.place, image, view.quality, signatures[[number]], is_infrared(pixels[number]))
