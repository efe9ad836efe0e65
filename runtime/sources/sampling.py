"""Which of a clip's frames to look at: five a second, or all of a time-lapse."""

from collections import deque
from collections.abc import Iterator
from itertools import chain, pairwise
from math import ceil

import cv2
import numpy as np

from qareid.runtime.sources.frames import FRAME_INTERVAL, Bookmark
from qareid.runtime.sources.pictures import VideoPicture
from qareid.runtime.sources.video import Clip, Shot

LAPSE_STEP = 1.0  # seconds that a time-lapse's frames are taken to lie apart
SLOWEST_LAPSE = 1 / 19  # seconds a frame. Played slower, it is sampled densely enough as it is.
CELLS = (64, 36)
CHANGED = 16  # grey levels
FLEETING_SHARE = 0.2  # of the changed cells, which make a frame a jump
LAPSE_SHARE = 0.12  # of the frames with motion, whose jumps make a time-lapse
ENOUGH = 60  # frames with motion, after which a clip with few jumps is ordinary


class Jumps:
    """In ordinary video, what moves overlaps itself from frame to frame. In a time-lapse it is there, and then gone."""

    def __init__(self) -> None:
        self.last: deque[np.ndarray] = deque(maxlen=3)
        self.moving = self.jumps = 0
        self.is_lapse = False

    @property
    def is_ordinary(self) -> bool:
        return self.moving >= ENOUGH and self.jumps < LAPSE_SHARE / 2 * self.moving

    def add(self, picture: VideoPicture) -> bool:
        """Whether the frame before this one was a jump."""
        points = picture.scaled((4 * CELLS[1], 4 * CELLS[0]), "gray", "POINT")
        self.last.append(cv2.resize(points, CELLS, interpolation=cv2.INTER_AREA))
        if len(self.last) < 3:
            return False
        before, middle, after = self.last
        changed = cv2.absdiff(before, middle) > CHANGED
        if not 12 <= (count := np.count_nonzero(changed)) < 0.6 * changed.size:  # noise, or the light
            return False
        fleeting = changed & (cv2.absdiff(middle, after) > CHANGED) & (cv2.absdiff(before, after) <= CHANGED / 2)
        is_jump = bool(np.count_nonzero(fleeting) > FLEETING_SHARE * count)
        self.moving, self.jumps = self.moving + 1, self.jumps + is_jump
        # People who stand still make no jumps, so it takes fewer to remain a time-lapse than to become one.
        self.is_lapse = self.jumps >= max(2, LAPSE_SHARE * self.moving / (2 if self.is_lapse else 1))
        return is_jump


def sample(clip: Clip, bookmark: Bookmark | None, every_frame: bool) -> Iterator[tuple[Shot, float]]:
    """Frames, with their seconds on a tracker's clock."""
    jumps, may_be_lapse = Jumps(), clip.interval < SLOWEST_LAPSE
    due, stretch = (bookmark.offset + FRAME_INTERVAL, bookmark.clock - bookmark.offset) if bookmark else (0.0, 0.0)
    stride, taken = ceil(FRAME_INTERVAL / clip.interval), None

    def is_spare(offset: float) -> bool:
        if taken is None or every_frame or (may_be_lapse and not jumps.is_ordinary):
            return False
        return round((offset - taken) / clip.interval) % stride != 0

    for shot, following in pairwise(chain([None], clip.shots(bookmark, is_spare), [None])):
        is_jump = following and may_be_lapse and not jumps.is_ordinary and jumps.add(following.picture)
        if shot is None:
            continue
        if is_lapse := jumps.is_lapse:
            stretch += LAPSE_STEP - clip.interval
        if every_frame or is_lapse or is_jump or shot.offset >= due:
            taken, due = shot.offset, shot.offset + FRAME_INTERVAL
            yield shot, shot.offset + stretch
    if jumps.is_lapse:
        clip.notices.append("it looks like a time-lapse, so every frame is read; its times are those of the playback")
