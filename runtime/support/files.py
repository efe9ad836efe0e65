"""Finding files, and writing them so that a crash leaves the old version or the new one."""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from qareid.runtime.errors import FileError
from qareid.runtime.support.progress import log

PRIVATE_FILE = 0o600
# Besides dot files: an archive's resource forks, a NAS's thumbnails, and the bins and bookkeeping of disks.
HIDDEN = (".", "__MACOSX", "@eaDir", "@Recycle", "#recycle", "$RECYCLE.BIN", "System Volume Information", "lost+found")


def find_files(folder: Path, suffixes: Collection[str], skip: Callable[[FileError], None] = log) -> Iterator[Path]:
    """Every visible file under `folder` with one of the lower-case `suffixes`, sorted. Follows each link once."""
    if not folder.is_dir():
        raise FileError(folder, "no such folder")
    visited, root = set(), folder.resolve()
    for parent, folders, names in os.walk(folder, onerror=lambda error: skip(FileError.of(error)), followlinks=True):
        real = Path(parent).resolve()
        if real in visited or (parent != str(folder) and Path(parent).is_symlink() and real.is_relative_to(root)):
            skip(FileError(parent, "a link to a folder that is read already"))
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(HIDDEN))
        paths = (Path(parent, name) for name in sorted(names) if not name.startswith(HIDDEN))
        yield from (path for path in paths if path.suffix.lower() in suffixes)


@contextmanager
def atomic_file(path: Path, mode: int = 0o666) -> Iterator[Path]:
    """Yields a path to write, which replaces `path` once it is whole and on disk."""
    partial = partial_file(path)
    try:
        partial.unlink(missing_ok=True)
        partial.touch(mode)
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    except OSError as error:
        raise FileError.of(error, path) from error
    finally:
        partial.unlink(missing_ok=True)


def partial_file(path: Path) -> Path:
    return path.with_name(f".{path.name}.partial")


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "qareid"
