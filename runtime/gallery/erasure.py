"""Erasing for good, and the retention period."""

import shutil
import time
from collections.abc import Collection
from typing import NamedTuple

from qareid.runtime.errors import FileError, QaReidError
from qareid.runtime.gallery.reports import remove_reports, update_reports
from qareid.runtime.results import Remark
from qareid.runtime.sources.clock import clock_time
from qareid.runtime.store import erasure
from qareid.runtime.store.store import Store
from qareid.runtime.support.progress import log, warn

ADAPTING = ".adapting"  # the folder in which `adapt` keeps copies of crops
DAY = 86_400.0
EXPIRY_INTERVAL = 3600.0  # seconds, in a program that goes on
USUAL_PAUSE = 7 * DAY  # between two runs: no longer one than this is ever doubted


class Expiry(NamedTuple):
    oldest: float  # the earliest time that is kept
    erased: int = 0
    notice: str | None = None


def erase(store: Store, tracklets: Collection[int], cause: erasure.Cause) -> int:
    """Returns how many sightings went. If no `scrub` follows, the next command does it."""
    if not tracklets:
        return 0
    with store.turn():
        try:
            with store.turn("pages"), store.writing():
                remove_reports(store)  # first, which also makes room
                shutil.rmtree(store.folder / ADAPTING, ignore_errors=True)
                count = erasure.erase_tracklets(store, tracklets, cause)
                store.set(search_reports=[])
        except FileError as error:
            raise FileError(
                error.path, f"{error.reason}, so no sighting was erased; mend that, and try again"
            ) from error
    return count


def beyond_erasure(store: Store) -> list[Remark]:
    reason = "its weights learned from this gallery's people, and cannot unlearn them; delete it, and adapt again"
    return [{"path": bundle, "reason": reason} for bundle in store.setting("adapted", [])]


def scrub(store: Store) -> None:
    try:
        erasure.scrub(store)
    except (FileError, OSError) as error:
        reason = (error if isinstance(error, FileError) else FileError.of(error, store.path)).reason
        left = "The sightings are erased from the tables, but traces of them may be left in the file and its log"
        remedy = "The next command finishes the erasure; it needs free space of twice the gallery's size"
        raise FileError(store.path, f"{reason}. {left}. {remedy}") from error


def finish_erasing(store: Store) -> None:
    """After a kill or a full disk. If it fails again, the command that found it still goes on."""
    if store.writable and store.setting("needs_scrub") and not store.has_another("writer"):
        try:
            scrub(store)
            update_reports(store)
        except FileError as error:
            warn(error)


def set_retention(store: Store, days: float) -> None:
    if not days >= 0:
        raise QaReidError("the retention period must be 0 days or more")
    store.set(retain_days=days)


def expire(store: Store, trust_clock: bool = False) -> Expiry:
    """Erases what is past the retention period. A clock that has leapt ahead is not believed."""
    with store.turn():
        now, days, notice = time.time(), store.setting("retain_days") or 0, None
        period = days * DAY if days else float("inf")
        last = min(now, store.setting("last_run_at", now))
        due = erasure.tracklets_before(store, now - period)
        is_leap = now - last > max(period, USUAL_PAUSE, 2 * store.setting("last_pause", 0)) and not trust_clock
        if is_leap and len(sure := erasure.tracklets_before(store, last - period)) < len(due):
            notice = doubt(last, now, len(due) - len(sure))
            now, due = last, sure
            warn(notice)
        else:
            store.set(last_run_at=now, last_pause=now - last)
        with store.transaction():
            erasure.revive(store, now - period)
        if erased := erase(store, due, "expiry"):
            log(f"{erased:,} sightings from before {clock_time(now - period)} expired, after {days:g} days")
        finish_erasing(store)
    return Expiry(now - period, erased, notice)


def doubt(last: float, now: float, tracklets: int) -> str:
    return (
        f"the clock says {clock_time(now)}, {(now - last) / DAY:,.0f} days after the last run, so {tracklets:,} "
        "tracklets would expire at once. They are kept; if the clock is right, run once with --trust-clock"
    )
