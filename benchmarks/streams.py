"""Runs that go on: memory over an hour of video, a live camera's delay and its loss to a kill, and an idle watcher.

PYTHONPATH=tests python benchmarks/streams.py [--only memory|live|idle] [--clip FILE]

It needs Linux, FFmpeg and mediamtx. Footage is of rendered people, with the tests' detector, unless `--clip` gives some
for the memory figure.
"""

import json
import os
import random
import subprocess
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import IO

from qareid.runtime import Gallery
from qareid.runtime.store.recordings import note_file

from blobs import save_blob_detector
from footage import ffmpeg
from helpers import pause, walk
from rtsp_server import RtspServer
from timing import AS_INSTALLED, QAREID, print_machine, print_table

type Rows = list[list[object]]


@contextmanager
def running(
    gallery: Gallery, *arguments: object, stderr: IO | int = subprocess.DEVNULL
) -> Iterator[subprocess.Popen[str]]:
    command = [*QAREID, "run", *map(str, arguments), "--gallery", str(gallery.store.folder)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr, env=AS_INSTALLED, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def status(process: subprocess.Popen[str]) -> tuple[float, float]:
    """Its seconds of CPU so far, and its resident MB."""
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK"), int(fields[21]) * os.sysconf(
        "SC_PAGESIZE"
    ) / 2**20


def rendered(path: Path, frames: list) -> Path:
    """Takes frames at ten a second, and keeps the five that are read."""
    return ffmpeg("-r", 5, "-i", "-", "-pix_fmt", "yuv420p", "-g", 25, path, frames=frames[::2])


def memory(gallery: Gallery, scratch: Path, arguments: Namespace) -> Rows:
    passes = [frame for person in range(4) for frame in (*walk(person, 28), *pause(272))]
    clip, seconds = arguments.clip or rendered(scratch / "short.mp4", passes), 60 * arguments.minutes
    hour = ffmpeg("-stream_loop", -1, "-i", clip, "-t", seconds, "-an", "-c", "copy", scratch / "hour.mkv")
    detector = [] if arguments.clip else ["--detector", save_blob_detector(scratch / "blobs.onnx")]
    sizes: dict[int, list[float]] = {}  # by the quarter of the clip
    with running(gallery, hour, *detector) as run:
        while run.poll() is None:
            if reached := gallery.store.value("SELECT reached FROM recordings WHERE NOT finished"):
                sizes.setdefault(min(3, int(4 * json.loads(reached)[0] / seconds)), []).append(status(run)[1])
            time.sleep(0.1)
    assert run.returncode == 0
    peaks = ", ".join(f"{max(sizes[quarter]):.0f}" for quarter in sorted(sizes))
    visits = gallery.store.totals()["visits"]
    return [[f"peak MB in each quarter of {arguments.minutes:g} minutes of video ({visits} visits)", peaks]]


def live(gallery: Gallery, scratch: Path, arguments: Namespace) -> Rows:
    """Someone is always in view, so all the time since the last stored frame is lost."""
    server, delays, losses = RtspServer(scratch), [], []
    detector, moments = save_blob_detector(scratch / "blobs.onnx"), random.Random(0)
    try:
        server.start()
        camera = server.publish("door", rendered(scratch / "door.mp4", [*walk(0, 28), *walk(0, 28)[::-1]]))
        for kill in range(arguments.kills):
            with running(gallery, f"door{kill}={camera}", "--events", "--detector", detector) as run:
                event = json.loads(run.stdout.readline())
                delays.append((datetime.now() - datetime.fromisoformat(event["time"])).total_seconds())
                time.sleep(moments.uniform(2, 8))
                killed = time.time()
            losses.append(killed - gallery.store.value("SELECT max(end) FROM tracklets"))
    finally:
        server.stop()
    figures = {"from someone's first frame to `appeared`": delays, "of a live camera lost to a kill": losses}
    return [[f"seconds {name}: median, most", f"{median(each):.1f}, {max(each):.1f}"] for name, each in figures.items()]


def idle(gallery: Gallery, scratch: Path, arguments: Namespace) -> Rows:
    """The files are empty, and are entered as read."""
    with gallery.store.writing():
        for number in range(arguments.files):
            path = scratch / f"in/{number // 360}/{number}.jpg"
            path.parent.mkdir(parents=True, exist_ok=True), path.touch()
            note_file(gallery.store, str(path), 0, path.stat().st_mtime_ns, None, None)
    with running(gallery, scratch / "in", "--watch") as run:
        while not (gallery.store.folder / "report.html").exists():
            time.sleep(0.5)
        time.sleep(3)
        before, _ = status(run)
        time.sleep(arguments.seconds)
        share = (status(run)[0] - before) / arguments.seconds
    return [[f"an idle `run --watch` on {arguments.files:,} files, of a core", f"{share:.1%}"]]


def main() -> None:
    parts = {part.__name__: part for part in (memory, live, idle)}
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--clip", type=Path, help="played over and over, with the default detector")
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--kills", type=int, default=5)
    parser.add_argument("--files", type=int, default=100_000)
    parser.add_argument("--seconds", type=float, default=10, help="of idling")
    arguments, rows = parser.parse_args(), []
    for name in [arguments.only] if arguments.only else parts:
        with TemporaryDirectory() as folder, Gallery(Path(folder, "gallery")) as gallery:
            rows += parts[name](gallery, Path(folder).resolve(), arguments)
    print_machine("onnxruntime", "av")
    print_table("Streams", ["figure", "value"], rows)


if __name__ == "__main__":
    main()
