"""For maintainers: cuts the embedded model's unlabelled crops from the public frames of docs/detector.md."""

from argparse import ArgumentParser
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image

from qareid.runtime.inference.images import resize
from qareid.runtime.support.progress import progress
from qareid.runtime.tracking.boxes import sizes, without_repeats
from qareid.train.config import EDGE
from qareid.train.detection.public import read
from qareid.train.detection.teachers import IntelDetector

FRAMES = {  # and which of them: neighbours in a video show the same people
    "hazy/*/*/*/PICTURES/*": 1,
    "ccp/photos/*": 1,
    "capston/*/*/images/*": 5,
    "openimages/*/person/train/images/*": 1,
    "person1/*/*/images/*": 16,
    "countnet/*/Mall/frames/*": 8,
    "brt/*/frame/*": 2,
    "camvid/CamVid/t*[nt]/*.png": 2,
}
CROWDS = "countnet/*/ShanghaiTech_B/*/images/*"
LEAST_SCORE, LEAST_HEIGHT, ASPECTS = 0.7, 56, (1.7, 4.2)


def quarters(frame: np.ndarray) -> list[tuple[int, int, np.ndarray]]:
    """They overlap, so that no one is cut in all of them."""
    height, width = frame.shape[:2]
    corners = product((0, width * 2 // 5), (0, height * 2 // 5))
    return [(left, top, frame[top : top + height * 3 // 5, left : left + width * 3 // 5]) for left, top in corners]


def people_in(frame: np.ndarray, detector: IntelDetector, is_crowd: bool) -> Iterator[np.ndarray]:
    height, width = frame.shape[:2]
    wide = np.pad(frame, ((0, 0), (0, max(0, height * 4 // 3 - width)), (0, 0)))  # the detector stretches its input
    views = quarters(wide) if is_crowd else [(0, 0, wide)]
    found = np.vstack([detector(view) + np.array([left, top, left, top, 0]) for left, top, view in views])
    for box in without_repeats(found[found[:, 4] >= LEAST_SCORE]):
        across, down = sizes(box[None])[0]
        left, top, right, bottom = box[:4].astype(int)
        if down >= LEAST_HEIGHT and ASPECTS[0] < down / across < ASPECTS[1]:
            yield wide[top:bottom, left:right]


def crops(raw: Path, detector: IntelDetector) -> Iterator[np.ndarray]:
    for path in sorted(raw.glob("inria/data/images/pos_person/*")):
        image = read(path)
        height, width = image.shape[:2]
        yield image[height // 12 : height * 11 // 12, width // 6 : width * 5 // 6]
    frames = [(path, False) for pattern, step in FRAMES.items() for path in sorted(raw.glob(pattern))[::step]]
    for path, is_crowd in progress([*frames, *((path, True) for path in sorted(raw.glob(CROWDS)))], "Cutting"):
        yield from people_in(read(path), detector, is_crowd)


def prepare(raw: Path, intel: Path, out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    for number, crop in enumerate(crops(raw, IntelDetector(intel))):
        height = min(len(crop), EDGE.height)
        small = resize(crop, height, height * EDGE.width // EDGE.height)
        Image.fromarray(small).save(out / f"{number:05}.webp", quality=75)


if __name__ == "__main__":
    parser = ArgumentParser("python -m qareid.train.public_crops", description=__doc__)
    parser.add_argument("raw", type=Path, help="with each set in a folder of its own")
    parser.add_argument("intel", type=Path, help="person-detection-retail-0013.xml")
    parser.add_argument("out", type=Path)
    prepare(**vars(parser.parse_args()))
