"""Recognises the pictures that a model was trained on, whose people it tells apart far better than any others."""

import base64
import zlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np

BITS_PER_FILE, MOST_BITS = 16, 2**17
SURE = 5  # standard deviations above the hits that chance gives


def checksums(paths: Iterable[Path]) -> np.ndarray:
    return np.array([zlib.crc32(path.read_bytes()) for path in paths], np.int64)


def mark_files(paths: list[Path]) -> str:
    """A Bloom filter with one hash, as text."""
    bits = np.zeros(min(BITS_PER_FILE * max(len(paths), 1), MOST_BITS), bool)
    bits[checksums(paths) % len(bits)] = True
    return base64.b64encode(np.packbits(bits).tobytes()).decode()


def were_trained_on(paths: list[Path], marks: str) -> bool:
    """Whether a good share of the files were marked."""
    if not marks:
        return False
    bits = np.unpackbits(np.frombuffer(base64.b64decode(marks), np.uint8))
    hits, chance = bits[np.unique(checksums(paths)) % len(bits)], bits.mean()
    return bool(hits.mean() - chance > SURE * (chance * (1 - chance) / len(hits)) ** 0.5)
