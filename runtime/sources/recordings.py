"""Puts each camera's files in order, and joins those that follow each other."""

from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise

from qareid.runtime.sources.file import SLACK, File, Input, Seam
from qareid.runtime.sources.frames import Frame
from qareid.runtime.sources.layouts import frame_rate

__all__ = ["INPUTS", "File", "Input", "Recording", "gather"]

INPUTS = ("auto", "crops", "frames")
LONGEST_GAP = 2.0  # seconds within a recording
SHORT_SEGMENT = 65.0  # seconds. Clips that start closer are joined unopened: opening thousands would delay the first.


@dataclass(eq=False, slots=True)
class Recording:
    """One camera's files that follow each other, or one loose still."""

    camera: str
    files: list[File]
    sequence: str | None  # recordings that share it share a clock. None for a loose still.

    def frames(self, input: Input = "auto", every_frame: bool = False) -> Generator[Frame]:
        for file in self.files:
            yield from file.frames(input, every_frame)


def gather(files: Iterable[File]) -> Iterator[Recording]:
    """Loose stills, and then each camera's recordings in the order of time."""
    sequences = defaultdict(list)
    for file in files:
        if sequence := sequence_of(file):
            sequences[sequence].append(file)
        else:
            yield Recording(file.camera, [file], None)
    for sequence, members in sequences.items():
        for run in runs_of_clips(members) if members[0].is_clip else runs_of_stills(members):
            yield Recording(run[0].camera, run, sequence)


def sequence_of(file: File) -> str | None:
    """Files' own times never link stills: a copy gives them all the same."""
    naming = file.naming
    if file.is_clip:
        return f"{file.camera}\0clips\0{naming.place}"
    if naming.frame is not None:
        return f"{file.camera}\0frames\0{file.path.parent}"
    is_linked = naming.stamp.is_exact and not naming.is_event and not naming.is_crop
    return f"{file.camera}\0stills\0{naming.place}" if is_linked else None


def runs_of_stills(stills: list[File]) -> Iterator[list[File]]:
    if stills[0].naming.frame is None:
        timed = sorted(((still.start().seconds, still) for still in stills), key=lambda pair: pair[0])
        for seconds, group in groupby(timed, lambda pair: pair[0]):
            together = [still for _, still in group]
            for place, still in enumerate(together):  # those of one second are spread over it
                still.clock = seconds + place / len(together) * (1 if seconds.is_integer() else 0.001)
        longest_gap = LONGEST_GAP
    else:
        rate = frame_rate(stills[0].path.parents[1])
        longest_gap = max(LONGEST_GAP, 1.5 / rate)
        pace(stills, rate)
    run: list[File] = []
    for still in sorted(stills, key=lambda still: still.clock or 0):
        if run and (still.clock or 0) - (run[-1].clock or 0) > longest_gap:
            yield run
            run = []
        run.append(still)
    yield run


def pace(frames: list[File], rate: float) -> None:
    """Numbered frames keep their pace from the first one's time, unless ZoneMinder wrote them as they came."""
    first = min(frames, key=lambda frame: frame.naming.frame or 0)
    start, named = first.start(), first.naming.stamp.time
    zero = 1 if named else first.naming.frame or 0
    for frame in frames:
        frame.clock = (frame.naming.frame or 0) / rate
        if named or not frame.naming.stamp.day:
            frame.begins = start.after(frame.clock - zero / rate)


def runs_of_clips(clips: list[File]) -> Iterator[list[File]]:
    date_segments([clip for clip in clips if not clip.naming.stamp.time])
    run: list[File] = []
    seam = clips[0].seam  # the first run may follow what a watcher read last
    for clip in sorted(clips, key=lambda clip: clip.start().seconds):
        if run and not follows(clip, run[-1]):
            yield run
            run, seam = [], Seam()
        clip.seam = seam
        run.append(clip)
    yield run


def date_segments(clips: list[File]) -> None:
    """Segments that were cut or copied together share their files' time. Their timestamps still run on."""
    for later, clip in pairwise(reversed(clips)):
        header = clip.header()
        runs_on = header.duration > 1 and abs(header.first + header.duration - later.header().first) < 0.5
        if runs_on and not clip.bookmark and clip.path.parent == later.path.parent:
            clip.begins = min(clip.start(), later.start().after(-header.duration))


def follows(clip: File, earlier: File) -> bool:
    step = clip.start().seconds - earlier.start().seconds
    if clip.naming.stamp.time and earlier.naming.stamp.time and 0 < step <= SHORT_SEGMENT:
        return True
    duration = earlier.header().duration
    return max(duration / 2, duration - SLACK) < step <= duration + LONGEST_GAP
