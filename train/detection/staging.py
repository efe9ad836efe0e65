"""Batches of training pictures: views of scenes, with people pasted in and things before them."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator
from torch.utils.data import Dataset

from qareid.runtime.tracking.boxes import centres, overlaps, sizes
from qareid.runtime.tracking.graph import scaled
from qareid.train.config import Config
from qareid.train.data.albums import GREY_AXIS
from qareid.train.data.augment import as_another_camera_sees
from qareid.train.detection.boxes import PERSON, UNSURE
from qareid.train.detection.scenes import Picture

LONGER_SIDES = (340, 760)  # of a scene, in pixels. The runtime sees a frame at about 640.
TALLEST = (0.7, 1.5)  # person, over the side of the view
PASTED_HEIGHTS = (16, 260)
MOSAIC_RATE = 0.25
AIMED_RATE = 0.7  # of views, which show someone if the scene does
PASTED, PASTED_IF_EMPTY = 0.5, 2.0  # people in a view, on average
BESIDE_RATE = 0.35  # of pasted people, who overlap someone
COUNTER_RATE, POLE_RATE = 0.2, 0.2
LEAST_HEIGHT, LEAST_SHOWN = 11, 0.2  # under these pixels, or this share of a box, a person is unsure
MOST_BOXES = 96


def factor(rng: Generator, low: float, high: float, count: int | None = None) -> np.ndarray:
    return np.exp(rng.uniform(np.log(low), np.log(high), count))


def someone(rng: Generator, boxes: np.ndarray) -> np.ndarray | None:
    people = boxes[boxes[:, 4] == PERSON]
    return people[rng.integers(len(people)), :4] if len(people) else None


def doubt(boxes: np.ndarray, where: np.ndarray) -> None:
    boxes[where, 4] = UNSURE


def transformed(rng: Generator, picture: Picture, scale: float) -> Picture:
    """Scaled, a little stretched, and perhaps mirrored."""
    sides = np.array(picture.image.shape[1::-1])
    width, height = (sides * scale * factor(rng, 0.9, 1.11, 2)).round().clip(min=1).astype(int).tolist()
    image = scaled(picture.image, (width, height))
    boxes = picture.boxes * (*np.tile((width, height) / sides, 2), 1)
    if rng.random() < 0.5:
        return Picture(image, boxes)
    boxes[:, [2, 0]] = width - boxes[:, [0, 2]]
    return Picture(cv2.flip(image, 1), boxes)


def placed(picture: Picture, corner: np.ndarray, side: int) -> Picture:
    """On a black square, with its top left corner there."""
    left, top = corner.round()
    image = cv2.warpAffine(picture.image, np.array([[1, 0, left], [0, 1, top]]), (side, side), flags=cv2.INTER_NEAREST)
    moved = picture.boxes + np.array([left, top, left, top, 0])
    shown = overlaps(moved, np.array([[0, 0, side, side]]))[1][:, 0]
    moved[:, :4] = moved[:, :4].clip(0, side)
    doubt(moved, shown < LEAST_SHOWN)
    return Picture(image, moved[shown > 0])


def view_of(rng: Generator, scene: Picture, side: int, shrink: int = 1) -> Picture:
    scale = factor(rng, *LONGER_SIDES).item() / shrink / max(scene.image.shape)
    tallest = sizes(scene.boxes)[:, 1].max(initial=1)
    scene = transformed(rng, scene, min(scale, side * rng.uniform(*TALLEST) / tallest))
    slack = side - np.array(scene.image.shape[1::-1])
    corner = slack * rng.random(2)
    if rng.random() < AIMED_RATE and (box := someone(rng, scene.boxes)) is not None:
        corner = side * rng.uniform(0.2, 0.8, 2) - centres(box)
    return placed(scene, corner.clip(slack.clip(max=0), slack.clip(min=0)), side)


def with_person(rng: Generator, view: Picture, person: Picture) -> Picture:
    side = len(view.image)
    height, middle = factor(rng, *PASTED_HEIGHTS), rng.uniform(0, side, 2)
    if rng.random() < BESIDE_RATE and (other := someone(rng, view.boxes)) is not None:
        height = sizes(other)[1] * rng.uniform(0.85, 1.3)
        middle = centres(other) + height * rng.uniform(-1, 1, 2) * (0.45, 0.3)
    person = transformed(rng, person, height / len(person.image))
    layer, box = placed(person, middle - centres(person.boxes[0]), side)
    if not len(box):
        return view
    light = np.sqrt(np.clip(np.array(cv2.mean(view.image)[:3]) / 128, 0.1, 1.2)) * factor(rng, 0.55, 1.3)
    left, top, right, bottom = box[0, :4].round().astype(int)
    behind, front = view.image[top:bottom, left:right], layer[top:bottom, left:right]
    behind[:] = (behind * (1 - front[..., 3:] / 255) + front[..., :3] * light).clip(0, 255)
    doubt(view.boxes, overlaps(view.boxes, box)[1][:, 0] > 1 - LEAST_SHOWN)
    return Picture(view.image, np.vstack([view.boxes, box]))


def hide(rng: Generator, view: Picture, thing: np.ndarray) -> None:
    """Paints that box with a patch of the view that is too small to hold anyone."""
    row, column = rng.integers(len(view.image) - 8, size=2)
    patch = view.image[row : row + 8, column : column + 8].swapaxes(0, 1)
    left, top, right, bottom = thing.clip(0, len(view.image)).astype(int)
    if right > left and bottom > top:
        view.image[top:bottom, left:right] = cv2.resize(patch, (right - left, bottom - top))
    doubt(view.boxes, overlaps(view.boxes, thing[None])[1][:, 0] > 1 - LEAST_SHOWN)


def put_things_in_front(rng: Generator, view: Picture) -> None:
    """A counter hides someone's legs, and shortens their box. A pole leaves a box as it is."""
    if (box := someone(rng, view.boxes)) is None:
        return
    (left, top, right, bottom), (width, height) = box, sizes(box)
    if rng.random() < COUNTER_RATE:
        margins, edge = width * rng.uniform(0.1, 1.5, 2), bottom - height * rng.uniform(0.15, 0.6)
        counter = np.array([left - margins[0], edge, right + margins[1], bottom + height * rng.uniform(0, 0.3)])
        hide(rng, view, counter)
        lefts, tops, rights, bottoms, _ = view.boxes.T
        is_behind = (lefts >= counter[0]) & (rights <= counter[2]) & (tops < edge) & (bottoms <= counter[3])
        bottoms[is_behind] = bottoms[is_behind].clip(max=edge)
    if rng.random() < POLE_RATE:
        start = left + width * rng.uniform(-0.2, 0.9)
        hide(rng, view, np.array([start, top - height, start + width * rng.uniform(0.08, 0.35), bottom + height / 3]))


