"""Brings a camera folder's new and changed files into a gallery."""

import json
import os
import sqlite3
import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np

from qareid.runtime.errors import FileError
from qareid.runtime.gallery.people import refresh_people
from qareid.runtime.inference.engine import Engine
from qareid.runtime.inference.signatures import Signatures
from qareid.runtime.sources.folder import Stamps, gather_scenes
from qareid.runtime.store.signatures import add_visit
from qareid.runtime.store.store import IN_LIST, Store, listed, printable
from qareid.runtime.support.cores import CORES
from qareid.runtime.support.progress import progress
from qareid.runtime.tracking.detector import DetectorMissingError, overlaps
from qareid.runtime.tracking.reader import Reader
from qareid.runtime.tracking.visits import Scene, Source, Visit

BATCH = 64  # sightings that are encoded and committed together
LONGEST_WAIT = 2.0  # seconds before a smaller batch is


def unread(store: Store, stamps: Stamps) -> Stamps:
    """The files that are new or changed."""
    query = "SELECT 1 FROM files WHERE path = ? AND size = ? AND modified = ?"
    return {path: stamp for path, stamp in stamps.items() if not store.value(query, os.fsencode(path), *stamp)}


def known_problems(store: Store, present: Stamps) -> list[FileError]:
    rows = store.execute("SELECT path, problem FROM files WHERE problem IS NOT NULL")
    return [FileError(name, problem) for path, problem in rows if (name := os.fsdecode(path)) in present]


def same_place(visit: Visit, offset: float | None, box: str) -> bool:
    """Whether a visit is one that an earlier reading of its file found."""
    if offset is None:
        boxes = [sighting.box for sighting in visit.sightings]
    else:
        boxes = [visit.first_box] if abs(visit.start - offset) < 0.5 else []
    return bool((overlaps(np.reshape(boxes, (-1, 4)), np.array([json.loads(box)]))[0] > 0.5).any())


