"""Pages of people, visits and sightings, for looking through a gallery of any size. Callers hold the transaction."""

import json
import sqlite3
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from math import inf
from typing import Literal, NamedTuple, TypedDict

from qareid.runtime.results import Person, Sighting
from qareid.runtime.sources.clock import to_iso
from qareid.runtime.store.people import list_people
from qareid.runtime.store.sightings import describe, label
from qareid.runtime.store.store import IN_LIST, Store, as_text, listed
from qareid.runtime.store.visits import APPEARED

type Order = Literal["id", "recent", "visits", "unnamed"]

ORDERS = {
    "id": "p.id",
    "recent": "last DESC, p.id",
    "visits": "name IS NULL, count DESC, p.id",
    "unnamed": "name IS NOT NULL, count DESC, p.id",
}
OF_PHOTOS = "SELECT visit FROM tracklets CROSS JOIN members ON tracklet = id WHERE enrolled AND visit IS NOT NULL"
FILMED = f"v.id NOT IN ({OF_PHOTOS})"  # an enrolled photo is no visit
PORTRAIT_TRACKLETS = 20


class Visit(TypedDict):
    visit: int
    person: str
    person_id: str
    camera: str
    start: str
    end: str
    origin: str | None  # of its time: name, container, exif, file or clock
    sightings: list[int]


class Camera(TypedDict):
    camera: str
    visits: int
    latest: Visit | None


class Page[Item](NamedTuple):
    items: list[Item]
    total: int


@dataclass(frozen=True)
class Choice:
    """Which visits are meant. Times are on the cameras' clocks."""

    cameras: Collection[str] = ()
    since: float = -inf
    until: float = inf
    person: int | None = None
    offset: int = 0
    limit: int | None = None

    @property
    def is_narrow(self) -> bool:
        return bool(self.cameras) or (self.since, self.until) != (-inf, inf)

    def where(self, start: str = "start + utc_offset", end: str = "end + utc_offset") -> tuple[str, list[object]]:
        tests = {
            f"camera {IN_LIST}": json.dumps([*map(as_text, self.cameras)]) if self.cameras else None,
            f"{end} >= ?": self.since if self.since > -inf else None,
            f"{start} <= ?": self.until if self.until < inf else None,
            "person = ?": self.person,
        }
        given = {test: value for test, value in tests.items() if value is not None}
        return " AND ".join(given) or "1", [*given.values()]

    def cut[Item](self, items: list[Item]) -> list[Item]:
        return items[self.offset :][: self.limit]

    @property
    def paging(self) -> str:
        return f"LIMIT {self.limit or -1:d} OFFSET {self.offset:d}"


def people_page(store: Store, choice: Choice, text: str = "", order: Order = "id") -> Page[Person]:
    """Those with a chosen visit, and with `text` in their name or identifier. Their facts cover all their visits."""
    where, values = choice.where()
    seen = f"SELECT person, count(*) AS count, max(end) AS last FROM visits AS v WHERE {where} AND {FILMED} GROUP BY 1"
    query = f"SELECT p.id, name FROM people AS p {'' if choice.is_narrow else 'LEFT'} JOIN ({seen}) ON person = p.id"
    rows, wanted = store.rows(f"{query} ORDER BY {ORDERS[order]}", *values), text.strip().casefold()
    numbers = [number for number, name in rows if wanted in f"P{number} {name or ''}".casefold()]
    return Page([person for number in choice.cut(numbers) for person in list_people(store, number)], len(numbers))


def visits_page(store: Store, choice: Choice) -> Page[Visit]:
    """The latest first."""
    where, values = choice.where()
    chosen = f"FROM visits AS v WHERE {where} AND {FILMED}"
    numbers = store.column(f"SELECT id {chosen} ORDER BY start DESC, id DESC {choice.paging}", *values)
    return Page(describe_visits(store, numbers), store.value(f"SELECT count(*) {chosen}", *values))


def sightings_page(store: Store, choice: Choice) -> Page[Sighting]:
    """In order of time."""
    where, values = choice.where("local_time", "local_time")
    rows = store.rows(f"SELECT * FROM seen WHERE {where} ORDER BY time, id {choice.paging}", *values)
    return Page([*map(describe, rows)], store.value(f"SELECT count(*) FROM seen WHERE {where}", *values))


