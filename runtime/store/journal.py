"""The service's events, each receiver's place in them, and the audit log. Callers hold the transaction."""

import time
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, TypedDict

from qareid.runtime.results import Event
from qareid.runtime.sources.clock import clock_time
from qareid.runtime.store.browsing import Choice, Page
from qareid.runtime.store.people import name_of, person_numbered
from qareid.runtime.store.sightings import label
from qareid.runtime.store.store import IN_LIST, Store, listed

MOST_EVENTS, MOST_ENTRIES = 100_000, 1_000_000
KNOWN = "(SELECT id FROM people UNION SELECT alias FROM aliases)"

type Action = Literal["search", "export", "name", "enroll", "merge", "split", "reject", "undo", "forget"]


class KeptEvent(NamedTuple):
    number: int
    event: Event
    named: bool  # then
    began_unnamed: bool  # its visit


class Deed(NamedTuple):
    time: float
    action: Action
    client: str
    person: int | None = None
    other: int | None = None


class Entry(TypedDict):
    time: str
    action: Action
    client: str
    person: str | None  # None if it concerned nobody, or someone who has been erased
    person_id: str | None
    other_id: str | None


def number_in(identifier: str | None) -> int | None:
    return int(identifier[1:]) if identifier else None


def keep_events(store: Store, events: Iterable[Event]) -> None:
    """The oldest give way, and count as dropped for a receiver that has not had them."""
    for each in events:
        if person_numbered(store, person := int(each["person_id"][1:])):  # unless they have just been erased
            facts = {"type": each["type"], "visit": each["visit"], "camera": each["camera"], "time": each["time"]}
            named, merged = each["person"] != each["person_id"], number_in(each.get("merged_id"))
            store.insert("events", **facts, person=person, named=named, merged=merged)
    if (last := last_event(store) - MOST_EVENTS) > 0:
        lost = "SELECT count(*) FROM events WHERE id > delivered AND id <= ?1"
        store.execute(f"UPDATE receivers SET dropped = dropped + ({lost}) WHERE delivered < ?1", (last,))
        store.execute("DELETE FROM events WHERE id <= ?", (last,))


def last_event(store: Store) -> int:
    return store.value("SELECT seq FROM sqlite_sequence WHERE name = 'events'") or 0


def events_after(store: Store, number: int, count: int) -> list[KeptEvent]:
    """Someone who had a name then is given the one that they have now."""
    began = "EXISTS (SELECT 1 FROM events WHERE visit = e.visit AND id <= e.id AND NOT named) AS began_unnamed"
    kept = []
    for row in store.rows(f"SELECT *, {began} FROM events AS e WHERE id > ? ORDER BY id LIMIT ?", number, count):
        name = name_of(store, person_numbered(store, row["person"]) or 0) if row["named"] else None
        event: Event = {
            "type": row["type"],
            "person": str(label(row["person"], name)),
            "person_id": f"P{row['person']}",
            "visit": row["visit"],
            "camera": row["camera"],
            "time": row["time"],
        }
        if row["merged"]:
            event["merged_id"] = f"P{row['merged']}"
        kept.append(KeptEvent(row["id"], event, bool(row["named"]), bool(row["began_unnamed"])))
    return kept


def subscribe(store: Store, receiver: str) -> int:
    """Returns the last event that it had. A new one starts from now."""
    store.execute("INSERT OR IGNORE INTO receivers (key, delivered) VALUES (?, ?)", (receiver, last_event(store)))
    return store.value("SELECT delivered FROM receivers WHERE key = ?", receiver)


def mark_delivered(store: Store, receiver: str, number: int) -> None:
    store.execute("UPDATE receivers SET delivered = ? WHERE key = ?", (number, receiver))


def backlog_of(store: Store, receiver: str, delivered: int) -> tuple[int, int]:
    """How many events wait for it, and how many were dropped."""
    waiting = store.value("SELECT count(*) FROM events WHERE id > ?", delivered)
    return waiting, store.value("SELECT dropped FROM receivers WHERE key = ?", receiver) or 0


def log_deeds(store: Store, deeds: Iterable[Deed]) -> None:
    for deed in deeds:
        person, other = (each if person_numbered(store, each or 0) else None for each in (deed.person, deed.other))
        last = store.insert("audit", **deed._replace(person=person, other=other)._asdict())
        store.execute("DELETE FROM audit WHERE id <= ?", (last - MOST_ENTRIES,))


def deeds_now(action: Action, client: str, person: str | None = None, others: Sequence[str] = ()) -> list[Deed]:
    """People are given by their identifiers."""
    now = time.time()
    return [Deed(now, action, client, number_in(person), number_in(other)) for other in others or [""]]


def audit_page(store: Store, choice: Choice) -> Page[Entry]:
    """The latest first."""
    entries: list[Entry] = [
        {
            "time": clock_time(row["time"]),
            "action": row["action"],
            "client": row["client"],
            "person": label(row["person"], name_of(store, person_numbered(store, row["person"] or 0) or 0)),
            "person_id": label(row["person"]),
            "other_id": label(row["other"]),
        }
        for row in store.rows(f"SELECT * FROM audit ORDER BY id DESC {choice.paging}")
    ]
    return Page(entries, store.size_of("audit"))


def clean_journal(store: Store, people: Iterable[int], visits: Iterable[int]) -> None:
    """After those people lost tracklets of those visits. That a deed was done stays on record, but not to whom."""
    theirs = f"person {IN_LIST} OR person IN (SELECT alias FROM aliases WHERE person {IN_LIST})"
    gone = f"visit NOT IN (SELECT id FROM visits) AND (visit {IN_LIST} OR {theirs})"
    store.execute(f"DELETE FROM events WHERE person NOT IN {KNOWN} OR {gone}", (listed(visits), *[listed(people)] * 2))
    store.execute(f"DELETE FROM events WHERE merged IS NOT NULL AND merged NOT IN {KNOWN}")
    for column in ("person", "other"):
        store.execute(f"UPDATE audit SET {column} = NULL WHERE {column} IS NOT NULL AND {column} NOT IN {KNOWN}")
