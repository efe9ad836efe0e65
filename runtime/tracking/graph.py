"""Runs a detector's ONNX graph on one image. A graph that is not understood is refused as it loads."""

from math import prod
from pathlib import Path

import cv2
import numpy as np

from qareid.runtime.errors import FileError
from qareid.runtime.inference.backends.cpu import Session
from qareid.runtime.inference.backends.frames import LONGEST_SIDE
from qareid.runtime.inference.detector_parity import Run
from qareid.runtime.support.cores import CORES
from qareid.runtime.tracking.boxes import sizes
from qareid.runtime.tracking.families import OWN_LEVELS, OWN_STRIDES, Family, Found, Outputs, own, recognise

USUAL_SIDE = 640  # for a graph that leaves its size open
DETR_SIDES = (800, 1333)  # the most for the shorter, and for the longer
LETTERBOX_GREY = 114
OWN_SIZE = (640, 360)  # qareid's detector sees about so many pixels of a frame, whatever its shape
OWN_STEP = 32  # its sides are multiples of this
# It learns on squares of 256, and misses people who are taller than those. So it also sees a frame at a third the size.
LOOKS = {1.0: 0, 1 / 3: 160}  # each zoom, and the least height that is sought at it, in pixels at a zoom of 1
TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(int64)": np.int64}


