"""A live camera: a thread that keeps connecting, and a short queue of its latest frames."""

import logging
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from queue import Empty, Queue, ShutDown
from threading import Event, Thread
from typing import Literal, Self

from qareid.runtime.errors import printable
from qareid.runtime.sources.address import Source
from qareid.runtime.sources.clock import Moment
from qareid.runtime.sources.frames import Frame

QUEUE = 5  # frames: a second
FIRST_WAIT, LONGEST_WAIT = 0.5, 4.0  # seconds between tries
WAIT_AFTER_REFUSAL = 30.0  # cameras lock an account that fails too often
WARNING_INTERVAL = 60.0

type State = Literal["connecting", "live", "away", "refused", "stopped"]

logger = logging.getLogger(__name__)


@dataclass(slots=True)
class Status:
    state: State = "connecting"
    reason: str = ""
    frames: int = 0  # of the five a second, those that were dropped included
    dropped: int = 0
    connections: int = 0


class LiveCamera:
    """Reads in a thread of its own, from entering until `stop` or leaving."""

    def __init__(self, source: Source) -> None:
        self.source, self.name, self.status = source, source.name or source.uri, Status()
        self.queue: Queue[Frame] = Queue(QUEUE)
        self.stopped, self.next_warning = Event(), 0.0
        # FFmpeg cannot be woken while it waits for a camera, and that must not hold up the program's end.
        self.thread = Thread(target=self.keep_reading, name=f"camera {self.name}", daemon=True)

    def __enter__(self) -> Self:
        self.thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()
        self.thread.join(0.5)

    def frames(self, patience: float = 0.5) -> Iterator[Frame | None]:
        """Ends when the camera is stopped. None marks each `patience` seconds without a frame."""
        while True:
            try:
                yield self.queue.get(timeout=patience)
            except Empty:
                yield None
            except ShutDown:
                return

    def stop(self) -> None:
        self.stopped.set()
        self.queue.shutdown(immediate=True)
        self.status.state, self.status.reason = "stopped", ""

    def keep_reading(self) -> None:
        from qareid.runtime.sources.rtsp import CameraError, explain  # PyAV is slow to import

        wait = FIRST_WAIT
        while not self.stopped.is_set():
            try:
                self.read()
            except Exception as error:  # whatever a camera sends, it is tried again
                problem = error if isinstance(error, CameraError) else explain(error)
                wait = FIRST_WAIT if self.status.state == "live" else min(2 * wait, LONGEST_WAIT)
                self.change("refused" if problem.is_refusal else "away", f"{problem}; trying again")
                self.stopped.wait(WAIT_AFTER_REFUSAL if problem.is_refusal else wait)

    def read(self) -> None:
        from qareid.runtime.sources.rtsp import read_camera

        with closing(read_camera(self.source.url)) as pictures:
            for number, (clock, picture, is_due) in enumerate(pictures, 1):
                if self.stopped.is_set():
                    return
                self.status.frames += is_due
                if is_due and picture:
                    self.status.connections += self.status.state != "live"
                    self.change("live", "{1} x {0}".format(*picture.shape))
                    moment = Moment.at(time.time() - (time.monotonic() - clock), "clock")
                    self.put(Frame(self.name, moment, self.source.uri, picture, clock, number))
                elif is_due:
                    self.drop()

    def put(self, frame: Frame) -> None:
        """The oldest frame gives way, so that the delay stays short."""
        with suppress(Empty):
            if self.queue.full():
                self.queue.get_nowait()
                self.drop()
        self.queue.put_nowait(frame)

    def drop(self) -> None:
        self.status.dropped += 1
        if time.monotonic() >= self.next_warning:
            self.next_warning = time.monotonic() + WARNING_INTERVAL
            self.log(logging.WARNING, f"this machine is behind; frames dropped so far: {self.status.dropped}")

    def change(self, state: State, reason: str) -> None:
        if (state, reason) != (self.status.state, self.status.reason) and not self.stopped.is_set():
            self.status.state, self.status.reason = state, reason
            self.log(logging.INFO if state == "live" else logging.WARNING, f"{state}: {reason}")

    def log(self, level: int, text: str) -> None:
        logger.log(level, "%s", printable(f"camera {self.name} ({self.source.uri}): {text}"))
