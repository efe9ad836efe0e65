"""Taking events from the gallery to one receiver: in order, at least once, and on a thread of its own."""

import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import wait
from contextlib import contextmanager
from dataclasses import dataclass
from math import inf
from pathlib import Path
from threading import Event
from typing import Literal, Protocol

from qareid.runtime.results import Event as News
from qareid.runtime.service.addresses import Address
from qareid.runtime.service.status import CameraHealth, ReceiverStatus
from qareid.runtime.store import journal
from qareid.runtime.store.store import Store
from qareid.runtime.support.background import in_background
from qareid.runtime.support.progress import log, warn

EVENTS_AT_ONCE = 50  # between notes of how far it has got: the most that a kill makes it send twice

# Seconds
ROUND = 1.0
FIRST_WAIT, LONGEST_WAIT = 0.5, 8.0
LAST_CHANCE = 2.0  # for what still waits when the service ends


@dataclass(frozen=True)
class Audience:
    """Whom receivers hear of."""

    who: Literal["everyone", "named", "strangers"] = "everyone"
    cameras: Collection[str] = ()

    def covers(self, camera: str) -> bool:
        return not self.cameras or camera in self.cameras

    def includes(self, named: bool) -> bool:
        return self.who != ("strangers" if named else "named")

    def wants(self, kept: journal.KeptEvent) -> bool:
        """Whoever was told of a stranger also hears who it turned out to be, and that they left."""
        was_told = self.who == "strangers" and kept.began_unnamed
        return self.covers(kept.event["camera"]) and (self.includes(kept.named) or was_told)


class Receiver(Protocol):
    """Its methods raise if it is down, with no secret in the message."""

    address: Address

    def refresh(self, store: Store, audience: Audience, cameras: Callable[[Store], list[CameraHealth]]) -> None:
        """Called each round, before any event."""

    def send(self, number: int, event: News) -> None: ...

    def close(self) -> None:
        """It may be used again afterwards."""


class Courier:
    def __init__(self, receiver: Receiver, audience: Audience, cameras: Callable[[Store], list[CameraHealth]]) -> None:
        self.receiver, self.audience, self.cameras, self.key = receiver, audience, cameras, receiver.address.key
        self.wake, self.ending, self.deadline = Event(), Event(), inf
        self.delivered = self.noted = 0
        self.problem: str | None = None

    @contextmanager
    def running(self, store: Store) -> Iterator[None]:
        """A receiver that hangs is not waited for."""
        with store.turn(), store.transaction():
            self.delivered = self.noted = journal.subscribe(store, self.key)
        work = in_background(self.work, store.folder)
        try:
            yield
        finally:
            self.hurry()
            wait([work], max(0, self.deadline - time.monotonic()) + 0.5)
            self.note(store)

    def hurry(self) -> None:
        self.deadline = min(self.deadline, time.monotonic() + LAST_CHANCE)
        self.ending.set()
        self.wake.set()

    def work(self, folder: Path) -> None:
        pause, is_last = FIRST_WAIT, False
        with Store(folder) as store:
            while not is_last:
                self.wake.clear()
                is_last = self.ending.is_set()
                try:
                    self.deliver(store)
                except Exception as error:  # whatever a receiver does, it is tried again
                    self.receiver.close()
                    self.report(getattr(error, "strerror", None) or str(error) or type(error).__name__)
                    self.ending.wait(pause)
                    pause = min(2 * pause, LONGEST_WAIT)
                else:
                    pause = FIRST_WAIT
                    self.wake.wait(0 if self.ending.is_set() else ROUND)
        self.receiver.close()

    def deliver(self, store: Store) -> None:
        """Each event is read just before it is sent, so that none is sent after it was erased."""
        self.receiver.refresh(store, self.audience, self.cameras)
        while time.monotonic() < self.deadline and (waiting := journal.events_after(store, self.delivered, 1)):
            [kept] = waiting
            if self.audience.wants(kept):
                self.receiver.send(kept.number, kept.event)
            self.delivered = kept.number
            self.report(None)
            if self.delivered - self.noted >= EVENTS_AT_ONCE:
                self.note(store)
        self.note(store)
        self.report(None)

    def note(self, store: Store) -> None:
        if (delivered := self.delivered) != self.noted:
            with store.turn(), store.transaction():
                journal.mark_delivered(store, self.key, delivered)
            self.noted = delivered

    def report(self, problem: str | None) -> None:
        if problem != self.problem:
            name = self.receiver.address.name
            warn(f"{name}: {problem}; its events wait") if problem else log(f"{name} takes events again")
        self.problem = problem

    def status(self, store: Store) -> ReceiverStatus:
        waiting, dropped = journal.backlog_of(store, self.key, self.delivered)
        return {"receiver": self.receiver.address.name, "problem": self.problem, "waiting": waiting, "dropped": dropped}
