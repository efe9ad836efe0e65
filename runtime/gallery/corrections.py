"""What users say about people. Each correction is logged. Callers hold the transaction."""

import re
import sqlite3
import time
import unicodedata
from collections.abc import Sequence

from qareid.runtime.errors import QaReidError
from qareid.runtime.results import Undone
from qareid.runtime.store import people
from qareid.runtime.store.corrections import last_corrections, log_correction, mark_undone, split_off, tracklets_in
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


def checked_name(name: str) -> str:
    if not (name := clean_name(name)) or IDENTIFIER.fullmatch(name):
        raise QaReidError(f"'{name}' cannot be a name: it is empty, or looks like an identifier")
    return name


def name_person(store: Store, person: int, name: str, photos: Sequence[int] | None = None) -> None:
    """The evidence for the name is the tracklets of enrolled `photos`, or else all that the person has now."""
    name, old_name = checked_name(name), people.name_of(store, person)
    if people.person_named(store, name) not in (None, person):
        raise QaReidError(f"someone else is called '{name}' already; if they are one person, merge them")
    people.set_name(store, person, name)
    evidence = owned_by(store, person) if photos is None else dict.fromkeys(photos)
    log_correction(store, "name" if photos is None else "enroll", person, evidence, name=name, old_name=old_name)
    people.refresh_people(store, [person])


def owned_by(store: Store, *owners: int) -> dict[int, int]:
    return {tracklet: owner for owner in owners for tracklet in people.tracklets_of(store, owner)}


def merge_people(store: Store, person: int, others: Sequence[int]) -> list[str]:
    """Into `person`, who takes the first name that any of them has. Returns a notice for each name that goes."""
    notices, now = [], time.time()
    for other in dict.fromkeys(other for other in others if other != person):
        old_name, other_name = people.name_of(store, person), people.name_of(store, other)
        before = owned_by(store, person, other)
        people.assign(store, {}, {other: person})
        people.set_name(store, person, name := old_name or other_name)
        names = {"name": name, "old_name": old_name, "other_name": other_name}
        log_correction(store, "merge", person, before, other=other, time=now, **names)
        if old_name and other_name:
            notices.append(f"the name '{other_name}' is dropped for '{name}'; `qareid people undo` brings it back")
    people.refresh_people(store, [person])
    return notices


def reject_pair(store: Store, person: int, other: int) -> None:
    if person == other:
        raise QaReidError(f"those are both P{person}; `qareid people split` takes a person apart")
    log_correction(store, "reject", person, owned_by(store, person, other), other=other)


def undo_last(store: Store) -> tuple[Undone, list[int]]:
    """Takes back the latest command that stands. Returns it, and the tracklets of any photos that it enrolled."""
    if not (rows := last_corrections(store)):
        raise QaReidError(f"{store.folder} has no correction to undo")
    for row in rows:
        mark_undone(store, row["id"])
        if person := people.person_numbered(store, row["person"]):
            take_back(store, row, person)
            people.refresh_people(store, [person])
    undone: Undone = {
        "undone": rows[0]["kind"],
        "person_id": f"P{rows[0]['person']}",
        "other_ids": [f"P{row['other']}" for row in reversed(rows) if row["other"]],
        "name": rows[0]["name"],
    }
    return undone, tracklets_in(store, rows[0]["id"], None)


def take_back(store: Store, row: sqlite3.Row, person: int) -> None:
    if row["name"] != row["old_name"]:
        people.set_name(store, person, row["old_name"])
    other = people.person_numbered(store, row["other"] or 0)
    if row["kind"] == "merge" and (theirs := tracklets_in(store, row["id"], row["other"])):
        # Whoever has since joined a cluster that was theirs alone goes with them.
        shared = people.cluster_mates(store, tracklets_in(store, row["id"], row["person"]))
        people.revive(store, row["other"], row["other_name"], {*theirs, *people.cluster_mates(store, theirs) - shared})
    elif row["kind"] == "split" and other and other != person:
        if people.name_of(store, other):  # they have since matched someone named, who stays
            people.move(store, split_off(store, row["id"], row["other"]), person)
        else:
            people.assign(store, {}, {other: person})
