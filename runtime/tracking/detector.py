"""Finding people in whole frames: FastestDet by default, or a YOLO-style or DETR graph."""

import hashlib
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from qareid.runtime.errors import FileError, QaReidError
from qareid.runtime.inference.backends.cpu import Session
from qareid.runtime.support.cores import CORES
from qareid.runtime.support.files import atomic_file, cache_folder
from qareid.runtime.support.progress import log

FASTESTDET_URL = (
    "https://raw.githubusercontent.com/dog-qiuqiu/FastestDet/"
    "50473cd155cb088aa4a99e64ff6a4b3c24fa07e1/example/onnx-runtime/FastestDet.onnx"
)
FASTESTDET_SHA256 = "31cb14c017fce347cb4c846ec62fdf00d76bb3beecdf4be21e7116ac67feb880"
TILE, TILE_OVERLAP = 540, 0.25
SMALLEST_PERSON = 24  # pixels of height


class DetectorMissingError(QaReidError):
    pass


def default_detector() -> Path:
    """FastestDet (BSD-3), downloaded once from its makers."""
    path = cache_folder() / "FastestDet.onnx"
    if path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == FASTESTDET_SHA256:
        return path
    from urllib.request import urlopen

    log(f"Downloading the person detector (1 MB) to {path}")
    try:
        with urlopen(FASTESTDET_URL, timeout=20) as response:
            data = response.read()
        if hashlib.sha256(data).hexdigest() != FASTESTDET_SHA256:
            raise OSError("the download has the wrong checksum")
    except OSError as error:
        raise DetectorMissingError(
            f"whole frames need the person detector, which could not be downloaded ({error}). "
            f"Save {FASTESTDET_URL} as {path}, or pass --detector FILE"
        ) from error
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_file(path) as partial:
        partial.write_bytes(data)
    return path


