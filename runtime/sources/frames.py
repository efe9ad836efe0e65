"""The frame: what every source gives, whatever it was read from."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import cv2
import numpy as np

from qareid.runtime.inference.images import resize
from qareid.runtime.sources.clock import Moment, Origin

FRAME_INTERVAL = 0.19  # seconds: five frames a second follow a walker


class Picture(Protocol):
    """Upright, with square pixels. Nothing is converted until it is asked for. Callers must not write to the arrays."""

    @property
    def shape(self) -> tuple[int, int]:
        """Height and width."""

    def rgb(self, shape: tuple[int, int] | None = None) -> np.ndarray:
        """H x W x 3 uint8: whole, which is converted only once, or stretched to `shape`."""

    def grey(self, shape: tuple[int, int]) -> np.ndarray:
        """H x W uint8, stretched to `shape`."""


@dataclass(frozen=True, slots=True, eq=False)
class StillPicture:
    pixels: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return self.pixels.shape[0], self.pixels.shape[1]

    def rgb(self, shape: tuple[int, int] | None = None) -> np.ndarray:
        return self.pixels if shape in (None, self.shape) else resize(self.pixels, *shape)

    def grey(self, shape: tuple[int, int]) -> np.ndarray:
        return cv2.cvtColor(self.rgb(shape), cv2.COLOR_RGB2GRAY)


class Bookmark(NamedTuple):
    """A place in a clip to read on from. `Bookmark(*json.loads(json.dumps(bookmark)))` gives it back."""

    offset: float  # of the last frame that was taken
    number: int
    clock: float  # since the clip's start
    packets: int  # how many the checksum covers
    checksum: int
    seconds: float  # this and the next two: the clip's start, which its file's time would move as it grows
    utc_offset: int
    origin: Origin

    @property
    def start(self) -> Moment:
        return Moment(self.seconds, self.utc_offset, self.origin)


@dataclass(frozen=True, slots=True, eq=False)
class Frame:
    camera: str
    time: Moment
    source: str  # a file's path, or a camera's address without its credentials
    picture: Picture
    clock: float | None = None  # seconds for a tracker, which rise through a recording. None for a loose still.
    number: int = 1  # from 1, among all of a clip's or a connection's frames; of numbered stills, that in the name
    offset: float | None = None  # seconds into a clip
    is_crop: bool = False  # it shows one person and needs no detector
    data: bytes = b""  # a still's file
    bookmark: Bookmark | None = None  # in a clip
