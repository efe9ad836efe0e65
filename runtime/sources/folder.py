"""Lists a camera folder, and gathers its files into scenes."""

import stat
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from qareid.runtime.errors import FileError
from qareid.runtime.inference.images import IMAGE_SUFFIXES
from qareid.runtime.sources.layouts import is_repeat, read_name
from qareid.runtime.sources.video import VIDEO_SUFFIXES, is_video
from qareid.runtime.support.files import find_files
from qareid.runtime.tracking.tracker import LOST_AFTER
from qareid.runtime.tracking.visits import Scene, Source

SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES | {".heic"}  # HEIC cannot be read, and users should hear of it
LONGEST_SCENE = 1000  # stills

Stamps = dict[str, tuple[int, int]]  # each file's size and time of change. A Path would take three times the memory.


def list_folder(root: Path) -> tuple[Stamps, list[FileError]]:
    """The folder's stills and clips, and what could not be looked at."""
    stamps, problems = {}, list[FileError]()
    for path in find_files(root, SUFFIXES, problems.append):
        try:
            status = path.lstat()
            if stat.S_ISLNK(status.st_mode):
                status = path.stat()
                if path.resolve().is_relative_to(root):
                    continue  # its target is listed
        except OSError as error:
            if not is_repeat(path, root):
                problems.append(FileError.of(error, path))
            continue
        if stat.S_ISREG(status.st_mode):
            stamps[str(path)] = (status.st_size, status.st_mtime_ns)
        else:
            problems.append(FileError(path, "not an ordinary file"))
    return stamps, problems


def gather_scenes(root: Path, stamps: Stamps) -> Iterator[Scene]:
    """Stills join one scene when their names put them on one camera, moments apart. Repeats are left out."""

    def sequence(source: Source) -> tuple[str, str]:
        numbered = source.naming.clock is not None and not source.naming.time
        return source.naming.camera, str(source.path.parent) if numbered else ""

    files = zip(map(Path, stamps), stamps.values(), strict=True)
    sources = (Source(path, read_name(path, root), *stamp) for path, stamp in files if not is_repeat(path, root))
    timed = []
    for source in sources:
        if source.naming.clock is None or is_video(source.path):
            yield Scene([source])
        else:
            timed.append(source)
    timed.sort(key=lambda source: (sequence(source), source.naming.clock))
    for _, stills in groupby(timed, sequence):
        scene, previous = Scene([]), None
        for source in stills:
            clock = source.naming.clock or 0.0
            if previous is not None and (clock - previous > LOST_AFTER or len(scene.sources) == LONGEST_SCENE):
                yield scene
                scene = Scene([])
            scene.sources.append(source)
            previous = clock
        yield scene
