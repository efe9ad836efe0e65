"""The device's half of a build: from a bundle's graphs to TensorRT engines. Needs neither PyTorch nor Triton."""

import json
import re
import subprocess
import sys
from importlib import import_module
from typing import Any

import onnx

from qareid.calibration.trunks import Trunks
from qareid.runtime.errors import QaReidError
from qareid.runtime.inference.backends.choice import PLUGIN_MATCHER, STANDARD_MATCHER
from qareid.runtime.inference.backends.cuda import Gpu
from qareid.runtime.inference.backends.frames import FRAME_BATCH, LONGEST_SIDE
from qareid.runtime.inference.backends.requirements import LIBRARIES, plugin_obstacle
from qareid.runtime.inference.backends.tensorrt import ENCODER_BATCH, GALLERY_TILE, QUERY_TILES
from qareid.runtime.inference.bundle import DETECTOR_GRAPH, PLUGIN_KERNEL, Bundle
from qareid.runtime.support.files import cache_folder
from qareid.runtime.support.progress import log

ENCODER_PROFILES = [{"batch": [1, ENCODER_BATCH // 2, ENCODER_BATCH]}]
# Tuned for a few frames of 16:9, as the detector sees them.
DETECTOR_PROFILES = [
    {"batch": [1, FRAME_BATCH // 2, FRAME_BATCH], "height": [32, 352, LONGEST_SIDE], "width": [32, 640, LONGEST_SIDE]}
]
MATCHER_PROFILES = [{"query": [rows] * 3, "gallery": [GALLERY_TILE] * 3} for rows in QUERY_TILES]


class BuildError(QaReidError):
    pass


def library_version(target: str) -> str:
    return import_module(LIBRARIES[target]).__version__


def build_engines(bundle: Bundle, gpu: Gpu | None, sm: int | None, require_plugin: bool) -> None:
    manifest, version = bundle.manifest, library_version(bundle.manifest.target)
    card = gpu.identity["sm"] if gpu else sm or 80
    if manifest.target == "tensorrt-rtx" and card < 80:
        raise BuildError("TensorRT-RTX cannot multiply in FP32 on SM 75, which the model needs; use --target tensorrt")
    if manifest.target == "tensorrt":
        built_for = gpu.identity if gpu else {"version": version}
    else:  # an RTX engine runs on any card of its architecture, or on any that RTX supports
        built_for = {"version": version} | ({"sm": sm} if sm else {})
    manifest.engines = {"built_for": built_for, "require_plugin": require_plugin, "matcher": STANDARD_MATCHER}
    build_network(bundle, "encoder", ENCODER_PROFILES, sm, "trunk_convolutions")
    if DETECTOR_GRAPH in manifest.files:
        build_network(bundle, "detector", DETECTOR_PROFILES, sm, "detector_convolutions")
    try:
        launch = plugin_for(bundle, version, card)
        build_engine(bundle, PLUGIN_MATCHER, MATCHER_PROFILES, sm, launch)
        manifest.engines["matcher"] = PLUGIN_MATCHER
    except BuildError as failure:
        if require_plugin:
            raise
        manifest.engines["without_plugin"] = str(failure)
        log(f"Using the standard-operator matcher: {failure}")
    build_engine(bundle, STANDARD_MATCHER, MATCHER_PROFILES, sm)


def build_network(bundle: Bundle, name: str, profiles: list[dict[str, list[int]]], sm: int | None, count: str) -> None:
    """In INT8, notes under `count` how many of its convolutions are."""
    layers = build_engine(bundle, name, profiles, sm)
    if bundle.manifest.precision == "int8":
        names = [node.name for node in Trunks(onnx.load_from_string(bundle.read(f"{name}.onnx"))).convolutions]
        bundle.manifest.engines[count] = {"total": len(names), "int8": count_int8(names, layers)}


def plugin_for(bundle: Bundle, version: str, sm: int) -> dict[str, Any]:
    """The PTX file and its launch figures, if the GPU can take them."""
    if bundle.manifest.target == "tensorrt-rtx":
        raise BuildError("TensorRT-RTX takes no plugins")  # it aborts on parsing one's node
    if cause := plugin_obstacle(version, sm):
        raise BuildError(cause)
    if PLUGIN_KERNEL not in bundle.manifest.kernels:
        raise BuildError("the bundle holds no plugin: that takes FP16 or INT8, and Triton where the bundle is made")
    return {"ptx": str(bundle.folder / PLUGIN_KERNEL), **bundle.manifest.kernels[PLUGIN_KERNEL]}


def build_engine(
    bundle: Bundle,
    name: str,
    profiles: list[dict[str, list[int]]],
    sm: int | None,
    plugin: dict[str, Any] | None = None,
) -> str:
    """Adds `name`.engine to the bundle, and returns the builder's log."""
    log(f"Building {name}.engine")
    target, engine = bundle.manifest.target, bundle.folder / f"{name}.engine"
    cache_folder().mkdir(parents=True, exist_ok=True)
    job = {
        "target": target,
        "graph": str(bundle.folder / f"{name}.onnx"),
        "engine": str(engine),
        "profiles": profiles,
        "sm": sm,
        "timing_cache": str(cache_folder() / f"{target}-{library_version(target)}.timings"),
        "plugin": plugin,
    }
    command = [sys.executable, "-m", "qareid.export.gpu.builder", json.dumps(job)]
    builder = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace")
    if builder.returncode:
        (saved := cache_folder() / f"{name}.log").write_text(builder.stdout, errors="replace")
        errors = re.findall(
            r"^\[[E!]\] (?!.*Cuda Runtime)(.{1,300})", builder.stdout, re.MULTILINE
        )  # no GPU is no error
        cause = errors[0] if errors else f"exit status {builder.returncode}"
        raise BuildError(f"building {name}.engine failed ({cause}); the builder's log is in {saved}")
    bundle.add(engine.name, engine.read_bytes())
    return builder.stdout


def count_int8(convolutions: list[str], builder_log: str) -> int:
    """How many of the convolutions the builder lists with an INT8 input. One with another is an error."""
    layers = re.findall(
        r"^.*LayerType: .*?Inputs: \[ \{.*?Datatype: ([^}]*)\}.*Metadata: (.*)", builder_log, re.MULTILINE
    )
    inputs = {
        name: {"int8" in kind.lower() for kind, origins in layers if f"[ONNX Layer: {name}]" in origins}
        for name in convolutions
    }
    if fallen := [name for name, kinds in inputs.items() if kinds == {False}]:
        raise BuildError(
            f"{len(fallen)} of {len(convolutions)} trunk convolutions fell back from INT8, {fallen[0]} among them; "
            "build with --precision fp16 for this GPU"
        )
    confirmed = sum(True in kinds for kinds in inputs.values())
    if confirmed < len(convolutions):
        log(f"This builder's log confirms INT8 for only {confirmed} of {len(convolutions)} trunk convolutions")
    return confirmed
