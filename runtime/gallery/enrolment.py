"""Naming a person from photos."""

from qareid.runtime.gallery.people import find_person, name_person, person_named, refresh_people
from qareid.runtime.gallery.search import Searcher
from qareid.runtime.inference.signatures import Signatures
from qareid.runtime.store.signatures import add_visit
from qareid.runtime.tracking.visits import Sighting, Visit


def enroll(searcher: Searcher, name: str, photos: list[Sighting]) -> int:
    """Adds the photos to the person of that name, else to an unnamed one whom they show, else to a new one."""
    store, signatures = searcher.store, searcher.engine.encode([photo.pixels for photo in photos])
    person = person_named(store, name) or unnamed_match(searcher, signatures)
    with store.transaction():
        person = person or store.insert("people", name=None)
        name_person(store, person, name)
        enrolled = set(map(store.crop, store.column("SELECT id FROM seen WHERE person = ? AND enrolled", person)))
        for index, photo in enumerate(photos):
            if photo.crop not in enrolled:
                enrolled.add(photo.crop)
                add_visit(store, Visit([photo], photo.box), signatures[index], [None], None, person)
        refresh_people(store, [person])
    return person


def unnamed_match(searcher: Searcher, signatures: Signatures) -> int | None:
    results = [searcher.search(signatures[index]) for index in range(len(signatures))]
    unnamed = [
        result["matches"][0] for result in results if result["person"] and result["person"] == result["person_id"]
    ]
    return find_person(searcher.store, max(unnamed, key=lambda match: match["score"])["person"]) if unnamed else None
