"""What a run says of itself."""

import os
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from dataclasses import asdict
from typing import cast

from qareid.runtime.errors import FileError
from qareid.runtime.gallery.feeds import Feeds
from qareid.runtime.gallery.readings import Reading
from qareid.runtime.gallery.reports import PAGE
from qareid.runtime.results import CameraStatus, Remark, RunResult
from qareid.runtime.sources.archive import condense
from qareid.runtime.store.recordings import file_problems, has_camera
from qareid.runtime.store.store import Store
from qareid.runtime.support.progress import warn

MOST_NOTICES, MOST_LOGGED = 10_000, 10


def remarks(errors: Iterable[FileError]) -> list[Remark]:
    return [{"path": str(each.path), "reason": each.reason} for each in sorted(errors, key=str)]


class Tally:
    def __init__(self, store: Store, feeds: Feeds, named: Collection[str]) -> None:
        """`named` are the cameras that the sources name."""
        self.store, self.feeds, self.named = store, feeds, named
        self.opened = self.read = self.expired = 0  # the last two since a watcher's last result
        self.notices: deque[FileError] = deque(maxlen=MOST_NOTICES)
        self.logged: set[tuple[str, str]] = set()
        self.state: object = None
        self.last: RunResult

    def count(self, readings: list[Reading]) -> None:
        known = [each.progress for reading in readings for each in reading.known if each.progress.finished]
        for file in (*known, *(reading.ended for reading in readings if reading.ended)):
            self.opened += 1
            self.read += not file.problem
            self.notices.extend(FileError(file.path, notice) for notice in file.notices)

    def result(self) -> RunResult:
        """An idle watcher asks the store nothing but whether it has changed."""
        feeds, listing = self.feeds, self.feeds.listing
        said = [*map(str, listing.skipped), *map(str, listing.notices), len(listing.stamps), len(self.notices)]
        if [self.store.setting("changes"), said] != self.state:
            self.last = self.describe()
            self.state = [self.store.setting("changes"), said]
        result = self.last.copy()
        result["read"], result["expired"] = self.read, self.expired
        if feeds.stage.watching:
            self.read = self.expired = 0
            result["backlog"] = max(0, feeds.planned - self.opened) + listing.unsettled
        if feeds.cameras:
            result["cameras"] = {
                str(each.source.name): cast(CameraStatus, asdict(each.status)) for each in feeds.cameras
            }
        return result

    def describe(self) -> RunResult:
        listing, stage = self.feeds.listing, self.feeds.stage
        problems = (FileError(*each) for each in file_problems(self.store) if each[0] in listing.stamps)
        result: RunResult = {
            **self.store.totals(),
            "read": 0,
            "expired": 0,
            "skipped": remarks([*listing.skipped, *problems]),
            "notices": remarks([*self.hints(), *listing.notices, *condense(self.notices)]),
            "engine": stage.engine.describe(),
            "latency_ms": stage.latency.summary(),
            "report": str(self.store.folder / PAGE),
        }
        self.keep_for_the_report(result)
        if self.feeds.is_endless:
            self.log_news(result)
        return result

    def log_news(self, result: RunResult) -> None:
        """Nobody sees an endless run's result until it ends."""
        lines = {(each["path"], each["reason"]) for each in (*result["skipped"], *result["notices"])}
        news, self.logged = sorted(lines - self.logged), lines
        for path, reason in news[:MOST_LOGGED]:
            warn(FileError(path, reason))
        if len(news) > MOST_LOGGED:
            warn(f"and {len(news) - MOST_LOGGED:,} more")

    def hints(self) -> Iterator[FileError]:
        stage, count, folder = self.feeds.stage, self.feeds.of_unknown_method, self.store.folder
        if count and (stage.finding.chosen or stage.finding.input != "auto"):
            yield FileError(
                folder, f"{count:,} files were read by an earlier release; --again reads them with these options"
            )
        for name in stage.site.zones.keys() - {*self.named, *self.feeds.listing.cameras.values()}:
            if not has_camera(self.store, name):
                yield FileError(folder, f"the site file has zones for '{name}', and no camera is called so")

    def keep_for_the_report(self, result: RunResult) -> None:
        """It goes on showing the latency of the last run that had work, and what was skipped in other folders."""
        last = self.store.setting("last_run", {})
        latency = result["latency_ms"] or last.get("latency_ms", {})
        ours = tuple(os.path.join(source.uri, "") for source in self.feeds.archive.trees)  # noqa: PTH118
        others = [each for each in last.get("skipped", []) if not (each["path"] + os.sep).startswith(ours)]
        skipped = [*result["skipped"], *(each for each in others if each not in result["skipped"])]
        if (run := {"skipped": skipped, "engine": result["engine"], "latency_ms": latency}) != last:
            with self.store.writing():
                self.store.set(last_run=run)
