"""Finding the people in a picture."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from threading import Lock
from time import time
from typing import cast

import numpy as np

from qareid.runtime.errors import FileError, QaReidError
from qareid.runtime.gallery.readings import LooseCrop
from qareid.runtime.inference.engine import Engine, is_rgb_image
from qareid.runtime.inference.images import decode_image, read_bytes
from qareid.runtime.inference.infrared import is_infrared
from qareid.runtime.inference.signatures import Signatures
from qareid.runtime.sources.clock import Moment
from qareid.runtime.sources.recordings import INPUTS, Input
from qareid.runtime.sources.stills import looks_like_crop
from qareid.runtime.tracking.boxes import Box
from qareid.runtime.tracking.detector import Detector
from qareid.runtime.tracking.stills import LARGEST_CROP, people_in, whole_crop
from qareid.runtime.tracking.tracklets import Crop, Place


@dataclass(frozen=True)
class Upload:
    """An image file's bytes. Its name is only what results call it."""

    name: str
    data: bytes


type Photo = str | Path | np.ndarray | Upload

ENROLLED = "enrolled"  # a photo's camera


def as_list(photos: Photo | Sequence[Photo]) -> Sequence[Photo]:
    if isinstance(photos, np.ndarray) and photos.ndim == 4:
        return list(photos)
    return [photos] if isinstance(photos, str | np.ndarray) or not isinstance(photos, Iterable) else photos


def load_photo(photo: Photo) -> tuple[str, np.ndarray, bytes]:
    """What to call it, its pixels, and its file if it has one."""
    if isinstance(photo, Upload):
        return photo.name, decode_image(photo.data, photo.name), photo.data
    if isinstance(photo, str | PathLike):
        data = read_bytes(Path(photo))
        return str(Path(photo)), decode_image(data, photo), data
    if not is_rgb_image(photo):
        found = f"{photo.dtype} {photo.shape}" if isinstance(photo, np.ndarray) else type(photo).__name__
        raise QaReidError(f"a photo must be an H x W x 3 uint8 RGB array, or a path, not {found}")
    return "array", photo, b""


def lone_place(source: str, moment: Moment, box: Box) -> Place:
    return Place(source, moment, None, 1, 0.0, box, 1.0)


def loose_crop(camera: str, place: Place, image: np.ndarray, data: bytes = b"") -> LooseCrop:
    stored = whole_crop(image, data)
    pixels = image if max(image.shape) <= LARGEST_CROP else decode_image(stored, place.source)
    return LooseCrop(camera, place, stored, pixels)


def encode_crops(encode: Callable[[list[np.ndarray]], Signatures], crops: list[LooseCrop]) -> list[Crop]:
    signatures = encode([crop.pixels for crop in crops])
    return [
        Crop(crop.place, crop.image, 1.0, signatures[index], is_infrared(crop.pixels))
        for index, crop in enumerate(crops)
    ]


class Finding:
    """What stills are taken for, and the detector. Safe to share between threads."""

    def __init__(self, input: str = "auto", detector: str | Path | None = None, engine: Engine | None = None) -> None:
        if input not in INPUTS:
            raise QaReidError(f"input must be one of {', '.join(INPUTS)}")
        self.input, self.engine, self.lock = cast(Input, input), engine, Lock()
        self.chosen = Detector(detector) if detector else None
        self.loaded = self.chosen

    def detector(self) -> Detector:
        """The default one is loaded with the first whole frame."""
        with self.lock:
            self.loaded = self.loaded or Detector.of(self.engine)
            return self.loaded

    def everyone_in(self, photos: Sequence[Photo]) -> list[LooseCrop]:
        return [crop for photo in photos for crop in self.people_in(photo)]

    def lone_people_in(self, photos: Sequence[Photo]) -> list[LooseCrop]:
        """For photos of one person."""
        if not (found := list(map(self.people_in, photos))):
            raise QaReidError("this takes one photo or more")
        if crowd := next((each for each in found if len(each) > 1), None):
            raise FileError(crowd[0].place.source, f"shows {len(crowd)} people; crop it to the one that you mean")
        return [each[0] for each in found]

    def people_in(self, photo: Photo) -> list[LooseCrop]:
        """Everyone in a photo to search for or enrol, tallest first."""
        (name, image, data), now = load_photo(photo), Moment.at(time(), "clock")
        if self.input == "crops" or (self.input == "auto" and looks_like_crop(image)):
            return [loose_crop(ENROLLED, lone_place(name, now, (0, 0, image.shape[1], image.shape[0])), image, data)]
        if not (found := people_in(image, self.detector())):
            raise FileError(name, "the detector finds nobody in it; if it is a crop of a person, pass --input crops")
        return [LooseCrop(ENROLLED, lone_place(name, now, box), crop, decode_image(crop, name)) for box, crop in found]
