"""What a tracker gives: pieces of tracklets, as plain values."""

from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np

from qareid.runtime.inference.images import decode_image
from qareid.runtime.inference.signatures import Signatures
from qareid.runtime.sources.clock import Moment
from qareid.runtime.sources.frames import Frame
from qareid.runtime.tracking.boxes import Box


class Place(NamedTuple):
    """Where someone was in one frame. All but the box and its score are the frame's."""

    source: str
    time: Moment
    offset: float | None
    number: int
    clock: float
    box: Box
    score: float

    @classmethod
    def of(cls, frame: Frame, box: Box, score: float = 1.0) -> Place:
        return cls(frame.source, frame.time, frame.offset, frame.number, frame.clock or 0.0, box, score)


class Key(NamedTuple):
    """Names a tracklet by where it began, so that reading its frames again gives the same name."""

    camera: str
    time: float  # UTC seconds
    box: Box

    @classmethod
    def of(cls, camera: str, first: Place) -> Key:
        return cls(camera, round(first.time.seconds, 3), first.box)


class Span(NamedTuple):
    """A stretch of one source, and the region in which someone stayed throughout."""

    first: Place
    last: Place
    region: Box

    @classmethod
    def of(cls, places: list[Place]) -> Span:
        lefts, tops, rights, bottoms = zip(*(place.box for place in places), strict=True)
        return cls(places[0], places[-1], (min(lefts), min(tops), max(rights), max(bottoms)))


@dataclass(frozen=True, eq=False)
class Crop:
    place: Place
    image: bytes  # an image file. The signature is made from these bytes, so that a later model sees the same.
    quality: float  # from 0 to 1
    signature: Signatures
    infrared: bool = False

    @property
    def pixels(self) -> np.ndarray:
        return decode_image(self.image, self.place.source)


@dataclass(frozen=True, eq=False)
class Piece:
    """What is new of a tracklet since its last piece. The first has a crop, and only the last can have no trail."""

    key: Key
    number: int  # from 0
    crops: tuple[Crop, ...]
    trail: tuple[Place, ...]  # every frame in which the person was seen
    strangers: frozenset[Key]  # tracklets that shared a frame with this one
    ended: bool

    @classmethod
    def of_crop(cls, camera: str, crop: Crop) -> Piece:
        """A loose crop is a whole tracklet."""
        return cls(Key.of(camera, crop.place), 0, (crop,), (crop.place,), frozenset(), ended=True)

    def spans(self) -> list[Span]:
        """One for each source that the trail crosses."""
        return [Span.of(list(places)) for _, places in groupby(self.trail, lambda place: place.source)]
