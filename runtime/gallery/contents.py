"""Knowing a file's contents again when its digest has changed."""

import hashlib
import zlib
from array import array

import numpy as np

from qareid.runtime.sources.recordings import File

HASHED_ROWS = 128
HEADER, LONGEST_STEP = 2**10, 2**24  # bytes


def hash_pixels(image: np.ndarray) -> bytes:
    """It outlasts a change to a still's metadata."""
    step = max(1, len(image) // HASHED_ROWS)
    return hashlib.sha256(np.ascontiguousarray(image[::step, ::step]).data).digest()[:16]


def checksums_of(file: File) -> bytes | None:
    """Running checksums at ever longer steps. Those of a copy that is cut short begin the same."""
    sums, total, position = array("I"), 0, HEADER
    try:
        with file.path.open("rb") as stream:
            stream.seek(position)
            while position + (step := min(position // 20, LONGEST_STEP)) <= file.size:
                sums.append(total := zlib.crc32(stream.read(step), total))
                position += step
    except OSError:
        return None
    return sums.tobytes()
