"""Crops from someone else's detector and tracker."""

import hashlib
import json
import time as clock
from collections.abc import Sequence
from datetime import datetime
from numbers import Real

from qareid.runtime.errors import QaReidError
from qareid.runtime.gallery.appending import Appender
from qareid.runtime.gallery.grouping import decide
from qareid.runtime.gallery.photos import Photo, load_photo, lone_place, loose_crop
from qareid.runtime.gallery.readings import LooseCrop
from qareid.runtime.inference.engine import Engine
from qareid.runtime.results import Sighting
from qareid.runtime.sources.clock import Moment
from qareid.runtime.store import tracklets
from qareid.runtime.store.recordings import stream_recording
from qareid.runtime.store.sightings import describe_sighting
from qareid.runtime.store.store import Store
from qareid.runtime.store.visits import LONGEST_GAP
from qareid.runtime.tracking.tracklets import Crop, Piece

SOURCE = "added"
LATEST = 253_370_764_800  # seconds since 1970 at the start of the year 9999

type Time = datetime | float | None


def moment_of(time: Time) -> Moment:
    if isinstance(time, datetime) and 1970 < time.year < 9999:
        return Moment.of(time, "clock")
    seconds = clock.time() if time is None else time
    if not isinstance(seconds, Real) or not 0 <= float(seconds) < LATEST:
        raise QaReidError(f"time must be a datetime after 1970, or seconds since then, not {time!r}")
    return Moment.at(float(seconds), "clock")


def check_track(track: object) -> None:
    if not isinstance(track, Real | str | None):
        raise QaReidError(f"track must be one number or name, not {type(track).__name__}; add each track's crops apart")
    if track == -1:  # as one track, these would make strangers one person
        raise QaReidError("track -1 is what trackers call a box that is not yet confirmed; skip it, or pass no track")


def loose_crops(photos: Sequence[Photo], camera: str, time: Time) -> list[LooseCrop]:
    if not isinstance(camera, str) or not camera.strip():
        raise QaReidError("camera must be a name")
    moment = moment_of(time)
    return [
        loose_crop(camera, lone_place(SOURCE, moment, (0, 0, image.shape[1], image.shape[0])), image, data)
        for _, image, data in map(load_photo, photos)
    ]


def add_crops(store: Store, engine: Engine, crops: list[Crop], camera: str, track: object) -> list[Sighting]:
    """Returns their sightings, but for those of someone forgotten. The caller holds the transaction."""
    appender, added = Appender(store), []
    for crop in crops:
        if number := appender.add(Piece.of_crop(camera, crop), key_of(store, crop, camera, track)):
            added.append((number, crop))
    if added and track is not None:  # two tracks at one instant are in one frame
        present = tracklets.tracks_at(store, stream_recording(store, SOURCE, camera), crops[0].place.time.seconds)
        tracklets.add_strangers(store, added[0][0], present)
    decide(store, engine, appender.settle()[0])
    found = (tracklets.find_crop(store, number, crop.place.time.seconds, crop.image) for number, crop in added)
    return [describe_sighting(store, sighting) for sighting in found if sighting]


def key_of(store: Store, crop: Crop, camera: str, track: object) -> str:
    """Trackers use their numbers again after a restart, so a track that has been silent is a new tracklet."""
    seconds = crop.place.time.seconds
    if track is None:
        return json.dumps([camera, seconds, hashlib.sha256(crop.image).hexdigest()])
    prefix = f"{tracklets.TRACK}{json.dumps([camera, str(track)])}"
    return tracklets.key_near(store, prefix, seconds, LONGEST_GAP) or f"{prefix}{seconds}"
