"""Opening a gallery of any released format."""

import json
import os
from pathlib import Path

import numpy as np

from qareid.runtime.errors import FileError
from qareid.runtime.inference.images import decode_image
from qareid.runtime.inference.infrared import is_infrared
from qareid.runtime.sources.clock import local_offset
from qareid.runtime.store import trails
from qareid.runtime.store.store import FORMAT_VERSION, Store, script
from qareid.runtime.support.progress import log

CLIPS_OF_FORMAT_1 = (".avi", ".dav", ".gif", ".m4v", ".mkv", ".mov", ".mp4", ".mpg", ".ts", ".webm")
RENAMED = ("files", "people", "visits", "sightings")
OLD_INDEXES = ("files_with_problems", "visits_by_person")  # whose names format 2 uses too


def open_store(folder: Path, create: bool = False) -> Store:
    store = Store(folder, create)
    if store.version < FORMAT_VERSION:
        if not store.writable:
            store.become_a_copy()
        with store.turn(), store.naming_the_file():
            if store.version < FORMAT_VERSION:  # unless another program has just done it
                migrate(store)
    return store


def migrate(store: Store) -> None:
    """In one transaction, so a kill leaves format 1 whole. The crops, which are most of the file, stay in place."""
    log(f"Bringing {store.folder} to gallery format {FORMAT_VERSION}")
    for function in (is_clip, shows_infrared, offset_at, trail_of):
        store.connection.create_function(function.__name__, -1, function)
    last_run = store.path.stat().st_mtime
    steps = [
        "DROP VIEW seen;",
        *(f"DROP INDEX {index};" for index in OLD_INDEXES),
        *(f"ALTER TABLE {table} RENAME TO old_{table};" for table in RENAMED),
        script("schema.sql"),
        script("migration.sql"),
    ]
    # With these, `crops` goes on pointing at `sightings`, and outlives the old table of that name.
    store.connection.executescript("PRAGMA foreign_keys = OFF; PRAGMA legacy_alter_table = ON")
    with store.connection:
        store.connection.executescript(f"BEGIN IMMEDIATE; {' '.join(steps)}")
        store.set(last_run_at=last_run)
        store.sightings_changed()
        store.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
    store.connection.executescript("PRAGMA foreign_keys = ON; PRAGMA legacy_alter_table = OFF")


def is_clip(path: bytes) -> bool:
    return os.fsdecode(path).lower().endswith(CLIPS_OF_FORMAT_1)


def shows_infrared(image: bytes) -> bool:
    try:
        return is_infrared(decode_image(image, "a crop"))
    except FileError:
        return False


def offset_at(local: float | None) -> int | None:
    """Format 1 knew no zones, so this machine's is taken. Either way, the clock time that outputs show is kept."""
    return None if local is None else local_offset(max(0, local - local_offset(max(0, local))))


def trail_of(start: float, end: float, first_box: str, later: str) -> bytes:
    """Format 1 kept a track's first box and those of its few crops. The way between them is taken to be straight."""
    known = np.array(sorted([[start, *json.loads(first_box)], *([offset, *box] for offset, box in json.loads(later))]))
    positions = np.arange(start, min(end, known[-1, 0]) + 1e-6, trails.STEP)
    return trails.pack(trails.resample(known, positions))["trail"]  # type: ignore[return-value]
