"""Reading clips."""

import os
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from qareid.runtime.errors import FileError
from qareid.runtime.inference.images import MAX_PIXELS
from qareid.runtime.support.latency import Latency

VIDEO_SUFFIXES = frozenset({".avi", ".dav", ".gif", ".m4v", ".mkv", ".mov", ".mp4", ".mpg", ".ts", ".webm"})
FRAME_INTERVAL = 0.19  # seconds: five frames a second follow a walker
CUT_SHARE = 0.9  # some containers only estimate their count of frames

os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # we name bad files ourselves


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def opens(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return cv2.VideoCapture(file, cv2.CAP_FFMPEG, []).grab()  # type: ignore[call-overload]
    except OSError:
        return False


def read_frames(path: Path, latency: Latency) -> Iterator[tuple[float, np.ndarray]]:
    """RGB frames with their offsets in seconds. A cut clip yields what it has, and then raises."""
    with path.open("rb") as file:  # given a stream, FFmpeg takes any file name, and follows no playlist
        capture = cv2.VideoCapture(file, cv2.CAP_FFMPEG, [])  # type: ignore[call-overload]
        try:
            if capture.get(cv2.CAP_PROP_FRAME_WIDTH) * capture.get(cv2.CAP_PROP_FRAME_HEIGHT) > MAX_PIXELS:
                raise FileError(path, f"its frames have more than {MAX_PIXELS:,} pixels")
            expected, rate = capture.get(cv2.CAP_PROP_FRAME_COUNT), max(1, capture.get(cv2.CAP_PROP_FPS))
            count, offset, due = 0, 0.0, 0.0
            while True:
                with latency.measure("decode"):
                    if not capture.grab():
                        break
                    offset, count = max(offset, capture.get(cv2.CAP_PROP_POS_MSEC) / 1000 or count / rate), count + 1
                    frame = capture.retrieve()[1] if offset >= due else None
                if frame is not None:
                    due = offset + FRAME_INTERVAL
                    yield offset, cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)
        finally:
            capture.release()
    if not count:
        raise FileError(path, "not a video, or cut before its first frame")
    if max(count, offset * rate + 1) < CUT_SHARE * expected:
        raise FileError(path, f"the video is cut: only {count} of its {expected:.0f} frames could be read")
