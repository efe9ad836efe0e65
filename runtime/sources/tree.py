"""The listing of a folder, kept up to date for a small share of a core."""

# ruff: noqa: PTH110, PTH113, PTH116, PTH120
# A Path for each file would cost more than the system call.

import heapq
import os
import stat
import time
from collections import deque
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from qareid.runtime.errors import FileError
from qareid.runtime.sources.endings import FOOTAGE, SIDECARS, UNREADABLE
from qareid.runtime.support.files import HIDDEN

type Stamp = tuple[int, int]  # a file's size and time of change, in nanoseconds
type Stamps = dict[str, Stamp]  # a Path would take three times the memory

RECENT = 200  # folders, and as many files, that changed last. Each look checks them.
SWEEP_SHARE = 0.005  # of the time between looks that goes to checking other folders in turn, and as much to files
LARGEST_INTEGER = 2**63 - 1
CLOCK_STEP = 2.5  # seconds: FAT's times move in steps of two


@dataclass(slots=True)
class Branch:
    """One folder, as it was last listed."""

    identity: tuple[int, int] | None = None  # the device and the inode
    modified: int | None = None
    is_sure: bool = False  # a change within the same step of the clock would leave `modified` as it is
    files: Collection[str] = ()
    folders: Collection[str] = ()
    others: list[str] = field(default_factory=list)  # files with unknown endings
    problems: list[FileError] = field(default_factory=list)
    dead_links: list[str] = field(default_factory=list)


class Rota:
    """Checks the recent paths at each turn, and as many others as the time allows."""

    def __init__(self, paths: Collection[str], check: Callable[[str], None], modified: Callable[[str], int]) -> None:
        self.paths, self.check, self.queue = paths, check, deque[str]()
        self.recent = dict.fromkeys(reversed(heapq.nlargest(RECENT, paths, key=modified)))

    def touch(self, path: str) -> None:
        self.recent.pop(path, None)
        self.recent[path] = None
        if len(self.recent) > RECENT:
            del self.recent[next(iter(self.recent))]

    def turn(self, seconds: float) -> None:
        for path in list(self.recent):
            if path in self.paths:
                self.check(path)
        self.queue = self.queue or deque(path for path in self.paths if path not in self.recent)
        deadline, count = time.monotonic() + seconds, 0
        while self.queue and (count < RECENT or time.monotonic() < deadline):
            if (path := self.queue.popleft()) in self.paths:
                self.check(path)
            count += 1


class Tree:
    """A folder's time shows files that come and go, but not those that are written in place. So both are checked."""

    def __init__(self, root: str) -> None:
        self.root, self.looked = root, time.monotonic()
        self.stamps: Stamps = {}
        self.branches: dict[str, Branch] = {}
        self.identities: set[tuple[int, int] | None] = set()
        self.changed: set[str] = set()  # files, since the last `refresh`
        self.rotas: tuple[Rota, Rota] | None = None
        self.is_file = os.path.isfile(root)
        self.check_root()

    def refresh(self) -> set[str]:
        """The files that are new or changed. The first time, that is all."""
        self.rotas = self.rotas or (
            Rota(self.branches, self.check_folder, lambda path: self.branches[path].modified or 0),
            Rota(self.stamps, self.check_file, lambda path: self.stamps[path][1]),
        )
        allowance = SWEEP_SHARE * (time.monotonic() - self.looked)
        self.check_root()
        for rota in self.rotas:
            rota.turn(allowance)
        changed, self.changed, self.looked = self.changed, set(), time.monotonic()
        return changed

    def check_root(self) -> None:
        (self.check_file if self.is_file else self.check_folder)(self.root)

    def check_file(self, path: str) -> None:
        try:
            self.note(path, os.stat(path))
        except OSError:
            if self.stamps.pop(path, None) and (branch := self.branches.get(os.path.dirname(path))):
                branch.is_sure = False

    def note(self, path: str, status: os.stat_result) -> None:
        stamp = status.st_size, max(-LARGEST_INTEGER, min(status.st_mtime_ns, LARGEST_INTEGER))
        if self.stamps.get(path) != stamp:
            self.stamps[path] = stamp
            self.changed.add(path)
            if self.rotas:
                self.rotas[1].touch(path)

    def check_folder(self, path: str) -> None:
        old, new = self.branches.get(path) or Branch(), Branch()
        try:
            status = os.stat(path)
            identity = status.st_dev, status.st_ino
            is_same = (identity, status.st_mtime_ns) == (old.identity, old.modified)
            if is_same and old.is_sure and not any(map(os.path.exists, old.dead_links)):
                return
            if identity != old.identity and identity in self.identities and os.path.realpath(path) != path:
                raise OSError("a link to a folder that is read already")
            new = self.scan(path, old)
            new.identity, new.modified = identity, status.st_mtime_ns
            new.is_sure = is_same or abs(time.time() - status.st_mtime) > CLOCK_STEP
            if self.rotas and not is_same:
                self.rotas[0].touch(path)
        except OSError as error:
            new.problems.append(FileError.of(error, path))
        self.forget(old, new)
        self.branches[path] = new
        self.identities.add(new.identity)
        for folder in new.folders:
            if folder not in self.branches:
                self.check_folder(folder)

    def forget(self, old: Branch, new: Branch) -> None:
        self.identities.discard(old.identity)
        for file in set(old.files).difference(new.files):
            self.stamps.pop(file, None)
        for folder in set(old.folders).difference(new.folders):
            self.forget(self.branches.pop(folder), Branch())

    def scan(self, path: str, old: Branch) -> Branch:
        files, folders, branch = [], [], Branch()
        trusts_stamps = len(old.files) > 5 * RECENT  # in a large folder, the rota checks the files that are known
        with os.scandir(path) as entries:
            for entry in entries:
                if trusts_stamps and entry.path in self.stamps:
                    files.append(entry.path)
                elif not entry.name.startswith(HIDDEN) and not (entry.is_symlink() and self.is_bad_link(entry, branch)):
                    if entry.is_dir():
                        folders.append(entry.path)
                    elif self.is_footage(entry, branch):
                        files.append(entry.path)
        branch.files, branch.folders = files, sorted(folders)
        return branch

    def is_bad_link(self, entry: os.DirEntry[str], branch: Branch) -> bool:
        if not os.path.exists(entry):
            if entry.name != "lastsnap.jpg" and ending_of(entry) not in SIDECARS:  # motionEye's outlives its target
                branch.problems.append(FileError(entry.path, "a link to nothing"))
                branch.dead_links.append(entry.path)
            return True
        is_inside = f"{os.path.realpath(entry)}{os.sep}".startswith(self.root.rstrip(os.sep) + os.sep)
        if is_inside and entry.is_dir():
            branch.problems.append(FileError(entry.path, "a link to a folder that is read already"))
        return is_inside

    def is_footage(self, entry: os.DirEntry[str], branch: Branch) -> bool:
        if (ending := ending_of(entry)) in FOOTAGE:
            try:
                if not stat.S_ISREG((status := entry.stat()).st_mode):
                    raise OSError("not an ordinary file")
                self.note(entry.path, status)
                return True
            except OSError as error:
                branch.problems.append(FileError.of(error, entry.path))
        elif ending in UNREADABLE:
            branch.problems.append(FileError(entry.path, f"{ending} files are not read: unpack or convert it"))
        elif ending not in SIDECARS:
            branch.others.append(entry.path)
        return False


def ending_of(entry: os.DirEntry[str]) -> str:
    return entry.name[entry.name.rfind(".") :].lower()
