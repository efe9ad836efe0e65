"""One still or clip: when it starts, and its frames."""

import hashlib
from collections.abc import Generator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from qareid.runtime.errors import FileError
from qareid.runtime.inference.images import checked_header, decode_pixels, read_bytes
from qareid.runtime.sources.clock import EARLIEST, LATEST, Moment, Origin
from qareid.runtime.sources.frames import FRAME_INTERVAL, Bookmark, Frame, StillPicture
from qareid.runtime.sources.layouts import Naming
from qareid.runtime.sources.stills import Neighbours, exif_time

if TYPE_CHECKING:
    from qareid.runtime.sources.video import Header

type Input = Literal["auto", "crops", "frames"]

SLACK = 1.5  # seconds by which segments may seem to overlap, since their names are rounded


@dataclass(slots=True)
class Seam:
    """The clock at the first and the latest frame of a camera's last clip."""

    start: float = 0.0
    end: float = 0.0

    def follow(self, start: float) -> float:
        """The clock of a clip that starts then, moved past the last one's end if it only seems to overlap it."""
        overlaps = max(self.end - SLACK, (self.start + self.end) / 2) < start <= self.end
        self.start = self.end = self.end + FRAME_INTERVAL / 2 if overlaps else start
        return self.start


@dataclass(eq=False, slots=True)
class File:
    """A still or a clip. Reading it fills in `digest`, `problem` and `notices`, and raises for nothing in it."""

    path: Path
    root: Path
    camera: str
    size: int
    modified: int  # nanoseconds
    is_clip: bool
    naming: Naming
    neighbours: Neighbours
    digest: bytes = b""  # SHA-256. Empty if the file could not be opened, which is worth another try.
    problem: str | None = None  # why it was not read in full
    notices: list[str] = field(default_factory=list)
    clock: float | None = None  # of a still that follows others
    begins: Moment | None = None
    bookmark: Bookmark | None = None
    seam: Seam = field(default_factory=Seam)
    probed: Header | None = None

    def hash(self) -> bytes:
        """Fills in the digest before reading. It covers the `size` that was listed, however the file grew since."""
        try:
            self.digest = self.digest or digest_of(self.path, self.size)
        except OSError as error:
            self.problem = FileError.of(error, self.path).reason
        return self.digest

    def begins_with(self, size: int, digest: bytes) -> bool:
        """Whether the file only grew since it had that size and digest."""
        with suppress(OSError):
            return 0 < size <= self.size and digest_of(self.path, size) == digest
        return False

    def resume(self, bookmark: Bookmark) -> bool:
        """Whether the clip holds the same video up to the bookmark. If so, its frames will start after it."""
        from qareid.runtime.sources.video import leads_to  # PyAV is slow to import, and stills need none of it

        if is_same := self.is_clip and leads_to(self.path, bookmark):
            self.bookmark = bookmark
            self.begins = None if self.naming.stamp.time else bookmark.start
        return is_same

    def header(self) -> Header:
        from qareid.runtime.sources.video import probe

        self.probed = self.probed or probe(self.path, measure=not self.naming.stamp.time)
        return self.probed

    def start(self) -> Moment:
        """From the name, else from the container or EXIF, else from the file. Decodes nothing."""
        if self.begins or self.naming.stamp.time:
            return self.date()
        if self.is_clip:
            return self.date(self.header().created, self.header().duration)
        with suppress(FileError):
            return self.date(exif_time(checked_header(read_bytes(self.path), self.path)))
        return self.date()

    def date(self, own_time: datetime | None = None, duration: float = 0.0) -> Moment:
        if self.begins:
            return self.begins
        if time := self.naming.stamp.time or own_time:
            origin: Origin = "name" if self.naming.stamp.time else "container" if self.is_clip else "exif"
            self.begins = Moment.of(self.unfolded(time), origin)
        else:
            self.begins = self.file_time(duration)
        if self.naming.has_unread_time:
            self.notices.append(f"the time in its name is unclear, so it is dated by its {self.begins.origin}")
        return self.begins

    def file_time(self, duration: float) -> Moment:
        seconds = self.modified / 1e9
        if not EARLIEST <= seconds < LATEST:
            self.notices.append("its file's time is impossible, so it is dated by when it came to this disk")
            seconds = datetime.now().timestamp()
            with suppress(OSError):
                seconds = min(self.path.stat().st_ctime, seconds)
        start = datetime.fromtimestamp(seconds - duration)  # a clip is last written at its end
        if (day := self.naming.stamp.day) and day != start.date():
            self.notices.append("its path gives only the day; the time of day is the file's, which is of another day")
            return Moment.of(datetime.combine(day, start.time()), "file")
        return Moment.at(seconds - duration, "file")

    def unfolded(self, time: datetime) -> datetime:
        """When summer time ends, the clock shows an hour twice. The file's own time says which is meant."""
        if time.tzinfo or (second := time.replace(fold=1).timestamp()) <= time.timestamp():
            return time
        written, hour = self.modified / 1e9, second - time.timestamp()
        if not time.timestamp() - hour / 2 < written < second + hour:
            self.notices.append("the clock showed its time twice, as summer time ended; the first is taken")
            return time
        return time.replace(fold=int(written >= second - 60))

    def frames(self, input: Input = "auto", every_frame: bool = False) -> Generator[Frame]:
        try:
            if self.is_clip:
                yield from self.clip_frames(every_frame)
            else:
                yield self.still_frame(input)
        except FileError as error:
            self.problem = error.reason

    def still_frame(self, input: Input) -> Frame:
        data, naming = read_bytes(self.path), self.naming
        self.digest = hashlib.sha256(data).digest()
        header, image = checked_header(data, self.path), decode_pixels(data, self.path)
        if header.format in ("PNG", "WEBP", "AVIF", "TIFF"):
            with suppress(Exception):  # Pillow reads on in the file, which may be damaged there
                if getattr(header, "is_animated", False):
                    self.notices.append("it holds several pictures, and only the first is read")
        time = self.date(None if self.begins or naming.stamp.time else exif_time(header))
        is_crop = input == "crops"
        if input == "auto":
            is_crop = naming.is_crop or self.neighbours.is_crop(self.path.name, image, naming.is_crop is False)
        clock, number = None if is_crop else self.clock, 1 if naming.frame is None else naming.frame
        return Frame(self.camera, time, str(self.path), StillPicture(image), clock, number, None, is_crop, data)

    def clip_frames(self, every_frame: bool) -> Generator[Frame]:
        from qareid.runtime.sources.sampling import sample
        from qareid.runtime.sources.video import Clip

        if not self.hash():
            return
        start, source = self.start(), str(self.path)
        zero = self.seam.start if self.bookmark and abs(self.seam.start - start.seconds) < 2 * SLACK else None
        zero = zero or self.seam.follow(start.seconds)
        with Clip(self.path) as clip:
            for shot, clock in sample(clip, self.bookmark, every_frame):
                self.seam.end, time = zero + clock, start.after(shot.offset)
                bookmark = Bookmark(shot.offset, shot.number, clock, shot.packets, shot.checksum, *start)
                yield Frame(
                    self.camera, time, source, shot.picture, zero + clock, shot.number, shot.offset, bookmark=bookmark
                )
            try:
                clip.check_whole()
            finally:
                self.notices += clip.notices


def digest_of(path: Path, size: int) -> bytes:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(min(size, 2**20)):
            digest.update(block)
            size -= len(block)
    return digest.digest()
