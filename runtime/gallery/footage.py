"""From a sighting back to its footage."""

import os
import sqlite3
from pathlib import Path

import numpy as np

from qareid.runtime.errors import FileError


def frame_of(sighting: sqlite3.Row) -> np.ndarray:
    """For a row of `browsing.read_sighting`. It opens only a file that a run has read, and that is still as it was."""
    from qareid.runtime.sources.seeking import picture_at  # PyAV is slow to import

    path = Path(os.fsdecode(sighting["source"]))
    if sighting["kind"] not in ("still", "clip"):
        raise FileError(path, "only the crop was kept")
    try:
        now = path.stat()
    except OSError as error:
        raise FileError.of(error, path) from None
    if (now.st_size, now.st_mtime_ns) != (sighting["size"], sighting["modified"]):
        raise FileError(path, "the file has changed since it was read")
    return picture_at(path, sighting["offset"])
