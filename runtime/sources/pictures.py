"""A decoder's frame, converted only when and as small as it is needed."""

import threading

import numpy as np
from av import Packet, VideoFrame, VideoStream
from av.video.reformatter import VideoReformatter

from qareid.runtime.inference.images import MAX_PIXELS

DECODER_OPTIONS = {"max_pixels": str(MAX_PIXELS)}
KEPT_SCALERS = 16


def decode(stream: VideoStream, packet: Packet | None, is_spare: bool) -> list[VideoFrame]:
    """A spare packet is passed over if no other frame can refer to it."""
    decoder = stream.codec_context
    if is_spare and decoder.codec.intra_only:
        return []
    if decoder.name == "h264":  # HEVC's mark holds only within a layer
        decoder.skip_frame = "NONREF" if is_spare else "DEFAULT"
    return decoder.decode(packet)


class Scalers(threading.local):
    """Setting a scaler up costs more than running it, so each thread keeps its own."""

    def __init__(self) -> None:
        self.kept: dict[object, VideoReformatter] = {}

    def get(self, *purpose: object) -> VideoReformatter:
        if purpose not in self.kept:
            if len(self.kept) == KEPT_SCALERS:
                self.kept.clear()
            self.kept[purpose] = VideoReformatter()
        return self.kept[purpose]


SCALERS = Scalers()


class VideoPicture:
    def __init__(self, frame: VideoFrame, stream: VideoStream | None = None) -> None:
        aspect = float(stream.sample_aspect_ratio or stream.codec_context.sample_aspect_ratio or 1) if stream else 1
        width = max(1, round(frame.width * aspect)) if 1 / 4 <= aspect <= 4 else frame.width
        self.frame, self.turns = frame, round(frame.rotation / 90) % 4
        self.shape = (width, frame.height) if self.turns % 2 else (frame.height, width)
        self.whole: np.ndarray | None = None

    def rgb(self, shape: tuple[int, int] | None = None) -> np.ndarray:
        if shape and shape != self.shape:
            return self.scaled(shape, "rgb24")
        if self.whole is None:
            self.whole = self.scaled(self.shape, "rgb24")
        return self.whole

    def grey(self, shape: tuple[int, int]) -> np.ndarray:
        return self.scaled(shape, "gray")

    def scaled(self, shape: tuple[int, int], format: str, method: str = "AREA") -> np.ndarray:
        height, width = shape[::-1] if self.turns % 2 else shape
        scaler = SCALERS.get(self.frame.height, self.frame.width, height, width, format, method)
        frame = scaler.reformat(self.frame, width, height, format, interpolation=method, threads=1)
        return np.ascontiguousarray(np.rot90(frame.to_ndarray(), self.turns))
