"""How many Ray workers and cameras a gallery's one writer can take.

python benchmarks/writer.py CROPS CLIP [--count 4000] [--cameras 200] [--among 100000]

A process on one core reads as a worker does. Its pickled readings then go to the real writer as fast as it takes them,
the clip's once for each camera. Ray is not started.
"""

import os
import pickle
import time
from argparse import ArgumentParser
from collections.abc import Generator, Iterable
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

from qareid.runtime import Engine, Gallery
from qareid.runtime.gallery.models import adopt_model
from qareid.runtime.gallery.options import Options
from qareid.runtime.gallery.photos import Finding
from qareid.runtime.gallery.readings import Reading
from qareid.runtime.gallery.run import Run
from qareid.runtime.gallery.stage import Stage
from qareid.runtime.sources.address import parse_source
from qareid.runtime.sources.archive import Archive
from qareid.runtime.sources.recordings import gather
from qareid.runtime.sources.video import probe
from qareid.runtime.tracking.site import Site

from million import fill
from timing import print_machine, print_table

CAMERA = "camera{:05}"


def work(folder: Path, detector: Path | None) -> tuple[list[bytes], float]:
    """Pickled batches, and the CPU seconds that they took."""
    stage, archive = Stage(Engine.load(), Finding(detector=detector), Site()), Archive([parse_source(folder)], {})
    recordings, start = list(gather(archive.files(archive.stamps))), time.process_time()
    return [pickle.dumps(batch) for batch in stage.read(recordings)], time.process_time() - start


class Replay(Stage):
    batches: Iterable[bytes]

    def read(self, *_: object) -> Generator[list[Reading]]:
        yield from map(pickle.loads, self.batches)


def write(folder: Path, batches: Iterable[bytes], among: int) -> tuple[int, float, float]:
    """The new sightings, and the CPU seconds of appending them and of grouping them."""
    with TemporaryDirectory() as scratch:
        gallery = Gallery(scratch)
        if among:
            fill(gallery, among)
        before, stage = gallery.store.size_of("sightings"), Replay(gallery.engine, Finding(), Site())
        stage.batches = batches
        run = Run(gallery.store, stage, [parse_source(folder)], Options())
        adopt_model(gallery.store, gallery.engine)
        with gallery.store, run.feeds:
            start = time.process_time()
            run.read_once()
            appended = time.process_time()
            run.decide_on_files()
            return gallery.store.size_of("sightings") - before, appended - start, time.process_time() - appended


def link(folder: Path, files: Iterable[Path]) -> Path:
    folder.mkdir(parents=True)
    for file in files:
        (folder / file.name).symlink_to(file.resolve())
    return folder


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("crops", type=Path, help="a folder of JPEG crops")
    parser.add_argument("clip", type=Path)
    parser.add_argument("--detector", type=Path)
    parser.add_argument("--count", type=int, default=4000, help="of crops")
    parser.add_argument("--cameras", type=int, default=200)
    parser.add_argument("--among", type=int, default=100_000, help="sightings in the larger gallery")
    arguments, rows = parser.parse_args(), []
    os.environ["PYTHON_CPU_COUNT"] = "1"  # for the worker
    with TemporaryDirectory() as scratch, ProcessPoolExecutor(1, get_context("spawn")) as worker:
        stills, clips = Path(scratch, "stills").resolve(), Path(scratch, "clips").resolve()
        link(stills, islice(sorted(arguments.crops.glob("*.jpg")), arguments.count))
        link(clips / CAMERA.format(0), [arguments.clip])
        of_stills, stills_cpu = worker.submit(work, stills, None).result()
        of_clip, clip_cpu = worker.submit(work, clips, arguments.detector).result()
        names = [CAMERA.format(number).encode() for number in range(arguments.cameras)]
        footage = len(names) * probe(arguments.clip, measure=True).duration
        for among in (0, arguments.among):
            copies = (batch.replace(names[0], name) for name in names for batch in of_clip)
            for kind, folder, batches, cpu in (
                ("crops", stills, of_stills, stills_cpu),
                ("video", clips, copies, len(names) * clip_cpu),
            ):
                count, appending, grouping = write(folder, batches, among)
                each = [f"{1000 * seconds / count:.2f}" for seconds in (cpu, appending, grouping)]
                cameras = f"{footage / (appending + grouping):,.0f}" if kind == "video" else ""
                rows.append([kind, f"{among:,}", f"{count:,}", *each, f"{cpu / appending:.0f}", cameras])
    print_machine("onnxruntime", "av")
    heads = ["input", "gallery", "new sightings", "worker", "append", "group", "workers", "cameras"]
    print_table("CPU milliseconds a sighting, and what one writer keeps up with", heads, rows)
    print(f"\nOne worker reads the clip at {footage / len(names) / clip_cpu:.0f}x real time.")


if __name__ == "__main__":
    main()
