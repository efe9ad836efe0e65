"""One person's record, as a ZIP file that opens anywhere without qareid."""

import io
import os
import sqlite3
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, BinaryIO

from qareid.runtime.errors import FileError
from qareid.runtime.gallery.snapshot import snapshot
from qareid.runtime.inference.images import open_header
from qareid.runtime.pages.page import render
from qareid.runtime.pages.tables import COLUMNS, with_edges, write_rows
from qareid.runtime.results import Evidence
from qareid.runtime.sources.clock import clock_time
from qareid.runtime.store.browsing import stored_crop
from qareid.runtime.store.journal import deeds_now, log_deeds
from qareid.runtime.store.people import name_of
from qareid.runtime.store.provenance import confirmations, decisions_on, sourced_sightings
from qareid.runtime.store.sightings import describe, label
from qareid.runtime.store.store import Store
from qareid.runtime.support.files import PRIVATE_FILE, atomic_file
from qareid.runtime.support.progress import warn

MARK = b"qareid evidence"
SIGHTING_COLUMNS = (*COLUMNS, "time_from", "link", "basis", "confirmed_at", "crop", "source_sha256")
SOURCE_COLUMNS = ("source", "kind", "bytes", "sha256")


def source_of(row: sqlite3.Row) -> dict[str, Any]:
    """A file's size and hash are those that it had when it was read. A stream and an enrolled photo have none."""
    digest = row["digest"].hex() if row["digest"] else None
    return {"source": os.fsdecode(row["source"]), "kind": row["kind"], "bytes": row["size"], "sha256": digest}


def link_of(said: sqlite3.Row | None) -> dict[str, str | None]:
    if not said:
        return {"link": "inferred", "basis": "model", "confirmed_at": None}
    return {"link": "confirmed", "basis": said["kind"], "confirmed_at": clock_time(said["time"])}


def as_csv(columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> bytes:
    write_rows(text := io.StringIO(newline=""), columns, rows)
    return text.getvalue().encode(errors="replace")


class Dossier:
    """Make it and write it in one transaction."""

    def __init__(self, store: Store, person: int) -> None:
        self.store, self.person = store, person
        rows, said = sourced_sightings(store, person), confirmations(store, person)
        self.sources = [*{(row["source"], row["digest"]): source_of(row) for row in rows}.values()]
        self.sightings: list[dict[str, Any]] = [
            with_edges(describe(row))
            | link_of(said.get(row["tracklet"]))
            | {"time_from": row["origin"], "source_sha256": source_of(row)["sha256"], "crop": None}
            for row in rows
        ]

    def summary(self) -> Evidence:
        confirmed = sum(each["link"] == "confirmed" for each in self.sightings)
        return {
            "person": str(label(self.person, name_of(self.store, self.person))),
            "person_id": f"P{self.person}",
            "sightings": len(self.sightings),
            "confirmed": confirmed,
            "inferred": len(self.sightings) - confirmed,
            "sources": len(self.sources),
        }

    def files(self) -> Iterator[tuple[str, bytes]]:
        """The crops are the stored bytes, never encoded again."""
        for each in self.sightings:
            crop = stored_crop(self.store, each["sighting"]) or b""
            try:
                ending = str(open_header(crop).format).lower().replace("jpeg", "jpg")
            except OSError:
                warn(FileError(self.store.path, f"the crop of sighting {each['sighting']} is damaged, and is left out"))
                continue
            each["crop"] = f"crops/{each['sighting']}.{ending}"
            yield each["crop"], crop
        yield "sightings.csv", as_csv(SIGHTING_COLUMNS, self.sightings)
        yield "sources.csv", as_csv(SOURCE_COLUMNS, self.sources)
        yield "index.html", "".join(render("evidence", snapshot(self.store, self.person) | self.facts())).encode()

    def facts(self) -> dict[str, Any]:
        decisions = [
            {"time": clock_time(row["time"]), "action": row["kind"], "person_id": label(row["person"])}
            | {"other_id": label(row["other"])}
            for row in decisions_on(self.store, self.person)
        ]
        links = {each["sighting"]: [each["basis"], each["confirmed_at"]] for each in self.sightings}
        facts = {"summary": self.summary(), "links": links, "decisions": decisions, "files": self.sources}
        return facts | {"model": self.store.setting("model")}

    def write(self, file: BinaryIO) -> None:
        sums = []
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.comment = MARK
            for name, data in self.files():
                archive.writestr(name, data)
                sums.append(f"{sha256(data).hexdigest()}  {name}\n")
            archive.writestr("SHA256SUMS", "".join(sums))


def is_evidence(path: Path) -> bool:
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return archive.comment == MARK
    return False


def export(store: Store, person: int, path: Path) -> Evidence:
    if path.exists() and not is_evidence(path):
        raise FileError(path, "exists, and is not qareid's evidence; choose another name")
    with atomic_file(path, PRIVATE_FILE) as partial, partial.open("wb") as file, store.transaction():
        (dossier := Dossier(store, person)).write(file)
        summary = dossier.summary()
    if store.writable:
        with store.turn(), store.transaction():
            log_deeds(store, deeds_now("export", "command", summary["person_id"]))
    return summary
