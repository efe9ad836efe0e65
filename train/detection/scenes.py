"""Pictures with their boxes, and cut-out people, as tensors that stay on the training device."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import cv2
import numpy as np
import torch
from torch import Tensor

from qareid.runtime.errors import FileError, QaReidError
from qareid.runtime.inference.images import checked_header, find_images, read_bytes, read_image
from qareid.runtime.support.cores import on_all_cores
from qareid.runtime.support.files import atomic_file
from qareid.runtime.tracking.boxes import centres, corners, sizes
from qareid.runtime.tracking.graph import scaled
from qareid.train.detection.boxes import MOST_BOXES, PERSON, UNSURE

HEIGHT, WIDTH = 480, 640  # of the canvas on which each scene is kept
CUT_OUT_HEIGHT, CUT_OUT_WIDTH = 256, 128
MOST_SCENES = 20_000  # each takes 0.9 MB of the device's memory


class Scene(NamedTuple):
    path: Path
    boxes: np.ndarray  # corners in shares of its size, then 1 for a person or 0 for an unsure box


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


@dataclass
class Shelf:
    """Each picture lies in the top left corner of a black canvas."""

    images: Tensor  # N x H x W x channels, uint8
    sizes: Tensor  # N x 2: the width and height that it fills
    boxes: Tensor  # N x boxes x 5, in pixels

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, chosen: Tensor | slice) -> Shelf:
        return Shelf(self.images[chosen], self.sizes[chosen], self.boxes[chosen])

    def to(self, device: torch.device) -> Shelf:
        return Shelf(self.images.to(device), self.sizes.to(device), self.boxes.to(device))

    @classmethod
    def blank(cls, count: int, shape: tuple[int, int, int], boxes: int) -> Self:
        images = torch.from_numpy(np.zeros((count, *shape), np.uint8))
        return cls(images, torch.zeros(count, 2), torch.zeros(count, boxes, 5))

    def put(self, index: int, image: np.ndarray, boxes: np.ndarray) -> None:
        sides = np.array(image.shape[1::-1])
        width, height = (sides * min(self.images.shape[2:0:-1] / sides)).round().clip(min=1).astype(int).tolist()
        self.images.numpy()[index, :height, :width] = scaled(image, (width, height))
        self.sizes.numpy()[index] = width, height
        kept = boxes[np.argsort(-boxes[:, 4], kind="stable")][: self.boxes.shape[1]]
        kinds = np.where(kept[:, 4], PERSON, UNSURE)
        self.boxes.numpy()[index, : len(kept)] = np.column_stack([kept[:, :4] * (width, height, width, height), kinds])

    @classmethod
    def of_scenes(cls, scenes: Sequence[Scene]) -> Self:
        if len(scenes) > MOST_SCENES:
            raise QaReidError(f"training holds its pictures in memory, and takes {MOST_SCENES}, not {len(scenes)}")
        shelf = cls.blank(len(scenes), (HEIGHT, WIDTH, 3), MOST_BOXES)
        on_all_cores(lambda at: shelf.put(at, read_image(scenes[at].path), scenes[at].boxes), range(len(scenes)))
        return shelf

    @classmethod
    def of_cut_outs(cls, paths: Sequence[Path]) -> Self:
        shelf = cls.blank(len(paths), (CUT_OUT_HEIGHT, CUT_OUT_WIDTH, 4), 1)
        on_all_cores(lambda at: shelf.put(at, read_cut_out(paths[at]), np.array([[0, 0, 1, 1, 1]])), range(len(paths)))
        return shelf


def read_cut_out(path: Path) -> np.ndarray:
    """RGBA, trimmed to the person, with its colours multiplied by its opacity."""
    picture = checked_header(read_bytes(path), path)
    pixels = np.asarray(picture.convert("RGBA").convert("RGBa"))
    left, top, width, height = cv2.boundingRect((pixels[..., 3] > 127).astype(np.uint8))
    if not width or pixels[..., 3].min() > 127:
        raise FileError(path, "is not a person on a transparent background")
    return pixels[top : top + height, left : left + width]
