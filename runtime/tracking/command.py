"""`qareid track`: one camera's people, frame by frame, with no gallery."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from copy import replace
from itertools import pairwise
from pathlib import Path
from typing import TypedDict

import numpy as np

from qareid.runtime.errors import FileError, QaReidError
from qareid.runtime.inference.engine import Engine
from qareid.runtime.sources.address import Source, parse_source
from qareid.runtime.sources.archive import Archive
from qareid.runtime.sources.frames import Frame
from qareid.runtime.sources.live import LiveCamera
from qareid.runtime.sources.recordings import File, gather
from qareid.runtime.support.files import atomic_file
from qareid.runtime.support.progress import progress
from qareid.runtime.tracking.annotate import container_for, write_clip
from qareid.runtime.tracking.detector import Detector
from qareid.runtime.tracking.mot import MotTable, write_rows
from qareid.runtime.tracking.site import Site
from qareid.runtime.tracking.tracker import Tracker

RATES = (1.0, 60.0)  # frames a second of an annotated clip


class Tracked(TypedDict):
    frames: int
    tracklets: int
    boxes: int
    out: str
    video: str | None
    skipped: list[dict[str, str]]
    notices: list[dict[str, str]]


class Footage:
    """One camera's frames, numbered from 1. Files can be read more than once."""

    def __init__(self, source: Source) -> None:
        self.source, self.camera = source, source.name or ""
        self.skipped: list[FileError] = []
        self.notices: list[FileError] = []
        if not source.is_live:
            cameras = sorted({file.camera for file in self.list_files()})
            if len(cameras) > 1:
                raise FileError(
                    source.path, f"holds {len(cameras)} cameras ({', '.join(cameras[:5])}); give one's folder"
                )
            self.camera = "".join(cameras)

    def list_files(self) -> list[File]:
        archive = Archive([self.source])
        files = archive.files(archive.stamps)
        self.skipped, self.notices = list(archive.skipped), list(archive.notices)
        return files

    def recorded_frames(self) -> Generator[Frame]:
        files = self.list_files()
        for recording in gather(files):
            yield from recording.frames("frames", every_frame=True)
        self.skipped += [FileError(file.path, file.problem) for file in files if file.problem]
        self.notices += [FileError(file.path, notice) for file in files for notice in file.notices]

    def live_frames(self) -> Generator[Frame]:
        with LiveCamera(self.source) as camera:
            yield from filter(None, camera.frames())

    def frames(self) -> Generator[Frame]:
        with closing(self.live_frames() if self.source.is_live else self.recorded_frames()) as frames:
            yield from renumbered(frames)


def renumbered(frames: Iterable[Frame]) -> Iterator[Frame]:
    """Frames keep their own numbers, so that a missing one shifts no other. Numbers that start again run on."""
    own = number = 0
    for frame in frames:
        number += max(1, frame.number - own)
        own = frame.number
        yield replace(frame, number=number)


def track(
    source: str | Path,
    out: Path,
    video: Path | None = None,
    *,
    engine: Engine | None = None,
    detector: str | Path | None = None,
    site: Site | None = None,
) -> Tracked:
    """Writes MOTChallenge text, and an annotated clip if asked. A live camera is followed until Ctrl-C."""
    footage = Footage(parse_source(source))
    check_outputs(footage.source, out, video)
    site = site or Site()
    zones = site.zones_of(footage.camera)
    engine = engine or Engine.load()
    tracker = Tracker(Detector(detector) if detector else Detector.of(engine), engine, zones)
    with ExitStack() as later:
        partial_video = video and later.enter_context(atomic_file(video))  # so that a bad path fails at once
        with atomic_file(out) as partial:
            rows, clocks = follow(footage, tracker)
            write_rows(rows, partial)
        if video and partial_video:
            frames = progress(footage.frames(), "Drawing", len(clocks))
            write_clip(frames, rows, playing_rate(clocks), partial_video, container_for(video))
    if site.zones and footage.camera not in site.zones:
        footage.notices.append(FileError(footage.source.uri, f"the site file has no camera named {footage.camera}"))
    return Tracked(
        frames=len(clocks),
        tracklets=len(np.unique(rows[:, 1])),
        boxes=len(rows),
        out=str(out),
        video=str(video) if video else None,
        skipped=[{"path": str(each.path), "reason": each.reason} for each in footage.skipped],
        notices=[{"path": str(each.path), "reason": each.reason} for each in footage.notices],
    )


def playing_rate(clocks: list[float]) -> float:
    steps = [later - earlier for earlier, later in pairwise(clocks) if later > earlier]
    return float(np.clip(1 / np.median(steps or [1.0]), *RATES))


def check_outputs(source: Source, out: Path, video: Path | None) -> None:
    if video:
        container_for(video)
        if source.is_live:
            raise QaReidError("--video needs a recording, which it reads twice; it cannot draw on a live camera")
        if video.resolve() == out.resolve():
            raise FileError(video, "--out and --video must be different files")
        if video.resolve().is_relative_to(source.path):
            raise FileError(video, "would become part of the source; write it elsewhere")
    for path in filter(None, (out, video)):
        if path.is_dir():
            raise FileError(path, "is a folder; name a file")
        if path.resolve() == source.path:
            raise FileError(path, "is the source itself")
        path.parent.mkdir(parents=True, exist_ok=True)


def follow(footage: Footage, tracker: Tracker) -> tuple[np.ndarray, list[float]]:
    """The rows, and each frame's clock."""
    table, clocks = MotTable(), []
    try:
        with closing(footage.frames()) as frames:
            for frame in progress(frames, "Tracking"):
                table.add(tracker.add(frame))
                clocks.append(frame.clock or 0.0)
    except KeyboardInterrupt:
        if not footage.source.is_live:
            raise
    if not clocks:
        raise footage.skipped[0] if footage.skipped else QaReidError(f"no frames came from {footage.source.uri}")
    table.add(tracker.flush())
    return table.rows(), clocks
