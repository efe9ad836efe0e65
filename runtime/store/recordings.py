"""Recordings, and the paths at which they were read. Callers that write hold the transaction."""

import json
import os
import sqlite3
from typing import Any

from qareid.runtime.sources.clock import Moment
from qareid.runtime.sources.frames import Bookmark
from qareid.runtime.store.store import IN_LIST, Store, as_text, listed

MOST_TWINS = 50
LATEST_CLIPS = 4

# A file that fails again in the same way is no change, and so does not outdate the reports.
NOTE_FILE = """
INSERT INTO files VALUES (?1, ?2, ?3, ?4, ?5)
ON CONFLICT DO UPDATE SET (size, modified, recording, problem) = (?2, ?3, ?4, ?5)
WHERE (size, modified, recording, problem) IS NOT (?2, ?3, ?4, ?5)
"""


def start_of(recording: sqlite3.Row) -> Moment | None:
    known = recording["start"] is not None
    return Moment(recording["start"], recording["utc_offset"], recording["origin"]) if known else None


def bookmark_in(text: str | None) -> Bookmark | None:
    return Bookmark(*json.loads(text)) if text else None


def columns(
    uri: str | None = None, camera: str | None = None, start: Moment | None = None, **others: Any
) -> dict[str, Any]:
    values = {key: json.dumps(value) if isinstance(value, Bookmark) else value for key, value in others.items()}
    if uri is not None:
        values["uri"] = os.fsencode(uri)
    if camera is not None:
        values["camera"] = as_text(camera)
    if values.get("problem"):
        values["problem"] = as_text(values["problem"])
    return values | dict(zip(("start", "utc_offset", "origin"), start or (), strict=False))


def add_recording(store: Store, kind: str, **facts: Any) -> int:
    return store.insert("recordings", kind=kind, **columns(**facts))


def update_recording(store: Store, recording: int, **facts: Any) -> None:
    store.update("recordings", recording, **columns(**facts))


def read_recording(store: Store, recording: int) -> sqlite3.Row:
    return store.row("SELECT * FROM recordings WHERE id = ?", recording)


def stream_recording(store: Store, uri: str, camera: str) -> int:
    query = "SELECT id FROM recordings WHERE kind IN ('clip', 'stream') AND camera = ? AND kind = 'stream' AND uri = ?"
    known = store.value(query, as_text(camera), os.fsencode(uri))
    return known or add_recording(store, "stream", uri=uri, camera=camera)


def last_reading(store: Store, path: str) -> sqlite3.Row | None:
    """The recording that a path last held, with the path's own `file_size` and `modified`."""
    query = "SELECT r.*, f.size AS file_size, modified FROM files AS f LEFT JOIN recordings AS r ON r.id = recording"
    return store.row(f"{query} WHERE path = ?", os.fsencode(path))


def has_camera(store: Store, camera: str) -> bool:
    return bool(store.value("SELECT 1 FROM recordings WHERE camera = ? LIMIT 1", as_text(camera)))


def has_size(store: Store, size: int) -> bool:
    return bool(store.value("SELECT 1 FROM recordings WHERE size = ? LIMIT 1", size))


def twins(store: Store, size: int, digest: bytes) -> list[sqlite3.Row]:
    return store.rows("SELECT * FROM recordings WHERE size = ? AND digest = ? LIMIT ?", size, digest, MOST_TWINS)


def latest_clips(store: Store, camera: str) -> list[sqlite3.Row]:
    query = "SELECT * FROM recordings WHERE kind IN ('clip', 'stream') AND camera = ? AND kind = 'clip'"
    return store.rows(f"{query} ORDER BY id DESC LIMIT ?", as_text(camera), LATEST_CLIPS)


def note_file(
    store: Store, path: str, size: int, modified: int | None, recording: int | None, problem: str | None
) -> None:
    row = (os.fsencode(path), size, modified, recording, problem and as_text(problem))
    store.execute(NOTE_FILE, row)


def file_problems(store: Store) -> list[tuple[str, str]]:
    rows = store.rows("SELECT path, problem FROM files WHERE problem IS NOT NULL")
    return [(os.fsdecode(path), problem) for path, problem in rows]


def move_recording(store: Store, recording: int, path: str, camera: str, start: Moment | None) -> list[int]:
    """Its sightings take the new camera and time. Returns the tracklets that this changed."""
    old = read_recording(store, recording)
    store.execute("DELETE FROM files WHERE path = ? AND recording = ?", (old["uri"], recording))
    if start is None or start.origin == "file":  # moving a file does not change when it was filmed
        start = start_of(old) or start
    update_recording(store, recording, uri=path, camera=camera, start=start)
    if start is None or (old["camera"], old["start"]) == (as_text(camera), start.seconds):
        return []
    tracklets = store.column("SELECT DISTINCT tracklet FROM pieces WHERE recording = ?", recording)
    store.execute(
        "UPDATE sightings SET camera = ?, time = ? + coalesce(offset, 0), utc_offset = ?, origin = ? "
        f"WHERE tracklet {IN_LIST} AND recording = ?",
        (as_text(camera), *start, listed(tracklets), recording),
    )
    for tracklet in tracklets:
        respan(store, tracklet)
    store.sightings_changed()
    return tracklets


def respan(store: Store, tracklet: int) -> None:
    """If only some of its files have moved, a tracklet stays with the first."""
    query = "SELECT r.*, first, last FROM pieces AS p JOIN recordings AS r ON r.id = recording WHERE tracklet = ?"
    first, *others = store.rows(f"{query} ORDER BY p.id", tracklet)
    start, end = first["start"] + first["first"], first["start"] + first["last"]
    for piece in others:
        if piece["camera"] == first["camera"] and 0 <= piece["start"] + piece["first"] - start <= end - start + 60:
            end = max(end, piece["start"] + piece["last"])
    timed = first["kind"] == "clip" or first["origin"] not in (None, "file")
    place = {"camera": first["camera"], "utc_offset": first["utc_offset"], "timed": timed}
    store.update("tracklets", tracklet, start=start, end=end, **place)
