"""Sightings, with their crops and signatures: storing them, and reading them back."""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np

from qareid.runtime.errors import FileError
from qareid.runtime.inference.engine import Engine
from qareid.runtime.inference.images import decode_image
from qareid.runtime.inference.signatures import Signatures
from qareid.runtime.results import Sighting
from qareid.runtime.sources.clock import Moment, to_iso
from qareid.runtime.store.store import Store
from qareid.runtime.store.vectors import COLUMNS, to_bytes
from qareid.runtime.support.progress import warn

CACHE_BYTES = 2**24


def label(person: int | None, name: str | None = None) -> str | None:
    return name or (f"P{person}" if person else None)


def vector_columns(signature: Signatures) -> dict[str, bytes | None]:
    """A signature's fields and the table's columns have the same names."""
    return {
        name: to_bytes(signature.records[name][0]).tobytes() if name in signature.fields else None
        for name in COLUMNS.values()
    }


def add_sighting(
    store: Store,
    tracklet: int,
    recording: int,
    camera: str,
    time: Moment,
    offset: float | None,
    box: Iterable[int],
    image: bytes,
    signature: Signatures,
    infrared: bool,
) -> None:
    place = {"recording": recording, "camera": camera, "offset": offset, "box": json.dumps([*map(int, box)])}
    moment = {"time": time.seconds, "utc_offset": time.utc_offset, "origin": time.origin}
    looks = {"infrared": infrared, **vector_columns(signature)}
    number = store.insert("sightings", tracklet=tracklet, **place, **moment, **looks)
    store.insert("crops", id=number, image=image, signature=signature.records.tobytes())


def replace_signature(store: Store, sighting: int, signature: Signatures) -> None:
    store.update("crops", sighting, signature=signature.records.tobytes())
    store.update("sightings", sighting, **vector_columns(signature))


def describe(row: sqlite3.Row) -> Sighting:
    """A row of the view `seen`, as users get it."""
    return {
        "source": os.fsdecode(row["source"]),
        "camera": row["camera"],
        "time": to_iso(row["local_time"]),
        "person": label(row["person"], row["name"]),
        "box": json.loads(row["box"]),
        "offset": None if row["offset"] is None else round(row["offset"], 3),
        "person_id": label(row["person"]),
        "visit": row["visit"],
        "sighting": row["id"],
    }


def describe_sighting(store: Store, sighting: int) -> Sighting:
    return describe(store.row("SELECT * FROM seen WHERE id = ?", sighting))


def list_sightings(store: Store, person: int | None = None) -> Iterator[Sighting]:
    """One person's, or everyone's, in order of time."""
    where = f"WHERE person = {person:d}" if person else ""
    return map(describe, store.execute(f"SELECT * FROM seen {where} ORDER BY time, id"))


def sightings_after(store: Store, sighting: int) -> list[int]:
    return store.column("SELECT id FROM sightings WHERE id > ? ORDER BY id", sighting)


def last_sighting(store: Store) -> int:
    return store.value("SELECT max(id) FROM sightings") or 0


def undecided_sightings(store: Store) -> list[int]:
    return store.column("SELECT id FROM members JOIN sightings USING (tracklet) WHERE person IS NULL")


def crop_pixels(store: Store, sighting: int) -> np.ndarray | None:
    """None if the sighting is gone, or if its crop is damaged, which is logged."""
    if (image := store.value("SELECT image FROM crops WHERE id = ?", int(sighting))) is None:
        return None
    try:
        return decode_image(image, store.path)
    except FileError:
        warn(FileError(store.path, f"the crop of sighting {sighting} is damaged, and is passed over"))
        return None


class StoredSignatures:
    """Reads signatures by their sightings' numbers, and remembers recent ones. Use it within one transaction."""

    def __init__(self, store: Store, engine: Engine) -> None:
        check_model(store, engine)
        self.store, self.engine = store, engine
        self.damaged: set[int] = set()  # these read as blank
        self.record = lru_cache(CACHE_BYTES // engine.record_type.itemsize)(self.fetch)

    def __call__(self, sightings: Iterable[int]) -> Signatures:
        records = np.frombuffer(b"".join(map(self.record, sightings)), self.engine.record_type)
        return Signatures(records, self.engine.fingerprint)

    def fetch(self, sighting: int) -> bytes:
        data = self.store.value("SELECT signature FROM crops WHERE id = ?", int(sighting)) or b""
        blank = bytes(self.engine.record_type.itemsize)
        if len(data) == len(blank) and data != blank:
            return data
        if (pixels := crop_pixels(self.store, sighting)) is not None:
            return self.engine.encode([pixels]).records.tobytes()
        self.damaged.add(sighting)
        return blank


def check_model(store: Store, engine: Engine) -> None:
    if store.setting("model") != engine.fingerprint:
        raise FileError(store.folder, "another program has just moved this gallery to another model")
