"""The build's arguments, for `python export/build_engine.py` and `qareid build` alike."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from qareid.runtime.errors import QaReidError

ONLY_FOR_BUNDLES = (
    "bundle",
    "detector",
    "target",
    "precision",
    "calibration",
    "sm",
    "require_plugin",
    "graphs_only",
    "out",
)
DESCRIPTION = "Export a model, build its engines, and check them against PyTorch"


def add_arguments(parser: ArgumentParser) -> None:
    source, add = parser.add_mutually_exclusive_group(), parser.add_argument
    source.add_argument("--checkpoint", type=Path, metavar="FILE", help="default: the embedded model")
    source.add_argument(
        "--bundle", type=Path, metavar="DIR", help="build engines from a bundle's graphs, without PyTorch"
    )
    about = "from train-detector (default: the embedded one); or `detr`, to export that alone, for run --detector"
    add("--detector", type=Path, metavar="FILE", help=about)
    add("--embedding", type=Path, metavar="FILE", help="write only the embedding model, for other trackers and servers")
    add("--target", choices=["auto", "cpu", "tensorrt", "tensorrt-rtx"], default="auto")
    add("--precision", choices=["fp32", "fp16", "int8"], help="default: int8, if there are ranges for it")
    add("--calibration", type=Path, metavar="FOLDER", help="crops for INT8 ranges (default: the checkpoint's ranges)")
    add("--sm", type=int, help="the compute capability to build for with TensorRT-RTX, such as 86")
    add("--require-plugin", action="store_true", help="fail rather than use the standard-operator matcher")
    add("--graphs-only", action="store_true", help="build no engines: leave that to --bundle on the device")
    add("--no-verify", dest="verify", action="store_false", help="skip the comparison with PyTorch")
    add("--out", type=Path, metavar="DIR", help="default: ./bundle, or the --bundle folder")


def run(arguments: Namespace) -> dict[str, Any]:
    if arguments.embedding:
        return build_embedding(arguments)
    if arguments.detector == Path("detr"):
        from qareid.export.detr import export_detr

        return {"detector": str(export_detr((arguments.out or Path()) / "detr.onnx"))}
    from inspect import signature

    from qareid.export.build import build

    return build(**{name: getattr(arguments, name) for name in signature(build).parameters})


def build_embedding(arguments: Namespace) -> dict[str, Any]:
    for name in ONLY_FOR_BUNDLES:
        if getattr(arguments, name) not in (None, False, "auto", "cpu", "fp32"):
            option = f"--{name.replace('_', '-')}"
            raise QaReidError(f"--embedding writes one FP32 file from a checkpoint, and takes no {option}")
    from qareid.export.embedding import export_embedding
    from qareid.runtime.inference.bundle import DEFAULT_CHECKPOINT

    return export_embedding(arguments.checkpoint or DEFAULT_CHECKPOINT, arguments.embedding, arguments.verify)