class Intake:
    """Threads decode and detect ahead, and another encodes, while this one stores."""

    def __init__(self, store: Store, engine: Engine, reader: Reader, oldest: float = -np.inf) -> None:
        self.store, self.engine, self.reader, self.oldest = store, engine, reader, oldest
        self.postponed: list[FileError] = []
        self.missing_detector: DetectorMissingError | None = None
        self.files_read = 0

    def take(self, root: Path, stamps: Stamps) -> None:
        scenes = self.read_ahead(gather_scenes(root, stamps))
        counted = progress(scenes, "Reading", len(stamps), lambda scene: len(scene.sources))
        pending: deque[tuple[list[Scene], Future[Signatures]]] = deque()
        with ThreadPoolExecutor(1) as encoder, closing(scenes), closing(counted):
            for batch, is_full in self.in_batches(counted):
                pending.append((batch, encoder.submit(self.encode, batch)))
                while len(pending) > (1 if is_full else 0):  # a batch waits for the next only while crops pour in
                    batch, encoding = pending.popleft()
                    self.commit(batch, encoding.result(), root)

    def in_batches(self, scenes: Iterable[Scene]) -> Iterator[tuple[list[Scene], bool]]:
        batch, sightings, since = [], 0, time.monotonic()
        for scene in scenes:
            scene.visits = [visit for visit in scene.visits if visit.sightings[0].time >= self.oldest]
            batch.append(scene)
            sightings += sum(len(visit.sightings) for visit in scene.visits)
            if sightings >= BATCH or time.monotonic() - since > LONGEST_WAIT:
                yield batch, sightings >= BATCH
                batch, sightings, since = [], 0, time.monotonic()
        yield batch, False

    def read_ahead(self, scenes: Iterable[Scene]) -> Generator[Scene]:
        pending: deque[tuple[Scene, Future[Scene]]] = deque()
        files, pool = 0, ThreadPoolExecutor(CORES)
        self.reader.stopped.clear()
        try:
            for scene in scenes:
                pending.append((scene, pool.submit(self.reader.read, scene)))
                files += len(scene.sources)
                while len(pending) > CORES and files > BATCH:
                    files -= len(pending[0][0].sources)
                    yield self.finish(*pending.popleft())
            while pending:
                yield self.finish(*pending.popleft())
        finally:
            self.reader.stopped.set()  # so that Ctrl-C need not wait for the end of a long clip
            pool.shutdown(cancel_futures=True)

    def finish(self, scene: Scene, reading: Future[Scene]) -> Scene:
        try:
            return reading.result()
        except DetectorMissingError as error:  # not the files' fault, so they stay unread
            self.missing_detector = error
            self.postponed += [FileError(source.path, str(error)) for source in scene.sources]
            return Scene([])

    def encode(self, scenes: list[Scene]) -> Signatures:
        crops = [sighting.pixels for scene in scenes for visit in scene.visits for sighting in visit.sightings]
        with self.reader.latency.measure("encode", len(crops)):
            return self.engine.encode(crops)

    def commit(self, scenes: list[Scene], signatures: Signatures, root: Path) -> None:
        with self.reader.latency.measure("store", len(signatures)), self.store.transaction():
            start = 0
            for scene in scenes:
                count = sum(len(visit.sightings) for visit in scene.visits)
                self.add_scene(scene, signatures[start : start + count], root)
                start += count

    def add_scene(self, scene: Scene, signatures: Signatures, root: Path) -> None:
        files, known, replaced = {}, set(), []
        for source in scene.sources:
            files[source], is_known = self.note_file(source, root)
            if is_known:
                known.add(source)
            elif source.digest:  # a file that has become unreadable keeps what was read from it
                replaced += self.remove_sightings(files[source])
        start = 0
        for visit in scene.visits:
            own, start = signatures[start : start + len(visit.sightings)], start + len(visit.sightings)
            sources = [sighting.source for sighting in visit.sightings]
            if known.isdisjoint(sources) and not any(
                self.was_erased(visit, source, files[source]) for source in sources
            ):
                # A clip that grew shows its earlier visits again, and they keep their people.
                earlier = (
                    row
                    for row in replaced
                    if row["offset"] is not None and same_place(visit, row["start"], row["first_box"])
                )
                person = next((row["person"] for row in earlier), None)
                add_visit(
                    self.store, visit, own, [files[source] for source in sources], files[scene.sources[0]], person
                )
        refresh_people(self.store, [row["person"] for row in replaced])

    def note_file(self, source: Source, root: Path) -> tuple[int, bool]:
        """The file's number, and whether its contents are in the gallery already: touched, moved or copied."""
        path, relative = os.fsencode(source.path), source.path.relative_to(root)
        row = self.store.execute("SELECT id, digest, problem FROM files WHERE path = ?", (path,)).fetchone()
        known = row is not None and row["digest"] == source.digest
        if row is None and source.digest:
            for twin in self.store.execute(
                "SELECT id, path FROM files WHERE digest = ? LIMIT 50", (source.digest,)
            ).fetchall():
                old = Path(os.fsdecode(twin["path"]))
                moved = not old.exists()
                if moved or (not old.is_relative_to(root) and old.parts[-len(relative.parts) :] == relative.parts):
                    row, known = twin if moved else None, True
                    break
        self.files_read += not source.problem
        # A file that could not even be opened gets no stamp, so that it is tried again when its permissions change.
        values = (
            path,
            source.size,
            source.modified if source.opened else -1,
            source.digest,
            source.problem and printable(source.problem),
        )
        upsert = (
            "INSERT INTO files VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET path = excluded.path, "
            "size = excluded.size, modified = excluded.modified, digest = excluded.digest, problem = excluded.problem"
        )
        inserted = self.store.execute(upsert, (row and row["id"], *values)).lastrowid
        return row["id"] if row else inserted or 0, known

    def remove_sightings(self, file: int) -> list[sqlite3.Row]:
        """Those of a changed file's earlier contents. Returns their visits."""
        query = "SELECT visit, offset, visits.* FROM sightings JOIN visits ON visits.id = visit WHERE file = ?"
        if rows := self.store.execute(query, (file,)).fetchall():
            self.store.execute("DELETE FROM sightings WHERE file = ?", (file,))
            unseen = "NOT EXISTS (SELECT 1 FROM sightings WHERE visit = visits.id)"
            self.store.execute(f"DELETE FROM visits WHERE id {IN_LIST} AND {unseen}", (listed(row[0] for row in rows),))
            self.store.sightings_changed()
        return rows

    def was_erased(self, visit: Visit, source: Source, file: int) -> bool:
        query = "SELECT offset, box FROM erased WHERE digest = ? OR (file = ? AND offset IS NOT NULL)"
        return any(same_place(visit, *row) for row in self.store.execute(query, (source.digest, file)))
