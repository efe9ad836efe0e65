"""A run over a camera folder, once or for ever: expire, read, group, report."""

import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from qareid.runtime.errors import FileError, QaReidError
from qareid.runtime.gallery import erasure
from qareid.runtime.gallery.grouping import group_new_visits
from qareid.runtime.gallery.intake import Intake, known_problems, unread
from qareid.runtime.inference.engine import Engine
from qareid.runtime.pages.summary import REPORT_FILES, outdate_reports, update_reports
from qareid.runtime.sources.folder import Stamps, list_folder
from qareid.runtime.store.signatures import adopt_model
from qareid.runtime.store.store import Store
from qareid.runtime.tracking.reader import Reader

WATCH_BATCH = 2000  # files between two chances for other writers
REPORT_SHARE = 0.1  # of a watcher's time that may go to rewriting the reports
EXPIRY_INTERVAL = 3600  # seconds


class Run:
    def __init__(self, store: Store, engine: Engine, folder: Path, reader: Reader, retain_days: float | None) -> None:
        """`retain_days` becomes the gallery's retention period; 0 keeps everything."""
        self.store, self.engine, self.root, self.reader = store, engine, folder.resolve(), reader
        self.stamps, self.problems = list_folder(self.root)
        if retain_days is not None:
            if not retain_days >= 0:
                raise QaReidError("the retention period must be 0 days or more")
            with store.writing():
                store.set(retain_days=retain_days)

    def once(self) -> dict[str, Any]:
        with self.store.writing():
            self.expire()
            result = self.read(unread(self.store, self.stamps))
            update_reports(self.store)
        return result

    def watch(self, interval: float) -> Iterator[dict[str, Any]]:
        handled: Stamps = {}
        next_expiry = next_report = 0.0
        while True:
            time.sleep(interval)
            before, (self.stamps, self.problems) = self.stamps, list_folder(self.root)
            waiting = unread(self.store, {path: now for path, now in self.stamps.items() if handled.get(path) != now})
            # A file that changed since the last look is still being written.
            batch = dict(islice(((path, now) for path, now in waiting.items() if before.get(path) == now), WATCH_BATCH))
            handled = {path: now for path, now in self.stamps.items() if path in batch or path not in waiting}
            with self.store.writing():
                if time.monotonic() >= next_expiry:
                    self.expire()
                    next_expiry = time.monotonic() + EXPIRY_INTERVAL
                result = self.read(batch)
                if (started := time.monotonic()) >= next_report:
                    update_reports(self.store)
                    next_report = started + (time.monotonic() - started) / REPORT_SHARE
            yield result | {"backlog": len(waiting) - len(batch)}

    def oldest_kept(self) -> float:
        days = self.store.setting("retain_days")
        return erasure.cutoff(days) if days else float("-inf")

    def expire(self) -> None:
        erasure.scrub(self.store)
        if self.store.setting("retain_days"):
            erasure.erase_visits(self.store, erasure.visits_before(self.store, self.oldest_kept()))

    def read(self, files: Stamps) -> dict[str, Any]:
        adopt_model(self.store, self.engine)
        if files:
            outdate_reports(self.store)
        intake = Intake(self.store, self.engine, self.reader, self.oldest_kept())
        intake.take(self.root, files)
        group_new_visits(self.store, self.engine, self.reader.latency)
        if intake.missing_detector and not intake.files_read:
            raise intake.missing_detector
        run = self.describe([*self.problems, *known_problems(self.store, self.stamps), *intake.postponed])
        return {
            **self.store.totals(),
            "read": intake.files_read,
            **run,
            "report": str(self.store.folder / REPORT_FILES[0]),
        }

    def describe(self, problems: list[FileError]) -> dict[str, Any]:
        """Also kept for the report, which goes on showing the latency of the last run that had work."""
        run = {
            "skipped": [{"path": str(each.path), "reason": each.reason} for each in sorted(problems, key=str)],
            "engine": self.engine.describe(),
            "latency_ms": self.reader.latency.summary(),
        }
        last = self.store.setting("last_run", {})
        if (latest := run | {"latency_ms": run["latency_ms"] or last.get("latency_ms", {})}) != last:
            outdate_reports(self.store)
            self.store.set(last_run=latest)
        return run
