"""Naming a person from photos."""

from pathlib import Path

from qareid.runtime.gallery.corrections import clean_name, find_person, name_person
from qareid.runtime.gallery.photos import ENROLLED
from qareid.runtime.gallery.search import Searcher
from qareid.runtime.store import people
from qareid.runtime.store.recordings import add_recording
from qareid.runtime.store.sightings import add_sighting
from qareid.runtime.store.store import Store
from qareid.runtime.store.tracklets import add_tracklet
from qareid.runtime.tracking.tracklets import Crop


def enroll(searcher: Searcher, name: str, photos: list[Crop]) -> int:
    """Adds the photos to the person of that name, else to an unnamed one whom they show, else to a new one."""
    store = searcher.store
    person = people.person_named(store, clean_name(name)) or unnamed_match(searcher, photos) or people.add_person(store)
    enrolled = set(people.enrolled_crops(store, person))
    new = {photo.image: photo for photo in photos if photo.image not in enrolled}
    tracklets = [add_photo(store, photo) for photo in new.values()]
    people.assign(store, dict.fromkeys(tracklets, person))
    name_person(store, person, name, tracklets)
    return person


def add_photo(store: Store, photo: Crop) -> int:
    place = photo.place
    recording = add_recording(store, "photo", uri=str(Path(place.source).absolute()), camera=ENROLLED, finished=True)
    tracklet = add_tracklet(store, ENROLLED, place.time, timed=False, enrolled=True)
    add_sighting(store, tracklet, recording, ENROLLED, place.time, None, place.box, photo.image, photo.signature)
    return tracklet


def unnamed_match(searcher: Searcher, photos: list[Crop]) -> int | None:
    verdicts = [searcher.judge(photo.signature) for photo in photos]
    unnamed = [match for match, _ in verdicts if match and match["person"] == match["person_id"]]
    best = max(unnamed, key=lambda match: match["score"], default=None)
    return find_person(searcher.store, str(best["person_id"])) if best else None
