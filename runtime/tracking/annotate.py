"""Writes a clip with each tracklet's box and identifier drawn on it."""

from collections.abc import Iterable
from colorsys import hsv_to_rgb
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from qareid.runtime.errors import FileError
from qareid.runtime.sources.frames import Frame

CONTAINERS = {".mp4": "mp4", ".mkv": "matroska", ".mov": "mov", ".avi": "avi"}
GOLDEN_RATIO = 0.618  # as a step in hue, it keeps neighbouring identifiers apart


def container_for(path: Path) -> str:
    if path.suffix.lower() not in CONTAINERS:
        raise FileError(path, f"an annotated clip's name must end in one of {', '.join(CONTAINERS)}")
    return CONTAINERS[path.suffix.lower()]


def annotated(frame: Frame, rows: np.ndarray) -> np.ndarray:
    image = frame.picture.rgb().copy()
    thickness = max(1, len(image) // 200)
    for _, identifier, left, top, width, height, _ in rows.round().astype(int).tolist():
        colour = [255 * share for share in hsv_to_rgb(identifier * GOLDEN_RATIO % 1, 0.9, 1)]
        cv2.rectangle(image, (left, top, width, height), colour, thickness)
        corner = (left, max(top - 3 * thickness, 14 * thickness))
        cv2.putText(image, str(identifier), corner, cv2.FONT_HERSHEY_SIMPLEX, thickness / 2, colour, thickness)
    return image


def write_clip(frames: Iterable[Frame], rows: np.ndarray, rate: float, path: Path, container: str) -> None:
    """`rows` are MOTChallenge's, by frame. The clip has the first frame's size."""
    with path.open("wb") as file, av.open(file, "w", container) as clip:
        stream = clip.add_stream("libx264", Fraction(rate).limit_denominator(1001), {"preset": "veryfast"})
        for count, frame in enumerate(frames):
            if not count:
                even_sides = (side + side % 2 for side in frame.picture.shape)  # as H.264 needs
                stream.cctx.height, stream.cctx.width = even_sides
            first, last = np.searchsorted(rows[:, 0], [frame.number, frame.number + 1])
            clip.mux(stream.encode(av.VideoFrame.from_ndarray(annotated(frame, rows[first:last]), "rgb24")))
        clip.mux(stream.encode())
