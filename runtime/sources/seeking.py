"""The picture at one moment of a file."""

from pathlib import Path

import numpy as np

from qareid.runtime.errors import FileError
from qareid.runtime.inference.images import read_image
from qareid.runtime.sources.frames import Bookmark
from qareid.runtime.sources.video import Clip

EARLY = 0.002  # seconds: offsets are rounded


def picture_at(path: Path, offset: float | None) -> np.ndarray:
    """Counts packets, since a container's own index knows nothing of timestamps that restart."""
    if offset is None:
        return read_image(path)
    with Clip(path) as clip:
        for packet in clip.packets():
            if (clip.packets_read * clip.interval if packet.pts is None else packet.pts * clip.tick) >= offset:
                break
        before = Bookmark(offset - EARLY, 0, 0, clip.packets_read, 0, 0, 0, "file")
    with Clip(path) as clip:
        for shot in clip.shots(before):
            return shot.picture.rgb()
    raise FileError(path, "the clip ends before that moment")
