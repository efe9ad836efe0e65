"""The crops that a tracker has embedded. Only the few that it keeps are worth a whole signature."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from qareid.runtime.inference.images import decode_pixels, encode_image
from qareid.runtime.inference.infrared import is_infrared
from qareid.runtime.inference.signatures import Signatures
from qareid.runtime.tracking.tracklets import Crop, Place


class Encoder(Protocol):
    """What the tracker needs of an engine."""

    def embed(self, crops: Sequence[np.ndarray], /) -> np.ndarray: ...
    def encode(self, crops: Sequence[np.ndarray], /) -> Signatures: ...


@dataclass(frozen=True, eq=False)
class Sample:
    place: Place
    pixels: np.ndarray
    quality: float
    vector: np.ndarray


def as_crops(samples: Sequence[Sample], encoder: Encoder) -> tuple[Crop, ...]:
    """As a gallery stores them."""
    images = [encode_image(sample.pixels) for sample in samples]
    stored = [decode_pixels(image, "a tracklet's crop") for image in images]
    signatures = encoder.encode(stored)
    return tuple(
        Crop(sample.place, images[number], sample.quality, signatures[[number]], is_infrared(stored[number]))
        for number, sample in enumerate(samples)
    )
