"""Where a person's sightings came from, and who said that they are theirs. Callers hold the transaction."""

import sqlite3

from qareid.runtime.store.store import Store

NUMBERS = "(SELECT ?1 UNION SELECT alias FROM aliases WHERE person = ?1)"
STANDING = "NOT undone AND kind IN ('name', 'enroll', 'merge', 'split')"


def sourced_sightings(store: Store, person: int) -> list[sqlite3.Row]:
    """Rows of `seen`, in order of time, each with its recording's `kind`, `size` and `digest`."""
    return store.rows(
        "SELECT seen.*, kind, size, digest FROM seen JOIN sightings AS s USING (id) "
        "JOIN recordings AS r ON r.id = s.recording WHERE person = ? ORDER BY seen.time, seen.id",
        person,
    )


def confirmations(store: Store, person: int) -> dict[int, sqlite3.Row]:
    """For each tracklet that a user gave to the person, the first such correction that stands.

    Those that a split left behind are not among them: the user spoke only of the ones that went.
    """
    rows = store.rows(
        "SELECT tracklet, kind, time FROM members JOIN corrected USING (tracklet) JOIN corrections AS c ON c.id = "
        f"correction WHERE members.person = ?1 AND became IN {NUMBERS} AND {STANDING} "
        "AND (kind != 'split' OR became = other) ORDER BY c.id DESC",
        person,
    )
    return {row["tracklet"]: row for row in rows}


def decisions_on(store: Store, person: int) -> list[sqlite3.Row]:
    """The corrections that stand and concern the person, oldest first."""
    query = f"SELECT * FROM corrections WHERE NOT undone AND (person IN {NUMBERS} OR other IN {NUMBERS}) ORDER BY id"
    return store.rows(query, person)
