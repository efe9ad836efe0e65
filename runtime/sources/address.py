"""What the user names as a SOURCE: a folder, a file or a camera's address."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Source:
    uri: str  # an absolute path, or an address without credentials
    name: str | None = None  # the camera's. A live camera always has one.
    is_live: bool = False
    url: str = field(default="", repr=False)  # with credentials: for FFmpeg alone

    @property
    def path(self) -> Path:
        return Path(self.uri)


def parse_source(given: str | Path) -> Source:
    """`SOURCE` or `NAME=SOURCE`. Raises FileError for a path that is not there."""
    raise NotImplementedError
