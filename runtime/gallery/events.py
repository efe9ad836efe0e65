"""Events tell how the store has changed, so they also cover what other programs did to it."""

import sqlite3
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from qareid.runtime.gallery.journal import Journal
from qareid.runtime.results import Event
from qareid.runtime.sources.clock import to_iso
from qareid.runtime.store import people, visits
from qareid.runtime.store.journal import keep_events
from qareid.runtime.store.store import Store
from qareid.runtime.store.visits import APPEARED, LEFT, LONGEST_GAP, UNANNOUNCED

LEFT_AFTER = LONGEST_GAP + 2  # seconds: someone who comes back just in time takes a moment to be stored

type Listener = Callable[[Event], object]


@dataclass
class Told:
    """A visit as listeners know it."""

    row: sqlite3.Row
    changed: float  # on the monotonic clock


def event(type: str, visit: sqlite3.Row, seconds: float) -> Event:
    identifier = f"P{visit['person']}"
    return {
        "type": type,  # type: ignore[typeddict-item]
        "person": visit["name"] or identifier,
        "person_id": identifier,
        "visit": visit["id"],
        "camera": visit["camera"],
        "time": to_iso(seconds + visit["utc_offset"]),
    }


class Announcer:
    def __init__(self, store: Store, listener: Listener | None, journal: Journal | None = None) -> None:
        self.store, self.listener, self.journal = store, listener, journal
        self.open: dict[int, Told] = {}
        self.changed: set[int] = set()
        self.last_alias = people.last_alias(store)

    def note(self, changed: set[int]) -> None:
        if self.listener:
            self.changed |= changed

    def take_over(self, cameras: list[str]) -> None:
        """The visits that a killed run announced still get their `left`."""
        if self.listener and cameras:
            self.note(set(visits.open_visits(self.store, cameras)))

    def announce(self, awaited: Mapping[str, float] = {}, final: bool = False) -> None:
        """`awaited` holds the cameras that have more footage to come, with the time that each has reached."""
        if not self.listener:
            return
        self.changed.update(self.journal.take() if self.journal else ())
        with self.store.transaction():
            rows = {row["id"]: row for row in visits.read_visits(self.store, self.changed | self.open.keys())}
            merges = self.merges()
            absorbed = self.absorbed(rows)
        self.changed, now = set(), time.monotonic()
        timed: list[tuple[float, Event]] = []
        for number, row in rows.items():
            told = self.open.get(number)
            if not told and row["announced"] == LEFT:
                continue
            if not told and row["announced"] == UNANNOUNCED:
                timed.append((row["start"], event("appeared", row, row["start"])))
            elif told and row["name"] and row["name"] != told.row["name"]:
                timed.append((row["end"], event("named", row, row["end"])))
            self.open[number] = told = Told(row, told.changed if told and told.row["end"] == row["end"] else now)
            may_return = awaited.get(row["camera"], float("inf")) < row["end"] + LONGEST_GAP
            if final or (now - told.changed > LEFT_AFTER and not may_return):
                timed.append((row["end"], event("left", self.open.pop(number).row, row["end"])))
        events = [*merges, *absorbed, *(each for _, each in sorted(timed, key=lambda pair: pair[0]))]
        self.mark(events)
        for each in events:  # outside the writer's lock, so that a listener may use the gallery
            self.listener(each)

    def merges(self) -> list[Event]:
        events = []
        for place, alias, person in people.aliases_after(self.store, self.last_alias):
            self.last_alias = place
            own = [number for number, told in self.open.items() if told.row["person"] == alias]
            [visit, *_] = visits.read_visits(self.store, own) or [visits.latest_visit(self.store, person)]
            events.append(Event(**event("merged", visit, visit["end"]), merged_id=f"P{alias}"))
        return events

    def absorbed(self, rows: Mapping[int, sqlite3.Row]) -> list[Event]:
        """A visit that has become a part of another ends. Of someone who was erased, nothing more is said."""
        gone = [self.open.pop(number).row for number in self.open.keys() - rows.keys()]
        return [event("left", row, row["end"]) for row in gone if people.person_numbered(self.store, row["person"])]

    def mark(self, events: list[Event]) -> None:
        if not events:
            return
        with self.store.turn(), self.store.transaction():
            for type, state in (("appeared", APPEARED), ("left", LEFT)):
                visits.mark_announced(self.store, [each["visit"] for each in events if each["type"] == type], state)
            if self.journal:
                keep_events(self.store, events)
