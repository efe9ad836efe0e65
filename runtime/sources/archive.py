"""The folders and files of a run: what is in them, and what changes."""

from collections.abc import Iterable

from qareid.runtime.errors import FileError
from qareid.runtime.sources.address import Source
from qareid.runtime.sources.recordings import File

type Stamps = dict[str, tuple[int, int]]  # each file's size and time of change, in nanoseconds


class Archive:
    stamps: Stamps
    skipped: list[FileError]
    notices: list[FileError]
    cameras: dict[str, str]

    def __init__(self, sources: Iterable[Source], cameras: dict[str, str] | None = None) -> None:
        """Lists the sources. `cameras` is that of an earlier run, and keeps their names."""
        raise NotImplementedError

    def files(self, paths: Iterable[str]) -> list[File]:
        """Those of the listed paths that show something new."""
        raise NotImplementedError

    def changes(self) -> Stamps:
        """Looks again. Gives each file once: at first, and after each change."""
        raise NotImplementedError

    def retry(self, path: str) -> None:
        """Makes `changes` give the file again in a while."""
        raise NotImplementedError
