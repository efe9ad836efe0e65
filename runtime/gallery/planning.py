"""Which files to read, and from where. Contents are known by what they hold, never by their path alone."""

import hashlib
import os
import sqlite3
from collections.abc import Collection
from copy import copy
from pathlib import Path

from qareid.runtime.gallery.contents import checksums_of
from qareid.runtime.gallery.photos import Finding
from qareid.runtime.gallery.readings import CROPS, Known, Progress
from qareid.runtime.sources.archive import Stamps
from qareid.runtime.sources.recordings import File
from qareid.runtime.store import recordings
from qareid.runtime.store.erasure import has_expired
from qareid.runtime.store.store import Store


class Plan:
    """It only reads the store. `held` are the paths whose tracker still waits at their end."""

    def __init__(self, store: Store, finding: Finding, again: bool, held: Collection[str] = ()) -> None:
        self.store, self.finding, self.again, self.held = store, finding, again, held
        self.files: list[File] = []  # to read
        self.recordings: dict[File, int] = {}  # of those that the gallery has a part of
        self.known: list[Known] = []
        self.moved: set[int] = set()
        self.of_unknown_method = 0

    def unread(self, stamps: Stamps) -> list[str]:
        """The files that are new or changed, or were read in another way than is asked for now."""
        with self.store.transaction():
            return [path for path, stamp in stamps.items() if not self.is_read(path, stamp)]

    def is_read(self, path: str, stamp: tuple[int, int]) -> bool:
        last = recordings.last_reading(self.store, path)
        if last is None or (last["file_size"], last["modified"]) != stamp:
            return False
        self.of_unknown_method += bool(last["id"] and not last["method"] and not last["problem"])
        return not self.wants_again(last)

    def wants_again(self, recording: sqlite3.Row) -> bool:
        """Only what the user asks for counts, so that leaving an option out undoes nothing."""
        method, chosen, input = recording["method"], self.finding.chosen, self.finding.input
        if self.again or method is None:
            return self.again
        if method == CROPS:
            return input == "frames"
        return (input == "crops" and recording["kind"] == "still") or bool(chosen and chosen.fingerprint != method)

    def add(self, file: File) -> None:
        last = recordings.last_reading(self.store, str(file.path))
        recording = last if last and last["id"] and (is_same(file, last) or goes_on(file, last)) else None
        if not recording and last and is_cut_from(file, last):  # as while it is copied over itself
            progress = Progress.of(file, last["id"])
            progress.finished, progress.problem = True, "it is cut shorter than when it was read; its sightings stay"
            self.known.append(Known(progress, has_moved=False))
        elif recording := recording or self.elsewhere(file):
            self.add_known(file, recording)
        else:
            self.files.append(file)

    def add_known(self, file: File, recording: sqlite3.Row) -> None:
        has_moved = recording["id"] in self.moved
        again = self.wants_again(recording) or has_expired(self.store, recording["id"])  # its time may be mended now
        progress = Progress.of(file, recording["id"])
        progress.finished = bool(recording["finished"]) and is_same(file, recording) and not again
        progress.problem = recording["problem"]
        if has_moved and file.naming.frame is None:  # a numbered frame's time hangs on its neighbours'
            progress.start = file.start()
        if has_moved or progress.finished:
            self.known.append(Known(progress, has_moved))
        if not progress.finished:
            self.files.append(file)
            self.recordings[file] = recording["id"]
            bookmark = recordings.bookmark_in(recording["reached" if progress.path in self.held else "settled"])
            if bookmark and (not again or progress.path in self.held):
                file.resume(bookmark)

    def elsewhere(self, file: File) -> sqlite3.Row | None:
        """The same bytes under two cameras are two sightings. A file that has moved, or a copied folder's, is not."""
        same = (
            recordings.twins(self.store, file.size, file.hash()) if recordings.has_size(self.store, file.size) else []
        )
        # Some recorders rename a clip as they close it.
        renamed = recordings.latest_clips(self.store, file.camera) if file.is_clip else []
        for twin in sorted(same, key=lambda twin: path_of(twin).name != file.path.name):
            old = path_of(twin)
            if old == file.path:
                return twin
            if twin["id"] not in self.moved and not self.is_in_place(twin):
                self.moved.add(twin["id"])
                return twin
            relative = file.path.relative_to(file.root).parts
            if not old.is_relative_to(file.root) and old.parts[-len(relative) :] == relative:
                return twin
        for clip in renamed:
            if clip["id"] not in self.moved and not path_of(clip).exists() and goes_on(file, clip):
                self.moved.add(clip["id"])
                return clip
        return None

    def is_in_place(self, recording: sqlite3.Row) -> bool:
        path = path_of(recording)
        last = recordings.last_reading(self.store, str(path))
        try:
            status = path.stat()
            if last and (last["file_size"], last["modified"]) == (status.st_size, status.st_mtime_ns):
                return last["id"] == recording["id"]
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").digest() == recording["digest"]
        except OSError:
            return False


def path_of(recording: sqlite3.Row) -> Path:
    return Path(os.fsdecode(recording["uri"]))


def is_same(file: File, recording: sqlite3.Row) -> bool:
    return (
        file.size == recording["size"]
        and bool(recording["digest"])
        and (file.digest or file.hash()) == recording["digest"]
    )


def is_cut_from(file: File, recording: sqlite3.Row) -> bool:
    whole = recording["checksums"]
    return bool(whole and file.size < recording["size"] and (own := checksums_of(file)) and whole.startswith(own))


def goes_on(file: File, recording: sqlite3.Row) -> bool:
    """Whether the file holds all that was read of a recording, and perhaps more."""
    if bookmark := recordings.bookmark_in(recording["reached"]):
        return file.is_clip and copy(file).resume(bookmark)
    return bool(recording["digest"]) and file.begins_with(recording["size"], recording["digest"])
