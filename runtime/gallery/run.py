"""The one loop, for folders read once, watched folders and live cameras: append, decide, announce, report."""

import time
from collections.abc import Generator, Sequence
from concurrent.futures import Future
from contextlib import nullcontext
from pathlib import Path

from qareid.runtime.errors import FileError
from qareid.runtime.gallery import erasure, reports
from qareid.runtime.gallery.appending import Appender
from qareid.runtime.gallery.events import Announcer
from qareid.runtime.gallery.feeds import Batch, Feeds
from qareid.runtime.gallery.grouping import decide
from qareid.runtime.gallery.models import adopt_model
from qareid.runtime.gallery.options import Options
from qareid.runtime.gallery.stage import Stage
from qareid.runtime.gallery.tally import Tally
from qareid.runtime.results import RunResult
from qareid.runtime.sources.address import Source
from qareid.runtime.sources.archive import Archive
from qareid.runtime.sources.live import LiveCamera
from qareid.runtime.store.people import undecided_tracklets
from qareid.runtime.store.sightings import check_model
from qareid.runtime.store.store import Store
from qareid.runtime.store.visits import visits_of
from qareid.runtime.support.background import in_background
from qareid.runtime.support.cores import blocks
from qareid.runtime.support.progress import progress_bar

TRACKLETS_AT_ONCE, TRACKLETS_BESIDE_CAMERAS = 16_384, 128  # that are decided on in one transaction
REPORT_SHARE = 0.1  # of an endless run's time that may go to rewriting the reports

# Seconds
TICK = 0.25
STATUS_INTERVAL = 2.0  # between the results of a run that watches no folder
LONGEST_LOOK = 10.0  # after which a watcher decides on what it has read so far
LIVE_REPORT_INTERVAL = 30.0


