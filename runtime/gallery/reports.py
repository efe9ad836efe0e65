"""A gallery's pages: filling them, keeping them current, and finding them all again when someone is erased."""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from qareid.runtime.errors import FileError
from qareid.runtime.gallery.explaining import explain_matches
from qareid.runtime.gallery.snapshot import snapshot
from qareid.runtime.inference.engine import Engine
from qareid.runtime.inference.signatures import Clothes
from qareid.runtime.pages.page import data_in, is_our_page, picture, render, with_data, write_page
from qareid.runtime.pages.tables import write_table
from qareid.runtime.results import SearchResult
from qareid.runtime.store.browsing import sightings_numbered
from qareid.runtime.store.people import name_of, person_numbered
from qareid.runtime.store.sightings import crop_pixels, describe, label, list_sightings
from qareid.runtime.store.store import DATABASE, Store
from qareid.runtime.support.files import partial_file
from qareid.runtime.support.progress import warn

MOST_SKIPPED = 500
MOST_SHOWN, MOST_EXPLAINED = 100, 10  # matches of a query
PAGE, TABLE = "report.html", "sightings.csv"


class Record(TypedDict):
    """Of a search report. The gallery's folder and its inode then tell a moved gallery from a copy."""

    path: str
    digest: str | None  # None until it is written
    gallery: str
    inode: int


def are_current(store: Store) -> bool:
    written = all((store.folder / name).exists() for name in (PAGE, TABLE))
    return written and store.setting("reported") == store.setting("changes", 0)


def update_reports(store: Store) -> None:
    """Other writers go on meanwhile, except one that erases."""
    if are_current(store):
        return
    with store.turn("pages"), store.transaction():
        changes = store.setting("changes", 0)
        write_table(store.folder / TABLE, list_sightings(store))
        write_page(store.folder / PAGE, render("report", snapshot(store) | {"status": status_of(store)}))
    if records(store):
        update_search_reports(store)
    store.set(reported=changes)


def status_of(store: Store) -> dict[str, Any]:
    """The totals, and what the last runs said of themselves."""
    run = {"skipped": [], "engine": {}, "latency_ms": {}} | store.setting("last_run", {})
    return {**run, **store.totals(), "skipped": run["skipped"][:MOST_SKIPPED], "skipped_total": len(run["skipped"])}


def explain(
    store: Store, engine: Engine, queries: list[np.ndarray], results: list[SearchResult], clothes: Clothes, path: Path
) -> None:
    if path.exists() and not is_our_page(path):
        raise FileError(path, "exists, and is not a qareid report; choose another name")
    shown = (illustrate(store, engine, *each, clothes) for each in zip(queries, results, strict=True))
    if not store.writable:
        warn(f"{store.folder} is read-only, so `forget` will not know of {path}")
        return write_page(path, render("results", {"results": [*shown]}))
    with store.turn():  # the page holds crops, so `forget` must not run meanwhile
        write_known_page(store, path, render("results", {"results": [*shown]}))


def illustrate(
    store: Store, engine: Engine, query: np.ndarray, result: SearchResult, clothes: Clothes
) -> dict[str, Any]:
    crops = {match["sighting"]: crop_pixels(store, match["sighting"]) for match in result["matches"][:MOST_SHOWN]}
    why = explain_matches(store, engine, query, [*crops][:MOST_EXPLAINED], clothes)
    origins = {row["id"]: row["origin"] for row in sightings_numbered(store, crops)}
    matches = [
        {**match, "origin": origins[key], "picture": picture(crop, 256), "why": why.get(key)}
        for match in result["matches"]
        if (crop := crops.get(key := match["sighting"])) is not None
    ]
    return {**result, "clothes": clothes, "picture": picture(query, 256), "matches": matches}


def write_known_page(store: Store, path: Path, parts: Iterable[str]) -> None:
    """So that `forget` finds it, even after a kill. The caller has the writer's turn."""
    others = [each for each in records(store) if each["path"] != str(path.resolve())]
    store.set(search_reports=[*others, record_of(store, path, None)])
    write_page(path, parts)
    store.set(search_reports=[*others, record_of(store, path, digest_of(path))])


def update_search_reports(store: Store) -> None:
    """Their matches take the people and names that they have now."""
    with store.turn():
        for path in own_pages(store) - {store.folder.resolve() / PAGE}:
            with suppress(OSError, ValueError, KeyError, FileError):  # one that is out of reach, or was edited, stays
                page = path.read_text("utf-8")
                data = deepcopy(old := data_in(page))
                for result in data.get("results", []):
                    update_result(store, result)
                if data != old:
                    write_known_page(store, path, [with_data(page, data)])


def update_result(store: Store, result: dict[str, Any]) -> None:
    """The verdict follows its best match, or, if a filter hid that, its person's identifier."""
    best = result["matches"][0] if result["matches"] else {}
    is_shown = result["person_id"] and result["person_id"] == best.get("person_id")
    now = {row["id"]: describe(row) for row in sightings_numbered(store, (m["sighting"] for m in result["matches"]))}
    for match in result["matches"]:
        match.update(now.get(match["sighting"], {}))
    if identifier := best["person_id"] if is_shown else result["person_id"]:
        person = person_numbered(store, int(identifier[1:]))
        result.update(person=label(person, name_of(store, person or 0)), person_id=label(person))


def record_of(store: Store, page: Path, digest: str | None) -> Record:
    folder = store.folder.resolve()
    return {"path": str(page.resolve()), "digest": digest, "gallery": str(folder), "inode": folder.stat().st_ino}


def records(store: Store) -> list[Record]:
    """Format 1 kept only the paths. One inside another gallery is that one's."""
    return [
        record_of(store, Path(each), None) if isinstance(each, str) else each
        for each in store.setting("search_reports", [])
        if not (isinstance(each, str) and Path(each).with_name(DATABASE).exists())
    ]


def digest_of(page: Path) -> str:
    return hashlib.sha256(page.read_bytes()).hexdigest()


def own_pages(store: Store) -> set[Path]:
    """Those in its folder, those that moved or were copied with it, and, unless it is a copy, those that it wrote."""
    folder = store.folder.resolve()
    # Closing any of SQLite's files would drop this process's locks on it, and another could then delete the log.
    files = (path for path in folder.iterdir() if path.is_file() and not path.name.startswith(DATABASE))
    pages = set(filter(is_our_page, files))
    for record in records(store):
        written, home = Path(record["path"]), Path(record["gallery"])
        is_copy = home != folder and record["inode"] != folder.stat().st_ino and (home / DATABASE).exists()
        places = {written, Path(os.path.normpath(folder / os.path.relpath(written, home)))}
        for page in places - {written} if is_copy else places:
            with suppress(OSError):
                if partial_file(page).exists() or (is_our_page(page) and record["digest"] in (None, digest_of(page))):
                    pages.add(page)
    return pages


def remove_reports(store: Store) -> None:
    for path in (*own_pages(store), store.folder / PAGE, store.folder / TABLE):
        path.unlink(missing_ok=True)
        partial_file(path).unlink(missing_ok=True)
