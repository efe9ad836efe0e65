"""How many live 1080p H.264 cameras one `qareid run` carries: `PYTHONPATH=tests python benchmarks/cameras.py View_001`.

Each camera plays PETS 2009 S2.L1 at its own speed, enlarged to 1080p, with noise, at 15 frames and 4 Mbit a second.
A busy one has a crowd in view throughout. A quiet one has it for 4 seconds in 40, and otherwise the empty scene.
It needs Linux, FFmpeg and mediamtx, which run on the same cores. The first run also encodes the footage.
"""

import json
import time
from argparse import ArgumentParser
from datetime import datetime
from pathlib import Path
from statistics import median
from subprocess import Popen
from tempfile import TemporaryDirectory

import av
import numpy as np
from streams import running, status

from qareid.runtime import Gallery, read_image
from qareid.runtime.inference.images import encode_image, find_images
from qareid.runtime.support.background import in_background
from qareid.runtime.support.cores import CORES
from qareid.runtime.support.files import cache_folder

from footage import ffmpeg
from rtsp_server import RtspServer
from timing import cached_clip, print_machine, print_table

RATE, PETS_RATE, PART = 15, 7, 4  # frames a second, and a part's seconds
BUSY_PARTS, QUIET_PARTS = 5, 10
FIRST_FRAME = 300  # the tracker was tuned on those before it
SETTLING = 4  # seconds in which the cameras connect
LOOK = f"crop=iw:iw*9/16,scale=1920:1080,fps={RATE},format=yuv420p,noise=c0s=4:c0f=t"
CODEC = ("-preset", "superfast", "-bf", 0, "-g", 2 * RATE, "-b:v", "4M", "-maxrate", "4M", "-bufsize", "4M")


def parts_of(frames: Path) -> tuple[list[Path], Path]:
    """Clips of the crowd, which follow each other, and one of the empty scene."""
    stills = ("-r", PETS_RATE, "-pattern_type", "glob", "-i", frames.resolve() / "*.jpg")
    starts = [FIRST_FRAME + PART * PETS_RATE * number for number in range(BUSY_PARTS)]
    trims = [f"trim=start_frame={start},setpts=PTS-STARTPTS,{LOOK}" for start in starts]
    crowds = [cached_clip(*stills, "-vf", trim, "-t", PART, *CODEC) for trim in trims]
    scene = np.median([read_image(path) for path in find_images(frames)[::25]], 0).astype(np.uint8)
    (path := cache_folder() / "benchmarks/scene.png").write_bytes(encode_image(scene, ".png"))
    return crowds, cached_clip("-loop", 1, "-i", path, "-vf", LOOK, "-t", PART, *CODEC)


def joined(parts: list[Path], out: Path) -> Path:
    out.with_suffix(".txt").write_text("".join(f"file '{part}'\n" for part in parts))
    return ffmpeg("-f", "concat", "-safe", 0, "-i", out.with_suffix(".txt"), "-c", "copy", out)


def decoding_cost(parts: list[Path]) -> float:
    """The share of a core that decoding alone takes."""
    start = time.process_time()
    for part in parts:
        with av.open(part) as container:
            container.streams.video[0].codec_context.thread_count = 1
            for _ in container.decode(video=0):
                pass
    return (time.process_time() - start) / (PART * len(parts))


def listen(run: Popen[str]) -> list[float]:
    """For each visit, the seconds from its first frame to its event."""
    return [
        (datetime.now() - datetime.fromisoformat(event["time"])).total_seconds()
        for event in map(json.loads, run.stdout)
        if event["type"] == "appeared"
    ]


def measure(programmes: list[list[Path]], seconds: float) -> list[object]:
    with TemporaryDirectory() as name, Gallery(Path(name, "gallery")) as gallery, Path(name, "err").open("w+") as err:
        server = RtspServer(Path(name))
        try:
            server.start()
            clips = [joined(parts, Path(name, f"{number}.mp4")) for number, parts in enumerate(programmes)]
            addresses = [server.relay(f"camera{clip.stem}", clip) for clip in clips]
            with running(gallery, *addresses, "--events", "--json", stderr=err) as run:
                listening = in_background(listen, run)
                time.sleep(SETTLING)
                before, _ = status(run)
                time.sleep(seconds)
                after, memory = status(run)
                run.terminate()
                delays = listening.result()
                assert run.wait() == 0
        finally:
            server.stop()
        err.seek(0)
        cameras = json.loads(err.readlines()[-1])["cameras"].values()
    dropped, frames = (sum(camera[key] for camera in cameras) for key in ("dropped", "frames"))
    cores, limit = (after - before) / seconds, CORES / decoding_cost(programmes[0])
    delay = f"{median(delays):.1f}, {np.percentile(delays, 95):.1f}, {max(delays):.1f}" if delays else ""
    return [f"{cores:.2f}", f"{dropped} of {frames}", len(delays), delay, f"{memory:.0f}", f"{limit:.0f}"]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("frames", type=Path, help="a folder of numbered JPEG files")
    parser.add_argument("--quiet", type=int, nargs="*", default=[8], help="numbers of cameras to try")
    parser.add_argument("--busy", type=int, nargs="*", default=[3])
    arguments, rows = parser.parse_args(), []
    crowds, empty = parts_of(arguments.frames)
    for count in arguments.quiet:
        programmes = [[empty] * QUIET_PARTS for _ in range(count)]
        for number, parts in enumerate(programmes):
            parts[number * QUIET_PARTS // count] = crowds[number % BUSY_PARTS]
        rows.append([f"{count}, with people a tenth of the time", *measure(programmes, PART * QUIET_PARTS)])
    for count in arguments.busy:
        programmes = [crowds[number % BUSY_PARTS :] + crowds[: number % BUSY_PARTS] for number in range(count)]
        rows.append([f"{count}, busy", *measure(programmes, PART * BUSY_PARTS)])
    print_machine("onnxruntime", "av")
    heads = ["cameras", "cores used", "frames dropped", "visits", "seconds to `appeared`: median, p95, most", "MB"]
    print_table("Live cameras", [*heads, "cameras that decoding alone allows"], rows)


if __name__ == "__main__":
    main()
