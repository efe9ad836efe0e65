"""The errors that a user can act on. The command prints them on one line."""

from pathlib import Path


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
        return f"{self.path}: {self.reason}"
