"""People: their tracklets, names and aliases. Callers hold the transaction."""

import json
import sqlite3
from collections.abc import Collection, Iterable, Mapping

from qareid.runtime.results import Person
from qareid.runtime.sources.clock import to_iso
from qareid.runtime.store.clusters import clusters_of, refresh_clusters, save_cluster
from qareid.runtime.store.store import IN_LIST, Store, listed
from qareid.runtime.store.visits import arrange_visits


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
    """Gives tracklets to people, and makes each `merged` person an alias of another. Returns the visits touched.

    A merged person's clusters go with them. The caller puts the other tracklets in clusters.
    """
    people = {**{each: person for alias, person in merged.items() for each in tracklets_of(store, alias)}, **people}
    store.connection.executemany("UPDATE members SET person = ?2 WHERE tracklet = ?1", people.items())
    visits = arrange_visits(store, people)
    for alias, person in merged.items():
        for table in ("aliases", "clusters"):
            store.execute(f"UPDATE {table} SET person = ? WHERE person = ?", (person, alias))
        if store.value("DELETE FROM people WHERE id = ? RETURNING inherited", alias):
            store.update("people", person, inherited=1)
        store.insert("aliases", alias=alias, person=person, via=person)
    return visits


def move(store: Store, tracklets: Collection[int], person: int) -> set[int]:
    """Takes tracklets from their people. Those that shared a cluster share a new one. Returns the visits touched."""
    losers = set(owners(store, tracklets).values())
    visits = assign(store, dict.fromkeys(tracklets, person))
    for together in clusters_of(store, tracklets).values():
        save_cluster(store, person, [], together)
    refresh_people(store, losers)
    return visits


def revive(store: Store, alias: int, name: str | None, tracklets: Collection[int]) -> None:
    """Makes a person of an alias again."""
    query = (
        "INSERT INTO people SELECT ?1, ?2, inherited FROM people JOIN aliases ON person = people.id WHERE alias = ?1"
    )
    store.execute(query, (alias, name))
    store.execute("DELETE FROM aliases WHERE alias = ?", (alias,))
    former = "WITH RECURSIVE former(id) AS (SELECT ?1 UNION SELECT alias FROM aliases JOIN former ON via = former.id)"
    store.execute(f"{former} UPDATE aliases SET person = ?1 WHERE via IN former", (alias,))
    move(store, tracklets, alias)


def refresh_people(store: Store, people: Iterable[int | None]) -> None:
    """After their sightings changed: chooses exemplars anew, and removes whoever has no sighting left."""
    for person in filter(None, set(people)):
        refresh_clusters(store, person)
        if not store.value("SELECT 1 FROM members WHERE person = ?", person):
            remove_person(store, person)


def remove_person(store: Store, person: int) -> None:
    """Every name that they had goes from the log. A split holds none, and still keeps its other side apart."""
    numbers = listed([person, *store.column("SELECT alias FROM aliases WHERE person = ?", person)])
    store.execute(f"DELETE FROM corrections WHERE person {IN_LIST} AND kind NOT IN ('split', 'reject')", (numbers,))
    store.execute("DELETE FROM people WHERE id = ?", (person,))


def aliases_after(store: Store, last: int) -> list[sqlite3.Row]:
    return store.rows("SELECT id, alias, person FROM aliases WHERE id > ? ORDER BY id", last)


def last_alias(store: Store) -> int:
    return store.value("SELECT max(id) FROM aliases") or 0


def all_people(store: Store) -> dict[int, str | None]:
    """Each one's name."""
    return dict(map(tuple, store.rows("SELECT id, name FROM people")))


def undecided_tracklets(store: Store, count: int) -> list[int]:
    return store.column("SELECT tracklet FROM members WHERE person IS NULL ORDER BY tracklet LIMIT ?", count)


def cluster_mates(store: Store, tracklets: Iterable[int]) -> set[int]:
    """All the tracklets of these ones' clusters."""
    query = f"SELECT tracklet FROM members WHERE cluster IN (SELECT cluster FROM members WHERE tracklet {IN_LIST})"
    return set(store.column(query, listed(tracklets)))


def strangers_to(store: Store, tracklets: Collection[int]) -> list[sqlite3.Row]:
    """Rows of a tracklet, one that shared a frame with it, and that one's person."""
    query = "SELECT s.tracklet, other, person FROM strangers AS s JOIN members AS m ON m.tracklet = other"
    return store.rows(f"{query} WHERE s.tracklet {IN_LIST}", listed(tracklets))


def list_people(store: Store, only: int | None = None) -> list[Person]:
    """An enrolled photo is a sighting, but no visit, and it has no camera or time."""
    seen = "FILTER (WHERE NOT enrolled)"
    rows = store.execute(
        f"SELECT person, name, count(*), count(DISTINCT visit) {seen}, json_group_array(DISTINCT camera) {seen}, "
        f"min(start + utc_offset) {seen}, max(end + utc_offset) {seen} FROM members "
        "JOIN people ON people.id = person JOIN tracklets AS t ON t.id = members.tracklet "
        "JOIN (SELECT tracklet FROM sightings) USING (tracklet) "
        f"WHERE person {'= ?' if only else '> ?'} GROUP BY person",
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
            "first_seen": None if first is None else to_iso(first),
            "last_seen": None if last is None else to_iso(last),
        }
        for person, name, sightings, visits, cameras, first, last in rows
    ]
