"""Albums of altered pictures. New colours and halves make many people out of few, which is what unseen sites need."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from qareid.runtime.evaluation.datasets import Sample
from qareid.runtime.evaluation.dressing import clothes_mask, dress
from qareid.runtime.inference.images import read_image, resize, resize_labels
from qareid.train.config import Config
from qareid.train.data.augment import warp
from qareid.train.data.outfits import Outfit, Parsed, random_colour
from qareid.train.data.sites import Site

NOBODY = -1  # the person in an unlabelled picture
ALTERATIONS = {"none": 0.42, "dye": 0.33, "splice": 0.15, "paint": 0.1}
BLEND_RATE = 0.2  # of unlabelled pictures. A teacher can label a mix of two, and few pictures then go much further.
CUT_RATE = 0.06  # of pictures, which lose their legs, as near a camera or behind a desk
GREY_AXIS = np.full(3, 3**-0.5)


class Album(NamedTuple):
    images: np.ndarray  # of one person in one outfit, or of as many unlabelled people
    person: int


@dataclass
class Albums:
    """Album number n is always the same one."""

    people: list[list[Sample]]
    unlabelled: list[Path]
    parts_of: Callable[[Path], np.ndarray]
    config: Config

    def __post_init__(self) -> None:
        weights = np.sqrt([len(pictures) for pictures in self.people])  # more pictures, more poses to learn from
        self.chances = weights / weights.sum()

    def __getitem__(self, number: int) -> Album:
        rng, count = np.random.default_rng([self.config.seed, number]), self.config.images_per_person
        if self.unlabelled and rng.random() < self.config.unlabelled_share:
            return Album(self.frame(rng, [self.stranger(rng) for _ in range(count)]), NOBODY)
        person = self.choose_person(rng)
        pictures = alter(rng, self.pictures_of(rng, person), lambda: self.pictures_of(rng, self.choose_person(rng)))
        return Album(self.frame(rng, pictures), person)

    def stranger(self, rng: Generator) -> Parsed:
        def anyone() -> list[Parsed]:
            return [self.read(self.unlabelled[rng.integers(len(self.unlabelled))])]

        [(image, parts)] = alter(rng, anyone(), anyone)
        if rng.random() < BLEND_RATE:
            [(other, _)], share = anyone(), rng.uniform(0, 0.5)
            image = cv2.addWeighted(image, 1 - share, other, share, 0)
        return image, parts

    def choose_person(self, rng: Generator) -> int:
        return int(rng.choice(len(self.people), p=self.chances))

    def pictures_of(self, rng: Generator, person: int) -> list[Parsed]:
        """In one of their real outfits."""
        samples = self.people[person]
        outfit = samples[rng.integers(len(samples))].outfit
        wearing = [sample for sample in samples if sample.outfit == outfit]
        chosen = np.resize(rng.permutation(len(wearing)), self.config.images_per_person)
        return [self.read(wearing[index].path) for index in chosen]

    def read(self, path: Path) -> Parsed:
        size = (self.config.height, self.config.width)
        return resize(read_image(path), *size), resize_labels(self.parts_of(path), *size)

    def frame(self, rng: Generator, pictures: list[Parsed]) -> np.ndarray:
        return np.stack([reframe(rng, *self.somewhere(rng, picture)) for picture in pictures])

    def somewhere(self, rng: Generator, picture: Parsed) -> Parsed:
        return Site.random(rng).show(rng, *picture) if rng.random() < self.config.site_rate else picture


def alter(rng: Generator, pictures: list[Parsed], other: Callable[[], list[Parsed]]) -> list[Parsed]:
    """All the pictures in one new outfit, or as they are. `other` gives as many pictures of someone else."""
    waist = rng.uniform(0.47, 0.57)
    match rng.choice(list(ALTERATIONS), p=list(ALTERATIONS.values())):
        case "dye":
            for rows, rate in (((0, waist), 0.9), ((waist, 1), 0.5)):
                if rng.random() < rate:
                    dye = Dye.random(rng)
                    pictures = [dye.apply(*picture, rows) for picture in pictures]
        case "splice":
            pictures = [splice(top, legs, waist) for top, legs in zip(pictures, other(), strict=True)]
        case "paint":
            outfit = Outfit.random(rng, other())
            pictures = [outfit.put_on(rng, *picture) for picture in pictures]
    return pictures


@dataclass(frozen=True)
class Dye:
    """Turns a garment's hues, and moves its mean colour. Its folds and prints stay."""

    turn: np.ndarray
    colour: np.ndarray
    strength: float  # how far the mean moves to that colour

    @classmethod
    def random(cls, rng: Generator) -> Dye:
        turn = cv2.Rodrigues(GREY_AXIS * rng.uniform(0, 2 * np.pi))[0] * rng.uniform(0.8, 1.3)
        return cls(turn, random_colour(rng), float(rng.choice([0.0, rng.uniform(0.5, 1)], p=[0.25, 0.75])))

    def apply(self, image: np.ndarray, parts: np.ndarray, rows: tuple[float, float]) -> Parsed:
        cover = clothes_mask(image, parts)
        top, bottom = (round(share * len(image)) for share in rows)
        cover[:top] = cover[bottom:] = 0
        mean = self.turn @ cv2.mean(image, cover.astype(np.uint8))[:3]
        shift = self.strength * (self.colour - mean)
        return dress(image, cover, cv2.transform(image, np.column_stack([self.turn, shift]))), parts


def splice(top: Parsed, legs: Parsed, waist: float) -> Parsed:
    cover = np.zeros(top[1].shape, np.float32)
    cover[round(waist * len(cover)) :] = 1
    return dress(top[0], cover, legs[0]), np.where(cover > 0, legs[1], top[1])


def reframe(rng: Generator, image: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """As another detector would box the person: tighter, looser, off centre or leaning."""
    if rng.random() < CUT_RATE:
        image = resize(image[: round(rng.uniform(0.5, 0.85) * len(image))], *parts.shape)
    if rng.random() < 0.25:
        return image
    zoom = rng.uniform(0.92, 1.1) * np.array([rng.uniform(0.92, 1.3), 1.0])
    lean = rng.normal(0, 0.03)
    return warp(image, parts, np.array([[1, lean], [-lean, 1]]) * zoom, rng.normal(0, [0.014, 0.022]))[0]
