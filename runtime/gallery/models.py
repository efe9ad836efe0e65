"""A gallery remembers its model, and its signatures are all that model's."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np

from qareid.runtime.errors import FileError, QaReidError
from qareid.runtime.inference.bundle import Bundle
from qareid.runtime.inference.engine import Engine
from qareid.runtime.inference.signatures import Signatures
from qareid.runtime.store.people import all_people, refresh_people
from qareid.runtime.store.sightings import crop_pixels, replace_signature, sightings_after
from qareid.runtime.store.store import Store
from qareid.runtime.support.cores import blocks
from qareid.runtime.support.progress import log, progress, warn

EMBEDDED = "embedded"  # in place of a bundle's folder
RELEASED = ("06f5dd6dabe582a2", "eb91508f3c5d93fc")  # the embedded models of format 1, which named no bundle
BLOCK = 256


@cache
def is_embedded(fingerprint: str | None) -> bool:
    return fingerprint in (None, *RELEASED) or fingerprint == Bundle.open().manifest.fingerprint


def bundle_of(engine: Engine) -> str | None:
    return str(engine.folder) if engine.folder else EMBEDDED if is_embedded(engine.fingerprint) else None


def remembered_bundle(store: Store) -> str | None:
    adopting, _ = store.setting("adopting") or (None, 0)
    return store.setting("bundle") or (EMBEDDED if is_embedded(adopting or store.setting("model")) else None)


def remembered_engine(store: Store) -> Engine:
    if (bundle := remembered_bundle(store)) is None:
        raise FileError(store.folder, "was made with a bundle, and cannot say where that is; pass it with --bundle")
    if bundle == EMBEDDED:
        return Engine.load()
    if not Path(bundle).exists():
        raise FileError(store.folder, f"was made with the bundle {bundle}, which is gone; pass it with --bundle")
    return Engine.load(bundle)


def holds_model(store: Store, engine: Engine) -> bool:
    return store.setting("model") == engine.fingerprint


def ready_for_reading(store: Store, engine: Engine) -> bool:
    """A reader finishes an upgrade of the gallery's own model. It never moves the gallery to another."""
    if holds_model(store, engine):
        known = store.setting("bundle")
        if store.writable and not (known == EMBEDDED or (known and Path(known).exists())) and bundle_of(engine):
            store.set(bundle=bundle_of(engine))
    elif (store.writable or store.is_copy) and bundle_of(engine) == (remembered_bundle(store) or ""):
        adopt_model(store, engine)
    return holds_model(store, engine)


def engine_if_at_hand(store: Store, load: Callable[[], Engine]) -> Engine | None:
    """For corrections and erasures, which a model helps with, and a missing one must not stop."""
    try:
        return engine if ready_for_reading(store, engine := load()) else None
    except QaReidError as error:
        warn(f"going on without a model to compare people: {error}")
        return None


def adopt_model(store: Store, engine: Engine) -> None:
    """Encodes every crop again if another model made the signatures. Goes on from where a killed attempt stopped."""
    with store.turn():
        if store.setting("bundle") != bundle_of(engine):
            store.set(bundle=bundle_of(engine))
        if holds_model(store, engine):
            return
        model, done = store.setting("adopting") or (None, 0)
        if remaining := sightings_after(store, done if model == engine.fingerprint else 0):
            log(f"{store.folder} was made with another model; encoding its {len(remaining):,} crops again")
        for part in progress(blocks(len(remaining), BLOCK), "Encoding"):
            with store.transaction():
                encode_again(store, engine, remaining[part])
                store.set(model=None, adopting=(engine.fingerprint, remaining[part][-1]))
        with store.writing():
            store.set(model=engine.fingerprint, adopting=None)
            refresh_people(store, all_people(store))
            store.sightings_changed()


def encode_again(store: Store, engine: Engine, sightings: list[int]) -> None:
    """A damaged crop gets a blank signature."""
    crops = {key: pixels for key in sightings if (pixels := crop_pixels(store, key)) is not None}
    signatures = engine.encode(list(crops.values()))
    encoded = {key: signatures[index] for index, key in enumerate(crops)}
    blank = Signatures(np.zeros(1, engine.record_type), engine.fingerprint)
    for key in sightings:
        replace_signature(store, key, encoded.get(key, blank))
