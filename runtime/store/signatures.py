"""The gallery's signatures: storing them, reading them back, and making them anew for another model."""

import json
import os
from functools import lru_cache

import numpy as np

from qareid.runtime.errors import FileError
from qareid.runtime.gallery.people import refresh_people
from qareid.runtime.gallery.site import measure_site
from qareid.runtime.inference.engine import Engine
from qareid.runtime.inference.images import decode_image
from qareid.runtime.inference.signatures import SignatureReader, Signatures
from qareid.runtime.store.store import Store, printable
from qareid.runtime.store.vectors import to_bytes
from qareid.runtime.support.cores import blocks
from qareid.runtime.support.progress import log, progress
from qareid.runtime.tracking.visits import Visit

CACHE_BYTES = 2**24
BLOCK = 256


def add_visit(
    store: Store, visit: Visit, signatures: Signatures, files: list[int | None], scene: int | None, person: int | None
) -> None:
    """`signatures` and `files` hold an entry for each of the visit's sightings."""
    place = {"start": visit.start, "end": visit.end, "first_box": json.dumps(visit.first_box)}
    number = store.insert("visits", person=person, scene=scene, **place)
    for sighting, record, file in zip(visit.sightings, signatures.records, files, strict=True):
        key = store.insert(
            "sightings",
            visit=number,
            file=file,
            photo=None if file else os.fsencode(sighting.source.path.absolute()),
            camera=printable(sighting.source.naming.camera),
            time=sighting.time,
            offset=sighting.offset,
            box=json.dumps(sighting.box),
            vector=to_bytes(record["vector"]).tobytes(),
        )
        store.insert("crops", id=key, image=sighting.crop, signature=record.tobytes())


def signature_reader(store: Store, engine: Engine) -> SignatureReader:
    """Reads signatures by their sightings' numbers, and remembers recent ones. Use it within one transaction."""
    if not holds_model(store, engine):
        raise FileError(store.folder, "another program has just moved this gallery to another model")

    @lru_cache(maxsize=CACHE_BYTES // engine.record_type.itemsize)
    def record(sighting: int) -> bytes:
        data = store.value("SELECT signature FROM crops WHERE id = ?", int(sighting))
        if len(data or b"") != engine.record_type.itemsize:
            raise FileError(store.path, f"the signature of sighting {sighting} is damaged")
        return data

    return lambda sightings: Signatures(
        np.frombuffer(b"".join(map(record, sightings)), engine.record_type), engine.fingerprint
    )


def holds_model(store: Store, engine: Engine) -> bool:
    return store.setting("model") == engine.fingerprint


def adopt_model(store: Store, engine: Engine) -> None:
    """Encodes every crop again if another model made the signatures. Goes on from where a killed attempt stopped."""
    if holds_model(store, engine):
        return
    with store.writing():
        if holds_model(store, engine):
            return
        model, done = store.setting("adopting") or (None, 0)
        remaining = store.column(
            "SELECT id FROM sightings WHERE id > ? ORDER BY id", done if model == engine.fingerprint else 0
        )
        if remaining:
            log(f"{store.folder} was made with another model; encoding its {len(remaining):,} crops again")
        for part in progress(blocks(len(remaining), BLOCK), "Encoding"):
            block = remaining[part]
            signatures = engine.encode(
                [decode_image(store.crop(key), f"{store.path}, sighting {key}") for key in block]
            )
            with store.transaction():
                for key, record in zip(block, signatures.records, strict=True):
                    store.execute("UPDATE crops SET signature = ? WHERE id = ?", (record.tobytes(), key))
                    store.execute(
                        "UPDATE sightings SET vector = ? WHERE id = ?", (to_bytes(record["vector"]).tobytes(), key)
                    )
                store.set(model=None, adopting=(engine.fingerprint, block[-1]))
        with store.transaction():
            store.set(model=engine.fingerprint, adopting=None)
            refresh_people(store, store.column("SELECT id FROM people"))
            measure_site(store, engine, signature_reader(store, engine))
            store.sightings_changed()
