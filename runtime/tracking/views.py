"""The people in one frame: how good a look each box gives, its colours, and its embedding if that is asked for."""

from dataclasses import dataclass

import cv2
import numpy as np

from qareid.runtime.sources.frames import Frame
from qareid.runtime.tracking.boxes import cut_out, overlaps, sizes, whole_pixels
from qareid.runtime.tracking.families import Levels
from qareid.runtime.tracking.samples import Sample
from qareid.runtime.tracking.tracklets import Place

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
    edges: list[bool]  # whether the frame's left, top, right and bottom cut it
    is_sure: bool
    is_clear: bool  # of other people
    is_scrap: bool  # a squat shape that reaches in from the edge: more often a hand or a head than a person
    sample: Sample | None = None

    @property
    def is_cut(self) -> bool:
        return any(self.edges)


def colours(thumbnails: np.ndarray) -> np.ndarray:
    """For each, the square roots of the colour histograms of its middle's upper and lower halves: one unit vector."""
    halves = np.ascontiguousarray(thumbnails[:, 4:60, 8:24]).reshape(-1, 28, 16, 3)
    counts = np.array([cv2.calcHist([half], [0, 1, 2], None, [4, 4, 4], [0, 256] * 3) for half in halves])
    return np.sqrt(counts.reshape(len(thumbnails), -1) / (2 * 28 * 16))


def sharpness(thumbnails: np.ndarray) -> np.ndarray:
    """From 0 to 1. Measured across, the way that a walker blurs."""
    grey = cv2.cvtColor(thumbnails.reshape(-1, THUMBNAIL[0], 3), cv2.COLOR_RGB2GRAY)
    contrast, detail = (
        np.array([cv2.meanStdDev(each)[1].item() for each in stack.reshape(thumbnails.shape[:3])])
        for stack in (grey, cv2.Sobel(grey, cv2.CV_16S, 2, 0, ksize=1))
    )
    return np.minimum(1.0, detail / (contrast + 1) / SHARP)


def views_of(frame: Frame, boxes: np.ndarray, levels: Levels) -> list[View]:
    """Best are sure, tall, upright, sharp boxes that neither the frame's edge nor another person cuts."""
    if not len(boxes):
        return []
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
    places = [Place.of(frame, whole_pixels(box), box[4]) for box in boxes.tolist()]
    thumbnails = np.array([cv2.resize(cut_out(frame.picture.rgb(), place.box), THUMBNAIL) for place in places])
    qualities *= (1 + 3 * sharpness(thumbnails)) / 4
    traits = (each.tolist() for each in (qualities, edges, is_sure, is_clear, is_scrap))
    return [View(*fields) for fields in zip(boxes, places, colours(thumbnails), *traits, strict=True)]
