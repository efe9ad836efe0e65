"""Naming a person from photos."""

from pathlib import Path

from qareid.runtime.gallery.corrections import checked_name, name_person
from qareid.runtime.gallery.grouping import decide, followers, matching
from qareid.runtime.gallery.knowledge import Knowledge, knowledge_of
from qareid.runtime.gallery.photos import ENROLLED
from qareid.runtime.identity.evidence import Evidence
from qareid.runtime.inference.engine import Engine
from qareid.runtime.store import people
from qareid.runtime.store.clusters import read_clusters, save_cluster
from qareid.runtime.store.embeddings import exemplars_of
from qareid.runtime.store.recordings import add_recording
from qareid.runtime.store.sightings import add_sighting
from qareid.runtime.store.store import Store
from qareid.runtime.store.tracklets import add_tracklet
from qareid.runtime.tracking.tracklets import Crop


def enroll(store: Store, engine: Engine, name: str, photos: list[Crop]) -> int:
    """Adds the photos to the person of that name, else to an unnamed one whom they show, else to a new one."""
    person = people.person_named(store, name := checked_name(name))
    enrolled = set(people.enrolled_crops(store, person)) if person else set()
    new = {photo.image: photo for photo in photos if photo.image not in enrolled}
    tracklets = [add_photo(store, photo) for photo in new.values()]
    if person and not tracklets:
        return person
    person = person or claim_unnamed(knowledge_of(store, engine), tracklets) or people.add_person(store)
    people.assign(store, dict.fromkeys(tracklets, person))
    for tracklet in tracklets:  # they may show several outfits; those that are alike are joined next
        save_cluster(store, person, [], [tracklet])
    name_person(store, person, name, tracklets)
    decide(store, engine, tracklets)
    return person


def add_photo(store: Store, photo: Crop) -> int:
    place = photo.place
    recording = add_recording(store, "photo", uri=str(Path(place.source).absolute()), camera=ENROLLED, finished=True)
    tracklet = add_tracklet(store, ENROLLED, place.time, timed=False, enrolled=True)
    where = (tracklet, recording, ENROLLED, place.time, None, place.box)
    add_sighting(store, *where, photo.image, photo.signature, photo.infrared)
    return tracklet


def claim_unnamed(knowledge: Knowledge, photos: list[int]) -> int | None:
    """The unnamed person whom the photos show. Their tracklets that match no photo go to someone new."""
    store = knowledge.store
    singly = knowledge.evidence(exemplars_of(store, photos).values())
    anchors: list[Evidence] = [sum(singly[1:], singly[0]), *singly]
    nearest = [each for each in read_clusters(store, knowledge.nearest_clusters(anchors)) if not each.named]
    links = [anchors[0].link(theirs) for theirs in knowledge.evidence(each.exemplars for each in nearest)]
    if not links or max(links) <= knowledge.thresholds.bar_to_cluster(store.size_of("people")):
        return None
    person = nearest[links.index(max(links))].person
    own = people.tracklets_of(store, person)
    taken, is_all = followers(store, person, matching(knowledge, own, anchors))
    if taken and not is_all:
        people.move(store, set(own).difference(taken), people.add_person(store))
    return person if taken else None