def scaled(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Nearly as free of aliasing as averaging areas, which is several times slower."""
    if image.shape[1] > 1.5 * size[0]:
        doubled = cv2.resize(image, (2 * size[0], 2 * size[1]))
        return cv2.resize(doubled, size, interpolation=cv2.INTER_AREA)
    return cv2.resize(image, size)


def fixed(shape: list, open_sides: tuple[int, ...]) -> list[int]:
    return [
        side if isinstance(side, int) and side > 0 else other for side, other in zip(shape, open_sides, strict=True)
    ]


class OwnGraph:
    """qareid's detector. `run` is a session on the CPU, or anything else that gives the same maps."""

    size, family = OWN_SIZE, Family(own, OWN_LEVELS)

    def __init__(self, run: Run) -> None:
        self.run = run

    def scale_for(self, shape: tuple[int, ...]) -> float:
        """By which a frame is seen. Its shorter side then needs no padding."""
        short, long = sorted(shape[:2])
        steps = (prod(OWN_SIZE) * short / long) ** 0.5 // OWN_STEP
        return min(max(1, steps) * OWN_STEP / short, LONGEST_SIDE / long)

    def size_for(self, shape: tuple[int, ...], zoom: float) -> tuple[int, int]:
        width, height = (max(1, round(side * zoom * self.scale_for(shape))) for side in shape[1::-1])
        return width, height

    def boxes_in(self, image: np.ndarray, zoom: float) -> np.ndarray:
        """Scored boxes in the pixels of an image that is scaled already."""
        margins = (0, -image.shape[0] % OWN_STEP, 0, -image.shape[1] % OWN_STEP)
        boxes, scores = own(self.run({"images": cv2.copyMakeBorder(image, *margins, cv2.BORDER_CONSTANT)[None]}))
        is_sought = (scores >= self.family.levels.weak) & (sizes(boxes)[:, 1] >= zoom * LOOKS[zoom])
        return np.column_stack([boxes, scores])[is_sought]

    def look(self, image: np.ndarray, zoom: float) -> np.ndarray:
        width, height = self.size_for(image.shape, zoom)
        return self.boxes_in(scaled(image, (width, height)), zoom) / (width, height, width, height, 1)

    def __call__(self, image: np.ndarray) -> np.ndarray:
        """Boxes in shares of the image's size, with their scores."""
        return np.concatenate([self.look(image, zoom) for zoom in LOOKS])


def load_graph(path: Path) -> OwnGraph | Graph:
    try:
        session = Session(str(path), CORES)  # type: ignore[arg-type]  # weights may lie beside the file
    except Exception as error:  # ONNX Runtime's errors share no base
        raise FileError(path, f"cannot be loaded as an ONNX detector ({error})") from error
    is_own = session.inputs == ["images"] and session.outputs == list(OWN_STRIDES)
    return OwnGraph(session) if is_own else Graph(path, session)


class Graph:
    """Another maker's."""

    def __init__(self, path: Path, session: Session) -> None:
        self.path, self.session = path, session
        self.image, *self.others = self.session.session.get_inputs()
        if len(self.image.shape) != 4 or fixed(self.image.shape, (3,) * 4)[1] != 3 or "float" not in self.image.type:
            raise self.refusal("its input is not N x 3 x H x W floats")
        self.batch, _, height, width = fixed(self.image.shape, (1, 3, USUAL_SIDE, USUAL_SIDE))
        self.size = width, height
        self.family = self.tried_family()

    def refusal(self, reason: object) -> FileError:
        session = self.session.session
        takes, gives = (
            ", ".join(f"{each.name} {' x '.join(map(str, each.shape))}" for each in side)
            for side in (session.get_inputs(), session.get_outputs())
        )
        return FileError(
            self.path, f"not a detector that qareid can read: {reason}. It takes {takes}, and gives {gives}"
        )

    def tried_family(self) -> Family:
        """Shapes can be open until a graph runs, and some families differ only in their values."""
        try:
            outputs = self.run(np.full((3, *self.size[::-1]), 0.5, np.float32))
            family = recognise(outputs, self.size, self.session.session.get_modelmeta().custom_metadata_map)
            found = family and family.decode(outputs)
        except Exception as error:  # as above
            raise self.refusal(error) from error
        if not family or not found:
            raise self.refusal("its outputs are those of no known family")
        self.check(family, found)
        return family

    def check(self, family: Family, found: Found) -> None:
        boxes, scores = found
        if not ((scores >= -0.01) & (scores <= 1.01)).all():
            raise self.refusal("its scores are not between 0 and 1")
        if family.in_pixels and 0 < np.abs(boxes).max(initial=0) <= 1.5:
            raise self.refusal("its boxes are not in pixels")

    def run(self, planes: np.ndarray) -> Outputs:
        _, height, width = planes.shape
        inputs = {self.image.name: np.broadcast_to(planes, (self.batch, *planes.shape))}
        for other in self.others:
            if other.name == "pixel_mask":
                inputs[other.name] = np.ones(fixed(other.shape, (self.batch, height, width)))
            elif other.name == "orig_target_sizes":
                inputs[other.name] = np.tile([width, height], (self.batch, 1))
            else:
                raise ValueError(f"its input {other.name} is unknown")
        kinds = {each.name: TYPES[each.type] for each in (self.image, *self.others)}
        outputs = self.session({name: np.ascontiguousarray(value, kinds[name]) for name, value in inputs.items()})
        return {name: output.astype(np.float32, copy=False) for name, output in outputs.items()}

    def fitted(self, image: np.ndarray) -> tuple[np.ndarray, tuple[int, int]]:
        """The image as the graph takes it, and the width and height that it fills."""
        sides = image.shape[1::-1]
        is_padded = self.family.letterbox or (self.family.pads_upright and sides[1] > sides[0])
        if is_padded:
            factor = min(np.divide(self.size, sides))
        elif self.family.any_size and not isinstance(self.image.shape[2], int):
            factor = min(np.divide(DETR_SIDES, sorted(sides)))
        else:
            return scaled(image, self.size), self.size
        width, height = (max(1, round(side * factor)) for side in sides)
        canvas = scaled(image, (width, height))
        if is_padded:
            margins = (0, self.size[1] - height, 0, self.size[0] - width)
            canvas = cv2.copyMakeBorder(canvas, *margins, cv2.BORDER_CONSTANT, value=(LETTERBOX_GREY,) * 3)
        return canvas, (width, height)

    def __call__(self, image: np.ndarray) -> np.ndarray:
        """Boxes in shares of the image's size, with their scores."""
        family = self.family
        canvas, filled = self.fitted(image)
        planes = np.array(cv2.split(canvas)[:: -1 if family.bgr else 1], np.float32)
        if any(family.mean):
            planes -= np.array(family.mean, np.float32)[:, None, None]
        planes /= np.array(family.deviation, np.float32)[:, None, None]
        boxes, scores = found = family.decode(self.run(planes))
        self.check(family, found)
        likely = scores >= family.levels.weak
        pixels = boxes[likely] * (1 if family.in_pixels else canvas.shape[1::-1] * 2)
        return np.column_stack([pixels / (filled * 2), scores[likely]])