class Run:
    """The caller's thread is the writer. It holds the lock for one batch at a time, so other writers get their turn."""

    def __init__(self, store: Store, stage: Stage, sources: Sequence[Source], options: Options) -> None:
        self.store, self.stage, self.options = store, stage, options
        self.cameras = store.setting("cameras", {})  # the names that folders were given
        archive = Archive([source for source in sources if not source.is_live], self.cameras)
        cameras = [LiveCamera(source) for source in sources if source.is_live]
        if cameras:
            stage.finding.detector()  # a missing one is an error now, not at the first frame
        self.feeds = Feeds(store.folder, stage, archive, cameras, options.again)
        self.appender = Appender(store)
        self.tally = Tally(store, self.feeds, [source.name for source in sources if source.name])
        self.announcer = Announcer(store, options.on_event, options.journal)
        self.announcer.take_over([camera.name for camera in cameras])
        self.is_endless = self.feeds.is_endless
        self.pending: set[int] = set()  # tracklets from files that have new crops, and are still to be decided on
        self.next_expiry = self.next_report = 0.0
        self.reporting: Future[None] | None = None

    def results(self) -> Generator[RunResult]:
        """One after each look of an endless run, and one at the end."""
        with nullcontext() if self.is_endless else self.store.turn("run"):  # two at once would do the same work
            adopt_model(self.store, self.stage.engine)
            self.expire(self.options.trust_clock)
            if not self.store.has_another("run"):  # then a killed one left them
                self.pending.update(undecided_tracklets(self.store, -1))
            with self.stage.running(), self.feeds:
                try:
                    if self.is_endless:
                        yield from self.follow()
                    else:
                        self.read_once()
                except GeneratorExit:
                    self.finish()
                    raise
                result = self.finish()
        yield result

    def read_once(self) -> None:
        self.feeds.start_look()
        with progress_bar("Reading", lambda: self.feeds.planned) as show:
            while self.feeds.is_busy(self.feeds.looking):
                self.step()
                show(self.tally.opened)
        if self.stage.is_unfinished and not self.is_stopped():
            self.read_once()

    def follow(self) -> Generator[RunResult]:
        first = True
        while True:
            self.wait(self.options.interval or (0 if first or self.stage.watching else STATUS_INTERVAL))
            if self.is_stopped():
                return
            if first or self.stage.watching:
                self.feeds.start_look()
            while True:
                due = time.monotonic() + LONGEST_LOOK
                while (busy := self.feeds.is_busy(self.feeds.looking)) and time.monotonic() < due:
                    self.step()
                self.decide_on_files()
                self.announce()
                result = self.tally.result()
                self.report_if_due()
                yield result
                if not busy:
                    break
            first = False

    def wait(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0 and not self.is_stopped():
            self.step(min(TICK, left))

    def is_stopped(self) -> bool:
        if self.options.stop and self.options.stop.is_set() and not self.stage.stop.is_set():
            self.feeds.stop()
        return self.stage.stop.is_set()

    def step(self, patience: float = TICK) -> None:
        self.is_stopped()
        if batch := self.feeds.take(patience):
            self.append(batch)
        if self.is_endless:
            self.announce()
            if time.monotonic() >= self.next_expiry:
                self.expire()

    def announce(self) -> None:
        self.announcer.announce({each.camera: each.reached for each in self.appender.ledger.files.values()})

    def append(self, batch: Batch) -> None:
        """A live camera's people are decided on at once; those of files together, which clusters them better."""
        crops = sum(len(piece.crops) for reading in batch.readings for piece in reading.pieces)
        with self.store.writing():
            check_model(self.store, self.stage.engine)
            if self.cameras != (cameras := self.feeds.listing.cameras):
                self.cameras = cameras
                self.store.set(cameras=cameras | self.store.setting("cameras", {}))
            with self.stage.latency.measure("store", crops):
                enriched, visits = self.appender.append(batch.readings)
            self.announcer.note(visits)
            if batch.is_live:
                self.decide(enriched)
            else:
                self.pending |= enriched
        self.tally.count(batch.readings)

    def decide(self, tracklets: set[int]) -> None:
        """A merge also touches visits of long ago, which are no news."""
        with self.stage.latency.measure("group", len(tracklets)), self.store.writing():
            decide(self.store, self.stage.engine, tracklets)
            self.announcer.note(visits_of(self.store, tracklets))

    def decide_on_files(self) -> None:
        count = TRACKLETS_BESIDE_CAMERAS if self.feeds.cameras else TRACKLETS_AT_ONCE
        pending, self.pending = sorted(self.pending), set()
        for part in blocks(len(pending), count):
            self.decide(set(pending[part]))
            if self.feeds.cameras:  # their events cannot wait
                for _ in range(self.feeds.queue.qsize() + 1):
                    self.step(0)

    def expire(self, trust_clock: bool = False) -> None:
        self.appender.oldest, erased, notice = erasure.expire(self.store, trust_clock)
        self.tally.expired += erased
        if notice:
            self.tally.notices.append(FileError(self.store.folder, notice))
        self.next_expiry = time.monotonic() + erasure.EXPIRY_INTERVAL

    def report_if_due(self) -> None:
        if self.reporting and self.reporting.done():
            self.reporting.result()
            self.reporting = None
        if self.reporting or time.monotonic() < self.next_report or reports.are_current(self.store):
            return
        if self.feeds.cameras or self.options.journal:  # their events cannot wait
            self.reporting = in_background(self.report, self.store.folder, LIVE_REPORT_INTERVAL)
        else:
            self.report(self.store.folder, 0)

    def report(self, folder: Path, least_pause: float) -> None:
        started = time.monotonic()
        with Store(folder) as store:
            reports.update_reports(store)
        self.next_report = started + max(least_pause, (time.monotonic() - started) / REPORT_SHARE)

    def finish(self) -> RunResult:
        """Stores all that the threads and trackers still hold."""
        self.feeds.stop()
        while self.feeds.is_busy([*self.feeds.following, *self.feeds.looking]):
            self.step(0.02)
        self.append(Batch(self.stage.close_lanes(), is_live=False))
        self.decide_on_files()
        self.announcer.announce(final=True)
        if self.reporting:
            self.reporting.result()
        erasure.finish_erasing(self.store)
        result = self.tally.result()
        reports.update_reports(self.store)
        return result
