"""Rendered people who change clothes: for the demo, the tests, and a bundle's reference outputs."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from qareid.runtime.inference.images import Part, encode_image, resize, resize_labels

HEIGHT, WIDTH, OVERSAMPLING = 128, 64, 3
SKIN_TONES = np.array([[232, 196, 170], [196, 148, 116], [140, 96, 70], [84, 58, 44]])
HAIR_COLOURS = np.array([[24, 22, 24], [84, 54, 34], [206, 172, 104], [150, 66, 34], [196, 196, 196]])
CAMERAS = ("entrance", "lobby", "car-park")


@dataclass(frozen=True)
class Figure:
    """What stays the same about a person."""

    skin: np.ndarray
    hair: np.ndarray
    hair_length: float
    girth: float
    stature: float
    sleeves: float  # the share of an arm that is covered
    hem: float  # and of a leg

    @classmethod
    def numbered(cls, person: int) -> Figure:
        rng = np.random.default_rng([1, person])
        skin, hair = (table[person % len(table)] + rng.uniform(-8, 8, 3) for table in (SKIN_TONES, HAIR_COLOURS))
        girth, stature = 0.8 + 0.55 * (person * 0.382 % 1), 0.86 + 0.14 * (person * 0.73 % 1)
        sleeves, hem = float(rng.choice([0.3, 0.9])), float(rng.choice([0.4, 0.95]))
        return cls(skin, hair, (0, 20, 7)[person % 3], girth, stature, sleeves, hem)


def render_person(person: int, outfit: int, shot: int) -> tuple[np.ndarray, np.ndarray]:
    """A 128 x 64 RGB crop and its map of parts. The same numbers give the same picture."""
    figure, rng = Figure.numbered(person), np.random.default_rng([2, person, outfit, shot])
    top, bottom, shoes = np.random.default_rng([3, person, outfit]).uniform(15, 235, (3, 3))
    image = backdrop(rng)
    parts = np.zeros(image.shape[:2], np.uint8)
    middle, stride = WIDTH / 2 + rng.uniform(-3, 3), rng.uniform(0, 5)

    def stroke(start: np.ndarray, end: np.ndarray, thickness: float, colour: np.ndarray, part: Part) -> None:
        """Points are (right of the middle, down from the top) for a figure of full stature."""
        ends = [
            (OVERSAMPLING * np.array([middle + x, HEIGHT - (HEIGHT - y) * figure.stature])).astype(int)
            for x, y in (start, end)
        ]
        for canvas, value in ((image, colour.tolist()), (parts, [int(part)])):
            cv2.line(canvas, ends[0].tolist(), ends[1].tolist(), value, round(OVERSAMPLING * thickness))

    def limb(root: np.ndarray, tip: np.ndarray, thickness: float, covered: float, cloth: np.ndarray) -> None:
        stroke(root, tip, 0.8 * thickness * figure.girth, figure.skin, Part.SKIN)
        stroke(root, root + covered * (tip - root), thickness * figure.girth, cloth, Part.CLOTHES)

    point, girth = np.array, figure.girth
    for side in (-1, 1):
        ankle = point([side * (5 + stride), 119])
        limb(point([side * 5.5 * girth, 66]), ankle, 10, figure.hem, bottom)
        stroke(ankle + 2, ankle + point([side * 3, 3]), 6, shoes, Part.CLOTHES)
        stroke(point([side * 4.5 * girth, 33]), point([side * 4 * girth, 62]), 15 * girth, top, Part.CLOTHES)
        limb(
            point([side * 12 * girth, 31]), point([side * (15 * girth + stride / 2), 68]), 7, figure.sleeves, 0.88 * top
        )
    stroke(point([0, 11]), point([0, 12 + figure.hair_length]), 17, figure.hair, Part.HAIR)
    stroke(point([0, 20]), point([0, 27]), 7, 0.9 * figure.skin, Part.SKIN)
    stroke(point([0, 14]), point([0, 18]), 12, figure.skin, Part.SKIN)
    for side in (-1, 1):
        stroke(point([side * 2.4, 15]), point([side * 2.9, 15]), 1.4, 0.3 * figure.skin, Part.SKIN)
    lit = resize(image, HEIGHT, WIDTH) * (rng.uniform(0.85, 1.05) + 0.05 * blotches(rng, 8)[:HEIGHT, :WIDTH])
    grainy = cv2.GaussianBlur(lit, (0, 0), 0.7) + rng.normal(0, 2, lit.shape)
    return grainy.clip(0, 255).astype(np.uint8), resize_labels(parts, HEIGHT, WIDTH)


def blotches(rng: Generator, count: int) -> np.ndarray:
    return resize(rng.normal(size=(2 * count, count)), OVERSAMPLING * HEIGHT, OVERSAMPLING * WIDTH)[..., None]


def backdrop(rng: Generator) -> np.ndarray:
    return (rng.uniform(105, 150) + rng.uniform(-5, 5, 3) + 7 * blotches(rng, 5)).astype(np.uint8)


def render_crowd(people: int) -> list[np.ndarray]:
    """Each person twice in one outfit and once in another."""
    return [render_person(person, shot // 2, shot)[0] for person in range(people) for shot in range(3)]


def render_camera_folder(folder: Path, people: int = 6) -> dict[Path, int]:
    """Crops from three cameras over two days, with other clothes on the second. Returns who is in each file."""
    truth = {}
    for person, day, (place, camera), frame in (
        (person, day, camera, frame)
        for person in range(people)
        for day in range(2)
        for camera in enumerate(CAMERAS)
        for frame in range(2)
    ):
        moment = datetime(2025, 6, 2 + day, 8) + timedelta(minutes=47 * person + 130 * place, seconds=4 * frame)
        path = folder / camera / f"{moment:%Y%m%d_%H%M%S}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.exists():
            path.write_bytes(encode_image(render_person(person, day, 2 * place + frame)[0]))
        truth[path] = person
    return truth


def render_frames() -> np.ndarray:
    """Two frames of 192 x 256, each with people of three heights."""
    frames = np.stack([resize(backdrop(np.random.default_rng(seed)), 192, 256) for seed in range(2)])
    for number, frame in enumerate(frames):
        for person, (left, height) in enumerate([(10, 40), (60, 80), (150, 160)], 3 * number):
            image, parts = render_person(person, 0, 0)
            is_person = resize_labels(parts, height, height // 2)[..., None] > 0
            place = frame[20 : 20 + height, left : left + height // 2]
            np.copyto(place, resize(image, height, height // 2), where=is_person)
    return frames