def overlaps(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each pair of boxes: intersection over union, and the share of the first that lies in the second."""
    a, b = first[:, None, :4], second[None, :, :4]
    shared = (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(min=0).prod(-1)
    area_a, area_b = ((box[..., 2:] - box[..., :2]).prod(-1).clip(min=1e-9) for box in (a, b))
    return shared / (area_a + area_b - shared), shared / area_a


def corners(centres: np.ndarray, sizes: np.ndarray, scores: np.ndarray) -> np.ndarray:
    return np.column_stack([centres - sizes / 2, centres + sizes / 2, scores])


class Detector:
    """Boxes are rows of left, top, right, bottom and confidence."""

    def __init__(self, path: str | Path | None = None) -> None:
        self.path = Path(path) if path else default_detector()
        try:
            self.session = Session(self.path.read_bytes(), CORES)
        except Exception as error:  # ONNX Runtime's errors share no base
            raise FileError(self.path, f"cannot be loaded as an ONNX detector ({error})") from error
        image, output = self.session.session.get_inputs()[0], self.session.session.get_outputs()[0]
        self.size = [side if isinstance(side, int) else 640 for side in image.shape[:1:-1]]  # width, height
        self.input_type: Any = np.float16 if "float16" in image.type else np.float32
        # A sure box starts a track; a weak one only continues it.
        if "pred_boxes" in self.session.outputs:
            self.detect, self.sure, self.weak = self.detr, 0.9, 0.7
        elif len(output.shape) == 4 and output.shape[1] == 85:
            self.detect, self.sure, self.weak = self.fastestdet, 0.7, 0.5
        elif len(output.shape) == 3 and len(image.shape) == 4:
            self.detect, self.sure, self.weak = self.yolo, 0.45, 0.25
        else:
            raise FileError(self.path, f"not a FastestDet, YOLO or DETR graph: its output is {output.shape}")

    def __call__(self, frame: np.ndarray) -> np.ndarray:
        boxes = self.people_in(frame)
        if self.detect == self.fastestdet and min(frame.shape[:2]) > 1.25 * TILE:
            small = self.people_in_tiles(frame)
            inside = overlaps(small, boxes[boxes[:, 4] >= self.sure])[1].max(1, initial=0) > 0.7
            boxes = without_repeats(np.concatenate([boxes, small[~inside]]))
        return boxes

    def people_in(self, image: np.ndarray) -> np.ndarray:
        boxes = self.detect(image)
        boxes = boxes[boxes[:, 4] >= self.weak]
        boxes[:, :4] = (boxes[:, :4].clip(0, 1) * (image.shape[1::-1] * 2)).round()
        return without_repeats(boxes[(boxes[:, 3] - boxes[:, 1] >= SMALLEST_PERSON) & (boxes[:, 2] > boxes[:, 0])])

    def people_in_tiles(self, frame: np.ndarray) -> np.ndarray:
        """FastestDet sees 352 pixels, too few for a large frame's distant people."""
        height, width = frame.shape[:2]
        tile = max(TILE, min(height, width) // 3)
        tops, lefts = (
            np.linspace(0, side - tile, 1 + int(np.ceil((side - tile) / (tile * (1 - TILE_OVERLAP))))).astype(int)
            for side in (height, width)
        )
        found = []
        for top, left in ((top, left) for top in tops for left in lefts):
            boxes = self.people_in(frame[top : top + tile, left : left + tile])
            inner_edges = np.array([left > 0, top > 0, left + tile < width, top + tile < height])
            cut = ((np.abs(boxes[:, :4] - [0, 0, tile, tile]) < tile / 100) & inner_edges).any(1)
            found.append(boxes[~cut] + [left, top, left, top, 0])
        return np.concatenate(found)

    def infer(self, image: np.ndarray, bgr: bool = False) -> list[np.ndarray]:
        planes = np.array(cv2.split(image)[:: -1 if bgr else 1], self.input_type)[None] / 255
        return [output[0].astype(np.float32) for output in self.session({self.session.inputs[0]: planes}).values()]

    # Each of these returns boxes in shares of the image's size.

    def fastestdet(self, image: np.ndarray) -> np.ndarray:
        grid = self.infer(cv2.resize(image, self.size), bgr=True)[0]
        rows, columns = np.nonzero(grid[0] > 0.1)
        cells = grid[:, rows, columns].T
        centres = (np.column_stack([columns, rows]) + np.tanh(cells[:, 1:3])) / grid.shape[:0:-1]
        scores = cells[:, 0] ** 0.6 * cells[:, 5] ** 0.4 * (cells[:, 5:].argmax(1) == 0)
        return corners(centres, 1 / (1 + np.exp(-cells[:, 3:5])), scores)

    def yolo(self, image: np.ndarray) -> np.ndarray:
        factor = min(np.divide(self.size, image.shape[1::-1]))
        width, height = (max(1, round(side * factor)) for side in image.shape[1::-1])
        canvas = np.full((*self.size[::-1], 3), 114, np.uint8)
        canvas[:height, :width] = cv2.resize(image, (width, height))
        rows = self.infer(canvas)[0]
        if rows.shape[0] < rows.shape[1]:  # v8 and 11: a column per box, with a score per class
            boxes = corners(rows[:2].T, rows[2:4].T, rows[4] * (rows[4:].argmax(0) == 0))
        elif rows.shape[1] == 6 and len(rows) <= 1000:  # exported with its NMS: corners, score, class
            boxes = np.column_stack([rows[:, :4], rows[:, 4] * (rows[:, 5] == 0)])
        else:  # v5 and v7: objectness, then a score per class
            boxes = corners(rows[:, :2], rows[:, 2:4], rows[:, 4] * rows[:, 5] * (rows[:, 5:].argmax(1) == 0))
        return boxes / [width, height, width, height, 1]

    def detr(self, image: np.ndarray) -> np.ndarray:
        factor = min(800 / min(image.shape[:2]), 1333 / max(image.shape[:2]))
        chances, boxes = self.infer(cv2.resize(image, None, fx=factor, fy=factor))
        return corners(boxes[:, :2], boxes[:, 2:], chances)


def without_repeats(boxes: np.ndarray) -> np.ndarray:
    rectangles = np.column_stack([boxes[:, :2], boxes[:, 2:4] - boxes[:, :2]])
    return boxes[np.array(cv2.dnn.NMSBoxes(rectangles.tolist(), boxes[:, 4].tolist(), 0.0, 0.45), int)]
