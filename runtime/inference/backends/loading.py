"""From a bundle to an engine. GPU engines that their build could not run are checked on their first load."""

from contextlib import suppress
from pathlib import Path

from qareid.runtime.errors import QaReidError
from qareid.runtime.inference.backends.cpu import CpuBackend
from qareid.runtime.inference.backends.cuda import Gpu
from qareid.runtime.inference.backends.tensorrt import TensorRtBackend
from qareid.runtime.inference.bundle import Bundle
from qareid.runtime.inference.engine import Backend, Engine
from qareid.runtime.inference.parity import REFERENCE_FILE, Outputs, check_parity
from qareid.runtime.support.progress import log

PLUGIN_MATCHER, STANDARD_MATCHER = "matcher_plugin", "matcher"
UNVERIFIED = "unverified"


def engine_on(backend: Backend, bundle: Bundle) -> Engine:
    manifest = bundle.manifest
    return Engine(backend, manifest.shapes, manifest.precision, manifest.fingerprint, manifest.thresholds)


def graph_engine(bundle: Bundle) -> Engine:
    """Runs the bundle's ONNX graphs on the CPU, whatever its target."""
    return engine_on(CpuBackend(bundle), bundle)


def reference_outputs(bundle: Bundle) -> Outputs:
    return Outputs.from_bytes(bundle.read(REFERENCE_FILE))


def verify_engines(bundle: Bundle, gpu: Gpu) -> Engine:
    """Checks the engines against PyTorch's outputs, and notes in the manifest which matcher passed."""
    engines = bundle.manifest.engines

    def verified(matcher: str) -> Engine:
        engine = engine_on(TensorRtBackend(bundle, gpu, matcher), bundle)
        bundle.manifest.parity["engines"] = check_parity(engine, reference_outputs(bundle))
        engines["matcher"] = matcher
        return engine

    if engines.get("matcher") != PLUGIN_MATCHER:
        return verified(STANDARD_MATCHER)
    try:
        return verified(PLUGIN_MATCHER)
    except QaReidError as failure:
        if engines["require_plugin"]:
            raise
        engine = verified(STANDARD_MATCHER)
        engines["without_plugin"] = str(failure)
        log(f"Using the standard-operator matcher, because the plugin's engine failed: {failure}")
        return engine


def load_engine(folder: str | Path | None) -> Engine:
    bundle = Bundle.open(folder)
    if bundle.manifest.target == "cpu":
        return graph_engine(bundle)
    gpu = Gpu(bundle.manifest.target)
    if bundle.manifest.parity["engines"] != UNVERIFIED:
        return engine_on(TensorRtBackend(bundle, gpu, bundle.manifest.engines["matcher"]), bundle)
    engine = verify_engines(bundle, gpu)
    with suppress(OSError):  # a read-only bundle is checked on every load
        bundle.save()
    return engine
