"""Files of footage, and the recordings that they make up."""

from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from qareid.runtime.sources.frames import Bookmark, Frame

type Input = Literal["auto", "crops", "frames"]
INPUTS = ("auto", "crops", "frames")


@dataclass(eq=False, slots=True)
class File:
    """A still or a clip. Reading it fills in `digest`, `problem` and `notices`, and raises for nothing in it."""

    path: Path
    root: Path
    camera: str
    size: int
    modified: int  # nanoseconds
    is_clip: bool
    digest: bytes = b""  # SHA-256. Empty if the file could not be opened, which is worth another try.
    problem: str | None = None  # why it was not read in full
    notices: list[str] = field(default_factory=list)

    def hash(self) -> bytes:
        """Fills in the digest before reading."""
        raise NotImplementedError

    def begins_with(self, size: int, digest: bytes) -> bool:
        """Whether the file only grew since it had that size and digest."""
        raise NotImplementedError

    def resume(self, bookmark: Bookmark) -> bool:
        """Whether the clip holds the same video up to the bookmark. If so, its frames will start after it."""
        raise NotImplementedError

    def frames(self, input: Input = "auto", every_frame: bool = False) -> Generator[Frame]:
        raise NotImplementedError


@dataclass(eq=False, slots=True)
class Recording:
    """One camera's files that follow each other with no gap, or one loose still."""

    camera: str
    files: list[File]
    sequence: str | None  # recordings that share it share a clock. None for a loose still.

    def frames(self, input: Input = "auto", every_frame: bool = False) -> Generator[Frame]:
        for file in self.files:
            yield from file.frames(input, every_frame)


def gather(files: Iterable[File]) -> Iterator[Recording]:
    """Each camera's recordings, in the order of time."""
    raise NotImplementedError
