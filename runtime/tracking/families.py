"""What each family of detector graphs takes and gives, as its makers export it."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from qareid.runtime.tracking.boxes import corners

type Outputs = Mapping[str, np.ndarray]  # in the graph's order
type Found = tuple[np.ndarray, np.ndarray]  # boxes, and their scores as people

STRIDES = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (16, 32))  # of YOLO's grids
MOST_FINAL_BOXES = 1000  # more rows than this are candidates, not the result of NMS
POSE_VALUES, MASK_VALUES = 51, 32  # that follow the classes
OWN_STRIDES = {"stride8": 8, "stride16": 16, "stride32": 32}  # the maps of qareid's detector
OWN_PRIOR = 3  # cells: the side of a box whose logarithms are 0
OWN_LEAST_LOGIT = -3
PERSON = re.compile(r"person|people|pedestrian|human|worker", re.IGNORECASE)


class Levels(NamedTuple):
    weak: float  # a box with this score continues a track
    sure: float  # starts one, and counts in a still
    certain: float  # counts in video even if it never moves


USUAL_LEVELS = Levels(0.25, 0.45, 0.65)
DETR_LEVELS = Levels(0.7, 0.9, 0.98)  # its softmax is sure of nearly everything
OWN_LEVELS = Levels(0.3, 0.55, 0.7)
FASTESTDET_LEVELS = Levels(0.5, 0.7, 0.8)


@dataclass(frozen=True)
class Family:
    decode: Callable[[Outputs], Found]
    levels: Levels = USUAL_LEVELS
    in_pixels: bool = True  # of the input; otherwise boxes are shares of its size
    letterbox: bool = True  # otherwise the image is stretched
    pads_upright: bool = False  # stretched to a square, a portrait's people would be too wide to find
    bgr: bool = False
    mean: tuple[float, ...] = (0, 0, 0)
    deviation: tuple[float, ...] = (255, 255, 255)
    any_size: bool = False  # it takes the frame's own shape, if the graph leaves that open
    tiled: bool = False


stretched = partial(Family, in_pixels=False, letterbox=False)
normalised = partial(stretched, mean=(123.675, 116.28, 103.53), deviation=(58.395, 57.12, 57.375))


def sigmoid(values: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(values / 2)) / 2


def softmax(logits: np.ndarray) -> np.ndarray:
    powers = np.exp(logits - logits.max(1, keepdims=True))
    return powers / powers.sum(1, keepdims=True)


def centred(rows: np.ndarray) -> np.ndarray:
    return corners(rows[:, :2], rows[:, 2:4])


def if_best(classes: np.ndarray, person: int) -> np.ndarray:
    """The person's score where no class has a higher one."""
    return classes[:, person] * (classes.argmax(1) == person)


def first(outputs: Outputs) -> np.ndarray:
    return next(iter(outputs.values()))


def own(outputs: Outputs) -> Found:
    """Each cell has its box's offset and the logarithms of its sides, in cells, and then a logit."""
    boxes, logits = [], []
    for name, stride in OWN_STRIDES.items():
        rows, columns = np.nonzero(outputs[name][0, 4] > OWN_LEAST_LOGIT)
        cells = outputs[name][0, :, rows, columns]
        middles = np.column_stack([columns, rows]) + 0.5 + cells[:, :2]
        boxes.append(stride * corners(middles, OWN_PRIOR * np.exp(cells[:, 2:4].clip(max=6))))
        logits.append(cells[:, 4])
    return np.concatenate(boxes), sigmoid(np.concatenate(logits))


def fastestdet(outputs: Outputs) -> Found:
    grid = first(outputs)[0]
    rows, columns = np.nonzero(grid[0] > 0.1)
    cells = grid[:, rows, columns].T
    middles = (np.column_stack([columns, rows]) + np.tanh(cells[:, 1:3])) / grid.shape[:0:-1]
    return corners(middles, sigmoid(cells[:, 3:5])), cells[:, 0] ** 0.6 * if_best(cells[:, 5:], 0).clip(min=0) ** 0.4


def own_detr(outputs: Outputs) -> Found:
    return centred(outputs["pred_boxes"][0]), outputs["person"][0]


def queries(boxes: str, logits: str, chances: Callable, person: int, outputs: Outputs) -> Found:
    return centred(outputs[boxes][0]), chances(outputs[logits][0])[:, person]


def labelled(outputs: Outputs) -> Found:
    return outputs["boxes"][0], outputs["scores"][0] * (outputs["labels"][0] == 0)


def yolov7_final(outputs: Outputs) -> Found:
    """Rows of the image's place in the batch, corners, class and score."""
    rows = first(outputs)
    return rows[:, 1:5], rows[:, 6] * (rows[:, 5] == 0) * (rows[:, 0] == 0)


def final(person: int, outputs: Outputs, is_centred: bool = False) -> Found:
    """Rows of a box, its score and its class."""
    rows = first(outputs)[0]
    return centred(rows) if is_centred else rows[:, :4], rows[:, 4] * (rows[:, 5] == person)


def candidates(person: int, classes: int, outputs: Outputs, in_columns: bool = False) -> Found:
    """A centre and a size, then a score for each class."""
    rows = first(outputs)[0].T if in_columns else first(outputs)[0]
    return centred(rows), if_best(rows[:, 4 : 4 + classes], person)


def with_objectness(person: int, classes: int, outputs: Outputs) -> Found:
    rows = first(outputs)[0]
    return centred(rows), rows[:, 4] * if_best(rows[:, 5 : 5 + classes], person)


