"""Tells a camera's infrared pictures from its colour ones, so that each kind has its own strangers."""

import cv2
import numpy as np

THUMBNAIL = (12, 24)  # width and height: averaging down to it removes colour noise
LEAST_COLOUR = 0.8  # in levels of 255


def is_infrared(pixels: np.ndarray) -> bool:
    """Whether an RGB crop is monochrome. A tint does not count as colour, since brightness alone explains it."""
    colours = cv2.resize(pixels, THUMBNAIL, interpolation=cv2.INTER_AREA).reshape(-1, 3).astype(np.float32)
    colours -= colours.mean(0)
    variances = np.linalg.eigvalsh(colours.T @ colours / len(colours))
    return bool(variances[:2].sum() < LEAST_COLOUR**2)
