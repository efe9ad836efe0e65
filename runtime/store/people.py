"""People: their tracklets, exemplars, names and aliases, and the log of corrections. Callers hold the transaction."""

import json
import sqlite3
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import groupby
from typing import NamedTuple

import numpy as np

from qareid.runtime.identity.exemplars import choose_exemplars
from qareid.runtime.results import Person
from qareid.runtime.sources.clock import to_iso
from qareid.runtime.store.store import IN_LIST, Store, listed
from qareid.runtime.store.vectors import from_bytes, mean_direction
from qareid.runtime.store.visits import arrange_visits


class Cluster(NamedTuple):
    """A person, or one tracklet."""

    number: int
    name: str | None
    exemplars: list[int]
    vector: np.ndarray  # a unit vector: the exemplars' mean


def add_person(store: Store) -> int:
    return store.insert("people", name=None)


def person_named(store: Store, name: str) -> int | None:
    return store.value("SELECT id FROM people WHERE name = ?", name)


def person_numbered(store: Store, number: int) -> int | None:
    """A merged person's number means the one that they became."""
    return store.value("SELECT id FROM people WHERE id = ?1 UNION SELECT person FROM aliases WHERE alias = ?1", number)


def name_of(store: Store, person: int) -> str | None:
    return store.value("SELECT name FROM people WHERE id = ?", person)


def set_name(store: Store, person: int, name: str | None) -> None:
    store.update("people", person, name=name)


def tracklets_of(store: Store, person: int) -> list[int]:
    return store.column("SELECT tracklet FROM members WHERE person = ?", person)


def owners(store: Store, tracklets: Iterable[int]) -> dict[int, int | None]:
    return dict(
        map(tuple, store.rows(f"SELECT tracklet, person FROM members WHERE tracklet {IN_LIST}", listed(tracklets)))
    )


def sources_of(store: Store, person: int) -> list[sqlite3.Row]:
    return store.rows("SELECT id, source, tracklet FROM seen WHERE person = ?", person)


def enrolled_crops(store: Store, person: int) -> list[bytes]:
    return store.column("SELECT image FROM seen JOIN crops USING (id) WHERE person = ? AND enrolled", person)


def assign(store: Store, people: Mapping[int, int], merged: Mapping[int, int] = {}) -> set[int]:
    """Gives tracklets to people, and makes each `merged` person an alias of another. Returns the visits touched."""
    people = {**{each: person for alias, person in merged.items() for each in tracklets_of(store, alias)}, **people}
    before = owners(store, people)
    store.connection.executemany("UPDATE members SET person = ?2 WHERE tracklet = ?1", people.items())
    visits = arrange_visits(store, people)
    for alias, person in merged.items():
        store.execute("UPDATE aliases SET person = ? WHERE person = ?", (person, alias))
        store.execute(
            "UPDATE people SET inherited = 1 WHERE id = ? AND (SELECT inherited FROM people WHERE id = ?)",
            (person, alias),
        )
        store.execute("DELETE FROM people WHERE id = ?", (alias,))
        store.insert("aliases", alias=alias, person=person)
    refresh_people(store, {*before.values(), *people.values()} - merged.keys())
    return visits


def refresh_people(store: Store, people: Iterable[int | None]) -> None:
    """After their sightings changed: chooses exemplars anew, and removes whoever has no sighting left."""
    query = (
        "SELECT s.id, enrolled FROM members JOIN tracklets AS t ON t.id = members.tracklet "
        "JOIN sightings AS s ON s.tracklet = t.id WHERE person = ? ORDER BY 1"
    )
    for person in filter(None, set(people)):
        if not (rows := store.rows(query, person)):
            remove_person(store, person)
            continue
        photos = [key for key, enrolled in rows if enrolled]
        exemplars = sorted({*choose_exemplars(photos), *choose_exemplars([key for key, _ in rows])})
        vectors = from_bytes(store.column(f"SELECT vector FROM sightings WHERE id {IN_LIST}", listed(exemplars)))
        packed = np.array(exemplars, "<i8").tobytes()
        store.update("people", person, exemplars=packed, vector=mean_direction(vectors).tobytes())


