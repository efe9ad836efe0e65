"""From frames to encoded tracklets. Nothing here knows of a store, so it can run in any thread or process."""

import time
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, nullcontext
from functools import partial
from threading import Event

import numpy as np

from qareid.runtime.gallery.lane import Lane
from qareid.runtime.gallery.photos import Finding, encode_crops
from qareid.runtime.gallery.readings import Reading
from qareid.runtime.inference.engine import Engine
from qareid.runtime.inference.signatures import Signatures
from qareid.runtime.sources.frames import Frame
from qareid.runtime.sources.live import LiveCamera
from qareid.runtime.sources.recordings import File, Recording
from qareid.runtime.support.background import ahead
from qareid.runtime.support.cores import CORES
from qareid.runtime.support.latency import Latency
from qareid.runtime.tracking.site import Site
from qareid.runtime.tracking.tracker import Tracker
from qareid.runtime.tracking.tracklets import Piece

BATCH = 64  # crops that are encoded, and stored, together
LONGEST_WAIT = 1.0  # seconds before a smaller batch is
READINGS_AHEAD = 256
STILLS_AT_ONCE = 32  # on one thread, since each takes less time than starting one
SILENCE = 3.0  # seconds without a frame, after which a live camera's tracklets end

type Task = tuple[Recording, Lane, bool]  # and whether the lane stays open afterwards


class Stage:
    def __init__(self, engine: Engine, finding: Finding, site: Site, watching: bool = False) -> None:
        self.engine, self.finding, self.site, self.watching = engine, finding, site, watching
        self.latency, self.stop = Latency(), Event()
        self.lanes: dict[str, Lane] = {}  # that wait for a watcher's next look, by their sequences
        self.is_unfinished = False  # the last `read` left files for another

    def running(self) -> AbstractContextManager[None]:
        """Around a run, on its thread."""
        return nullcontext()

    def read(self, recordings: Iterable[Recording], known: Mapping[File, int] = {}) -> Generator[list[Reading]]:
        """Batches in the recordings' order. Threads decode and track ahead, while this one encodes loose crops."""
        streams = (self.read_tasks(tasks, known) for tasks in self.share_out(self.tasks(recordings)))
        batch, crops, since = [], 0, time.monotonic()
        with closing(ahead(streams, CORES + 1, READINGS_AHEAD)) as readings:
            for reading in readings:
                batch.append(reading)
                crops += len(reading.loose)
                is_of_a_clip = reading.pieces and reading.files and reading.files[-1].is_clip
                if crops >= BATCH or is_of_a_clip or time.monotonic() - since > LONGEST_WAIT:
                    yield self.encode_loose(batch)
                    batch, crops, since = [], 0, time.monotonic()
        if batch:
            yield self.encode_loose(batch)

    def tasks(self, recordings: Iterable[Recording]) -> Iterator[Task]:
        """A sequence's first recording goes on where the last look stopped, and its last one waits for the next."""
        recordings = list(recordings) if self.watching else recordings
        last = {each.sequence: each for each in recordings if each.sequence} if self.watching else {}
        for recording in recordings:
            if self.stop.is_set():
                return
            lane = self.lanes.pop(recording.sequence or "", None) or self.new_lane(recording.camera)
            if stays_open := last.get(recording.sequence or "") is recording:
                self.lanes[recording.sequence or ""] = lane
            yield recording, lane, stays_open

    def share_out(self, tasks: Iterable[Task]) -> Iterator[list[Task]]:
        share: list[Task] = []
        stills = 0
        for task in tasks:
            share.append(task)
            stills += sum(STILLS_AT_ONCE if file.is_clip else 1 for file in task[0].files)
            if stills >= STILLS_AT_ONCE:
                yield share
                share, stills = [], 0
        if share:
            yield share

    def read_tasks(self, tasks: list[Task], known: Mapping[File, int]) -> Generator[Reading]:
        for recording, lane, stays_open in tasks:
            for file in recording.files:
                if not self.stop.is_set():
                    yield from lane.read(file, known.get(file))
            if lane.tracker and not stays_open:
                yield lane.flush()

    def close_lanes(self, quiet_by: float = float("inf")) -> list[Reading]:
        """Ends the tracklets of the sequences for which nothing more has come."""
        quiet = [sequence for sequence, lane in self.lanes.items() if lane.quiet_at <= quiet_by]
        return [self.lanes.pop(sequence).flush() for sequence in quiet]

    def follow(self, camera: LiveCamera) -> Generator[Reading]:
        """Until the camera is stopped."""
        tracker = self.new_tracker(camera.name)
        heard, patience = time.monotonic(), SILENCE
        for frame in camera.frames():
            silence = time.monotonic() - heard
            if frame:  # a camera may give only a frame every few seconds
                heard, patience = time.monotonic(), min(max(SILENCE, 1.5 * silence), 2 * SILENCE)
                pieces = tracker.add(frame)
            else:
                pieces = tracker.flush() if silence > patience else []
            if pieces:
                yield Reading(pieces=pieces)
        yield Reading(pieces=tracker.flush())

    def new_lane(self, camera: str) -> Lane:
        return Lane(partial(self.new_tracker, camera), self.frames_of, self.stop)

    def new_tracker(self, camera: str) -> Tracker:
        return Tracker(self.finding.detector(), self.engine, self.site.zones_of(camera), self.latency)

    def frames_of(self, file: File) -> Generator[Frame]:
        with closing(file.frames(self.finding.input)) as frames:
            yield from self.latency.each("decode", frames)

    def encode(self, crops: list[np.ndarray]) -> Signatures:
        with self.latency.measure("encode", len(crops)):
            return self.engine.encode(crops)

    def encode_loose(self, readings: list[Reading]) -> list[Reading]:
        loose = [(reading, crop) for reading in readings for crop in reading.loose]
        for (reading, crop), encoded in zip(loose, encode_crops(self.encode, [crop for _, crop in loose]), strict=True):
            reading.pieces.append(Piece.of_crop(crop.camera, encoded))
            reading.loose = []
        return readings
