"""Simulated changes of clothes: new cloth painted through the parser's mask. The silhouette stays."""

import cv2
import numpy as np

from qareid.runtime.inference.images import Part, resize, resize_labels


def clothes_mask(image: np.ndarray, parts: np.ndarray) -> np.ndarray:
    return (resize_labels(parts, *image.shape[:2]) == Part.CLOTHES).astype(np.float32)


def blur(image: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), sigma)


def cloth_of(image: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """A person's clothes spread over the whole picture, so that they cover any wearer."""
    mask = cv2.erode(clothes_mask(image, parts), np.ones((3, 3), np.uint8))
    height, width = mask.shape
    window = (2 * width + 1, height // 8 | 1)  # wide and low: a shirt's colour stays off the trousers
    weight = mask + 1e-4
    spread = cv2.blur(image * weight[..., None], window) / cv2.blur(weight, window)[..., None]
    return cv2.blendLinear(image, spread.clip(0, 255).astype(np.uint8), mask, 1 - mask)


def dress(image: np.ndarray, cover: np.ndarray, cloth: np.ndarray) -> np.ndarray:
    """Paints `cloth` where `cover` is 1, with a soft edge."""
    height, width = cover.shape
    opacity = blur(cover, width / 100).clip(0, 1)
    return cv2.blendLinear(resize(cloth, height, width), image, opacity, 1 - opacity)
