"""Keeps the store's account of the files that are being read. Callers hold the transaction."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from qareid.runtime.gallery.history import History
from qareid.runtime.gallery.readings import Known, Progress
from qareid.runtime.sources.clock import Moment
from qareid.runtime.store import recordings, tracklets
from qareid.runtime.store.store import Store
from qareid.runtime.tracking.tracklets import Place


@dataclass(slots=True)
class Opened:
    """A recording that pieces may come from."""

    recording: int
    camera: str
    start: Moment | None = None  # None on a stream
    history: History | None = None
    reached: float = -np.inf  # the time of its latest frame
    problem: str | None = None
    is_recorded: bool = False  # its row is final already

    def position(self, place: Place) -> float:
        return (place.offset or 0.0) if self.start else place.time.seconds

    def time(self, place: Place) -> Moment:
        """A recording keeps the start that it was first given, though a growing file's own time moves."""
        if self.start is None:
            return place.time
        return self.start.after(place.offset) if place.offset else self.start

    def trail(self, places: list[Place]) -> np.ndarray:
        return np.array([(self.position(place), *place.box) for place in places], float)


def facts_of(file: Progress) -> dict[str, Any]:
    """A clip that gave no new frame keeps its method and bookmarks."""
    found = {
        key: value for key in ("pixels", "checksums", "method", "reached", "settled") if (value := getattr(file, key))
    }
    return found | {
        "size": file.size,
        "digest": file.digest or None,
        "finished": file.finished,
        "problem": file.problem,
    }


class Ledger:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.files: dict[str, Opened] = {}

    def source(self, uri: str, camera: str) -> Opened:
        return self.files.get(uri) or Opened(recordings.stream_recording(self.store, uri, camera), camera)

    def recognise(self, known: Known) -> list[int]:
        """Returns the tracklets whose camera or time this changed."""
        file, recording = known.progress, known.progress.recording or 0
        moved = known.has_moved and recordings.move_recording(self.store, recording, file.path, file.camera, file.start)
        modified = file.modified if file.finished else None
        recordings.note_file(self.store, file.path, file.size, modified, recording, file.problem)
        return moved or []

    def open(self, file: Progress) -> None:
        if file.opens:
            self.files.pop(file.path, None)
        if file.path in self.files or not (file.start or (file.recording and file.digest)):
            return
        number = file.recording or self.at_its_path(file)
        earlier = tracklets.found_trails(self.store, number) if number else []
        camera, start = file.camera, file.start
        is_new = not number
        if number:
            old = recordings.read_recording(self.store, number)
            if earlier or not start:
                camera, start = old["camera"] or camera, recordings.start_of(old) or start
            recordings.update_recording(self.store, number, uri=file.path, camera=camera, start=start)
        else:
            kind = "clip" if file.is_clip else "still"
            number = recordings.add_recording(
                self.store, kind, uri=file.path, camera=camera, start=start, **facts_of(file)
            )
        opened = Opened(number, camera, start, is_recorded=is_new and file.finished)
        earlier += tracklets.erased_trails(self.store, number, file.digest, file.size, file.pixels, file.checksums)
        opened.history = History(earlier) if earlier else None
        self.files[file.path] = opened

    def at_its_path(self, file: Progress) -> int | None:
        """The same bytes may have been stored since the run was planned. Only reading a still shows its pixels."""
        last = recordings.last_reading(self.store, file.path)
        is_same = last and (last["digest"] == file.digest or (file.pixels and last["pixels"] == file.pixels))
        return last["id"] if last and is_same else None

    def record(self, file: Progress) -> None:
        """After the pieces that came with it."""
        opened = self.files.pop(file.path, None) if file.finished else self.files.get(file.path)
        if opened:
            if not opened.is_recorded:
                recordings.update_recording(self.store, opened.recording, **facts_of(file))
            opened.reached = opened.start.seconds + file.reached.offset if opened.start and file.reached else -np.inf
        # A file that has become unreadable keeps what was read from it.
        last = None if opened else recordings.last_reading(self.store, file.path)
        recording = opened.recording if opened else last["id"] if last else None
        problem = file.problem or (opened.problem if opened else None)
        # One that could not even be opened gets no stamp, so that it is tried again when its permissions change.
        modified = file.modified if file.finished and file.digest else None
        recordings.note_file(self.store, file.path, file.size, modified, recording, problem)
