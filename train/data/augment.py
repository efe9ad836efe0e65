"""Flip, crop and erase, and what cameras do to a picture."""

import cv2
import numpy as np
from numpy.random import Generator

from qareid.runtime.evaluation.dressing import blur, dress
from qareid.runtime.inference.images import Part, decode_image, encode_image, resize, resize_labels
from qareid.train.config import Config
from qareid.train.data.outfits import Parsed


def augment(rng: Generator, picture: Parsed, config: Config) -> Parsed:
    image, parts = picture
    degraded = rng.random() < config.degrade_rate
    if degraded:
        image = degrade(rng, image)
    image, parts = resize(image, config.height, config.width), resize_labels(parts, config.height, config.width)
    image, parts = flip_and_crop(rng, image, parts, loose=degraded)
    if rng.random() < config.erase_rate:
        erase(rng, image, parts)
    return image, parts


def flip_and_crop(rng: Generator, image: np.ndarray, parts: np.ndarray, loose: bool) -> Parsed:
    zoom = rng.uniform(0.8, 1.1) * rng.uniform(0.92, 1.08, 2) if loose else np.ones(2)
    zoom[0] *= rng.choice([-1, 1])
    return warp(image, parts, np.diag(zoom), rng.uniform(-0.04, 0.04, 2))


def warp(image: np.ndarray, parts: np.ndarray, matrix: np.ndarray, shift: np.ndarray) -> Parsed:
    """Applies `matrix` about the centre, then moves by `shift` heights."""
    height, width = parts.shape
    centre = np.array([width - 1, height - 1]) / 2
    move = np.column_stack([matrix, centre - matrix @ centre + shift * height])
    return (
        cv2.warpAffine(image, move, (width, height), borderMode=cv2.BORDER_REPLICATE),
        cv2.warpAffine(parts, move, (width, height), flags=cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE),
    )


def as_passer_by(rng: Generator, image: np.ndarray, parts: np.ndarray) -> Parsed:
    """For the parser, whose photos show slim, upright, well-lit models: other builds, boxes, skin and hair."""
    for part, darkest in ((Part.SKIN, 0.45), (Part.HAIR, 0.2)):
        tinted = cv2.transform(image, desaturation(rng.uniform(0.5, 1.0)) * rng.uniform(darkest, 1.05))
        image = dress(image, (parts == part).astype(np.float32), tinted)
    zoom = rng.uniform(0.9, 1.35) * np.array([rng.uniform(1.0, 1.4), 1.0])
    lean = rng.normal(0, 0.09)
    matrix = np.array([[1, lean], [-lean, 1]]) * zoom
    return warp(image, parts, matrix, np.array([rng.normal(0, 0.04), (zoom[1] - 1) * rng.uniform(0.1, 0.55)]))


def desaturation(saturation: float) -> np.ndarray:
    return saturation * np.eye(3) + (1 - saturation) * np.array([[0.299, 0.587, 0.114]] * 3)


def erase(rng: Generator, image: np.ndarray, parts: np.ndarray) -> None:
    """Random erasing (Zhong et al.), in place."""
    area, aspect = rng.uniform(0.02, 0.3) * parts.size, np.exp(rng.uniform(-1.2, 1.2))
    size = np.minimum(np.sqrt([area * aspect, area / aspect]).astype(int), parts.shape)
    top, left = rng.integers(np.subtract(parts.shape, size) + 1)
    box = np.s_[top : top + size[0], left : left + size[1]]
    image[box], parts[box] = rng.integers(256, size=3), Part.BACKGROUND


def as_another_camera_sees(rng: Generator, image: np.ndarray) -> np.ndarray:
    """Changes that leave everything in its place, so that a teacher's map of the clean picture still fits."""
    if rng.random() < 0.16:  # at night. No infrared camera weighs colours as the eye does.
        image = cv2.transform(image, np.tile(rng.dirichlet([3, 2, 1.5]), (3, 1)))
    elif rng.random() < 0.5:
        image = cv2.transform(image, desaturation(rng.uniform(0.6, 1.6)) + rng.normal(0, 0.025, (3, 3)))
    if rng.random() < 0.6:  # exposure, which can burn out the lights
        levels = np.linspace(0, 1, 256) ** np.exp(rng.normal(0, 0.22)) * rng.uniform(0.8, 1.3)
        image = cv2.LUT(image, (255 * levels).clip(0, 255).astype(np.uint8))
    height, width = image.shape[:2]
    if (sharpness := rng.random()) < 0.2:
        scale = rng.uniform(0.35, 0.7)
        image = resize(resize(image, round(height * scale), round(width * scale)), height, width)
    elif sharpness > 0.85:
        amount = rng.uniform(0.3, 1.2)
        image = cv2.addWeighted(image, 1 + amount, blur(image, width / 50), -amount, 0)
    if rng.random() < 0.15:
        image = compress(rng, image)
    return image


def compress(rng: Generator, image: np.ndarray) -> np.ndarray:
    return decode_image(encode_image(image, quality=int(rng.integers(30, 90))), "an augmented image")


def degrade(rng: Generator, image: np.ndarray) -> np.ndarray:
    """Dull or grey night colours, a colour cast, blur and compression."""
    saturation = 0.0 if rng.random() < 0.15 else rng.uniform(0.45, 1.1)
    cast = rng.uniform(0.93, 1.07, (3, 1)) if saturation else 1.0
    contrast = rng.uniform(0.6, 1.15)
    lift = np.full(3, (1 - contrast) * rng.uniform(20, 140))
    image = cv2.transform(image, np.column_stack([desaturation(saturation) * cast * contrast, lift]))
    if rng.random() < 0.6:
        image = blur(image, rng.uniform(0.3, 1.3) * image.shape[1] / 64)
    if rng.random() < 0.5:
        image = compress(rng, image)
    return image
