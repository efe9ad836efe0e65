"""The workstation's half of a build: from a checkpoint to graphs, the plugin's PTX and reference outputs."""

import hashlib
from pathlib import Path

import numpy as np
import torch

from qareid.calibration.ranges import Ranges, calibration_images, measure_ranges
from qareid.export import graphs
from qareid.export.checks import check_graphs
from qareid.export.detector import export_detector
from qareid.export.precision import in_precision
from qareid.runtime.errors import FileError
from qareid.runtime.inference.bundle import DETECTOR_GRAPH, PLUGIN_KERNEL, Bundle, Manifest
from qareid.runtime.inference.detector_parity import DETECTOR_REFERENCE
from qareid.runtime.inference.parity import REFERENCE_FILE, Outputs
from qareid.runtime.support.progress import log
from qareid.runtime.synthetic import render_crowd, render_frames
from qareid.train.checkpoint import Checkpoint
from qareid.train.detection.network import PersonDetector
from qareid.train.model.network import QaReid

REFERENCE_PEOPLE = 8
PARITY_CROPS = 48


def assemble(
    checkpoint: Path, target: str, precision: str | None, calibration: Path | None, folder: Path, verify: bool
) -> Bundle:
    model = QaReid.load(checkpoint)
    if model.config.matching == "vector":
        raise FileError(
            checkpoint, "this ablation has no matcher to export; measure it with qareid evaluate --checkpoint"
        )
    has_ranges = calibration or "ranges" in model.notes
    if not precision:
        precision = "int8" if has_ranges else "fp32" if target == "cpu" else "fp16"
        log(f"Precision: {precision}" + ("" if has_ranges else ", since INT8 takes --calibration FOLDER"))
    if "thresholds" not in model.notes:
        log("The checkpoint has no fitted thresholds, so the bundle's are cautious ones; see qareid calibrate")
    if precision == "int8" and not has_ranges:
        raise FileError(checkpoint, "holds no INT8 ranges; pass --calibration FOLDER, with crops from your cameras")
    crops = calibration_images(calibration, model.config.height, model.config.width) if calibration else None

    log("Exporting the encoder")
    encoder = graphs.export_encoder(model)
    ranges: Ranges = {}
    if precision == "int8":
        ranges = model.notes["ranges"] if crops is None else measure_ranges(encoder, crops)
    encoder = in_precision(encoder, target, precision, ranges)

    weights = model.fingerprint()
    recipe = repr((weights, precision, target == "cpu", sorted((name, *limits) for name, limits in ranges.items())))
    fingerprint = hashlib.sha256(recipe.encode()).hexdigest()[:16]
    manifest = Manifest(target, precision, model.shapes, weights, fingerprint, model.thresholds)
    manifest.trained_on = model.notes.get("trained_on", "")
    bundle = Bundle(folder, manifest)
    bundle.add("encoder.onnx", encoder.SerializeToString())
    if target == "cpu" and model.config.changed_dims:
        bundle.add("embedder.onnx", graphs.embedder_of(encoder).SerializeToString())
    log("Exporting the matcher")
    (add_cpu_matcher if target == "cpu" else add_gpu_matchers)(bundle, model)

    bundle.add(REFERENCE_FILE, Outputs.of(model.engine(), np.stack(render_crowd(REFERENCE_PEOPLE))).to_bytes())
    if verify and crops is not None:  # a site's crops are checked here, and never kept
        manifest.parity["calibration"] = check_graphs(bundle, Outputs.of(model.engine(), crops[:PARITY_CROPS]))
    return bundle


def add_cpu_matcher(bundle: Bundle, model: QaReid) -> None:
    precision = bundle.manifest.precision
    if precision == "int8":
        bundle.add("head.onnx", graphs.export_head(model).SerializeToString())
    maxima = graphs.integer_maxima if precision == "int8" else graphs.bidirectional_maxima
    bundle.add("matcher.onnx", graphs.export_matcher(model, precision, maxima).SerializeToString())


def add_gpu_matchers(bundle: Bundle, model: QaReid) -> None:
    precision = bundle.manifest.precision
    bundle.add("matcher.onnx", graphs.export_matcher(model, precision, graphs.tensorrt_maxima).SerializeToString())
    if precision == "fp32":
        return  # the plugin is for tensor cores
    try:
        from qareid.export.gpu.ptx import compile_ptx
    except ModuleNotFoundError:
        log("Leaving out the plugin: compiling it takes Triton, which is not installed")
        return
    bundle.add("matcher_plugin.onnx", graphs.export_plugin_matcher(model, precision).SerializeToString())
    ptx, bundle.manifest.kernels[PLUGIN_KERNEL] = compile_ptx(model.shapes.cells, model.shapes.channels, precision)
    bundle.add(PLUGIN_KERNEL, ptx.encode())


def add_detector(bundle: Bundle, checkpoint: Path) -> None:
    log("Exporting the detector")
    model, notes = PersonDetector.load(checkpoint), Checkpoint.read(checkpoint, "detector").notes
    target, precision = bundle.manifest.target, bundle.manifest.precision
    if precision == "int8" and "ranges" not in notes:
        raise FileError(checkpoint, "holds no INT8 ranges yet; let train-detector finish")
    graph = in_precision(export_detector(model), target, precision, notes.get("ranges", {}))
    bundle.add(DETECTOR_GRAPH, graph.SerializeToString())
    frames = render_frames()
    with torch.no_grad():
        maps = {name: each.numpy() for name, each in model(torch.from_numpy(frames)).items()}
    bundle.add(DETECTOR_REFERENCE, Outputs(frames, maps).to_bytes())