def raw_yolox(grid: np.ndarray, classes: int, outputs: Outputs) -> Found:
    """Offsets from each cell, and logarithms of sizes, both in strides."""
    rows, strides = first(outputs)[0], grid[:, 2:]
    boxes = corners((rows[:, :2] + grid[:, :2]) * strides, np.exp(rows[:, 2:4].clip(max=10)) * strides)
    return boxes, with_objectness(0, classes, outputs)[1]


def grids(width: int, height: int) -> dict[int, np.ndarray]:
    """The column, row and stride of each cell, by the count of cells."""

    def cells(stride: int) -> np.ndarray:
        rows, columns = np.indices((-(-height // stride), -(-width // stride))).reshape(2, -1)
        return np.column_stack([columns, rows, np.full_like(rows, stride)])

    return {len(grid): grid for grid in (np.concatenate(list(map(cells, strides))) for strides in STRIDES)}


def person_among(names: list[str]) -> int:
    """Class 0, unless the graph names its classes."""
    if len(names) < 2 or all(re.fullmatch(r"(class)?\d+", name) for name in names):
        return 0
    for matches in (PERSON.fullmatch, PERSON.match):
        for number, name in enumerate(names):
            if matches(name):
                return number
    raise ValueError(f"none of its classes ({', '.join(names[:10])}) is named person")


def recognise(outputs: Outputs, size: tuple[int, int], metadata: Mapping[str, str]) -> Family | None:
    """From what the graph gives for a trial image, and the metadata that Ultralytics' exporters write."""
    shapes = {name: output.shape for name, output in outputs.items()}
    match shapes:
        case {"person": (_, _), "pred_boxes": (_, _, 4)}:
            return stretched(own_detr, DETR_LEVELS, any_size=True)
        case {"logits": (_, _, 92), "pred_boxes": (_, _, 4)}:  # Hugging Face's DETR
            return normalised(partial(queries, "pred_boxes", "logits", softmax, 1), DETR_LEVELS, any_size=True)
        case {"logits": (_, _, 80), "pred_boxes": (_, _, 4)}:  # Hugging Face's RT-DETR
            return stretched(partial(queries, "pred_boxes", "logits", sigmoid, 0))
        case {"labels": (_, _, 91), "dets": (_, _, 4)}:  # RF-DETR
            return normalised(partial(queries, "dets", "labels", sigmoid, 1))
        case {"labels": (_, _), "boxes": (_, _, 4), "scores": (_, _)}:  # RT-DETR
            return Family(labelled, letterbox=False)
    if metadata.get("task", "detect") not in ("detect", "pose", "segment"):
        raise ValueError(f"its task is {metadata['task']}")
    if any(len(shape) < 4 for shape in list(shapes.values())[1:]):  # maps and masks can follow, but not the scores
        return None
    match first(outputs).shape:
        case (_, 85, rows, columns) if (16 * columns, 16 * rows) == size or rows == columns == 22:
            return stretched(fastestdet, FASTESTDET_LEVELS, pads_upright=True, bgr=True, tiled=True)
        case (_, 7):
            return Family(yolov7_final)
        case (_, _, _):
            return recognise_yolo(outputs, size, metadata)
    return None


def recognise_yolo(outputs: Outputs, size: tuple[int, int], metadata: Mapping[str, str]) -> Family | None:
    table, cells = first(outputs)[0], grids(*size)
    rows, columns = table.shape
    names = [name for _, name in re.findall(r"""(['"])(.*?)\1""", metadata.get("names", ""))]
    person = person_among(names)
    masks = next((output.shape[1] for output in outputs.values() if output.ndim == 4), 0)

    def classes(values: int) -> int:
        return len(names) or (1 if values == 1 + POSE_VALUES else values - masks)

    is_final = columns in (6, 6 + POSE_VALUES, 6 + MASK_VALUES) or (names and "True" in metadata.get("end2end", ""))
    in_shares = 0 < np.abs(table[:, :4]).max(initial=0) <= 1.5
    if columns in cells and rows > 4:  # v8 and later
        return Family(partial(candidates, person, classes(rows - 4), in_columns=True))
    if rows in cells and columns > 5 and columns != 84:
        family = Family(partial(with_objectness, person, classes(columns - 5)))
        if (table[:, 4] == 1).all():  # v6, whose objectness is a placeholder
            return family
        family = replace(family, bgr=True, deviation=(1, 1, 1))  # YOLOX
        is_decoded = table[:, :2].max() > 16
        return family if is_decoded else replace(family, decode=partial(raw_yolox, cells[rows], columns - 5))
    if columns > 5 and (rows / 3 in cells or (rows > MOST_FINAL_BOXES and columns in (6, 85))):  # v5 and v7
        return Family(partial(with_objectness, person, classes(columns - 5)))
    if rows <= MOST_FINAL_BOXES:
        if in_shares and columns == 6 and (table[:, 5] % 1 == 0).all():  # Ultralytics' RT-DETR
            return stretched(partial(final, person, is_centred=True))
        if in_shares and columns == 4 + (len(names) or 80):  # as its older releases export it
            return stretched(partial(candidates, person, columns - 4))
        if is_final or (columns > 6 and "'nms': True" in metadata.get("args", "")):
            return Family(partial(final, person))
    if rows in (5, 84) and columns > rows:  # v8's layout, on a grid of another kind
        return Family(partial(candidates, person, rows - 4, in_columns=True))
    return None