def describe_visits(store: Store, numbers: Iterable[int]) -> list[Visit]:
    query = f"SELECT v.*, name FROM visits AS v JOIN people AS p ON p.id = person WHERE v.id {IN_LIST}"
    return [
        describe_visit(store, row) for row in store.rows(f"{query} ORDER BY start DESC, v.id DESC", listed(numbers))
    ]


def describe_visit(store: Store, row: sqlite3.Row) -> Visit:
    query = "SELECT id, origin FROM members JOIN sightings USING (tracklet) WHERE visit = ? ORDER BY time, id"
    sightings = store.rows(query, row["id"])
    return {
        "visit": row["id"],
        "person": str(label(row["person"], row["name"])),
        "person_id": f"P{row['person']}",
        "camera": row["camera"],
        "start": to_iso(row["start"] + row["utc_offset"]),
        "end": to_iso(row["end"] + row["utc_offset"]),
        "origin": sightings[0]["origin"] if sightings else None,
        "sightings": [each["id"] for each in sightings],
    }


def visits_under_way(store: Store, since: float) -> list[Visit]:
    """Those that have had their `appeared` and no `left`, and were seen after that instant."""
    return describe_visits(
        store, store.column(f"SELECT id FROM visits WHERE announced = {APPEARED} AND end > ?", since)
    )


def list_cameras(store: Store) -> list[Camera]:
    counts = store.rows(f"SELECT camera, count(*), id, max(start) FROM visits AS v WHERE {FILMED} GROUP BY 1")
    latest = {visit["camera"]: visit for visit in describe_visits(store, [row["id"] for row in counts])}
    return [{"camera": camera, "visits": count, "latest": latest[camera]} for camera, count, *_ in counts]


def portrait_of(store: Store, person: int) -> int | None:
    """The tallest of their early sightings, so that it seldom changes."""
    early = f"SELECT tracklet FROM members WHERE person = ? LIMIT {PORTRAIT_TRACKLETS}"
    height = "json_extract(box, '$[3]') - json_extract(box, '$[1]')"
    return store.value(f"SELECT id FROM sightings WHERE tracklet IN ({early}) ORDER BY {height} DESC, id", person)


def some_portraits(store: Store, count: int) -> list[int]:
    """Of people from all over the gallery, and mostly the same ones each time."""
    people = store.column("SELECT id FROM people ORDER BY id * 2654435761 % 4294967296 LIMIT ?", count)
    return [key for person in people if (key := portrait_of(store, person))]


def enrolled_photos(store: Store, person: int | None = None) -> list[int]:
    return store.column(
        "SELECT s.id FROM tracklets AS t CROSS JOIN members AS m ON m.tracklet = t.id "
        "CROSS JOIN sightings AS s ON s.tracklet = t.id WHERE enrolled AND person = coalesce(?, person)",
        person,
    )


def read_sighting(store: Store, sighting: int) -> sqlite3.Row | None:
    """A row of `seen`, with its recording's `kind` and `digest`, and its file's `size` and `modified`."""
    return store.row(
        "SELECT seen.*, kind, digest, f.size, modified FROM seen JOIN sightings AS s USING (id) "
        "JOIN recordings AS r ON r.id = s.recording LEFT JOIN files AS f ON path = uri AND f.recording = r.id "
        "WHERE seen.id = ?",
        sighting,
    )


def stored_crop(store: Store, sighting: int | None) -> bytes | None:
    return store.value("SELECT image FROM crops WHERE id = ?", sighting)


def all_visits(store: Store, person: int | None = None) -> list[sqlite3.Row]:
    """Each one's number, person, camera, local start and length, latest first."""
    where, values = Choice(person=person).where()
    query = "SELECT id, person, camera, start + utc_offset, end - start FROM visits AS v"
    return store.rows(f"{query} WHERE {where} AND {FILMED} ORDER BY start DESC, id DESC", *values)


def sightings_in(store: Store, visits: Iterable[int]) -> list[sqlite3.Row]:
    return store.rows(f"SELECT * FROM seen WHERE visit {IN_LIST} ORDER BY time, id", listed(visits))


def sightings_numbered(store: Store, sightings: Iterable[int]) -> list[sqlite3.Row]:
    return store.rows(f"SELECT * FROM seen WHERE id {IN_LIST}", listed(sightings))
