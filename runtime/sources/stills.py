"""What a still's pixels and header say: whether it is a crop, and when it was taken."""

from collections.abc import Collection
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from qareid.runtime.errors import FileError
from qareid.runtime.inference.images import IMAGE_SUFFIXES, read_image
from qareid.runtime.sources.frames import StillPicture
from qareid.runtime.sources.times import zone_of

CAMERA_SHAPES = (4 / 3, 3 / 2, 16 / 9)
SAMPLE = 8  # of a folder's stills, which speak for it
THUMBNAIL = (24, 24)
SAME_BACKGROUND = 0.5  # the share of a thumbnail that a fixed camera's frames have in common


def looks_like_crop(image: np.ndarray) -> bool:
    """A crop is tall and narrow, or too small to be a frame. A camera or phone turned upright still makes frames."""
    height, width = image.shape[:2]
    if is_surely_crop(height, width):
        return True
    return height / width > 1.1 and height <= 512 and not (height >= 320 and has_camera_shape(height, width))


def is_surely_crop(height: int, width: int) -> bool:
    return height / width >= 1.85 or max(height, width) < 160


def is_surely_frame(height: int, width: int) -> bool:
    return width >= 320 and width > 1.1 * height


def has_camera_shape(height: int, width: int) -> bool:
    short, long = sorted((height, width))
    return any(abs(long / shape - short) < max(1, 0.005 * short) for shape in CAMERA_SHAPES)


class Neighbours:
    """The stills of one folder. Where a still's shape leaves doubt, they settle it."""

    def __init__(self, folder: Path, names: Collection[str]) -> None:
        self.folder, self.names = folder, names

    def __reduce__(self) -> tuple[type, tuple[Path, list[str]]]:
        """Another process needs only the few names that speak for the folder."""
        return Neighbours, (self.folder, self.speakers)

    @cached_property
    def speakers(self) -> list[str]:
        stills = sorted(name for name in self.names if name[name.rfind(".") :].lower() in IMAGE_SUFFIXES)
        return stills[:: max(1, len(stills) // SAMPLE)][:SAMPLE]

    @cached_property
    def sample(self) -> dict[str, tuple[tuple[int, int], np.ndarray]]:
        """Each one's shape and thumbnail."""
        sample = {}
        for name in self.speakers:
            with suppress(FileError):
                if (path := self.folder / name).is_file():
                    picture = StillPicture(read_image(path))
                    sample[name] = picture.shape, picture.grey(THUMBNAIL).astype(int)
        return sample

    def is_crop(self, name: str, image: np.ndarray, from_recorder: bool) -> bool:
        height, width = shape = image.shape[:2]
        alone = looks_like_crop(image)
        if height / width >= 1.85 or max(shape) > 1000 or max(shape) < 96:
            return alone
        if has_camera_shape(height, width):
            return alone and not from_recorder and not self.share_background(name, image)
        if alone and (height < 240 or height / width >= 1.5):
            return True
        shapes = [other for key, (other, _) in self.sample.items() if key != name]
        if from_recorder or shapes.count(shape) > len(shapes) / 2:
            return alone
        if sum(is_surely_crop(*other) for other in shapes) >= max(2, len(shapes) / 2):
            return True  # someone who sits, bends or stretches out an arm
        return alone and sum(is_surely_frame(*other) for other in shapes) < max(2, len(shapes) / 2)

    def share_background(self, name: str, image: np.ndarray) -> bool:
        """Whether most of the others have this size and this scene."""
        thumbnail = StillPicture(image).grey(THUMBNAIL)
        others = [other for key, other in self.sample.items() if key != name]
        alike = (
            shape == image.shape[:2] and np.mean(abs(grey - thumbnail) < 10) > SAME_BACKGROUND for shape, grey in others
        )
        return sum(alike) > len(others) / 2


def exif_time(header: Image.Image) -> datetime | None:
    with suppress(Exception):  # EXIF is often malformed, in ways that Pillow does not list
        if not (exif := header.getexif()):
            return None
        tags, details = ExifTags.Base, exif.get_ifd(ExifTags.IFD.Exif)
        text = details.get(tags.DateTimeOriginal) or exif[tags.DateTime]
        time = datetime.strptime(text.strip("\0 "), "%Y:%m:%d %H:%M:%S")
        zone = str(details.get(tags.OffsetTimeOriginal, "")).strip("\0 :")  # one that is unknown is left blank
        return time.replace(tzinfo=zone_of(zone)) if 1970 < time.year < 2100 else None
    return None
