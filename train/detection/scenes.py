"""Pictures with their boxes, and cut-out people."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from qareid.runtime.errors import FileError
from qareid.runtime.inference.images import checked_header, find_images, read_bytes, read_image, shrink
from qareid.runtime.support.files import atomic_file
from qareid.runtime.tracking.boxes import centres, corners, sizes
from qareid.train.detection.boxes import PERSON, UNSURE

LONGEST_SIDE, CUT_OUT_HEIGHT = 640, 256
CANVAS = (480, 640)  # on which scenes are validated and calibrated
MOST_SCENES = 20_000  # each takes up to 1.2 MB of memory


class Scene(NamedTuple):
    path: Path
    boxes: np.ndarray  # corners in shares of its size, then 1 for a person or 0 for an unsure box


class Picture(NamedTuple):
    image: np.ndarray
    boxes: np.ndarray  # corners in pixels, then a kind


def pictures_in(folder: Path) -> list[Path]:
    if not (paths := find_images(folder)):
        raise FileError(folder, "no images")
    return paths


def label_file(picture: Path) -> Path | None:
    """Where YOLO's layout has it: beside the picture, or under labels/ in place of the last images/."""
    beside = picture.absolute().with_suffix(".txt")
    apart = Path("/labels/".join(beside.as_posix().rsplit("/images/", 1)))
    return next((path for path in (apart, beside) if path.is_file()), None)


def read_labels(path: Path, person: int = 0) -> np.ndarray:
    """Lines of a class and a centred box, or of a class and a polygon. A sixth value under 0.5 marks an unsure box."""
    boxes = []
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
        try:
            values = np.array(line.split(), float)
            if not len(values) or values[0] != person:
                continue
            if len(values) in (5, 6):
                box = [*corners(values[1:3], values[3:5]), len(values) == 5 or values[5] >= 0.5]
            else:
                points = values[1:].reshape(-1, 2)
                box = [*points.min(0), *points.max(0), True]
            if len(values) < 5 or not (np.abs(box) <= 2).all():
                raise ValueError
        except ValueError:
            raise FileError(path, f"line {number} is not 'class x y width height', in shares of the picture") from None
        boxes.append(box)
    return np.array(boxes, float).reshape(-1, 5).clip(0, 1)


def write_labels(path: Path, boxes: np.ndarray, shape: tuple[int, ...]) -> None:
    """Of boxes in the pixels of a picture with that shape."""
    rows = np.column_stack([centres(boxes) / shape[1::-1], sizes(boxes) / shape[1::-1], boxes[:, 4]])
    with atomic_file(path) as partial:
        partial.write_text("".join("0 {:.4f} {:.4f} {:.4f} {:.4f} {:.0f}\n".format(*row) for row in rows))


def labelled_scenes(folder: Path, person: int = 0) -> list[Scene]:
    """As in YOLO's layout, a picture with no label file shows nobody."""
    files = {path: label_file(path) for path in pictures_in(folder)}
    if not any(files.values()):
        raise FileError(
            folder, "has no YOLO label files; pass it with --unlabelled, or with --empty if nobody is in it"
        )
    return [Scene(path, read_labels(file, person) if file else np.empty((0, 5))) for path, file in files.items()]


def empty_scenes(folder: Path) -> list[Scene]:
    return [Scene(path, np.empty((0, 5))) for path in pictures_in(folder)]


def load_scene(scene: Scene, longest: int = LONGEST_SIDE) -> Picture:
    image = shrink(read_image(scene.path), longest)
    kinds = np.where(scene.boxes[:, 4], PERSON, UNSURE)
    return Picture(image, np.column_stack([scene.boxes[:, :4] * (image.shape[1::-1] * 2), kinds]))


def on_canvas(scene: Scene) -> Picture:
    """In the top left corner of a black picture, so that scenes of any shape make a batch."""
    image, boxes = load_scene(scene)
    if len(image) > CANVAS[0]:
        image, boxes = load_scene(scene, max(image.shape) * CANVAS[0] // len(image))
    canvas = np.zeros((*CANVAS, 3), np.uint8)
    canvas[: image.shape[0], : image.shape[1]] = image
    return Picture(canvas, boxes)


def read_cut_out(path: Path) -> Picture:
    """RGBA, trimmed to the person, with its colours multiplied by its opacity."""
    picture = checked_header(read_bytes(path), path)
    pixels = np.asarray(picture.convert("RGBA").convert("RGBa"))
    left, top, width, height = cv2.boundingRect((pixels[..., 3] > 127).astype(np.uint8))
    if not width or pixels[..., 3].min() > 127:
        raise FileError(path, "is not a person on a transparent background")
    person = shrink(pixels[top : top + height, left : left + width], CUT_OUT_HEIGHT)
    return Picture(person, np.array([[0, 0, *person.shape[1::-1], PERSON]], float))
