"""Erasing tracklets: from the tables, from the file's free space and from its log."""

import sqlite3
from collections.abc import Collection
from contextlib import closing
from typing import Literal

from qareid.runtime.errors import FileError
from qareid.runtime.store.journal import clean_journal
from qareid.runtime.store.people import refresh_people
from qareid.runtime.store.store import IN_LIST, Store, listed
from qareid.runtime.store.visits import arrange_visits
from qareid.runtime.support.files import PRIVATE_FILE, partial_file

type Cause = Literal["forget", "expiry"]

PIECES = (
    f"pieces JOIN tracklets AS t ON t.id = tracklet JOIN recordings AS r ON r.id = recording WHERE tracklet {IN_LIST}"
)
# A stream is never read again, so its tracklets' keys are enough.
REMEMBER = {
    "forget": f"""
        INSERT INTO erasures (cause, recording, digest, tracklet, key, first, last, trail)
        SELECT 'forget', recording, digest, tracklet, key, min(first), max(last), iif(kind = 'stream', NULL, trail)
        FROM {PIECES} GROUP BY tracklet, iif(kind = 'stream', 0, pieces.id)
    """,
    "expiry": f"""
        INSERT INTO erasures (cause, recording, first, last)
        SELECT 'expiry', recording, max(t.start), max(t.start) FROM {PIECES} AND kind != 'stream' GROUP BY recording
    """,
}


def tracklets_before(store: Store, time: float) -> list[int]:
    """Enrolled photos never expire."""
    return store.column("SELECT id FROM tracklets WHERE start < ? AND NOT enrolled", time)


def erase_tracklets(store: Store, tracklets: Collection[int], cause: Cause) -> int:
    """Returns how many sightings went. The caller holds the transaction, and then calls `scrub`."""
    these = listed(tracklets)
    count = store.value(f"SELECT count(*) FROM sightings WHERE tracklet {IN_LIST}", these)
    members = store.rows(f"SELECT person, visit FROM members WHERE tracklet {IN_LIST} AND person IS NOT NULL", these)
    photos = store.column(
        f"SELECT recording FROM seen JOIN sightings AS s USING (id) WHERE enrolled AND s.tracklet {IN_LIST}", these
    )
    store.execute(REMEMBER[cause], (these,))
    store.execute(f"DELETE FROM tracklets WHERE id {IN_LIST}", (these,))
    # A photo's path often holds the name. Deleting the row would search every sighting for its foreign key.
    store.execute(f"UPDATE recordings SET uri = x'' WHERE id {IN_LIST}", (listed(photos),))
    arrange_visits(store, [], {visit for _, visit in members})
    refresh_people(store, [person for person, _ in members])
    store.execute("DELETE FROM corrections WHERE name IS NULL AND id NOT IN (SELECT correction FROM corrected)")
    clean_journal(store, {person for person, _ in members}, {visit for _, visit in members})
    store.sightings_changed()
    store.set(needs_scrub=True)
    return count


def scrub(store: Store) -> None:
    """Rewrites the file, since SQLite can leave stale copies of rows inside its pages, and empties the log."""
    if not store.setting("needs_scrub"):
        return
    clean = partial_file(store.path)  # beside the gallery: VACUUM alone would copy it to the temporary folder
    with store.turn(), store.naming_the_file():
        try:
            clean.unlink(missing_ok=True)
            empty_the_log(store)  # which frees its space
            clean.touch(PRIVATE_FILE)
            store.execute("VACUUM INTO CAST(? AS TEXT)", (bytes(clean.absolute()),))
            with closing(sqlite3.connect(clean)) as source:
                source.backup(store.connection)
        finally:
            clean.unlink(missing_ok=True)
        empty_the_log(store)
        store.set(needs_scrub=False)


def empty_the_log(store: Store) -> None:
    if store.value("PRAGMA wal_checkpoint(TRUNCATE)"):
        raise FileError(store.path, "another program keeps it open for reading")


def note_expired(store: Store, recording: int, start: float) -> None:
    """For a tracklet that was past the retention period when it was read."""
    store.execute("DELETE FROM erasures WHERE recording = ? AND last <= ? AND cause = 'expiry'", (recording, start))
    store.insert("erasures", cause="expiry", recording=recording, first=start, last=start)


def has_expired(store: Store, recording: int) -> bool:
    return bool(store.value("SELECT 1 FROM erasures WHERE recording = ? AND cause = 'expiry' LIMIT 1", recording))


def revive(store: Store, oldest: float) -> None:
    """Files with expired tracklets that the retention period now covers are to be read again."""
    revived = store.column("DELETE FROM erasures WHERE cause = 'expiry' AND last >= ? RETURNING recording", oldest)
    if revived:
        store.execute(f"UPDATE recordings SET finished = 0, settled = NULL WHERE id {IN_LIST}", (listed(revived),))
        store.execute(f"UPDATE files SET modified = NULL WHERE recording {IN_LIST}", (listed(revived),))
