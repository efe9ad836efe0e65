"""Other sites' looks. Strangers share one, or the model takes any unfamiliar wall or colour balance for a likeness."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from qareid.runtime.evaluation.dressing import blur, dress
from qareid.runtime.inference.images import Part, resize_labels
from qareid.train.data.augment import desaturation
from qareid.train.data.outfits import CLOTH_SIZE, ROWS, Parsed, plain_or_patterned


@dataclass(frozen=True)
class Site:
    backdrop: np.ndarray | None
    colours: np.ndarray
    tones: np.ndarray
    sharpening: float

    @classmethod
    def random(cls, rng: Generator) -> Site:
        wall, floor = plain_or_patterned(rng), plain_or_patterned(rng)
        backdrop = np.where((rng.uniform(0, CLOTH_SIZE[0]) > ROWS)[..., None], wall, floor).astype(np.uint8)
        saturation = 0.0 if rng.random() < 0.08 else rng.uniform(0.8, 1.8)
        levels = np.linspace(0, 1, 256) ** rng.uniform(0.7, 1.3)
        return cls(
            backdrop=backdrop if rng.random() < 0.7 else None,
            colours=desaturation(saturation) * rng.uniform(0.92, 1.08, (3, 1)),
            tones=(255 * (0.45 + rng.uniform(0.9, 1.5) * (levels - 0.42))).clip(0, 255).astype(np.uint8),
            sharpening=rng.uniform(0, 1.5),
        )

    def show(self, rng: Generator, image: np.ndarray, parts: np.ndarray) -> Parsed:
        if self.backdrop is not None:
            behind = (resize_labels(parts, *image.shape[:2]) == Part.BACKGROUND).astype(np.float32)
            image = dress(image, behind, np.roll(self.backdrop, rng.integers(-10, 11, 2), (0, 1)))
        image = cv2.addWeighted(image, 1 + self.sharpening, blur(image, image.shape[1] / 64), -self.sharpening, 0)
        return cv2.LUT(cv2.transform(image, self.colours), self.tones), parts
