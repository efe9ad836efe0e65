"""The gallery's report.html and sightings.csv."""

import csv
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from qareid.runtime.pages.page import write_page
from qareid.runtime.results import Sighting
from qareid.runtime.support.files import PRIVATE_FILE, atomic_file

EDGES = ("left", "top", "right", "bottom")
COLUMNS = ("source", "camera", "time", "person", *EDGES, "offset", "person_id", "visit", "sighting")
MOST_PICTURES = 4000  # about 12 MB
MOST_SKIPPED = 500


def as_text(value: Any) -> Any:
    """A spreadsheet runs a cell that begins like a formula, unless an apostrophe comes first."""
    return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value


def write_table(path: Path, sightings: Iterable[Sighting]) -> None:
    with (
        atomic_file(path, PRIVATE_FILE) as partial,
        partial.open("w", encoding="utf-8", errors="replace", newline="") as file,
    ):
        (writer := csv.writer(file)).writerow(COLUMNS)
        for sighting in sightings:
            row = {**sighting, **dict(zip(EDGES, sighting["box"], strict=True))}
            writer.writerow([as_text(row[column]) for column in COLUMNS])


def write_summary(path: Path, summary: dict[str, Any]) -> None:
    """`summary` holds the `totals`, `cameras` and `people`, and the last run's `skipped`, `engine` and `latency_ms`."""
    skipped = summary["skipped"]
    shown = {"totals": summary["totals"] | {"skipped": len(skipped)}, "skipped": skipped[:MOST_SKIPPED]}
    write_page(path, "People seen", "summary.js", summary | shown)
