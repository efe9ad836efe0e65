"""What users say about people. Each correction is logged. Callers hold the transaction."""

import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from qareid.runtime.errors import QaReidError
from qareid.runtime.store import people
from qareid.runtime.store.store import Store, as_text

IDENTIFIER = re.compile(r"[Pp](\d{1,18})")


def clean_name(name: str) -> str:
    """One spelling for each name, however its accents were typed."""
    return unicodedata.normalize("NFC", as_text(name).strip())


def find_person(store: Store, who: str) -> int:
    """By name, or by an identifier such as P12."""
    number = IDENTIFIER.fullmatch(who.strip())
    person = people.person_numbered(store, int(number[1])) if number else people.person_named(store, clean_name(who))
    if person is None:
        raise QaReidError(f"nobody in {store.folder} is called '{who}'; `qareid people` lists who is")
    return person


def name_person(store: Store, person: int, name: str, photos: Sequence[int] | None = None) -> None:
    """The evidence for the name is the tracklets of enrolled `photos`, or else all that the person has now."""
    name, old_name = clean_name(name), people.name_of(store, person)
    if not name or IDENTIFIER.fullmatch(name):
        raise QaReidError(f"'{name}' cannot be a name: it is empty, or looks like an identifier")
    if people.person_named(store, name) not in (None, person):
        raise QaReidError(f"someone else is called '{name}' already; if they are one person, merge them")
    people.set_name(store, person, name)
    evidence = dict.fromkeys(people.tracklets_of(store, person), person) if photos is None else dict.fromkeys(photos)
    people.log_correction(store, "name" if photos is None else "enroll", person, evidence, name=name, old_name=old_name)


def merge_people(store: Store, person: int, others: Sequence[int]) -> None:
    """Into `person`, who takes the first name that any of them has."""
    for other in dict.fromkeys(other for other in others if other != person):
        old_name, other_name = people.name_of(store, person), people.name_of(store, other)
        before = {tracklet: owner for owner in (person, other) for tracklet in people.tracklets_of(store, owner)}
        people.assign(store, {}, {other: person})
        people.set_name(store, person, name := old_name or other_name)
        names = {"name": name, "old_name": old_name, "other_name": other_name}
        people.log_correction(store, "merge", person, before, other=other, **names)


def split_person(store: Store, person: int, sightings: Sequence[int | str | Path]) -> int:
    """Gives the tracklets of some sightings, named by number or by source file, to a new person."""
    rows, leaving = people.sources_of(store, person), set()
    for wanted in sightings:
        paths = {os.fsencode(path) for path in (Path(str(wanted)).absolute(), Path(str(wanted)).resolve())}
        found = {tracklet for key, source, tracklet in rows if str(key) == str(wanted) or source in paths}
        if not found:
            raise QaReidError(f"'{wanted}' is not one of P{person}'s sightings; sightings.csv has their numbers")
        leaving |= found
    before = dict.fromkeys(people.tracklets_of(store, person), person)
    if not leaving or leaving == before.keys():
        raise QaReidError(f"a split must move some of P{person}'s tracklets, and leave some")
    other = people.add_person(store)
    people.assign(store, dict.fromkeys(leaving, other))
    people.log_correction(store, "split", person, before, other=other)
    return other
