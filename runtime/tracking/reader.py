"""Turns stills and clips into visits."""

import hashlib
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from threading import Event, Lock

import numpy as np
from PIL import ExifTags, Image

from qareid.runtime.errors import FileError, QaReidError
from qareid.runtime.inference.engine import is_rgb_image
from qareid.runtime.inference.images import checked_header, decode_image, decode_pixels, read_bytes
from qareid.runtime.sources.clock import to_seconds
from qareid.runtime.sources.layouts import Naming
from qareid.runtime.sources.video import is_video, read_frames
from qareid.runtime.support.latency import Latency
from qareid.runtime.tracking.detector import Detector, DetectorMissingError
from qareid.runtime.tracking.tracker import Tracker
from qareid.runtime.tracking.visits import Scene, Sighting, Source, Visit

INPUTS = ("auto", "crops", "frames")
FEWEST_VIDEO_HITS = 3  # a box that lasts less is the detector's slip
UPRIGHT_FRAME_SHAPES = (4 / 3, 3 / 2, 16 / 9)

Photo = str | Path | np.ndarray


def looks_like_crop(height: int, width: int) -> bool:
    """A crop is tall and narrow, or too small to be a frame. A camera or phone turned upright still makes frames."""
    shape = height / width
    if shape >= 1.85 or max(height, width) < 160:
        return True
    upright_frame = height >= 320 and any(abs(shape - usual) < 0.01 for usual in UPRIGHT_FRAME_SHAPES)
    return shape > 1.1 and height <= 512 and not upright_frame


def exif_time(header: Image.Image) -> datetime | None:
    with suppress(Exception):  # EXIF is often malformed, in ways that Pillow does not list
        exif = header.getexif()
        text = exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal) or exif[ExifTags.Base.DateTime]
        return datetime.strptime(text.strip("\0 "), "%Y:%m:%d %H:%M:%S")
    return None


def time_of(source: Source, header: Image.Image | None = None) -> float:
    """From the name, else from EXIF, else from the file."""
    naming = source.naming
    time = naming.time or (header and exif_time(header)) or datetime.fromtimestamp(source.modified / 1e9)
    return to_seconds(datetime.combine(naming.day, time.time()) if naming.day and not naming.time else time)


def file_digest(path: Path) -> bytes:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(2**20):
            digest.update(block)
    return digest.digest()


class Reader:
    """Safe to share between threads. The detector is loaded with the first whole frame."""

    def __init__(self, kind: str = "auto", detector: str | Path | None = None) -> None:
        if kind not in INPUTS:
            raise QaReidError(f"input must be one of {', '.join(INPUTS)}")
        self.kind, self.latency, self.lock, self.stopped = kind, Latency(), Lock(), Event()
        self.detector: Detector | DetectorMissingError | None = Detector(detector) if detector else None

    def new_tracker(self) -> Tracker:
        with self.lock:
            try:
                self.detector = self.detector or Detector()
            except DetectorMissingError as error:
                self.detector = error  # one try at downloading is enough
        if isinstance(self.detector, DetectorMissingError):
            raise self.detector.with_traceback(None)
        return Tracker(self.detector, self.latency)

    def is_crop(self, image: np.ndarray, naming: Naming) -> bool:
        return self.kind == "crops" or (self.kind == "auto" and (naming.is_crop or looks_like_crop(*image.shape[:2])))

    def read(self, scene: Scene) -> Scene:
        """Fills in the scene's visits, and each source's digest or problem."""
        (self.read_clip if is_video(scene.sources[0].path) else self.read_stills)(scene)
        return scene

    def read_clip(self, scene: Scene) -> None:
        [source], tracker = scene.sources, None
        try:
            source.digest, source.opened, start = file_digest(source.path), True, time_of(source)
            for offset, frame in read_frames(source.path, self.latency):
                if self.stopped.is_set():
                    return
                tracker = tracker or self.new_tracker()
                tracker.add(frame, offset, source, start + offset, offset)
        except OSError as error:
            source.problem = FileError.of(error, source.path).reason
        except FileError as error:
            source.problem = error.reason
        scene.visits = tracker.visits(FEWEST_VIDEO_HITS) if tracker else []

    def read_stills(self, scene: Scene) -> None:
        tracker, start = None, None
        for source in scene.sources:
            if self.stopped.is_set():
                return
            try:
                with self.latency.measure("decode"):
                    data, source.opened = read_bytes(source.path), True
                    header, image = checked_header(data, source.path), decode_pixels(data, source.path)
            except FileError as error:
                source.problem = error.reason
                continue
            source.digest, time, clock = hashlib.sha256(data).digest(), time_of(source, header), source.naming.clock
            if self.is_crop(image, source.naming):
                sighting = Sighting.whole(source, time, image, data)
                scene.visits.append(Visit([sighting], sighting.box, -1, -1))
                continue
            if clock is not None and not (source.naming.time or source.naming.day):  # numbered frames keep their pace
                start = time - clock if start is None else start
                time = start + clock
            tracker = tracker or self.new_tracker()
            tracker.add(image, clock or 0.0, source, time)
        scene.visits += tracker.visits() if tracker else []

    def people_in(self, photo: Photo) -> list[Sighting]:
        """Everyone in a photo to search for or enrol, largest first."""
        if isinstance(photo, np.ndarray):
            if not is_rgb_image(photo):
                raise QaReidError(f"a photo must be an H x W x 3 uint8 RGB array, not {photo.dtype} {photo.shape}")
            path, data, image = Path("array"), b"", photo
        else:
            data = read_bytes(path := Path(photo))
            image = decode_image(data, path)
        source, now = Source(path, Naming("enrolled")), to_seconds(datetime.now())
        if self.is_crop(image, source.naming):
            return [Sighting.whole(source, now, image, data)]
        (tracker := self.new_tracker()).add(image, 0.0, source, now)
        if not tracker.tracks:
            raise FileError(path, "the detector finds nobody in it; if it is a crop of a person, pass --input crops")
        return sorted((visit.sightings[0] for visit in tracker.visits()), key=lambda each: each.box[1] - each.box[3])
