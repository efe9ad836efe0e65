"""A whole build: choose the target, make the bundle beside its place, check it, and only then put it there."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from qareid.export.checks import Widened, check_graphs, mend_graphs
from qareid.runtime.errors import FileError, QaReidError
from qareid.runtime.inference.backends.choice import UNVERIFIED
from qareid.runtime.inference.backends.cuda import Gpu, NoGpuError, UnsuitedGpuError
from qareid.runtime.inference.backends.requirements import LIBRARIES
from qareid.runtime.inference.bundle import (
    DEFAULT_CHECKPOINT,
    DEFAULT_DETECTOR,
    DETECTOR_GRAPH,
    MANIFEST,
    Bundle,
    replaced_folder,
)
from qareid.runtime.inference.detector_parity import check_detector
from qareid.runtime.inference.engine import Engine
from qareid.runtime.inference.verifying import verify_engines
from qareid.runtime.support.progress import log


def build(
    checkpoint: Path | None = None,
    bundle: Path | None = None,
    target: str = "auto",
    precision: str | None = None,
    calibration: Path | None = None,
    sm: int | None = None,
    require_plugin: bool = False,
    graphs_only: bool = False,
    verify: bool = True,
    out: Path | None = None,
    detector: Path | None = None,
) -> dict[str, Any]:
    source = Bundle.open(bundle) if bundle else None
    if source and (calibration or precision not in (None, source.manifest.precision)):
        raise FileError(source.folder, "a bundle's precision and calibration are fixed; build from its checkpoint")
    if source and detector:
        raise FileError(source.folder, "a bundle's detector is fixed; build from its checkpoint")
    if source and target != "auto" and (target != "cpu") != source.manifest.for_gpu:
        raise FileError(
            source.folder, f"its graphs are for {source.manifest.target}; build {target} from the checkpoint"
        )
    target = choose_target(source) if target == "auto" else target
    if target == "cpu" and (require_plugin or sm or graphs_only):
        raise QaReidError("--require-plugin, --sm and --graphs-only are for TensorRT, and the target is cpu")
    builds_engines = target != "cpu" and not graphs_only
    gpu = gpu_for(target, sm) if builds_engines else None
    out = out or bundle or Path("bundle")

    with staging_folder(out) as folder:
        if source:
            built = source.copy_to(folder, engines=False)
            built.manifest.target, built.manifest.engines = target, {}
        else:
            from qareid.export.assemble import add_detector, assemble

            built = assemble(checkpoint or DEFAULT_CHECKPOINT, target, precision, calibration, folder, verify)
            add_detector(built, detector or DEFAULT_DETECTOR)
        mend_graphs(built)
        parity = built.manifest.parity
        # A device needs no ONNX Runtime, which aborts on some: its graphs have been checked, or its engines will be.
        is_covered = source and target != "cpu" and (gpu or parity["graphs"] != UNVERIFIED)
        if not is_covered:
            parity["graphs"] = check_graphs(built) if verify else UNVERIFIED
            if DETECTOR_GRAPH in built.manifest.files:
                parity["detector"] = check_detector(Widened(folder, built.manifest)) if verify else UNVERIFIED
        if target != "cpu":
            parity["engines"] = UNVERIFIED
            parity.pop("detector_engine", None)
        if builds_engines:
            from qareid.export.gpu.engines import build_engines

            build_engines(built, gpu, sm, require_plugin)
            if gpu and verify:
                verify_engines(built, partial(Engine.on_gpu, built, gpu))
            else:
                log("The engines have not run here. They will be checked when they are first loaded")
        built.save()
    described = asdict(built.manifest)
    del described["trained_on"]  # kilobytes that mean nothing to a reader
    return {"bundle": str(out), **described}


def choose_target(source: Bundle | None) -> str:
    if source and not source.manifest.for_gpu:
        log("Target: cpu, as the bundle's graphs are for CPUs")
        return "cpu"
    reasons = []
    for target in LIBRARIES:
        try:
            log(f"Target: {target}, which is installed and can use this machine's {Gpu(target).identity['gpu']}")
            return target
        except NoGpuError as error:
            reasons.append(str(error))
    target = source.manifest.target if source else "cpu"
    log(f"Target: {target}{', as in the bundle' if source else ''}. No GPU is usable: {'; '.join(reasons)}")
    return target


def gpu_for(target: str, sm: int | None) -> Gpu | None:
    """The GPU that can run the engines, if this machine has it."""
    if not find_spec(LIBRARIES[target]):
        raise QaReidError(
            f"{LIBRARIES[target]} is not installed. Install it, or pass --graphs-only and use --bundle on the device"
        )
    try:
        gpu = Gpu(target)
    except NoGpuError as error:
        if target == "tensorrt" and isinstance(error, UnsuitedGpuError):  # its builder runs on the GPU too
            raise
        return None
    if sm in (None, gpu.identity["sm"]):
        return gpu
    if target == "tensorrt":
        raise QaReidError(
            f"TensorRT builds only for the GPU at hand, which is SM {gpu.identity['sm']}; see --graphs-only"
        )
    return None


def check_replaceable(out: Path) -> None:
    present = {path.name for path in out.iterdir()} if out.exists() else set()
    own = {MANIFEST, ".DS_Store", *Bundle.open(out).manifest.files} if MANIFEST in present else set()
    if others := sorted(present - own):
        raise FileError(out, f"holds {others[0]}, which is no part of a bundle; choose another --out")


@contextmanager
def staging_folder(out: Path) -> Iterator[Path]:
    """An empty folder that replaces `out` on success. Only a bundle's own files are ever deleted."""
    out = out.resolve()
    staging, replaced = out.with_name(f".{out.name}.partial"), replaced_folder(out)
    check_replaceable(out)
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir(parents=True)
    try:
        yield staging
        if out.exists():
            shutil.rmtree(replaced, ignore_errors=True)
            out.rename(replaced)
        staging.rename(out)
        shutil.rmtree(replaced, ignore_errors=True)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