def mosaic(views: Sequence[Picture]) -> Picture:
    """Four views as one."""
    images, side = [view.image for view in views], len(views[0].image)
    shifts = side * np.array([[0, 0, 0, 0, 0], [1, 0, 1, 0, 0], [0, 1, 0, 1, 0], [1, 1, 1, 1, 0]])
    boxes = np.vstack([view.boxes + shift for view, shift in zip(views, shifts, strict=True)])
    return Picture(np.vstack([np.hstack(images[:2]), np.hstack(images[2:])]), boxes)


def filmed(rng: Generator, image: np.ndarray) -> np.ndarray:
    """In other hues, at night or with noise, and then as any camera's pictures are."""
    turn = cv2.Rodrigues(GREY_AXIS * rng.uniform(0, 2 * np.pi) * (rng.random() < 0.15))[0]
    light = factor(rng, 0.2, 0.6) if rng.random() < 0.12 else 1.0
    image = cv2.transform(image, turn * light * factor(rng, 0.9, 1.11, 3))
    if rng.random() < 0.3:
        noise, strength = rng.integers(256, size=image.shape, dtype=np.uint8), factor(rng, 0.01, 0.08).item()
        image = cv2.addWeighted(image, 1, noise, strength, -128 * strength)
    return as_another_camera_sees(rng, image)


@dataclass
class SceneBatches(Dataset):
    sets: Sequence[Sequence[Picture]]
    people: Sequence[Picture]
    config: Config
    rank: int

    def __getitem__(self, step: int) -> dict[str, np.ndarray]:
        rng = np.random.default_rng([self.config.seed, self.rank, step])
        pictures = [self.picture(rng) for _ in range(self.config.batch_size)]
        labels = np.zeros((len(pictures), max(1, *(len(each.boxes) for each in pictures)), 5), np.float32)
        for rows, picture in zip(labels, pictures, strict=True):
            rows[: len(picture.boxes)] = picture.boxes
        return {"images": np.stack([picture.image for picture in pictures]), "labels": labels}

    def picture(self, rng: Generator) -> Picture:
        side = self.config.height
        if rng.random() < MOSAIC_RATE:
            view = mosaic([view_of(rng, self.scene(rng), side // 2, shrink=2) for _ in range(4)])
        else:
            view = view_of(rng, self.scene(rng), side)
        for _ in range(rng.poisson(PASTED if len(view.boxes) else PASTED_IF_EMPTY) if self.people else 0):
            view = with_person(rng, view, self.people[int(rng.integers(len(self.people)))])
        put_things_in_front(rng, view)
        doubt(view.boxes, sizes(view.boxes)[:, 1] < LEAST_HEIGHT)
        people_first = np.argsort(-view.boxes[:, 4], kind="stable")
        return Picture(filmed(rng, view.image), view.boxes[people_first[:MOST_BOXES]])

    def scene(self, rng: Generator) -> Picture:
        """A set is drawn on by the square root of its size, so that a small one still counts."""
        weights = np.sqrt([len(each) for each in self.sets])
        chosen = self.sets[rng.choice(len(weights), p=weights / weights.sum())]
        return chosen[int(rng.integers(len(chosen)))]
