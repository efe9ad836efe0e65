"""Random outfits for training. They vary far more than any one test of them does."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from qareid.runtime.evaluation.dressing import blur, cloth_of, clothes_mask, dress
from qareid.runtime.inference.images import Part, resize, resize_labels

CLOTH_SIZE = (128, 64)
ROWS, COLUMNS = np.indices(CLOTH_SIZE, dtype=np.float32)

Parsed = tuple[np.ndarray, np.ndarray]  # an image and its parts


def random_colour(rng: Generator) -> np.ndarray:
    """Mostly dull, as clothes are on camera."""
    vivid = rng.uniform(0, 255, 3)
    return vivid + rng.random() ** 0.7 * (rng.uniform(10, 245) - vivid)


def noise(rng: Generator, height: int, width: int, grain: float) -> np.ndarray:
    """Smooth noise whose blobs are about `grain` of the width."""
    columns = max(2, round(1 / grain))
    return resize(rng.standard_normal((2 * columns, columns), np.float32), height, width)


def pattern(rng: Generator) -> np.ndarray:
    """Stripes, checks, dots or blotches, as a map from 0 to 1."""
    angle = rng.choice([0, np.pi / 2, rng.uniform(0, np.pi)])
    across, down = np.array([np.cos(angle), np.sin(angle)], np.float32) * np.float32(2 * np.pi / rng.uniform(3, 20))
    warp, weft = np.sin(ROWS * down + COLUMNS * across), np.sin(ROWS * across - COLUMNS * down)
    blotches = noise(rng, *CLOTH_SIZE, rng.uniform(0.04, 0.3))
    field = [warp, warp * weft, np.minimum(warp, weft), blotches][rng.integers(4)]
    return ((field - rng.uniform(0, 0.5)) * 4 + 0.5).clip(0, 1)


def random_cloth(rng: Generator, donor: Parsed) -> np.ndarray:
    kind = rng.random()
    if kind < 0.45:
        cloth = resize(cloth_of(*donor), *CLOTH_SIZE)
        if kind < 0.1:  # one patch of it, repeated
            top, size = rng.integers(28, 80), rng.integers(8, 24)
            patch = cloth[top : top + size, 32 - size // 2 : 32 + size // 2]
            cloth = np.tile(patch, (16, 8, 1))[: CLOTH_SIZE[0], : CLOTH_SIZE[1]]
        return cloth.astype(np.float32)
    return plain_or_patterned(rng)


def plain_or_patterned(rng: Generator) -> np.ndarray:
    ground = np.full((*CLOTH_SIZE, 3), random_colour(rng), np.float32)
    return ground if rng.random() < 0.55 else ground + pattern(rng)[..., None] * (random_colour(rng) - ground)


@dataclass(frozen=True)
class Outfit:
    """Several pictures of one person can wear the same outfit, so that matching clothes still count for something."""

    cloth: np.ndarray
    dye: np.ndarray | None  # a colour transform of the old clothes, used in place of the cloth
    changed: np.ndarray  # 1 where the clothes are new
    covers_legs: bool

    @classmethod
    def random(cls, rng: Generator, donors: list[Parsed]) -> Outfit:
        waist = rng.uniform(0.42, 0.62) * CLOTH_SIZE[0]
        above = (ROWS + rng.uniform(-0.15, 0.15) * (COLUMNS - 32) < waist).astype(np.float32)
        if rng.random() < 0.55:  # someone's whole outfit: the most lifelike change, and the most misleading
            top = bottom = resize(cloth_of(*donors[rng.integers(len(donors))]), *CLOTH_SIZE).astype(np.float32)
        else:
            top, bottom = (random_cloth(rng, donors[index]) for index in rng.integers(len(donors), size=2))
        changed = [np.ones_like(above), above, 1 - above][rng.choice(3, p=[0.86, 0.1, 0.04])]
        if rng.random() < 0.2:  # the shoes stay
            changed = changed * (rng.uniform(0.8, 0.9) * CLOTH_SIZE[0] > ROWS)
        if rng.random() < 0.1:  # and so does a bag
            changed = changed * (noise(rng, *CLOTH_SIZE, 0.3) < 0.7)
        mix = np.eye(3)[rng.permutation(3)] * rng.uniform(0.4, 1.2) * rng.choice([-1, 1])
        dye = np.column_stack([mix, random_colour(rng) - mix.sum(1) * 110])
        return cls(
            cloth=bottom + above[..., None] * (top - bottom),
            dye=dye if rng.random() < 0.1 else None,
            changed=changed,
            covers_legs=rng.random() < 0.07,
        )

    def put_on(self, rng: Generator, image: np.ndarray, parts: np.ndarray) -> Parsed:
        height, width = image.shape[:2]
        parts = resize_labels(parts, height, width)
        if self.covers_legs:
            legs = parts[height * 5 // 8 :]
            legs[legs == Part.SKIN] = Part.CLOTHES
        cover = clothes_mask(image, parts)
        if rng.random() < 0.4:  # a ragged, tighter or looser edge
            edge = blur(cover, width / 40) + 0.12 * noise(rng, height, width, 0.1) * cover.max()
            cover = ((edge > rng.uniform(0.3, 0.6)) & (parts < Part.HAIR)).astype(np.float32)
        cover *= resize(self.changed, height, width)
        if self.dye is not None:
            return dress(image, cover, cv2.transform(image, self.dye)), parts
        light = blur(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32) + 30, width / 90)
        folds = (light / cv2.blur(light, (width // 4, width // 4))) ** np.float32(rng.choice([0, rng.uniform(0, 1)]))
        shade = folds * (1 + rng.uniform(0, 0.08) * noise(rng, height, width, 0.15)) * rng.uniform(0.85, 1.15)
        cloth = resize(self.cloth.astype(np.float32), height, width) * shade[..., None]
        return dress(image, cover, cv2.convertScaleAbs(cloth)), parts
