"""One connection to a camera."""

import time
from collections.abc import Generator
from contextlib import suppress
from math import inf

import av

from qareid.runtime.sources.frames import FRAME_INTERVAL
from qareid.runtime.sources.pictures import DECODER_OPTIONS, VideoPicture, decode

STALL = 6.0  # seconds without a packet
MOST_LAG = 1.5  # seconds that decoding may fall behind
DRIFT = 0.002  # the share by which a camera's clock may run slow
OPTIONS = {
    "rtsp_transport": "tcp",  # UDP loses packets, and crosses no firewall
    "allowed_media_types": "video",
    # The decoder learns the stream's size from its first keyframe, so there is nothing to wait for.
    "probesize": "32",
    "analyzeduration": "1",
    "fpsprobesize": "0",
}


class CameraError(Exception):
    """In words of our own: FFmpeg's hold the address, with its password."""

    def __init__(self, reason: str, is_refusal: bool = False) -> None:
        super().__init__(reason)
        self.is_refusal = is_refusal


def explain(error: Exception) -> CameraError:
    match error:
        case av.HTTPUnauthorizedError() | av.HTTPForbiddenError():
            return CameraError("the user name or password is wrong", is_refusal=True)
        case av.HTTPNotFoundError():
            return CameraError("it has no stream at that path")
        case av.ExitError() | TimeoutError():
            return CameraError(f"it sent nothing for {STALL:g} seconds")
        case av.FFmpegError():
            return CameraError((error.strerror or "").lower())
    return CameraError(type(error).__name__)


class Pace:
    """Maps a stream's timestamps to this machine's clock, by the packet that took the least time to arrive."""

    def __init__(self) -> None:
        self.zero, self.seen, self.lag_at_keyframe, self.is_skipping = inf, 0.0, 0.0, True

    def should_decode(self, stamp: float, is_keyframe: bool, now: float) -> bool:
        """Behind by too much, it skips to a keyframe. A lag that skipping does not shrink is the camera's own."""
        self.zero, self.seen = min(self.zero + DRIFT * (now - self.seen), now - stamp), now
        lag = now - stamp - self.zero
        if self.is_skipping and is_keyframe:
            if lag < MOST_LAG / 2 or lag > self.lag_at_keyframe - 0.1:
                self.zero, self.is_skipping = self.zero + (lag if lag >= MOST_LAG / 2 else 0), False
            self.lag_at_keyframe = lag
        elif lag > MOST_LAG and not self.is_skipping:
            self.is_skipping, self.lag_at_keyframe = True, inf
        return not self.is_skipping


def read_camera(url: str) -> Generator[tuple[float, VideoPicture | None, bool]]:
    """For each frame: its time on the monotonic clock, its picture unless it was not decoded, and whether it is due."""
    try:
        with av.open(url, container_options=OPTIONS, timeout=STALL) as container:
            if not container.streams.video or not (stream := container.streams.video[0]).codec_context:
                raise CameraError("it sends no video in a known codec")
            stream.codec_context.options = {**DECODER_OPTIONS}
            yield from pictures_of(container, stream)
    except av.FFmpegError as error:
        problem = explain(error)
    else:
        problem = CameraError("it ended the stream")
    raise problem  # out here, FFmpeg's error is not even its context


def pictures_of(
    container: av.container.InputContainer, stream: av.VideoStream
) -> Generator[tuple[float, VideoPicture | None, bool]]:
    pace, due, tick, has_started = Pace(), 0.0, float(stream.time_base), False
    for packet in container.demux(stream):
        if not packet.size:
            return
        now = time.monotonic()
        stamp = packet.pts if packet.dts is None else packet.dts
        seconds = now - min(pace.zero, now) if stamp is None else stamp * tick
        pictures: list[tuple[float, VideoPicture | None]] = [(now, None)]
        if pace.should_decode(seconds, packet.is_keyframe, now):
            pictures, has_started = [], True
            shown = now if packet.pts is None else min(now, pace.zero + packet.pts * tick)
            is_spare = shown < due
            with suppress(av.FFmpegError):  # the next keyframe mends it
                for frame in decode(stream, packet, is_spare):
                    clock = now if frame.pts is None else min(now, pace.zero + frame.pts * tick)
                    pictures.append((clock, VideoPicture(frame, stream)))
            if is_spare and not pictures:
                pictures = [(shown, None)]
        elif has_started:
            pictures = [(pace.zero + seconds, None)]
        for clock, picture in pictures:
            if is_due := has_started and clock >= due:
                due = clock + FRAME_INTERVAL
            yield clock, picture, is_due
