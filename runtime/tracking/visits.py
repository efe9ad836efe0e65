"""What is read from a camera folder: files, the visits in them, and each visit's few sightings."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from qareid.runtime.inference.images import decode_image, encode_image, shrink
from qareid.runtime.sources.layouts import Naming

LARGEST_CROP = 384  # pixels: the `paper` preset's height
LARGEST_KEPT_FILE = 64_000  # bytes

Box = tuple[int, int, int, int]  # left, top, right, bottom


@dataclass(eq=False, slots=True)
class Source:
    path: Path
    naming: Naming
    size: int = 0
    modified: int = 0  # nanoseconds
    digest: bytes = b""
    problem: str | None = None
    opened: bool = False


@dataclass(eq=False)
class Sighting:
    source: Source
    time: float
    box: Box
    crop: bytes  # an image file. The signature is made from these bytes, so that a later model sees the same.
    offset: float | None = None  # seconds into a video

    @cached_property
    def pixels(self) -> np.ndarray:
        return decode_image(self.crop, self.source.path)

    @classmethod
    def whole(cls, source: Source, time: float, image: np.ndarray, data: bytes = b"") -> Sighting:
        """An image that is a crop already. A small file is kept as it is."""
        keep = 0 < len(data) <= LARGEST_KEPT_FILE and max(image.shape) <= LARGEST_CROP
        box = (0, 0, image.shape[1], image.shape[0])
        if keep or max(image.shape) <= LARGEST_CROP:
            sighting = cls(source, time, box, data if keep else encode_image(image, ".png"))
            sighting.pixels = image
            return sighting
        return cls(source, time, box, crop_bytes(image, box))


def crop_bytes(frame: np.ndarray, box: Box) -> bytes:
    left, top, right, bottom = box
    return encode_image(shrink(frame[top:bottom, left:right], LARGEST_CROP))


@dataclass(eq=False)
class Visit:
    """One person's stay in view. Visits of one scene whose spans overlap are different people."""

    sightings: list[Sighting]
    first_box: Box
    start: float = 0.0  # on the scene's clock; negative for a loose crop, which shares no frame
    end: float = 0.0


@dataclass(eq=False)
class Scene:
    """A clip, a run of consecutive stills, or a single still. It is stored whole or not at all."""

    sources: list[Source]
    visits: list[Visit] = field(default_factory=list)
