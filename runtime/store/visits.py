"""A visit is one person's tracklets on one camera, with short gaps. Callers hold the transaction."""

import json
import sqlite3
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from qareid.runtime.store.store import IN_LIST, Store, listed

LONGEST_GAP = 10.0  # seconds
UNANNOUNCED, APPEARED, LEFT = range(3)

# The given tracklets, those of the given visits, and those of the visits that they may now join.
AFFECTED = f"""
WITH given AS (SELECT * FROM members JOIN tracklets ON id = tracklet WHERE tracklet {IN_LIST}),
touched AS (
    SELECT visit FROM given UNION SELECT value FROM json_each(?)
    UNION SELECT v.id FROM given CROSS JOIN visits AS v ON v.person = given.person AND v.camera = given.camera
    WHERE timed AND v.end > given.start - {LONGEST_GAP} AND v.start < given.end + {LONGEST_GAP}
)
SELECT t.*, m.person, visit, v.person AS visitor, announced
FROM (SELECT tracklet FROM given UNION SELECT tracklet FROM members WHERE visit IN touched)
    JOIN members AS m USING (tracklet) JOIN tracklets AS t ON t.id = tracklet LEFT JOIN visits AS v ON v.id = visit
WHERE m.person IS NOT NULL ORDER BY m.person, t.camera, t.timed, t.start, t.id
"""


@dataclass
class Stay:
    """The tracklets that are to be one visit."""

    rows: list[sqlite3.Row]
    end: float

    def takes(self, row: sqlite3.Row) -> bool:
        first = self.rows[0]
        alike = all(first[key] == row[key] for key in ("person", "camera", "timed"))
        return alike and row["timed"] and row["start"] - self.end < LONGEST_GAP

    def claim(self) -> tuple[bool, int]:
        """A visit's number goes first to those who stay with its person; new numbers go by the order of arrival."""
        return not any(row["visitor"] == row["person"] for row in self.rows), min(row["id"] for row in self.rows)


def arrange_visits(store: Store, tracklets: Iterable[int], visits: Collection[int] = ()) -> set[int]:
    """Call it when tracklets have changed their person or span, or visits have lost some. Returns those touched."""
    rows = store.rows(AFFECTED, listed(tracklets), listed(visits))
    stays: list[Stay] = []
    for row in rows:
        if stays and stays[-1].takes(row):
            stays[-1].rows.append(row)
            stays[-1].end = max(stays[-1].end, row["end"])
        else:
            stays.append(Stay([row], row["end"]))
    kept: set[int] = set()
    for stay in sorted(stays, key=Stay.claim):
        kept.add(save_visit(store, stay, kept))
    emptied = {*visits, *(row["visit"] for row in rows if row["visit"])} - kept
    store.execute(f"DELETE FROM visits WHERE id {IN_LIST}", (listed(emptied),))
    return kept


def save_visit(store: Store, stay: Stay, taken: set[int]) -> int:
    first, announced = stay.rows[0], {row["visit"]: row["announced"] for row in stay.rows if row["visit"]}
    values = {key: first[key] for key in ("person", "camera", "start", "utc_offset")} | {"end": stay.end}
    # Of several visits that become one, a number that listeners know is kept.
    if number := min(announced.keys() - taken, key=lambda visit: (not announced[visit], visit), default=0):
        store.update("visits", number, **values)
    else:
        number = store.insert("visits", **values, announced=LEFT if first["enrolled"] else UNANNOUNCED)
    moved = [(number, row["id"]) for row in stay.rows if row["visit"] != number]
    store.connection.executemany("UPDATE members SET visit = ? WHERE tracklet = ?", moved)
    return number


def visits_of(store: Store, tracklets: Iterable[int]) -> set[int]:
    return set(store.column(f"SELECT visit FROM members WHERE tracklet {IN_LIST} AND visit", listed(tracklets)))


def read_visits(store: Store, visits: Iterable[int]) -> list[sqlite3.Row]:
    query = f"SELECT v.*, name FROM visits AS v JOIN people ON people.id = person WHERE v.id {IN_LIST}"
    return store.rows(query, listed(visits))


def latest_visit(store: Store, person: int) -> sqlite3.Row:
    return read_visits(store, store.column("SELECT id FROM visits WHERE person = ? ORDER BY end DESC LIMIT 1", person))[
        0
    ]


def open_visits(store: Store, cameras: list[str]) -> list[int]:
    return store.column(
        f"SELECT id FROM visits WHERE announced = ? AND camera {IN_LIST}", APPEARED, json.dumps(cameras)
    )


def mark_announced(store: Store, visits: Iterable[int], state: int) -> None:
    store.execute(f"UPDATE visits SET announced = ? WHERE id {IN_LIST}", (state, listed(visits)))
