"""The folders and files of a run: what is in them, and what changes."""

import logging
import os
import time
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cache, reduce
from operator import or_
from pathlib import Path

from qareid.runtime.errors import FileError
from qareid.runtime.sources.address import Source
from qareid.runtime.sources.cameras import name_cameras
from qareid.runtime.sources.endings import is_video
from qareid.runtime.sources.file import File, Seam
from qareid.runtime.sources.layouts import read_name
from qareid.runtime.sources.repeats import UNFINISHED, why_repeat
from qareid.runtime.sources.stills import Neighbours
from qareid.runtime.sources.tree import Stamps, Tree

__all__ = ["Archive", "Stamps", "condense"]

RETRY_AFTER = 10.0  # seconds
GROWING_INTERVAL = 10.0  # seconds between readings of a clip that keeps growing
CHECKED_A_SECOND = 20e6  # bytes. Each reading checks the whole clip, so a large one waits longer.
FEW = 3  # notices of one kind that are listed one by one

logger = logging.getLogger(__name__)


class Archive:
    def __init__(self, sources: Iterable[Source], cameras: dict[str, str] | None = None) -> None:
        """Lists the sources. `cameras` is that of an earlier run, and keeps their names."""
        # Of sources that lie within each other, the innermost has the file.
        inner_first = sorted({source.uri: source for source in sources}.values(), key=lambda source: -len(source.uri))
        self.trees = {source: Tree(source.uri) for source in inner_first}
        self.roots = {
            source: source.path.parent if tree.is_file else source.path for source, tree in self.trees.items()
        }
        self.cameras = dict(cameras or {})
        self.seams: defaultdict[str, Seam] = defaultdict(Seam)
        self.remarks: list[FileError] = []
        self.unsettled: dict[str, float] = {}  # since when
        self.retries: dict[str, float] = {}  # when
        self.away: set[Source] = set()

    @property
    def stamps(self) -> Stamps:
        """Every still and clip. Do not change it."""
        stamps = [tree.stamps for tree in self.trees.values()]
        return stamps[0] if len(stamps) == 1 else reduce(or_, stamps, {})

    @property
    def skipped(self) -> list[FileError]:
        """What the listing found that cannot be read."""
        return [each for tree in self.trees.values() for branch in tree.branches.values() for each in branch.problems]

    @property
    def notices(self) -> list[FileError]:
        """On the listing, and on the last call of `files`."""
        others = (path for tree in self.trees.values() for branch in tree.branches.values() for path in branch.others)
        paths = sorted(others)
        unknown = [FileError(path, "left out: its ending is not a still's or a clip's") for path in paths[:FEW]]
        return self.remarks + (unknown if len(paths) <= FEW else [with_more(unknown[0], len(paths))])

    def files(self, paths: Iterable[str]) -> list[File]:
        """Those of the listed paths that show something new."""
        names = cache(names_in)
        neighbours = cache(lambda folder: Neighbours(folder, names(folder)))
        files, remarks, wanted, given = [], [], {}, defaultdict(set)
        for text in sorted(paths):
            if not (source := next((each for each, tree in self.trees.items() if text in tree.stamps), None)):
                continue
            path, root, tree = Path(text), self.roots[source], self.trees[source]
            if not tree.is_file and (reason := why_repeat(path, root, names)):
                remarks.append(FileError(path, f"left out: {reason}"))
                if reason == UNFINISHED:
                    self.retry(text)
                continue
            folder = path.parent
            naming = read_name(path, root, names(folder))
            if source.name:
                given[source].add(naming.camera)
            else:
                wanted[naming.place] = naming.camera
            size, modified = tree.stamps[text]
            files.append(
                File(path, root, source.name or "", size, modified, is_video(path), naming, neighbours(folder))
            )
        remarks += name_cameras(wanted, self.cameras, list(self.roots.values()))
        for source, cameras in given.items():
            if len(cameras) > 1:
                reason = f"its {len(cameras)} folders or cameras are all read as the one camera {source.name}"
                remarks.append(FileError(source.path, reason))
        for file in files:
            file.camera = file.camera or self.cameras[file.naming.place]
            file.seam = self.seams[file.camera]
        self.remarks = condense(remarks)
        return files

    def changes(self) -> Stamps:
        """Looks again. Gives each file once it has settled: at first, and after each change."""
        now, ready = time.monotonic(), {}
        self.unsettled |= {path: now for path, due in self.retries.items() if due <= now}
        self.retries = {path: due for path, due in self.retries.items() if due > now}
        unsettled = {}
        for source, tree in self.trees.items():
            if not tree.rotas:  # the first listing is the look before this one
                self.unsettled |= dict.fromkeys(tree.changed, now)
                tree.changed.clear()
            waiting = self.unsettled.keys() & tree.stamps.keys() if self.unsettled else set()
            for path in waiting:
                tree.check_file(path)
            changed = tree.refresh()
            for path in waiting | changed:
                if not (stamp := tree.stamps.get(path)):
                    continue
                since = self.unsettled.get(path, now)
                is_due = now - since > GROWING_INTERVAL + stamp[0] / CHECKED_A_SECOND
                if path not in changed or is_due:
                    ready[path] = stamp
                else:
                    unsettled[path] = since
            self.log_presence(source, tree)
        self.unsettled = unsettled
        return ready

    def retry(self, path: str) -> None:
        """Makes `changes` give the file again in a while."""
        self.retries[path] = time.monotonic() + RETRY_AFTER

    def log_presence(self, source: Source, tree: Tree) -> None:
        is_away = not tree.stamps if tree.is_file else tree.branches[tree.root].identity is None
        if is_away != (source in self.away):
            self.away ^= {source}
            logger.warning("%s", FileError(source.path, "it is away; waiting for it" if is_away else "it is back"))


def names_in(folder: Path) -> Collection[str]:
    try:
        return frozenset(os.listdir(folder))  # noqa: PTH208 (a Path for each is slow)
    except OSError:
        return ()


def condense(notices: Iterable[FileError]) -> list[FileError]:
    """Where many files have the same notice, the first stands for all."""
    kinds = defaultdict(list)
    for notice in notices:
        kinds[notice.reason].append(notice)
    return [each for same in kinds.values() for each in (same if len(same) <= FEW else [with_more(same[0], len(same))])]


def with_more(first: FileError, count: int) -> FileError:
    return FileError(first.path, f"{first.reason} (and {count - 1:,} more files)")
