"""The gallery's report.html and sightings.csv."""

import csv
from collections import defaultdict
from pathlib import Path
from typing import Any

from qareid.runtime.gallery.people import exemplars_in
from qareid.runtime.inference.images import decode_image
from qareid.runtime.pages.page import picture, write_page
from qareid.runtime.store.store import IN_LIST, PRIVATE_FILE, Store, describe_sighting, label, listed
from qareid.runtime.support.files import atomic_file

REPORT_FILES = ("report.html", "sightings.csv")
COLUMNS = (
    "source",
    "camera",
    "time",
    "person",
    "left",
    "top",
    "right",
    "bottom",
    "offset",
    "person_id",
    "visit",
    "sighting",
)
MOST_PICTURES = 4000  # about 12 MB
MOST_SKIPPED = 500


def outdate_reports(store: Store) -> None:
    """Call it before a change, so that the next writer makes the reports if this one is killed."""
    store.set(reports_current=False)


def update_reports(store: Store) -> None:
    page, table = (store.folder / name for name in REPORT_FILES)
    if not (store.setting("reports_current") and page.exists() and table.exists()):
        with store.transaction():
            write_table(store, table)
            write_page(page, "People seen", "summary.js", summary(store))
            store.set(reports_current=True)


def as_text(value: Any) -> Any:
    """A spreadsheet runs a cell that begins like a formula, unless an apostrophe comes first."""
    return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value


def write_table(store: Store, path: Path) -> None:
    with (
        atomic_file(path, PRIVATE_FILE) as partial,
        partial.open("w", encoding="utf-8", errors="replace", newline="") as file,
    ):
        (writer := csv.writer(file)).writerow(COLUMNS)
        for row in map(describe_sighting, store.execute("SELECT * FROM seen ORDER BY time, id")):
            row |= zip(("left", "top", "right", "bottom"), row["box"], strict=True)
            writer.writerow([as_text(row[column]) for column in COLUMNS])


def summary(store: Store) -> dict[str, Any]:
    cameras: dict[str, int] = {}
    visits: dict[int, list[int]] = defaultdict(list)  # by person: time and camera number, in turn
    for person, time, camera in store.execute(
        "SELECT person, min(time), camera FROM seen WHERE NOT enrolled GROUP BY visit ORDER BY 2"
    ):
        visits[person] += (int(time), cameras.setdefault(camera, len(cameras)))
    rows = store.execute("SELECT id, name, exemplars FROM people").fetchall()
    rows.sort(key=lambda row: (not row["name"], -len(visits[row["id"]])))
    people, left = [], MOST_PICTURES
    for place, (person, name, exemplars) in enumerate(rows):
        share = min(left, max(1, 2 * left // (len(rows) - place)))  # the most seen come first, and get the most
        shown = store.column(
            f"SELECT id FROM sightings WHERE id {IN_LIST} ORDER BY time", listed(exemplars_in(exemplars)[:share])
        )
        left -= len(shown)
        crops = [picture(decode_image(store.crop(key), store.path)) for key in shown]
        people.append({"id": label(person, None), "name": name, "crops": crops, "visits": visits[person]})
    run = store.setting("last_run", {})
    skipped = run.get("skipped", [])
    return {
        **run,
        "totals": store.totals() | {"skipped": len(skipped)},
        "skipped": skipped[:MOST_SKIPPED],
        "cameras": list(cameras),
        "people": people,
    }
