"""Whole commands, from start to exit: `python benchmarks/commands.py CROPS [--clip FILE --detector FILE]`."""

import json
import shutil
import subprocess
import sys
import tempfile
from argparse import ArgumentParser
from pathlib import Path

import av
import numpy as np

from qareid.runtime import Engine, read_image
from qareid.runtime.bench import timings
from qareid.runtime.inference.images import find_images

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


def measure(*arguments: object) -> tuple[float, int]:
    """Seconds, and peak memory in MB."""
    seconds, _, memory, _ = start_to_exit(*QAREID, *arguments)
    return seconds, memory


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("crops", type=Path, help="a folder of crops")
    parser.add_argument("--counts", type=int, nargs="+", default=[1000, 10_000], help="of them, in each run")
    parser.add_argument("--clip", type=Path)
    parser.add_argument("--detector", type=Path)
    arguments, rows = parser.parse_args(), []
    paths, engine = find_images(arguments.crops), Engine.load()
    crops = [read_image(path) for path in paths[:256]]
    if len(paths) < max(arguments.counts):
        parser.error(f"{arguments.crops} holds only {len(paths):,} images")

    def encoder_seconds() -> float:
        return np.median(timings(lambda: engine.encode(crops), 0)) / 1000 / len(crops)

    def add(name: str, *command: object, repeats: int = 1) -> float:
        seconds, memory = sorted(measure(*command) for _ in range(repeats))[repeats // 2]
        rows.append([name, f"{seconds:.2f} s", memory, ""])
        return seconds

    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        add("`--help`", "--help", repeats=5)
        engine.warm_up()
        engine.match(*[engine.encode(crops[:1])] * 2)  # fills numba's cache
        for count in arguments.counts:
            for path in paths[:count]:
                (folder := scratch / str(count) / path.parent.name).mkdir(parents=True, exist_ok=True)
                shutil.copy(path, folder)
            run, trials = ["run", scratch / str(count), "--gallery", scratch / f"gallery{count}"], []
            for _ in range(5 if count < 5000 else 1):
                shutil.rmtree(run[-1], ignore_errors=True)
                before, (seconds, memory), after = encoder_seconds(), measure(*run), encoder_seconds()
                trials.append([seconds, memory, seconds / count / np.mean([before, after])])
            seconds, memory, ratio = np.median(trials, 0)
            rows.append(
                [f"`run`, {count:,} crops", f"{seconds:.2f} s", int(memory), f"{ratio:.2f}x the encoder's time"]
            )
        add("`run` again, nothing new", *run)
        small = scratch / f"gallery{arguments.counts[0]}"
        add(f"`search`, {arguments.counts[0]:,} sightings", "search", paths[0], "--gallery", small, repeats=5)
        milliseconds, memory = json.loads(
            subprocess.check_output([sys.executable, "-c", SEARCH_A_MILLION, small, paths[0]])
        )
        rows.append(["`Gallery.search`, 1,000,000 sightings, once loaded", f"{milliseconds:.0f} ms", memory, ""])
        if arguments.clip:
            (scratch / "clips").mkdir()
            with av.open(shutil.copy(arguments.clip, scratch / "clips")) as container:
                length = container.duration / av.time_base
            detector = ["--detector", arguments.detector] if arguments.detector else []
            seconds = add(
                f"`run`, a clip of {length:.0f} s", "run", scratch / "clips", "--gallery", scratch / "clip", *detector
            )
            rows[-1][-1] = f"{length / seconds:.0f}x real time"
    print_machine("onnxruntime", "numba")
    print_table("Commands", ["command", "time", "peak MB", ""], rows)


if __name__ == "__main__":
    main()
