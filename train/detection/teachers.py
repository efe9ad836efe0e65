"""Larger detectors that label frames, and how their opinions become labels."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from qareid.runtime.errors import FileError
from qareid.runtime.inference.images import read_bytes, read_image
from qareid.runtime.support.progress import progress
from qareid.runtime.tracking.boxes import overlaps, sizes, without_repeats
from qareid.runtime.tracking.detector import Detector, Finder
from qareid.runtime.tracking.families import Levels
from qareid.train.detection.scenes import Scene, pictures_in, read_labels, write_labels
from qareid.train.devices import first_process_first
from qareid.train.teaching.teachers import import_openvino, teacher_digest

VOTES = (0.25, 0.5, 1.0)  # for a weak, a sure and a certain box
ENOUGH_VOTES = 0.75
PART_OF_OTHERS = 0.9  # an unsure box that lies so far within people is no one else
SAME_PERSON = 0.5  # overlap


class IntelDetector:
    """person-detection-retail-0013, or another of Intel's with the same output."""

    levels = Levels(0.2, 0.5, 0.99)

    def __init__(self, path: Path) -> None:
        self.model = import_openvino().Core().compile_model(path, "CPU")

    def __call__(self, frame: np.ndarray, regions: np.ndarray | None = None) -> np.ndarray:
        height, width = list(self.model.input().shape)[2:]
        planes = cv2.dnn.blobFromImage(frame, size=(width, height), swapRB=True)
        rows = self.model(planes)[0][0, 0].astype(float)
        rows = rows[rows[:, 2] >= self.levels.weak]
        boxes = np.column_stack([(rows[:, 3:7].clip(0, 1) * (frame.shape[1::-1] * 2)).round(), rows[:, 2]])
        return without_repeats(boxes[(sizes(boxes) >= 1).all(1)])


def load_teacher(path: Path) -> Finder:
    if not path.is_file():
        raise FileError(path, "no such file")
    return IntelDetector(path) if path.suffix == ".xml" else Detector(path)


def opinion(teacher: Finder, frame: np.ndarray) -> np.ndarray:
    """The teacher's boxes, with votes for scores."""
    boxes = teacher(frame)
    votes = np.take(VOTES, np.searchsorted(teacher.levels[1:], boxes[:, 4], "right"))
    return np.column_stack([boxes[:, :4], votes])


def agreed(opinions: Sequence[np.ndarray]) -> np.ndarray:
    """Boxes whose fifth column is 1 for a person, and 0 where too few votes leave it unsure."""
    pooled = np.empty((0, 5))
    for boxes in opinions:
        free = np.ones(len(pooled), bool)
        newcomers = []
        for box in boxes[np.argsort(-boxes[:, 4], kind="stable")]:
            overlap = overlaps(box[None], pooled)[0][0] * free
            if overlap.max(initial=0) < SAME_PERSON:
                newcomers.append(box)
                continue
            match = pooled[index := overlap.argmax()]
            match[4] += box[4]
            match[:4] += (box[:4] - match[:4]) * box[4] / match[4]
            free[index] = False
        pooled = np.vstack([pooled, *newcomers])
    is_sure = pooled[:, 4] >= ENOUGH_VOTES
    is_part = overlaps(pooled, pooled[is_sure])[1].sum(1) > PART_OF_OTHERS
    return np.column_stack([pooled[:, :4], is_sure])[is_sure | ~is_part]


def model_labelled(folders: Sequence[Path], teachers: Sequence[Path], cache: Path) -> list[list[Scene]]:
    """Each folder's pictures. Their labels are kept, so that a run resumes without the wait."""
    finders, digests = list(map(load_teacher, teachers)), "".join(map(teacher_digest, teachers)).encode()

    def scene(path: Path) -> Scene:
        file = cache / f"{hashlib.sha256(digests + read_bytes(path)).hexdigest()[:16]}.txt"
        if not file.exists():
            frame = read_image(path)
            cache.mkdir(parents=True, exist_ok=True)
            write_labels(file, agreed([opinion(finder, frame) for finder in finders]), frame.shape)
        return Scene(path, read_labels(file))

    with first_process_first():
        return [list(map(scene, progress(pictures_in(folder), "Labelling"))) for folder in folders]
