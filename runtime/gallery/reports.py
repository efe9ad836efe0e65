"""A gallery's pages: filling them, keeping them current, and finding them all again when someone is erased."""

import hashlib
import os
from collections import defaultdict
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from qareid.runtime.errors import FileError
from qareid.runtime.inference.engine import Engine
from qareid.runtime.inference.signatures import Clothes
from qareid.runtime.pages.explanation import write_explanation
from qareid.runtime.pages.page import is_our_page, picture
from qareid.runtime.pages.summary import MOST_PICTURES, write_summary, write_table
from qareid.runtime.results import SearchResult
from qareid.runtime.store.people import all_people, portraits
from qareid.runtime.store.sightings import crop_pixels, in_order_of_time, label, list_sightings
from qareid.runtime.store.store import DATABASE, Store
from qareid.runtime.store.visits import arrivals
from qareid.runtime.support.files import partial_file
from qareid.runtime.support.progress import warn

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
        write_summary(store.folder / PAGE, summary(store))
    store.set(reported=changes)


def summary(store: Store) -> dict[str, Any]:
    cameras: dict[str, int] = {}
    visits: dict[int, list[int]] = defaultdict(list)  # by person: time and camera number, in turn
    for person, time, camera in arrivals(store):
        visits[person] += (int(time), cameras.setdefault(camera, len(cameras)))
    names, exemplars = all_people(store), portraits(store)
    everyone = sorted(names, key=lambda person: (not names[person], -len(visits[person])))
    people, left = [], MOST_PICTURES
    for place, person in enumerate(everyone):
        share = min(left, max(1, 2 * left // (len(everyone) - place)))  # the most seen come first, and get the most
        shown = in_order_of_time(store, exemplars[person][:share])
        left -= len(shown)
        crops = [picture(pixels) for key in shown if (pixels := crop_pixels(store, key)) is not None]
        people.append({"id": label(person), "name": names[person], "crops": crops, "visits": visits[person]})
    run = {"skipped": []} | store.setting("last_run", {})
    return {**run, "totals": store.totals(), "cameras": list(cameras), "people": people}


def explain(
    store: Store, engine: Engine, queries: list[np.ndarray], results: list[SearchResult], clothes: Clothes, path: Path
) -> None:
    if path.exists() and not is_our_page(path):
        raise FileError(path, "exists, and is not a qareid report; choose another name")
    write = partial(write_explanation, path, engine, queries, results, partial(crop_pixels, store), clothes)
    if not store.writable:
        warn(f"{store.folder} is read-only, so `forget` will not know of {path}")
        return write()
    with store.turn():  # the page holds crops, so `forget` must know of it and must not run meanwhile
        others = [each for each in records(store) if each["path"] != str(path.resolve())]
        store.set(search_reports=[*others, record_of(store, path, None)])
        write()
        store.set(search_reports=[*others, record_of(store, path, digest_of(path))])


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
    pages = {path for path in folder.iterdir() if path.is_file() and is_our_page(path)}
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
