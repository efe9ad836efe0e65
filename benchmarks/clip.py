"""A whole `qareid run` on PETS 2009 S2.L1 as a video of 5 frames a second, beside Intel's two models in OpenVINO.

python benchmarks/clip.py View_001 0013.xml 0277.xml

Each side is a process of its own, timed from start to exit. It needs FFmpeg.
"""

import json
import sys
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from qareid.runtime.inference.images import find_images

from timing import QAREID, cached_clip, print_machine, print_table, start_to_exit

PEER = Path(__file__).with_name("intel.py")
RATE = 5


def beside(theirs: float, ours: float) -> list[str]:
    return [f"{theirs:.1f}", f"{theirs / ours:.2f}x"]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("frames", type=Path, help="a folder of numbered JPEG files")
    parser.add_argument("models", type=Path, nargs=2, metavar="XML", help="Intel's 0013 and 0277, in INT8")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    stills = ("-r", RATE, "-pattern_type", "glob", "-i", arguments.frames.resolve() / "*.jpg")
    clip = cached_clip(*stills, "-preset", "veryfast", "-pix_fmt", "yuv420p")
    costs: dict[str, list[tuple[float, float, int]]] = {}
    found = {}
    for _ in range(arguments.rounds):
        with TemporaryDirectory() as gallery:
            *cost, output = start_to_exit(*QAREID, "run", clip, "--gallery", gallery, "--json")
        costs.setdefault("`qareid run`", []).append(cost)
        found["`qareid run`"] = "{people} people, in {visits} visits".format(**json.loads(output))
        for mode in ("THROUGHPUT", "LATENCY"):
            *cost, output = start_to_exit(sys.executable, PEER, clip, *arguments.models, mode)
            costs.setdefault(name := f"Intel's 0013 and 0277, {mode.lower()} mode", []).append(cost)
            found[name] = f"{int(output)} embeddings"
    medians = {name: np.median(each, 0) for name, each in costs.items()}
    our_seconds, our_work, _ = medians["`qareid run`"]
    rows = [
        [name, *beside(seconds, our_seconds), *beside(work, our_work), int(memory), found[name]]
        for name, (seconds, work, memory) in medians.items()
    ]
    print_machine("onnxruntime", "openvino", "av")
    heads = ["", "seconds", "our lead", "CPU-seconds", "our lead", "peak MB", "result"]
    print_table(f"A clip of {len(find_images(arguments.frames))} frames", heads, rows)


if __name__ == "__main__":
    main()
