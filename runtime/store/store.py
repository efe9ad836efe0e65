"""The gallery's SQLite file: opening it, one writer at a time, and reading sightings back."""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qareid.runtime.errors import FileError
from qareid.runtime.sources.clock import to_iso
from qareid.runtime.support.progress import log

if TYPE_CHECKING:
    from filelock import BaseFileLock

FORMAT_VERSION = 1
APPLICATION_ID = 0x51415245  # "QARE"
DATABASE = "gallery.sqlite"
PRIVATE_FILE, PRIVATE_FOLDER = 0o600, 0o700
IN_LIST = "IN (SELECT value FROM json_each(?))"  # takes `listed(...)`, of any length


def listed(numbers: Iterable[int]) -> str:
    return json.dumps([int(number) for number in numbers])


def label(person: int | None, name: str | None) -> str | None:
    return name or (f"P{person}" if person else None)


def printable(text: str) -> str:
    """File names may hold bytes that are no text."""
    return text.encode(errors="replace").decode()


def describe_sighting(row: sqlite3.Row) -> dict[str, Any]:
    """A row of the view `seen`, as users get it."""
    return {
        "source": os.fsdecode(row["source"]),
        "camera": row["camera"],
        "time": to_iso(row["time"]),
        "person": label(row["person"], row["name"]),
        "box": json.loads(row["box"]),
        "offset": None if row["offset"] is None else round(row["offset"], 3),
        "person_id": label(row["person"], None),
        "visit": row["visit"],
        "sighting": row["id"],
    }


class Store:
    def __init__(self, folder: Path, create: bool) -> None:
        self.folder, self.path = folder, folder / DATABASE
        if not self.path.exists():
            if not create:
                raise FileError(folder, "no gallery here; `qareid run` or `qareid enroll` starts one")
            folder.mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)
            if not any(folder.iterdir()):
                folder.chmod(PRIVATE_FOLDER)
            self.path.touch(PRIVATE_FILE)  # SQLite gives its log the same permissions
        with self.naming_the_file():
            self.connection = sqlite3.connect(self.path, timeout=60, isolation_level=None)
            self.connection.row_factory = sqlite3.Row
            self.execute = self.connection.execute
            for pragma in ("foreign_keys = ON", "secure_delete = ON", "synchronous = NORMAL"):
                self.execute(f"PRAGMA {pragma}")
            if self.is_blank():
                self.create_tables()
            if self.value("PRAGMA application_id") != APPLICATION_ID:
                raise FileError(self.path, "not a qareid gallery")
            if (version := self.value("PRAGMA user_version")) > FORMAT_VERSION:
                raise FileError(self.path, f"gallery format {version} needs a newer qareid")

    def is_blank(self) -> bool:
        return not self.value("SELECT count(*) FROM sqlite_master")

    def create_tables(self) -> None:
        with self.writing():
            if self.is_blank():
                self.execute("PRAGMA journal_mode = WAL")
                schema = Path(__file__).with_name("schema.sql").read_text()
                marks = f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION};"
                self.connection.executescript(f"BEGIN; {schema} {marks} COMMIT;")

    @cached_property
    def lock(self) -> BaseFileLock:
        from filelock import FileLock

        return FileLock(self.folder / ".lock", mode=PRIVATE_FILE)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Makes this the only writer, over any number of transactions. Readers go on meanwhile."""
        try:
            self.lock.acquire(timeout=0.5)
        except TimeoutError:
            log(f"Waiting for another writer to finish with {self.folder}")
            self.lock.acquire()
        try:
            with self.naming_the_file():
                yield
        finally:
            self.lock.release()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All of its writes or none; and its reads see one state of the gallery."""
        with self.naming_the_file(), self.connection:
            self.execute("BEGIN")
            yield

    @contextmanager
    def naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise FileError(self.path, str(error)) from error

    def value(self, query: str, *parameters: Any) -> Any:
        rows = self.execute(query, parameters).fetchall()
        return rows[0][0] if rows else None

    def column(self, query: str, *parameters: Any) -> list[Any]:
        return [row[0] for row in self.execute(query, parameters)]

    def insert(self, table: str, **values: Any) -> int:
        query = f"INSERT INTO {table} ({', '.join(values)}) VALUES ({', '.join('?' * len(values))})"
        return self.execute(query, tuple(values.values())).lastrowid or 0

    def setting(self, key: str, default: Any = None) -> Any:
        stored = self.value("SELECT value FROM settings WHERE key = ?", key)
        return default if stored is None else json.loads(stored)

    def set(self, **settings: Any) -> None:
        rows = [(key, json.dumps(value)) for key, value in settings.items()]
        self.connection.executemany("REPLACE INTO settings VALUES (?, ?)", rows)

    def sightings_changed(self) -> None:
        """Tells search indexes that sightings were removed or rewritten, not only added."""
        self.set(revision=self.setting("revision", 0) + 1)

    def totals(self) -> dict[str, int]:
        return {table: self.value(f"SELECT count(*) FROM {table}") for table in ("sightings", "visits", "people")}

    def crop(self, sighting: int) -> bytes:
        return self.value("SELECT image FROM crops WHERE id = ?", int(sighting))
