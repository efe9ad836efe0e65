"""CSV files, whose text stays text in a spreadsheet."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

from qareid.runtime.results import Sighting
from qareid.runtime.support.files import PRIVATE_FILE, atomic_file

EDGES = ("left", "top", "right", "bottom")
COLUMNS = ("source", "camera", "time", "person", *EDGES, "offset", "person_id", "visit", "sighting")


def as_text(value: Any) -> Any:
    """A spreadsheet runs a cell that begins like a formula, unless an apostrophe comes first."""
    return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value


def write_rows(file: TextIO, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    (writer := csv.writer(file)).writerow(columns)
    writer.writerows([as_text(row[column]) for column in columns] for row in rows)


def with_edges(sighting: Sighting) -> dict[str, Any]:
    return {**sighting, **dict(zip(EDGES, sighting["box"], strict=True))}


def write_table(path: Path, sightings: Iterable[Sighting]) -> None:
    with (
        atomic_file(path, PRIVATE_FILE) as partial,
        partial.open("w", encoding="utf-8", errors="replace", newline="") as file,
    ):
        write_rows(file, COLUMNS, map(with_edges, sightings))