def remove_person(store: Store, person: int) -> None:
    """Every name that they had goes from the log. A split holds none, and still keeps its other side apart."""
    numbers = listed([person, *store.column("SELECT alias FROM aliases WHERE person = ?", person)])
    store.execute(f"DELETE FROM corrections WHERE person {IN_LIST} AND kind NOT IN ('split', 'reject')", (numbers,))
    store.execute("DELETE FROM people WHERE id = ?", (person,))


def log_correction(store: Store, kind: str, person: int, before: Mapping[int, int | None], **facts: object) -> None:
    """Call it once the change is made. `before` holds the tracklets that it speaks of, with whose they were."""
    number = store.insert("corrections", time=time.time(), kind=kind, person=person, **facts)
    rows = [(tracklet, number, before[tracklet], owner) for tracklet, owner in owners(store, before).items()]
    store.connection.executemany("INSERT INTO corrected VALUES (?, ?, ?, ?)", rows)


def aliases_after(store: Store, last: int) -> list[sqlite3.Row]:
    return store.rows("SELECT * FROM aliases WHERE id > ? ORDER BY id", last)


def last_alias(store: Store) -> int:
    return store.value("SELECT max(id) FROM aliases") or 0


def all_people(store: Store) -> list[Cluster]:
    return [
        Cluster(person, name, np.frombuffer(exemplars, "<i8").tolist(), np.frombuffer(vector, np.float32))
        for person, name, exemplars, vector in store.execute("SELECT id, name, exemplars, vector FROM people")
    ]


def tracklet_clusters(store: Store, tracklets: Iterable[int]) -> Iterator[Cluster]:
    query = f"SELECT tracklet, id, vector FROM sightings WHERE tracklet {IN_LIST} ORDER BY tracklet, id"
    for tracklet, rows in groupby(store.execute(query, (listed(tracklets),)), lambda row: row[0]):
        _, sightings, vectors = zip(*rows, strict=True)
        yield Cluster(tracklet, None, choose_exemplars(sightings), mean_direction(from_bytes(list(vectors))))


def undecided_tracklets(store: Store, count: int) -> list[int]:
    return store.column("SELECT tracklet FROM members WHERE person IS NULL ORDER BY tracklet LIMIT ?", count)


def lone_tracklets(store: Store, tracklets: Iterable[int]) -> dict[int, int]:
    """Those that are all that there is of a person, of whom nobody has said anything; each with that person."""
    query = f"""
    SELECT tracklet, person FROM members AS m JOIN people ON id = person WHERE tracklet {IN_LIST} AND NOT inherited
        AND NOT EXISTS (SELECT 1 FROM members WHERE person = m.person AND tracklet != m.tracklet)
        AND NOT EXISTS (SELECT 1 FROM corrected WHERE tracklet = m.tracklet)
    """
    return dict(map(tuple, store.rows(query, listed(tracklets))))


def strangers_to(store: Store, tracklets: Collection[int]) -> list[sqlite3.Row]:
    """Rows of a tracklet, one that shared a frame with it, and that one's person."""
    query = "SELECT s.tracklet, other, person FROM strangers AS s JOIN members AS m ON m.tracklet = other"
    return store.rows(f"{query} WHERE s.tracklet {IN_LIST}", listed(tracklets))


def list_people(store: Store, only: int | None = None) -> list[Person]:
    rows = store.execute(
        "SELECT person, name, count(*), count(DISTINCT visit), json_group_array(DISTINCT camera), min(local_time), "
        f"max(local_time) FROM seen WHERE person {'= ?' if only else '> ?'} GROUP BY person",
        (only or 0,),
    )
    return [
        {
            "person": name or f"P{person}",
            "person_id": f"P{person}",
            "name": name,
            "sightings": sightings,
            "visits": visits,
            "cameras": sorted(json.loads(cameras)),
            "first_seen": to_iso(first),
            "last_seen": to_iso(last),
        }
        for person, name, sightings, visits, cameras, first, last in rows
    ]
