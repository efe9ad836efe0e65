"""The log of what users said about people, and what it forbids. Callers hold the transaction."""

import sqlite3
from collections.abc import Mapping
from time import time

from qareid.runtime.store.people import owners
from qareid.runtime.store.store import Store

FIRST, SECOND = (f"(SELECT ?{n} UNION SELECT alias FROM aliases WHERE person = ?{n})" for n in (1, 2))
SAID_APART = "kind IN ('split', 'reject') AND NOT undone"
# These walk the tracklets of ?1, the later person, who is mostly the smaller.
KNOWN_APART = f"""
SELECT EXISTS (
    SELECT 1 FROM corrections WHERE {SAID_APART}
        AND (person IN {FIRST} AND other IN {SECOND} OR person IN {SECOND} AND other IN {FIRST})
) OR EXISTS (
    SELECT 1 FROM members AS m CROSS JOIN strangers AS s ON s.tracklet = m.tracklet
        CROSS JOIN members AS o ON o.tracklet = s.other WHERE m.person = ?1 AND o.person = ?2
) OR EXISTS (
    SELECT 1 FROM (
        SELECT DISTINCT correction, became FROM members AS m CROSS JOIN corrected USING (tracklet)
            CROSS JOIN corrections ON id = correction WHERE m.person = ?1 AND {SAID_APART}
    ) AS side CROSS JOIN corrected AS c ON c.correction = side.correction AND c.became != side.became
        CROSS JOIN members AS o ON o.tracklet = c.tracklet WHERE o.person = ?2
)
"""


def log_correction(store: Store, kind: str, person: int, before: Mapping[int, int | None], **facts: object) -> None:
    """Call it once the change is made. `before` holds the tracklets that it speaks of, with whose they were.

    The rows of one command have the same `time`.
    """
    number = store.insert("corrections", kind=kind, person=person, **{"time": time(), **facts})
    rows = [(tracklet, number, before[tracklet], owner) for tracklet, owner in owners(store, before).items()]
    store.connection.executemany("INSERT INTO corrected VALUES (?, ?, ?, ?)", rows)


def known_apart(store: Store, first: int, second: int) -> bool:
    """Whether two people both have names, or shared a frame, or were told apart by a user."""
    named = store.value("SELECT count(name) FROM people WHERE id IN (?, ?)", first, second)
    return named == 2 or bool(store.value(KNOWN_APART, max(first, second), min(first, second)))


def kept_apart(store: Store, first: int, second: int) -> bool:
    """Whether only a user may merge them. Format 1 did not log its splits, so any two of its people may be one."""
    inherited = store.value("SELECT sum(inherited) FROM people WHERE id IN (?, ?)", first, second)
    return inherited == 2 or known_apart(store, first, second)


def was_merged(store: Store, person: int) -> bool:
    query = f"SELECT 1 FROM corrections WHERE kind = 'merge' AND NOT undone AND person IN {FIRST}"
    return bool(store.value(query, person))


def last_corrections(store: Store) -> list[sqlite3.Row]:
    """The rows of the latest command that stands, latest first. Names that came from format 1 are no command's."""
    standing = "FROM corrections WHERE NOT undone AND kind != 'inherited'"
    return store.rows(
        f"SELECT * {standing} AND time = (SELECT time {standing} ORDER BY id DESC LIMIT 1) ORDER BY id DESC"
    )


def tracklets_in(store: Store, correction: int, was: int | None) -> list[int]:
    return store.column("SELECT tracklet FROM corrected WHERE correction = ? AND was IS ?", correction, was)


def split_off(store: Store, correction: int, became: int) -> list[int]:
    return store.column("SELECT tracklet FROM corrected WHERE correction = ? AND became = ?", correction, became)


def mark_undone(store: Store, correction: int) -> None:
    """It keeps no name, which `forget` could no longer find."""
    store.update("corrections", correction, undone=1, name=None, old_name=None, other_name=None)
