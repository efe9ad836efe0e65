"""What runs behind the routes: the one loop, the desks, the couriers and the audit log."""

import time
from collections import Counter, deque
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from threading import Event
from typing import Self

import numpy as np

from qareid.runtime.errors import QaReidError
from qareid.runtime.gallery.adding import Time
from qareid.runtime.gallery.api import Gallery
from qareid.runtime.gallery.journal import Journal
from qareid.runtime.gallery.models import adopt_model
from qareid.runtime.gallery.options import Options, open_sources
from qareid.runtime.gallery.photos import Finding, Photo
from qareid.runtime.results import CameraStatus, RunResult, Sighting
from qareid.runtime.results import Event as News
from qareid.runtime.service.courier import Audience, Courier, Receiver
from qareid.runtime.service.desks import Desk
from qareid.runtime.service.home_assistant import EVENT_TYPES
from qareid.runtime.service.status import CameraHealth, Status, camera_health, status_of
from qareid.runtime.store.journal import Deed, log_deeds
from qareid.runtime.store.store import Store
from qareid.runtime.support.background import in_background
from qareid.runtime.support.progress import warn

READERS = 3
LOOK_INTERVAL = 2.0  # seconds
STALLED_AFTER = 600.0  # seconds without a result from the loop
CONNECTING: CameraStatus = {"state": "connecting", "reason": "", "frames": 0, "dropped": 0, "connections": 0}


@dataclass(frozen=True)
class Settings:
    sources: Sequence[str | Path] = ()
    site: Path | None = None
    input: str = "auto"
    detector: Path | None = None
    retain_days: float | None = None
    trust_clock: bool = False
    receivers: Sequence[Receiver] = ()
    audience: Audience = field(default_factory=Audience)


class Service:
    """It runs from entering to leaving. `gallery` is the loop's meanwhile."""

    def __init__(self, gallery: Gallery, settings: Settings) -> None:
        self.gallery, self.settings = gallery, settings
        # By `input`: a detector is slow to load.
        self.finding = cache(partial(Finding, detector=settings.detector, engine=gallery.engine))
        self.journal, self.closing, self.stack = Journal(), Event(), ExitStack()
        self.deeds = deque[Deed]()
        self.told = Counter(dict.fromkeys(EVENT_TYPES, 0))
        self.result: RunResult | None = None
        self.heard = time.monotonic()
        sources, _ = open_sources(settings.sources, settings.site, required=False)
        self.live = {str(source.name): CONNECTING for source in sources if source.is_live}
        self.couriers = [Courier(each, settings.audience, self.cameras) for each in settings.receivers]

    def __enter__(self) -> Self:
        """Things end in the opposite order: requests, then the loop, whose last events the couriers still take."""
        gallery, settings, stop = self.gallery, self.settings, Event()
        with ExitStack() as stack:
            adopt_model(gallery.store, gallery.engine)
            options = Options(LOOK_INTERVAL, False, settings.trust_clock, self.hear, stop, self.journal)
            finding = self.finding(settings.input)
            results = gallery.start(settings.sources, settings.site, finding, settings.retain_days, options)
            for name in set(settings.audience.cameras).difference(
                each["camera"] for each in self.cameras(gallery.store)
            ):
                warn(f"notifications are asked for the camera '{name}', and none is called so yet")
            for courier in self.couriers:
                stack.enter_context(courier.running(gallery.store))
            for courier in self.couriers:  # so that they use their last chance at the same time
                stack.callback(courier.hurry)
            self.loop = in_background(self.follow, results)
            stack.callback(self.loop.result)
            stack.callback(stop.set)
            desks = [stack.enter_context(closing(Desk(gallery, threads))) for threads in (1, 1, 1, READERS)]
            self.writer, self.searcher, self.adviser, self.readers = desks  # suggestions are too slow to share one
            # The first search reads every embedding.
            self.searcher.submit(lambda own: own.search(np.zeros((128, 64, 3), np.uint8), input="crops"))
            self.adviser.submit(lambda own: own.engine.warm_up())  # searches do not wait for it
            self.stack = stack.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self.closing.set()
        self.stack.close()

    def follow(self, results: Generator[RunResult]) -> None:
        for self.result in results:
            self.live, self.heard = self.result.get("cameras", {}), time.monotonic()

    def hear(self, event: News) -> None:
        self.told[event["type"]] += 1
        for courier in self.couriers:
            courier.wake.set()

    @property
    def is_healthy(self) -> bool:
        return not self.loop.done() and time.monotonic() - self.heard < STALLED_AFTER

    async def read[Result](self, work: Callable[[Store], Result]) -> Result:
        def in_one_state(gallery: Gallery) -> Result:
            with gallery.store.transaction():
                return work(gallery.store)

        return await self.readers(in_one_state)

    def cameras(self, store: Store) -> list[CameraHealth]:
        return camera_health(store, self.live)

    def status(self, store: Store) -> Status:
        return status_of(store, self.result, self.cameras(store), [each.status(store) for each in self.couriers])

    def add(
        self, gallery: Gallery, crops: Sequence[Photo], camera: str, time: Time = None, track: str | None = None
    ) -> list[Sighting]:
        """As `Gallery.add`, with events. Call it at the writer's desk."""
        sightings = gallery.add(crops, camera, time, track)
        for visit in filter(None, {each["visit"] for each in sightings}):
            self.journal.added.put(visit)
        return sightings

    def record(self, deeds: list[Deed]) -> None:
        """A search does not wait for the writer's turn."""
        self.deeds += deeds
        self.writer.submit(self.write_deeds)

    def write_deeds(self, gallery: Gallery) -> None:
        if deeds := [self.deeds.popleft() for _ in range(len(self.deeds))]:
            try:
                with gallery.store.turn(), gallery.store.transaction():
                    log_deeds(gallery.store, deeds)
            except (QaReidError, OSError) as error:
                self.deeds.extendleft(reversed(deeds))
                warn(f"the audit log is behind: {error}")
