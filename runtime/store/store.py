"""The gallery's SQLite file: creating and opening it, one writer at a time, and settings."""

import json
import os
import sqlite3
import weakref
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from qareid.runtime.errors import FileError
from qareid.runtime.results import Totals
from qareid.runtime.support.disks import is_on_a_share
from qareid.runtime.support.files import PRIVATE_FILE, atomic_file
from qareid.runtime.support.progress import log, warn

if TYPE_CHECKING:
    from filelock import BaseFileLock

FORMAT_VERSION = 2
APPLICATION_ID = 0x51415245  # "QARE"
DATABASE = "gallery.sqlite"
PRIVATE_FOLDER = 0o700
IN_LIST = "IN (SELECT value FROM json_each(?))"  # takes `listed(...)`, of any length


def listed(numbers: Iterable[int]) -> str:
    return json.dumps([int(number) for number in numbers])


def as_text(text: str) -> str:
    """File names may hold bytes that are no text, which SQLite refuses."""
    return text.encode(errors="replace").decode()


def script(name: str) -> str:
    return Path(__file__).with_name(name).read_text()


@cache
def insertion(verb: str, table: str, columns: tuple[str, ...]) -> str:
    return f"{verb} INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"


class Store:
    """`migration.open_store` gives one that is at the current format. Use it on one thread at a time."""

    def __init__(self, folder: Path, create: bool = False) -> None:
        self.folder, self.path = folder, folder / DATABASE
        self.locks: dict[str, BaseFileLock] = {}
        self.memory: dict[object, Any] = {}  # for others to keep what they have read from it
        self.is_copy = False
        if not self.path.exists():
            if not create:
                raise FileError(folder, "no gallery here; `qareid run` or `qareid enroll` starts one")
            self.create()
        if not self.path.stat().st_size:
            raise FileError(self.path, "the file is empty; restore it from a backup, or delete it to start anew")
        if create and is_on_a_share(folder):
            warn(f"{folder} is on a network share, where a second machine that opens the gallery can corrupt it")
        self.writable = os.access(folder, os.W_OK) and os.access(self.path, os.W_OK)
        with self.naming_the_file():
            self.connect(self.address())
            if self.value("PRAGMA application_id") != APPLICATION_ID:
                raise FileError(self.path, "not a qareid gallery")
            if self.version > FORMAT_VERSION:
                raise FileError(self.path, f"gallery format {self.version} needs a newer qareid")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def create(self) -> None:
        self.folder.mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)
        if not any(self.folder.iterdir()):
            self.folder.chmod(PRIVATE_FOLDER)
        with self.lock("writer"), self.naming_the_file():
            if self.path.exists():
                return
            for ending in ("-wal", "-shm"):  # a deleted gallery's log would be replayed into the new one
                self.path.with_name(DATABASE + ending).unlink(missing_ok=True)
            # SQLite gives its log the file's permissions.
            with atomic_file(self.path, PRIVATE_FILE) as partial, closing(sqlite3.connect(partial)) as connection:
                marks = f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION}"
                connection.executescript(f"PRAGMA journal_mode = OFF; BEGIN; {script('schema.sql')} {marks}; COMMIT")
                connection.execute("PRAGMA journal_mode = WAL")

    def address(self) -> str:
        """Reading in WAL mode makes files beside the database, unless SQLite is told that nobody writes."""
        uri = self.path.absolute().as_uri()
        if self.writable:
            return f"{uri}?mode=rw"
        return f"{uri}?mode=ro" if self.path.with_name(f"{DATABASE}-wal").exists() else f"{uri}?immutable=1"

    def connect(self, address: str) -> None:
        self.connection = sqlite3.connect(address, timeout=60, isolation_level=None, check_same_thread=False, uri=True)
        self.close = weakref.finalize(self, self.connection.close)
        self.connection.row_factory = sqlite3.Row
        self.execute = self.connection.execute
        for pragma in ("foreign_keys = ON", "secure_delete = ON", "synchronous = NORMAL"):
            self.execute(f"PRAGMA {pragma}")

    def become_a_copy(self) -> None:
        """From here on, works on a nameless temporary file, and so changes nothing in the gallery."""
        original, close_original = self.connection, self.close
        with self.naming_the_file():
            self.connect("")
            original.backup(self.connection)
        close_original()
        self.is_copy = True

    @property
    def version(self) -> int:
        return self.value("PRAGMA user_version")

    def file_lock(self, role: str) -> BaseFileLock:
        from filelock import FileLock

        if role not in self.locks:
            name = ".lock" if role == "writer" else f".{role}.lock"
            self.locks[role] = FileLock(self.folder / name, mode=PRIVATE_FILE)
        return self.locks[role]

    @contextmanager
    def lock(self, role: str) -> Iterator[None]:
        """Makes this the only `writer`, the only one that writes `pages`, or the only `run`. It may be nested."""
        lock = self.file_lock(role)
        try:
            lock.acquire(timeout=2, poll_interval=0.01)
        except TimeoutError:
            log(f"Waiting for another writer to finish with {self.folder}")
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def has_another(self, role: str) -> bool:
        try:
            with self.file_lock(role).acquire(timeout=0.2):
                return False
        except TimeoutError:
            return True

    def turn(self, role: str = "writer") -> AbstractContextManager[None]:
        """Keeps other writers out over any number of transactions. Readers go on meanwhile."""
        if not self.writable and not self.is_copy:
            raise FileError(self.folder, "this gallery is read-only")
        return nullcontext() if self.is_copy else self.lock(role)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Its reads see one state of the gallery. Inside another, it is a part of that one."""
        if self.connection.in_transaction:
            yield
            return
        with self.naming_the_file(), self.connection:
            self.execute("BEGIN")
            yield

    @contextmanager
    def writing(self) -> Iterator[None]:
        """All of its writes or none. It outdates the reports, so a writer that is killed leaves them to the next."""
        with self.turn(), self.transaction():
            before = self.connection.total_changes
            yield
            if self.connection.total_changes != before:
                self.count("changes")

    @contextmanager
    def naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise FileError(self.path, str(error)) from error

    def rows(self, query: str, *parameters: Any) -> list[sqlite3.Row]:
        return self.execute(query, parameters).fetchall()

    def row(self, query: str, *parameters: Any) -> Any:
        """The first, or None."""
        return next(iter(self.rows(query, *parameters)), None)

    def value(self, query: str, *parameters: Any) -> Any:
        return row[0] if (row := self.row(query, *parameters)) else None

    def column(self, query: str, *parameters: Any) -> list[Any]:
        return [row[0] for row in self.execute(query, parameters)]

    def insert(self, table: str, **values: Any) -> int:
        return self.execute(insertion("INSERT", table, tuple(values)), tuple(values.values())).lastrowid or 0

    def replace(self, table: str, **values: Any) -> None:
        self.execute(insertion("REPLACE", table, tuple(values)), tuple(values.values()))

    def update(self, table: str, number: int, **values: Any) -> None:
        columns = ", ".join(f"{column} = ?" for column in values)
        self.execute(f"UPDATE {table} SET {columns} WHERE id = ?", (*values.values(), number))

    def setting(self, key: str, default: Any = None) -> Any:
        stored = self.value("SELECT CAST(value AS TEXT) FROM settings WHERE key = ?", key)
        return default if stored is None else json.loads(stored)

    def set(self, **settings: Any) -> None:
        with self.turn(), self.transaction():
            for key, value in settings.items():
                self.replace("settings", key=key, value=json.dumps(value))

    def count(self, key: str) -> None:
        self.set(**{key: self.setting(key, 0) + 1})

    def sightings_changed(self) -> None:
        """Tells search indexes that sightings were removed or rewritten, not only added."""
        self.count("revision")

    def size_of(self, table: str) -> int:
        return self.value(f"SELECT count(*) FROM {table}")

    def totals(self) -> Totals:
        with self.transaction():
            sightings, visits, people = map(self.size_of, ("sightings", "visits", "people"))
        return {"sightings": sightings, "visits": visits, "people": people}
