"""What the benchmarks share: the two presets' bundles, and timing side by side."""

import hashlib
import json
import os
import platform
import re
import subprocess
import sys
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

import numpy as np

from qareid.runtime.bench import timings
from qareid.runtime.inference.bundle import DEFAULT_CHECKPOINT
from qareid.runtime.inference.images import encode_image
from qareid.runtime.support.cores import CORES
from qareid.runtime.support.files import atomic_file, cache_folder
from qareid.runtime.synthetic import render_crowd

ROUNDS = 5
QAREID = [sys.executable, "-m", "qareid.cli.main"]

# As after pip's install, modules are compiled only once.
AS_INSTALLED = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(cache_folder() / "benchmarks")}

# A child's peak memory counts its parent's, so a small process starts each command.
START_TO_EXIT = """
import json, resource, subprocess, sys, time

start = time.perf_counter()
output = subprocess.check_output(sys.argv[1:], text=True)
seconds, usage = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
print(json.dumps([seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss // 1024, output]))
"""


def start_to_exit(*command: object) -> tuple[float, float, int, str]:
    """Seconds, CPU-seconds, peak memory in MB, and what it printed."""
    starter = [sys.executable, "-c", START_TO_EXIT, *map(str, command)]
    return json.loads(subprocess.check_output(starter, env=AS_INSTALLED))


def cached_clip(*arguments: object) -> Path:
    """What FFmpeg makes of these arguments, in H.264."""
    name = hashlib.sha256(repr(arguments).encode()).hexdigest()[:16]
    if not (path := cache_folder() / f"benchmarks/{name}.mp4").exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_file(path) as partial:
            command = ["ffmpeg", "-nostdin", "-v", "error", "-y", *arguments, "-c:v", "libx264", "-f", "mp4", partial]
            subprocess.run(list(map(str, command)), check=True)
    return path


def side_by_side(contenders: dict[str, Callable[[], object]], seconds: float) -> dict[str, float]:
    """Median milliseconds per call. Contenders take turns, so that a slow minute hurts them all."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(ROUNDS):
        for name, work in contenders.items():
            times[name] += timings(work, seconds / ROUNDS, fewest=1)
            time.sleep(0.05)  # its threads stop spinning
    return {name: float(np.median(each)) for name, each in times.items()}


def print_table(title: str, heads: list[str], rows: list[list[object]]) -> None:
    print(f"\n{title}\n")
    for row in (heads, ["---"] * len(heads), *rows):
        print("|", " | ".join(map(str, row)), "|", flush=True)


def print_machine(*packages: str) -> None:
    info = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    print(
        name[1] if name else platform.machine(),
        f"{CORES} cores",
        *(f"{each} {version(each)}" for each in packages),
        sep="; ",
    )


def checkpoint_of(preset: str) -> Path:
    """For `paper`, ImageNet trunks with untrained heads: speed does not depend on training."""
    if preset == "edge":
        return DEFAULT_CHECKPOINT
    from qareid.train.config import PAPER
    from qareid.train.reid_task import new_model

    if not (path := cache_folder() / "benchmarks/paper.safetensors").exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        new_model(PAPER, DEFAULT_CHECKPOINT).save(path)
    return path


def bundle_of(preset: str, precision: str, target: str = "cpu") -> Path:
    """Built once, into the cache. Empty the cache's `benchmarks` folder after changing the model or the export."""
    from qareid.export.build import build

    folder = cache_folder() / "benchmarks"
    if not (out := folder / f"{preset}-{target}-{precision}").exists():
        (folder / "crops").mkdir(parents=True, exist_ok=True)
        for number, crop in enumerate(render_crowd(11)):
            (folder / f"crops/{number}.png").write_bytes(encode_image(crop, ".png"))
        crops = folder / "crops" if (preset, precision) == ("paper", "int8") else None
        build(checkpoint_of(preset), target=target, precision=precision, calibration=crops, out=out)
    return out
