"""The errors that a user can act on. The command prints them on one line."""

import re
from pathlib import Path

UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spells out what a terminal would obey, and the bytes of a file's name that are no text."""
    return UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


class QaReidError(Exception):
    """A problem with the user's input or machine, not a bug."""


class FileError(QaReidError):
    """A file or folder that cannot be used, and why."""

    def __init__(self, path: str | Path, reason: str) -> None:
        super().__init__(path, reason)
        self.path, self.reason = Path(path), reason

    @classmethod
    def of(cls, error: OSError, path: str | Path | None = None) -> FileError:
        return cls(path or error.filename, (error.strerror or str(error)).lower())

    def __str__(self) -> str:
        return printable(f"{self.path}: {self.reason}")
