"""Tracklets and their pieces. Callers hold the transaction."""

import sqlite3
from collections.abc import Iterable

import numpy as np

from qareid.runtime.sources.clock import Moment
from qareid.runtime.store import trails
from qareid.runtime.store.store import Store, as_text

TRACK = "track"  # begins the key of a tracklet from a user's own tracker

# Where people were erased from a recording, or from the same contents: the same bytes, the same pixels, or a clip of
# which one begins with the other. Clips under 24 KB have too few checksums to tell.
ERASED = """
SELECT NULL, first, last, trail FROM erasures WHERE trail IS NOT NULL AND (digest = ?2 OR recording IN (
    SELECT ?1 UNION ALL SELECT id FROM recordings WHERE size = ?3 AND digest = ?2
    UNION ALL SELECT id FROM recordings WHERE pixels = ?4
    UNION ALL SELECT id FROM recordings WHERE length(?5) > 256 AND checksums IS NOT NULL
        AND substr(checksums, 257, 4) = substr(?5, 257, 4)
        AND substr(checksums, 1, length(?5)) = substr(?5, 1, length(checksums))))
"""
FOUND = "SELECT tracklet, first, last, trail FROM pieces WHERE recording = ?"


def add_tracklet(
    store: Store, camera: str, start: Moment, timed: bool, key: str | None = None, enrolled: bool = False
) -> int:
    span = {"start": start.seconds, "end": start.seconds, "utc_offset": start.utc_offset}
    tracklet = store.insert("tracklets", key=key, camera=as_text(camera), **span, timed=timed, enrolled=enrolled)
    store.insert("members", tracklet=tracklet)
    return tracklet


def extend_tracklet(store: Store, tracklet: int, start: float, end: float) -> None:
    store.execute("UPDATE tracklets SET start = min(start, ?), end = max(end, ?) WHERE id = ?", (start, end, tracklet))


def tracklet_with_key(store: Store, key: str) -> int | None:
    """Also one that was forgotten."""
    query = "SELECT id FROM tracklets WHERE key = ?1 UNION SELECT tracklet FROM erasures WHERE key = ?1"
    return store.value(query, key)


def key_near(store: Store, prefix: str, time: float, gap: float) -> str | None:
    """The key that begins so, of a tracklet that was in view within `gap` seconds of a time."""
    query = (
        "SELECT key FROM tracklets WHERE key BETWEEN ?1 AND ?1 || '~' AND ?2 BETWEEN start - ?3 AND end + ?3 UNION ALL "
        "SELECT key FROM erasures WHERE key BETWEEN ?1 AND ?1 || '~' AND ?2 BETWEEN first - ?3 AND last + ?3"
    )
    return store.value(query, prefix, time, gap)


def tracks_at(store: Store, recording: int, time: float) -> list[int]:
    """The tracklets from a user's tracker that have a piece at just that time."""
    query = "SELECT t.id FROM pieces JOIN tracklets AS t ON t.id = tracklet WHERE recording = ? AND last = ?"
    return store.column(f"{query} AND key LIKE '{TRACK}%'", recording, time)


def exists(store: Store, tracklet: int) -> bool:
    return bool(store.value("SELECT 1 FROM tracklets WHERE id = ?", tracklet))


def was_forgotten(store: Store, tracklet: int) -> bool:
    return bool(store.value("SELECT 1 FROM erasures WHERE tracklet = ? LIMIT 1", tracklet))


def add_piece(store: Store, tracklet: int, recording: int, trail: np.ndarray) -> None:
    store.insert("pieces", tracklet=tracklet, recording=recording, **trails.pack(trail))


def has_piece(store: Store, tracklet: int, recording: int, last: float) -> bool:
    query = "SELECT 1 FROM pieces INDEXED BY pieces_by_tracklet WHERE tracklet = ? AND last = ? AND recording = ?"
    return bool(store.value(query, tracklet, last, recording))


def find_crop(store: Store, tracklet: int, time: float, image: bytes) -> int | None:
    query = "SELECT id FROM sightings JOIN crops USING (id) WHERE tracklet = ? AND time = ? AND image = ?"
    return store.value(query, tracklet, time, image)


def block_trail(store: Store, recording: int, trail: np.ndarray) -> None:
    """For more of someone who was forgotten."""
    store.insert("erasures", cause="forget", recording=recording, **trails.pack(trail))


def block_stream(store: Store, key: str, time: float) -> None:
    store.execute("UPDATE erasures SET last = max(last, ?) WHERE key = ?", (time, key))


def add_strangers(store: Store, tracklet: int, others: Iterable[int]) -> None:
    pairs = [(tracklet, other) for other in others if other != tracklet and exists(store, other)]
    query = "INSERT OR IGNORE INTO strangers VALUES (?1, ?2), (?2, ?1)"
    store.connection.executemany(query, pairs)


def erased_trails(
    store: Store, recording: int, digest: bytes, size: int, pixels: bytes | None, checksums: bytes | None
) -> list[sqlite3.Row]:
    return store.rows(ERASED, recording, digest or None, size, pixels, checksums)


def found_trails(store: Store, recording: int) -> list[sqlite3.Row]:
    return store.rows(FOUND, recording)
