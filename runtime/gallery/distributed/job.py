"""One share on its way through Ray, as the writer's machine follows it."""

import hashlib
import pickle
from collections.abc import Callable

import ray
from ray.exceptions import NodeDiedError, ObjectLostError, OutOfMemoryError, RayError, RayTaskError, WorkerCrashedError

from qareid.runtime.errors import FileError, QaReidError
from qareid.runtime.gallery.distributed.worker import Delivery, Share, UnseenError, is_as_listed
from qareid.runtime.gallery.readings import Reading
from qareid.runtime.support.latency import Latency
from qareid.runtime.support.progress import warn

LOSSES = (WorkerCrashedError, NodeDiedError, ObjectLostError, OutOfMemoryError)
MOST_LOSSES = 5  # of workers in a row, with nothing new read


def outline(reading: Reading) -> bytes:
    """What the readings after it depend on."""
    files = [(file.path, file.reached, file.finished) for file in reading.files]
    return repr((files, [(piece.key, piece.number, len(piece.trail)) for piece in reading.pieces])).encode()


class Job:
    """When its worker is lost, another reads the share from its start, and what has come before is dropped."""

    def __init__(self, number: int, share: Share, submit: Callable[[Share], ray.ObjectRefGenerator]) -> None:
        self.number, self.share, self.submit = number, share, submit
        self.waiting: list[Reading] = []  # for the writer
        self.waiting_bytes = self.losses = 0
        self.received, self.received_digest = 0, b""  # of the readings' outlines
        self.has_diverged = False
        self.start()

    def start(self) -> None:
        self.task: ray.ObjectRefGenerator | None = self.submit(self.share)
        self.position, self.digest = 0, b""

    def cancel(self) -> None:
        if self.task:
            ray.cancel(self.task, force=True)
        self.task = None

    def receive(self, latency: Latency) -> None:
        """Takes what the task has ready: a delivery, its end or its error."""
        assert self.task
        try:
            data = ray.get(next(self.task))
        except StopIteration:
            self.task, self.has_diverged = None, self.position < self.received
        except RayTaskError as error:
            self.take_error(error.cause)
        except LOSSES as error:
            self.start_again(error)
        except RayError as error:
            self.take_error(error)
        else:
            delivery: Delivery = pickle.loads(data)
            latency.add(delivery.milliseconds)
            self.take_readings(delivery.readings)
            self.waiting_bytes += len(data) if self.waiting else 0

    def take_readings(self, readings: list[Reading]) -> None:
        for reading in readings:
            self.position += 1
            self.digest = hashlib.sha256(self.digest + outline(reading)).digest()
            if self.position > self.received:
                reading.share = self.number
                self.waiting.append(reading)
                self.received, self.received_digest, self.losses = self.position, self.digest, 0
            elif self.position == self.received and self.digest != self.received_digest:
                self.has_diverged = True  # as another kind of CPU can, by rounding
                self.cancel()
                return

    def take_error(self, error: BaseException) -> None:
        if isinstance(error, QaReidError):
            raise error from None
        if not isinstance(error, UnseenError):
            last_line = (str(error).strip() or repr(error)).splitlines()[-1]
            hint = "; install this qareid on every node" if "No module named" in last_line else ""
            raise QaReidError(f"a Ray worker failed: {last_line}{hint}") from error
        host, paths = error.args
        if seen := next((file for file in self.share.files if str(file.path) in paths and is_as_listed(file)), None):
            remedy = "mount the archive at the same path on every node"
            raise FileError(seen.path, f"the Ray worker on {host} cannot read it, or has another file there; {remedy}")
        self.share.excused.update(paths)
        self.start()

    def start_again(self, error: RayError) -> None:
        path, self.losses = self.share.files[0].path, self.losses + 1
        if self.losses == MOST_LOSSES:
            reason = type(error).__name__
            raise FileError(path, f"{MOST_LOSSES} Ray workers in a row died on it or the files after it ({reason})")
        warn(FileError(path, "a Ray worker was lost; another reads its share again"))
        self.start()

    def hand_over(self) -> list[Reading]:
        readings, self.waiting, self.waiting_bytes = self.waiting, [], 0
        return readings if self.task else [*readings, Reading(share=self.number, ends_share=True)]
