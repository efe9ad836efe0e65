"""How many live cameras this machine carries, found by playing it a rendered one on every core at once."""

import time
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import partial
from itertools import cycle, islice
from math import sin, tau
from typing import Any

import av
import numpy as np

from qareid.runtime.inference.engine import Engine
from qareid.runtime.inference.images import resize, resize_labels
from qareid.runtime.sources.clock import Moment
from qareid.runtime.sources.frames import Frame
from qareid.runtime.sources.pictures import VideoPicture
from qareid.runtime.support.background import in_background
from qareid.runtime.support.cores import CORES
from qareid.runtime.synthetic import backdrop, render_person
from qareid.runtime.tracking.detector import Detector
from qareid.runtime.tracking.tracker import Tracker

HEIGHT, WIDTH, RATE, BITS = 1080, 1920, 15, 4_000_000
FRAMES, STRIDE = 30, 3  # from one keyframe to the next, and from one that is looked at to the next
PEOPLE, PERSON, PACE = 6, (192, 96), 50  # their height and width, and how far they pace to each side, in pixels
NOISE = 6  # grey levels
USABLE = 0.75  # of the machine. The rest is for the network, the gallery, and moments when many cameras are busy.
QUIET = 0.1  # the share of the time for which a quiet camera shows people

type Follow = Callable[[int, VideoPicture], None]  # takes a frame, with its number


def boxes_at(number: int) -> np.ndarray:
    lefts = [round(150 + 300 * person + PACE * sin(tau * (number / FRAMES + person / 3))) for person in range(PEOPLE)]
    corners = np.column_stack([lefts, 200 + 100 * np.arange(PEOPLE)])
    return np.hstack([corners, corners + PERSON[::-1]])


def film() -> list[bytes]:
    """Packets that loop."""
    rng = np.random.default_rng(0)
    scene, noise = resize(backdrop(rng), HEIGHT, WIDTH), rng.integers(0, NOISE, (2 * HEIGHT, WIDTH, 3), np.uint8)
    figures = [render_person(person, 0, 0) for person in range(PEOPLE)]
    encoder = av.CodecContext.create("libx264", "w")
    encoder.height, encoder.width, encoder.pix_fmt, encoder.bit_rate = HEIGHT, WIDTH, "yuv420p", BITS
    encoder.time_base, encoder.framerate = Fraction(1, RATE), Fraction(RATE)
    encoder.options = {"preset": "superfast", "bf": "0", "slices": "1", "maxrate": str(BITS), "bufsize": str(BITS)}
    packets = []
    for number in range(FRAMES):
        image = scene + noise[rng.integers(HEIGHT) :][:HEIGHT]
        for (pixels, parts), (left, top, right, bottom) in zip(figures, boxes_at(number), strict=True):
            is_person = resize_labels(parts, *PERSON)[..., None] > 0
            np.copyto(image[top:bottom, left:right], resize(pixels, *PERSON), where=is_person)
        packets += encoder.encode(av.VideoFrame.from_ndarray(image, "rgb24"))
    return [bytes(packet) for packet in (*packets, *encoder.encode())]


class Prompted:
    """The detector does all its work, but the tracker is given the true boxes, since these people are only drawn."""

    def __init__(self, detector: Detector) -> None:
        self.detector, self.levels, self.boxes = detector, detector.levels, np.empty((0, 5))

    def __call__(self, frame: np.ndarray, regions: np.ndarray | None = None) -> np.ndarray:
        self.detector(frame, regions)
        return self.boxes


def decoded(packets: list[bytes]) -> Iterator[av.VideoFrame]:
    decoder = av.CodecContext.create("h264", "r")
    decoder.thread_count = 1
    for packet in cycle(packets):
        yield from decoder.decode(av.Packet(packet))


def play(packets: list[bytes], follow: Follow, seconds: float) -> float:
    """Seconds of one camera for each that passes. The first round warms up, and is not counted."""
    frames, ends = enumerate(decoded(packets)), list[float]()
    while len(ends) < 2 or ends[-1] - ends[0] < seconds:
        for number, frame in islice(frames, FRAMES):
            if number % STRIDE == 0:
                follow(number, VideoPicture(frame))
        ends.append(time.perf_counter())
    return (len(ends) - 1) * FRAMES / RATE / (ends[-1] - ends[0])


def following(engine: Engine, detector: Detector, is_busy: bool) -> Follow:
    """An empty scene costs as much to decode as a busy one. The tracker is then shown one picture throughout."""
    finder, first = Prompted(detector), list[VideoPicture]()
    tracker = Tracker(finder, engine)

    def follow(number: int, picture: VideoPicture) -> None:
        first[:] = first or [picture]
        if is_busy:
            finder.boxes = np.column_stack([boxes_at(number), np.ones(PEOPLE)])
        clock = number / RATE
        tracker.add(Frame("bench", Moment(clock, 0, "clock"), "bench", picture if is_busy else first[0], clock, number))

    return follow


def cameras_carried(engine: Engine, detector: Detector, seconds: float) -> dict[str, Any]:
    packets = film()

    def carried(new_follow: Callable[[], Follow]) -> float:
        cameras = [in_background(play, packets, new_follow(), seconds) for _ in range(CORES)]
        return sum(camera.result() for camera in cameras)

    decoding = carried(lambda: lambda number, picture: None)
    empty, busy = (carried(partial(following, engine, detector, is_busy)) for is_busy in (False, True))
    return {
        "count": int(USABLE / (QUIET / busy + (1 - QUIET) / empty)),
        "busy": int(USABLE * busy),
        "decoding_alone": int(decoding),
        "each": f"{HEIGHT}p H.264 at {RATE} frames a second",
    }
