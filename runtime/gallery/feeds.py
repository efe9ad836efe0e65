"""The threads that feed the writer: one for each live camera, and one for the files."""

import time
from collections.abc import Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from queue import Empty, Queue, ShutDown
from typing import NamedTuple, Self

from qareid.runtime.errors import FileError
from qareid.runtime.gallery.planning import Plan
from qareid.runtime.gallery.readings import Reading
from qareid.runtime.gallery.stage import Stage
from qareid.runtime.sources.archive import Archive, Stamps
from qareid.runtime.sources.live import LiveCamera
from qareid.runtime.sources.recordings import gather
from qareid.runtime.store.store import Store
from qareid.runtime.support.background import in_background

LONGEST_QUEUE = 1024  # batches. When it is full, the cameras drop frames.
FILE_BATCHES = 2  # at most in the queue, so that a backlog of files does not delay the cameras
KNOWN_AT_ONCE = 1000


class Batch(NamedTuple):
    readings: list[Reading]
    is_live: bool


class Listing(NamedTuple):
    """The archive as its last look left it, for other threads to read."""

    stamps: Stamps
    skipped: list[FileError]
    notices: list[FileError]
    cameras: dict[str, str]
    unsettled: int

    @classmethod
    def of(cls, archive: Archive, stamps: Stamps) -> Listing:
        return cls(stamps, archive.skipped, archive.notices, dict(archive.cameras), len(archive.unsettled))


class Feeds:
    def __init__(
        self, folder: Path, stage: Stage, archive: Archive, cameras: Sequence[LiveCamera], again: bool
    ) -> None:
        self.folder, self.stage, self.archive, self.cameras, self.again = folder, stage, archive, cameras, again
        self.queue: Queue[Batch | None] = Queue(LONGEST_QUEUE)
        self.tickets: Queue[None] = Queue(FILE_BATCHES)
        self.following: list[Future[None]] = []
        self.looking: list[Future[None]] = []
        self.planned = self.of_unknown_method = 0  # files
        self.listing = Listing.of(archive, {})
        self.is_endless = stage.watching or bool(cameras)
        self.stack = ExitStack()

    def __enter__(self) -> Self:
        self.store = self.stack.enter_context(Store(self.folder))  # the planner's own connection
        for camera in self.cameras:
            self.following.append(in_background(self.follow, self.stack.enter_context(camera)))
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()
        self.queue.shutdown(immediate=True)
        self.tickets.shutdown(immediate=True)
        wait([*self.following, *self.looking])
        self.stack.close()

    def stop(self) -> None:
        """What the threads hold still comes through the queue."""
        self.stage.stop.set()
        for camera in self.cameras:
            camera.stop()

    def take(self, patience: float) -> Batch | None:
        """None if nothing came in time, or a thread has just ended. Raises what a thread raised."""
        for future in (*self.following, *self.looking):
            if future.done():
                future.result()
        try:
            batch = self.queue.get(timeout=patience)
        except Empty:
            return None
        if batch and not batch.is_live:
            self.tickets.get()
        return batch

    def is_busy(self, futures: list[Future[None]]) -> bool:
        """Whether the threads are at work, or their batches still wait."""
        if not all(future.done() for future in futures):
            return True
        for future in futures:
            future.result()
        return not (self.tickets if futures is self.looking else self.queue).empty()

    def start_look(self) -> None:
        self.looking = [in_background(self.look)]
        self.looking[0].add_done_callback(self.wake)

    def wake(self, _: object) -> None:
        with suppress(ShutDown):
            self.queue.put(None)

    def follow(self, camera: LiveCamera) -> None:
        for reading in self.stage.follow(camera):
            self.queue.put(Batch([reading], is_live=True))

    def look(self) -> None:
        started = time.monotonic()
        held = {path for lane in self.stage.lanes.values() for path in lane.held}
        plan = Plan(self.store, self.stage.finding, self.again, held)
        stamps = self.archive.changes() if self.stage.watching else self.archive.stamps
        files = self.archive.files(plan.unread(stamps))
        self.listing = Listing.of(self.archive, self.archive.stamps if stamps else self.listing.stamps)
        for file in files:
            if self.stage.stop.is_set():
                return
            plan.add(file)
        self.again &= not stamps
        self.planned += len(plan.files) + sum(known.progress.finished for known in plan.known)
        self.of_unknown_method += plan.of_unknown_method
        for start in range(0, len(plan.known), KNOWN_AT_ONCE):
            self.send([Reading(known=plan.known[start : start + KNOWN_AT_ONCE])])
        with closing(self.stage.read(gather(plan.files), plan.recordings)) as batches:
            for readings in batches:
                self.send(readings)
        for file in plan.files:
            if self.stage.watching and not file.digest:  # it could not be opened
                self.archive.retry(str(file.path))
        if ended := self.stage.close_lanes(quiet_by=started):
            self.send(ended)

    def send(self, readings: list[Reading]) -> None:
        self.tickets.put(None)
        self.queue.put(Batch(readings, is_live=False))
