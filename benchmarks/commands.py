"""Whole commands, from start to exit, on some input and on ten times as much.

PYTHONPATH=tests python benchmarks/commands.py [--crops FOLDER] [--clip FILE]
"""

import json
import shutil
import sys
import tempfile
from argparse import ArgumentParser
from pathlib import Path

import numpy as np

from qareid.runtime import Engine, Gallery, read_image
from qareid.runtime.bench import timings
from qareid.runtime.inference.images import find_images
from qareid.runtime.sources.video import probe

from footage import ffmpeg
from timing import QAREID, print_machine, print_table, start_to_exit

# Copies a small gallery's rows until there are a million. The copies' vectors are faint noise: they have no crops.
SEARCH_A_MILLION = """
import json, sys, numpy as np
from qareid.runtime import Gallery, read_image
from qareid.runtime.bench import timings
from qareid.runtime.support.memory import peak_memory_mb

gallery, photo = Gallery(sys.argv[1]), read_image(sys.argv[2])
store, noise = gallery.store, np.random.default_rng(0).integers(126, 131, 2**20, np.uint8).tobytes()
while (count := store.value("SELECT count(*) FROM sightings")) < 1_000_000:
    with store.transaction():
        store.execute("INSERT INTO sightings (tracklet, recording, camera, time, utc_offset, box, vector, "
                      "changed_vector) SELECT tracklet, recording, camera, time, utc_offset, box, "
                      "substr(?1, 1 + abs(random() % 1000000), length(vector)), "
                      "substr(?1, 1 + abs(random() % 1000000), length(changed_vector)) FROM sightings LIMIT ?2",
                      (noise, 1_000_000 - count))
print(json.dumps([np.median(timings(lambda: gallery.search(photo), 2)), peak_memory_mb()]))
"""


class Table:
    def __init__(self) -> None:
        self.rows: list[list[object]] = []

    def add(self, name: str, *arguments: object, repeats: int = 1) -> float:
        """Times a command, and returns its seconds."""
        seconds, work, memory, _ = sorted(start_to_exit(*QAREID, *arguments) for _ in range(repeats))[repeats // 2]
        self.rows.append([name, f"{seconds:.2f}", f"{work:.2f}", memory, ""])
        return seconds

    def remark(self, text: str) -> None:
        self.rows[-1][-1] = text


def on_crops(table: Table, scratch: Path, paths: list[Path], counts: list[int]) -> None:
    engine, crops = Engine.load(), [read_image(path) for path in paths[:128]]

    def encoder_seconds() -> float:
        return np.median(timings(lambda: engine.encode(crops), 0, fewest=3)) / 1000 / len(crops)

    for count in counts:
        for path in paths[:count]:
            (folder := scratch / str(count) / path.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copy(path, folder)
        run, before = ["run", scratch / str(count), "--gallery", scratch / f"gallery{count}"], encoder_seconds()
        seconds = table.add(f"`run`, {count:,} crops", *run)
        table.remark(f"{seconds / count / np.mean([before, encoder_seconds()]):.2f}x the encoder's own time")
    table.add("`run` on those again, nothing new", *run)
    for count in counts:
        search = ["search", paths[0], "--gallery", scratch / f"gallery{count}"]
        table.add(f"`search`, {count:,} sightings", *search, repeats=5)
    small = scratch / f"gallery{counts[0]}"
    milliseconds, memory = json.loads(start_to_exit(sys.executable, "-c", SEARCH_A_MILLION, small, paths[0])[-1])
    table.rows.append(["`Gallery.search`, 1,000,000 sightings, once loaded", f"{milliseconds / 1000:.3f}", "", memory])


def on_a_clip(table: Table, scratch: Path, clip: Path) -> None:
    for times in (1, 10):
        path = ffmpeg("-stream_loop", times - 1, "-i", clip, "-an", "-c", "copy", scratch / f"clip{times}.mp4")
        length, gallery = probe(path, measure=True).duration, path.with_suffix("")
        seconds = table.add(f"`run`, a clip of {length:,.0f} s", "run", path, "--gallery", gallery)
        with Gallery(gallery) as read:
            found = "{visits} visits of {people} people".format(**read.store.totals())
        table.remark(f"{length / seconds:.0f}x real time; {found}")


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--crops", type=Path, help="a folder of crops")
    parser.add_argument("--counts", type=int, nargs="+", default=[1000, 10_000], help="of them, in each run")
    parser.add_argument("--clip", type=Path, help="read as it is, and played ten times over")
    arguments, table = parser.parse_args(), Table()
    table.add("`--help`", "--help", repeats=5)
    start_to_exit(sys.executable, "-c", "import qareid.runtime.gallery.run, onnxruntime, av")  # compiles them
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.crops:
            if len(paths := find_images(arguments.crops)) < max(arguments.counts):
                parser.error(f"{arguments.crops} holds only {len(paths):,} images")
            on_crops(table, Path(scratch), paths, arguments.counts)
        if arguments.clip:
            on_a_clip(table, Path(scratch), arguments.clip)
    print_machine("onnxruntime", "av")
    print_table("Commands", ["command", "seconds", "CPU-seconds", "peak MB", ""], table.rows)


if __name__ == "__main__":
    main()
