"""One camera's way from files to pieces of tracklets. Its tracker goes on from one file to the next."""

import time
from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing
from copy import copy
from threading import Event
from typing import cast

import numpy as np

from qareid.runtime.gallery.contents import checksums_of, hash_pixels
from qareid.runtime.gallery.photos import loose_crop
from qareid.runtime.gallery.readings import CROPS, Progress, Reading
from qareid.runtime.sources.frames import Bookmark, Frame
from qareid.runtime.sources.recordings import File
from qareid.runtime.support.background import ahead
from qareid.runtime.tracking.detector import Detector
from qareid.runtime.tracking.lookout import Sight
from qareid.runtime.tracking.tracker import Tracker
from qareid.runtime.tracking.tracklets import Piece, Place

PROGRESS_INTERVAL = 5.0  # seconds of a clip
OVERLAP = 1.5  # seconds that a later reading looks at again, to know the people in view by their places
FRAMES_AHEAD = 4
PATIENCE = 15.0  # seconds that a clip's next segment may be later than its length explains


class Lane:
    def __init__(
        self, new_tracker: Callable[[], Tracker], frames_of: Callable[[File], Generator[Frame]], stop: Event
    ) -> None:
        self.new_tracker, self.frames_of, self.stop = new_tracker, frames_of, stop
        self.tracker: Tracker | None = None
        self.held: dict[str, tuple[float, Progress]] = {}  # files read to their last clock, with people still to come
        self.marks: deque[tuple[float, Bookmark]] = deque()  # of the latest clip's frames that are not settled
        self.clock = 0.0
        self.quiet_at = 0.0  # when a watcher stops waiting for more

    def read(self, file: File, recording: int | None) -> Generator[Reading]:
        progress = Progress.of(file, recording)
        progress.checksums = checksums_of(file) if file.is_clip else None
        if earlier := self.held.get(progress.path):
            if recording and file.is_clip:  # it has grown
                del self.held[progress.path]
                progress.opens, progress.start, progress.method = False, earlier[1].start, earlier[1].method
                progress.reached, progress.settled = earlier[1].reached, earlier[1].settled
            else:
                yield self.flush()
        if progress.opens:
            self.marks.clear()
        reading, sights, due = Reading(), self.sights_of(file), -np.inf
        with closing(ahead([sights], 1, FRAMES_AHEAD) if file.is_clip else sights) as sights:
            for frame, sight in sights:
                self.take(frame, sight, progress, reading)
                if not file.is_clip:
                    continue
                if self.stop.is_set():
                    reading.pieces += self.end_tracklets()
                    yield self.report(progress, file, reading)
                    return
                if reading.pieces or self.clock >= due:
                    yield self.report(progress, file, reading)
                    reading, due = Reading(), self.clock + PROGRESS_INTERVAL
        progress.problem, progress.notices = file.problem, tuple(file.notices)
        self.held[progress.path] = (self.clock if progress.method not in (None, CROPS) else -np.inf, progress)
        self.quiet_at = time.monotonic() + (PATIENCE + 1.5 * progress.reached.offset if progress.reached else 0)
        reading.ended = progress
        yield self.report(progress, file, reading)

    def sights_of(self, file: File) -> Generator[tuple[Frame, Sight | None]]:
        """A clip is decoded in one thread, searched for people in a second, and tracked in a third."""
        frames = self.frames_of(file)
        with closing(ahead([frames], 1, FRAMES_AHEAD) if file.is_clip else frames) as frames:
            for frame in frames:
                if frame.is_crop:
                    yield frame, None
                else:
                    self.tracker = self.tracker or self.new_tracker()
                    yield frame, self.tracker.lookout.see(frame)

    def take(self, frame: Frame, sight: Sight | None, progress: Progress, reading: Reading) -> None:
        if frame.bookmark:
            progress.start, progress.reached = frame.bookmark.start, frame.bookmark
        else:
            progress.start, progress.pixels = frame.time, hash_pixels(frame.picture.rgb())
        if not (sight and self.tracker):
            height, width = frame.picture.shape
            place = Place.of(frame, (0, 0, width, height))
            reading.loose.append(loose_crop(frame.camera, place, frame.picture.rgb(), frame.data))
            progress.method = CROPS
            return
        progress.method, self.clock = cast(Detector, self.tracker.detector).fingerprint, frame.clock or 0.0
        reading.pieces += self.tracker.take(sight)
        if frame.clock is None:
            reading.pieces += self.end_tracklets()
        if frame.bookmark:
            self.marks.append((self.clock, frame.bookmark))

    def end_tracklets(self) -> list[Piece]:
        return self.tracker.flush() if self.tracker else []

    def flush(self) -> Reading:
        return Reading(pieces=self.end_tracklets(), files=self.release())

    def report(self, progress: Progress, file: File, reading: Reading) -> Reading:
        while self.marks and self.marks[0][0] < min(self.settled(), self.clock) - OVERLAP:
            progress.settled = self.marks.popleft()[1]
        progress.digest = file.digest
        reading.files = self.release()
        if not progress.finished:
            reading.files.append(copy(progress))
            progress.opens = False
        return reading

    def settled(self) -> float:
        return self.tracker.settled if self.tracker else np.inf

    def release(self) -> list[Progress]:
        """The held files of which the tracker has handed out everything."""
        settled = self.settled()
        released = [progress for clock, progress in self.held.values() if clock < settled]
        for progress in released:
            progress.finished = True
            del self.held[progress.path]
        return released
