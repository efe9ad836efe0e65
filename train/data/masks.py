"""Other people's label maps, reduced to our four parts."""

from pathlib import Path

import numpy as np
from PIL import Image
from scipy.io import loadmat

from qareid.runtime.errors import FileError
from qareid.runtime.inference.images import Part, find_images, read_image, resize, resize_labels
from qareid.train.data.outfits import Parsed
from qareid.train.model.parser import PARSER_SIZE


def label_table(labels: int, hair: list[int], skin: list[int]) -> np.ndarray:
    """Whatever is worn or carried counts as clothes; glasses count as the face that they sit on."""
    table = np.full(labels, Part.CLOTHES, np.uint8)
    table[0], table[hair], table[skin] = Part.BACKGROUND, Part.HAIR, Part.SKIN
    return table


LABEL_TABLES = {
    "lip": label_table(20, hair=[2], skin=[4, 13, 14, 15, 16, 17]),
    "atr": label_table(18, hair=[2], skin=[3, 11, 12, 13, 14, 15]),
    "ccp": label_table(59, hair=[19], skin=[17, 41, 47]),
}


class MaskFolder:
    """Label maps in a tree that mirrors the images' own: `a/b.jpg` has `a/b.png` (or CCP's `a/b.mat`)."""

    def __init__(self, images: Path, masks: Path, labels: str) -> None:
        self.images, self.masks, self.labels = images, masks, labels

    @classmethod
    def of_ccp(cls, root: Path) -> MaskFolder:
        if not (root / "annotations/pixel-level").is_dir():
            raise FileError(root, "not Clothing Co-Parsing (no annotations/pixel-level); name your own with --masks")
        return cls(root / "photos", root / "annotations/pixel-level", "ccp")

    def path_for(self, image: Path) -> Path:
        return (self.masks / image.relative_to(self.images)).with_suffix(".mat" if self.labels == "ccp" else ".png")

    def parts(self, image: Path) -> np.ndarray:
        path, table = self.path_for(image), LABEL_TABLES[self.labels]
        try:
            # Pillow keeps a palette's indices, which are the labels. OpenCV would return their colours.
            labels = loadmat(path)["groundtruth"] if self.labels == "ccp" else np.asarray(Image.open(path))
        except (OSError, ValueError) as error:
            raise FileError(path, f"cannot read the mask of {image.name} ({error})") from error
        if labels.ndim != 2 or labels.max() >= len(table):
            raise FileError(path, f"not a {self.labels.upper()} label map: one channel, 0 to {len(table) - 1}")
        return table[labels]

    def people(self) -> list[Parsed]:
        """Each masked person, boxed as a detector would box them, at the parser's size."""
        people = []
        for path in find_images(self.images):
            if self.path_for(path).exists() and (parts := self.parts(path)).any():
                image = resize(read_image(path), *parts.shape)
                box = person_box(parts)
                people.append((resize(image[box], *PARSER_SIZE), resize_labels(parts[box], *PARSER_SIZE)))
        return people


def person_box(parts: np.ndarray) -> tuple[slice, slice]:
    rows, columns = np.flatnonzero(parts.any(1)), np.flatnonzero(parts.any(0))
    height = rows[-1] - rows[0] + 1
    margin = height // 25
    side = max(margin, (int(height * 0.42) - (columns[-1] - columns[0])) // 2)
    return (
        slice(max(0, rows[0] - margin), rows[-1] + margin + 1),
        slice(max(0, columns[0] - side), columns[-1] + side + 1),
    )
