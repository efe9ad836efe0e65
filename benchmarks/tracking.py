"""Tracking on PETS 2009 S2.L1, scored by TrackEval: `python benchmarks/tracking.py FRAMES GT.TXT [--detector FILE...]`.

A detector is an ONNX graph, `default`, or the .xml of Intel's person-detection-retail-0013. `--embedder` takes a
bundle, or the .xml of Intel's person-reidentification-retail-0277. TrackEval asks for a second OpenCV, which would
overwrite the headless one, so install it with `pip install --no-deps trackeval`.
"""

import sys
import time
from argparse import ArgumentParser
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

from qareid.runtime import Engine, Signatures, read_image
from qareid.runtime.inference.images import find_images
from qareid.runtime.sources.clock import Moment
from qareid.runtime.sources.frames import Frame, StillPicture
from qareid.runtime.tracking.boxes import overlaps
from qareid.runtime.tracking.detector import Detector, Finder
from qareid.runtime.tracking.families import Levels
from qareid.runtime.tracking.mot import MotTable
from qareid.runtime.tracking.samples import Encoder
from qareid.runtime.tracking.tracker import Tracker
from qareid.train.detection.teachers import IntelDetector
from qareid.train.teaching.teachers import import_openvino

from timing import print_table, side_by_side

INTEL_LEVELS = Levels(0.2, 0.5, 0.8)
RATE, TUNING_FRAMES, LEAST_OVERLAP = 7, 300, 0.5
MIXED_FRAMES, MIXED_SHARE = 5, 0.1  # a tracklet holds two people if the second has this many of its matches


def load_detector(path: Path) -> Finder:
    if path.suffix != ".xml":
        return Detector(path if path.suffix else None)
    detector = IntelDetector(path)
    detector.levels = INTEL_LEVELS
    return detector


class IntelEncoder:
    def __init__(self, path: Path) -> None:
        self.model = import_openvino().Core().compile_model(path, "CPU")

    def embed(self, crops: Sequence[np.ndarray]) -> np.ndarray:
        height, width = list(self.model.input().shape)[2:]
        planes = (cv2.dnn.blobFromImage(crop, size=(width, height), swapRB=True) for crop in crops)
        vectors = np.reshape([self.model(each)[0] for each in planes], (-1, self.model.output().shape[1]))
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    def encode(self, crops: Sequence[np.ndarray]) -> Signatures:
        vectors = self.embed(crops)
        records = np.empty(len(crops), [("vector", np.float32, vectors.shape[1:])])
        records["vector"] = vectors
        return Signatures(records, "Intel's")


def trackeval_metrics() -> Any:
    """Without the package's own start-up, which imports plotting and COCO's tools."""
    spec = find_spec("trackeval")
    if not spec:
        sys.exit("this needs TrackEval: pip install --no-deps trackeval")
    sys.modules.setdefault("trackeval", module_from_spec(spec))
    return import_module("trackeval.metrics")


def score(rows: np.ndarray, truth: np.ndarray, frames: range) -> str:
    """Every box of the truth counts, whatever its flag."""
    data: dict[str, Any] = {"num_timesteps": len(frames)}
    boxes = []
    for side, table in (("gt", truth), ("tracker", rows)):
        table = table[np.isin(table[:, 0], frames)]
        names, identifiers = np.unique(table[:, 1], return_inverse=True)
        corners = np.column_stack([table[:, 2:4], table[:, 2:4] + table[:, 4:6]])
        boxes.append([corners[table[:, 0] == frame] for frame in frames])
        data[f"{side}_ids"] = [identifiers[table[:, 0] == frame] for frame in frames]
        data |= {f"num_{side}_ids": len(names), f"num_{side}_dets": len(table)}
    data["similarity_scores"] = [overlaps(*pair)[0] for pair in zip(*boxes, strict=True)]
    metrics, options = trackeval_metrics(), {"THRESHOLD": LEAST_OVERLAP, "PRINT_CONFIG": False}
    found = metrics.CLEAR(dict(options)).eval_sequence(data) | metrics.Identity(dict(options)).eval_sequence(data)
    mixed = f"{count_mixed(data)} of {data['num_tracker_ids']}"
    return f"{found['CLR_Re']:.2f} | {found['CLR_Pr']:.2f} | {100 * found['IDF1']:.1f} | {mixed}"


def count_mixed(data: dict[str, Any]) -> int:
    matches = np.zeros((data["num_tracker_ids"], data["num_gt_ids"] + 1))
    for people, tracklets, overlap in zip(data["gt_ids"], data["tracker_ids"], data["similarity_scores"], strict=True):
        close = overlap >= LEAST_OVERLAP
        for row, column in zip(*linear_sum_assignment(overlap * close, maximize=True), strict=True):
            matches[tracklets[column], people[row]] += close[row, column]
    second = np.sort(matches)[:, -2]
    return int(((second >= MIXED_FRAMES) & (second >= MIXED_SHARE * matches.sum(1))).sum())


def follow(paths: list[Path], detector: Finder, encoder: Encoder) -> np.ndarray:
    tracker, table = Tracker(detector, encoder), MotTable()
    for number, path in enumerate(paths, 1):
        clock, picture = number / RATE, StillPicture(read_image(path))
        table.add(tracker.add(Frame("PETS", Moment(clock, 0, "clock"), str(path), picture, clock, number)))
    table.add(tracker.flush())
    return table.rows()


def print_speed(detectors: dict[Path, Finder], frame: np.ndarray) -> None:
    times = side_by_side({path.stem: partial(detector, frame) for path, detector in detectors.items()}, 2)
    rows = [[name, f"{ms:.1f}", f"{ms / min(times.values()):.2f}x"] for name, ms in times.items()]
    print_table("A whole frame", ["detector", "ms", "over the quickest"], rows)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("frames", type=Path)
    parser.add_argument("truth", type=Path)
    parser.add_argument("--detector", type=Path, nargs="+", default=[Path("default")])
    parser.add_argument("--embedder", type=Path)
    parser.add_argument("--most", type=int, help="frames to read; default: all")
    arguments = parser.parse_args()
    paths, truth = find_images(arguments.frames)[: arguments.most], np.loadtxt(arguments.truth, delimiter=",")
    embedder = arguments.embedder
    encoder = IntelEncoder(embedder) if embedder and embedder.suffix == ".xml" else Engine.load(embedder)
    whole = range(1, len(paths) + 1)
    print(
        "| detector | frames | recall | precision | IDF1 | tracklets with two people | ms a frame |\n"
        + "| --- " * 7
        + "|"
    )
    detectors = {path: load_detector(path) for path in arguments.detector}
    for path, detector in detectors.items():
        start = time.perf_counter()
        rows = follow(paths, detector, encoder)
        milliseconds = 1000 * (time.perf_counter() - start) / len(paths)
        for frames in filter(None, dict.fromkeys([whole[:TUNING_FRAMES], whole[TUNING_FRAMES:], whole])):
            print(f"| {path.stem} | {frames[0]} to {frames[-1]} | {score(rows, truth, frames)} | {milliseconds:.0f} |")
    print_speed(detectors, read_image(paths[-1]))


if __name__ == "__main__":
    main()
