"""What the stage hands to the writer: plain values that can be pickled."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from qareid.runtime.sources.clock import Moment
from qareid.runtime.sources.frames import Bookmark
from qareid.runtime.sources.recordings import File
from qareid.runtime.tracking.tracklets import Piece, Place

CROPS = "crops"  # the method of a still that needed no detector


@dataclass(slots=True)
class Progress:
    """How far a file has been read."""

    path: str
    camera: str
    size: int
    modified: int
    is_clip: bool
    recording: int | None = None  # if the gallery has these contents, or their beginning
    opens: bool = True  # it is the first word of this reading of the file
    start: Moment | None = None  # None until there is a frame
    digest: bytes = b""
    pixels: bytes | None = None
    checksums: bytes | None = None
    method: str | None = None
    reached: Bookmark | None = None
    settled: Bookmark | None = None  # where to read on: everyone up to here has been handed over
    finished: bool = False
    problem: str | None = None
    notices: tuple[str, ...] = ()

    @classmethod
    def of(cls, file: File, recording: int | None = None) -> Progress:
        return cls(str(file.path), file.camera, file.size, file.modified, file.is_clip, recording, digest=file.digest)


class Known(NamedTuple):
    """A file whose contents the gallery has, so that it need not be read from its start."""

    progress: Progress
    has_moved: bool  # else it was touched, or is a copy


class LooseCrop(NamedTuple):
    """Still to be encoded, in a batch with others."""

    camera: str
    place: Place
    image: bytes
    pixels: np.ndarray


@dataclass(slots=True)
class Reading:
    """The writer takes it whole or not at all. A file's first `Progress` comes no later than its first piece."""

    files: list[Progress] = field(default_factory=list)
    pieces: list[Piece] = field(default_factory=list)
    loose: list[LooseCrop] = field(default_factory=list)  # empty by the time that it leaves the stage
    known: list[Known] = field(default_factory=list)
    ended: Progress | None = None  # the file whose last frame this is. The tracker may hold it a while longer.
    share: int = 0  # of an archive, if the readings of several come mixed
    ends_share: bool = False
