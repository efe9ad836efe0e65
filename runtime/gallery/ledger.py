"""Keeps the store's account of the files that are being read. Callers hold the transaction."""

from dataclasses import dataclass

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

    def position(self, place: Place) -> float:
        return (place.offset or 0.0) if self.start else place.time.seconds

    def time(self, place: Place) -> Moment:
        """A recording keeps the start that it was first given, though a growing file's own time moves."""
        if self.start is None:
            return place.time
        return self.start.after(place.offset) if place.offset else self.start

    def trail(self, places: list[Place]) -> np.ndarray:
        return np.array([(self.position(place), *place.box) for place in places], float)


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
        if number := file.recording or self.at_its_path(file):
            old = recordings.read_recording(self.store, number)
            opened = Opened(number, old["camera"] or file.camera, recordings.start_of(old) or file.start)
            recordings.update_recording(self.store, number, uri=file.path, camera=opened.camera, start=opened.start)
            earlier = tracklets.found_trails(self.store, number)
        else:
            facts = {"uri": file.path, "camera": file.camera, "start": file.start}
            number = recordings.add_recording(self.store, "clip" if file.is_clip else "still", **facts)
            opened, earlier = Opened(number, file.camera, file.start), []
        earlier += tracklets.erased_trails(self.store, number, file.digest, file.size, file.pixels)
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
            facts = {key: getattr(file, key) for key in ("pixels", "method", "reached", "settled")}
            facts = {key: value for key, value in facts.items() if value}  # a clip that gave no new frame keeps its own
            facts |= {"size": file.size, "digest": file.digest or None, "finished": file.finished}
            recordings.update_recording(self.store, opened.recording, problem=file.problem, **facts)
            opened.reached = opened.start.seconds + file.reached.offset if opened.start and file.reached else -np.inf
        # A file that has become unreadable keeps what was read from it.
        last = None if opened else recordings.last_reading(self.store, file.path)
        recording = opened.recording if opened else last["id"] if last else None
        problem = file.problem or (opened.problem if opened else None)
        # One that could not even be opened gets no stamp, so that it is tried again when its permissions change.
        modified = file.modified if file.finished and file.digest else None
        recordings.note_file(self.store, file.path, file.size, modified, recording, problem)
