"""Erasing people for good: from the tables, the file's free space, its log and the reports."""

from datetime import datetime, timedelta
from pathlib import Path

from qareid.runtime.errors import FileError
from qareid.runtime.gallery.people import refresh_people
from qareid.runtime.pages.page import is_our_page
from qareid.runtime.pages.summary import REPORT_FILES
from qareid.runtime.sources.clock import to_seconds
from qareid.runtime.store.store import IN_LIST, Store, listed
from qareid.runtime.support.files import partial_file

# A clip's visit is known again by where it began. A still's is by its box.
REMEMBER_PLACES = f"""
INSERT INTO erased SELECT DISTINCT file, digest, iif(offset IS NULL, NULL, start), iif(offset IS NULL, box, first_box)
FROM sightings JOIN visits ON visits.id = visit JOIN files ON files.id = file WHERE visit {IN_LIST}
"""


def erase_visits(store: Store, visits: list[int]) -> int:
    """Returns how many sightings went. If it is killed half way, the next writer's `scrub` finishes the work."""
    if not visits:
        return 0
    with store.transaction():
        count = store.value(f"SELECT count(*) FROM sightings WHERE visit {IN_LIST}", listed(visits))
        people = store.column(f"SELECT DISTINCT person FROM visits WHERE id {IN_LIST}", listed(visits))
        store.execute(REMEMBER_PLACES, (listed(visits),))
        store.execute(f"DELETE FROM visits WHERE id {IN_LIST}", (listed(visits),))
        refresh_people(store, people)
        store.sightings_changed()
        store.set(needs_scrub=True)
        remove_reports(store)
    scrub(store)
    return count


def remove_reports(store: Store) -> None:
    pages = [path for path in map(Path, store.setting("search_reports", [])) if is_our_page(path)]
    for path in (*pages, *(store.folder / name for name in REPORT_FILES)):
        path.unlink(missing_ok=True)
        partial_file(path).unlink(missing_ok=True)
    store.set(search_reports=[])


def scrub(store: Store) -> None:
    """Rewrites the file, since SQLite can leave stale copies of rows inside its pages, and empties the log."""
    if store.setting("needs_scrub"):
        store.execute("VACUUM")
        if store.value("PRAGMA wal_checkpoint(TRUNCATE)"):
            raise FileError(
                store.path,
                "another program keeps it open for reading, so its log is not erased yet; close that, and try again",
            )
        store.set(needs_scrub=False)


def cutoff(days: float) -> float:
    return to_seconds(datetime.now()) - timedelta(days=1).total_seconds() * days


def visits_before(store: Store, time: float) -> list[int]:
    """Enrolled photos never expire."""
    return store.column("SELECT DISTINCT visit FROM sightings WHERE time < ? AND file IS NOT NULL", time)
