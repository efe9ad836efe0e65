"""People: who they are, their exemplars, and users' corrections. Callers hold the transaction."""

import json
import os
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from qareid.runtime.errors import QaReidError
from qareid.runtime.sources.clock import to_iso
from qareid.runtime.store.store import IN_LIST, Store, label, listed, printable
from qareid.runtime.store.vectors import from_bytes, mean_direction

EXEMPLARS = 8
IDENTIFIER = re.compile(r"[Pp](\d{1,18})")


def choose_exemplars(sightings: Sequence[int]) -> list[int]:
    """A few, spread evenly from the first to the latest."""
    if len(sightings) <= EXEMPLARS:
        return list(sightings)
    return [sightings[step * (len(sightings) - 1) // (EXEMPLARS - 1)] for step in range(EXEMPLARS)]


def refresh_people(store: Store, people: Iterable[int | None]) -> None:
    """After their sightings changed: chooses exemplars anew, and removes whoever has no sighting left."""
    for person in set(people) - {None}:
        query = "SELECT sightings.id, file FROM sightings JOIN visits ON visits.id = visit WHERE person = ? ORDER BY 1"
        rows = store.execute(query, (person,)).fetchall()
        if not rows:
            store.execute("DELETE FROM people WHERE id = ?", (person,))
            continue
        enrolled = [key for key, file in rows if file is None]
        exemplars = sorted({*choose_exemplars(enrolled), *choose_exemplars([key for key, _ in rows])})
        vector = mean_direction(
            from_bytes(store.column(f"SELECT vector FROM sightings WHERE id {IN_LIST}", listed(exemplars)))
        )
        values = (np.array(exemplars, "<i8").tobytes(), vector.tobytes(), person)
        store.execute("UPDATE people SET exemplars = ?, vector = ? WHERE id = ?", values)


def exemplars_in(blob: bytes) -> list[int]:
    return np.frombuffer(blob, "<i8").tolist()


def clean_name(name: str) -> str:
    """One spelling for each name, however its accents were typed."""
    return unicodedata.normalize("NFC", printable(name).strip())


def person_named(store: Store, name: str) -> int | None:
    return store.value("SELECT id FROM people WHERE name = ?", clean_name(name))


def find_person(store: Store, who: str) -> int:
    """By name, or by an identifier such as P12."""
    number = IDENTIFIER.fullmatch(who.strip())
    person = store.value("SELECT id FROM people WHERE id = ?", int(number[1])) if number else person_named(store, who)
    if person is None:
        raise QaReidError(f"nobody in {store.folder} is called '{who}'; `qareid people` lists who is")
    return person


def name_person(store: Store, person: int, name: str) -> None:
    name = clean_name(name)
    if not name or IDENTIFIER.fullmatch(name):
        raise QaReidError(f"'{name}' cannot be a name: it is empty, or looks like an identifier")
    if person_named(store, name) not in (None, person):
        raise QaReidError(f"someone else is called '{name}' already; if they are one person, merge them")
    store.execute("UPDATE people SET name = ? WHERE id = ?", (name, person))


def merge_people(store: Store, people: list[int]) -> None:
    """Into the first, who takes the first name that any of them has."""
    names = [store.value("SELECT name FROM people WHERE id = ?", person) for person in people]
    store.execute(f"UPDATE visits SET person = ? WHERE person {IN_LIST}", (people[0], listed(people)))
    refresh_people(store, people)
    store.execute("UPDATE people SET name = ? WHERE id = ?", (next(filter(None, names), None), people[0]))


def split_person(store: Store, person: int, sightings: Sequence[int | str | Path]) -> int:
    """Gives the visits of some sightings, named by number or by source file, to a new person."""
    rows, visits = store.execute("SELECT id, source, visit FROM seen WHERE person = ?", (person,)).fetchall(), set()
    for wanted in sightings:
        path = os.fsencode(Path(str(wanted)).resolve())
        found = {visit for key, source, visit in rows if str(key) == str(wanted) or source == path}
        if not found:
            raise QaReidError(f"'{wanted}' is not one of P{person}'s sightings; sightings.csv has their numbers")
        visits |= found
    if not visits or visits == {row["visit"] for row in rows}:
        raise QaReidError(f"a split must move some of P{person}'s visits, and leave some")
    other = store.insert("people", name=None)
    store.execute(f"UPDATE visits SET person = ? WHERE id {IN_LIST}", (other, listed(visits)))
    refresh_people(store, [person, other])
    return other


def list_people(store: Store, only: int | None = None) -> list[dict[str, Any]]:
    rows = store.execute(
        "SELECT person, name, count(*), count(DISTINCT visit), json_group_array(DISTINCT camera), min(time), max(time) "
        f"FROM seen WHERE person {'= ?' if only else '> ?'} GROUP BY person",
        (only or 0,),
    )
    return [
        {
            "person": label(person, name),
            "person_id": label(person, None),
            "name": name,
            "sightings": sightings,
            "visits": visits,
            "cameras": sorted(json.loads(cameras)),
            "first_seen": to_iso(first),
            "last_seen": to_iso(last),
        }
        for person, name, sightings, visits, cameras, first, last in rows
    ]
