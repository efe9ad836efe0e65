"""For maintainers: turns the public sets of docs/detector.md into the embedded detector's training folders."""

from argparse import ArgumentParser
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import cv2
import numpy as np
from PIL import Image
from scipy.io import loadmat

from qareid.runtime.inference.bundle import DEFAULT_CHECKPOINT
from qareid.runtime.inference.images import find_images, resize, shrink
from qareid.runtime.support.progress import progress
from qareid.runtime.tracking.boxes import corners, without_repeats
from qareid.runtime.tracking.detector import Finder
from qareid.runtime.tracking.families import Levels
from qareid.runtime.tracking.graph import scaled
from qareid.train.data.masks import MaskFolder, person_box
from qareid.train.data.parsing import parse
from qareid.train.detection.scenes import CUT_OUT_HEIGHT, LONGEST_SIDE, write_labels
from qareid.train.detection.teachers import IntelDetector, agreed, opinion
from qareid.train.model.network import QaReid
from qareid.train.teaching.teachers import import_openvino

NO_BOXES = np.empty((0, 4))
TEACHERS_SIDE = 512
QUALITY = 85
SLOWLY_LABELLED = (
    "shanghaitech",
    "openimages",
    "mall",
    "brt",
    "camvid",
)  # by DETR too: seated, small or seen from above
CROP_STEPS = {"market/Market-1501-v15.09.15/bounding_box_train": 7, "cuhk03": 10, "cuhk01": 6}
MOST_HEADS = 90  # in a frame of a crowd: DETR has 100 boxes to give


class Original(NamedTuple):
    folder: str
    path: Path
    boxes: np.ndarray = NO_BOXES  # its makers', in shares of its size
    votes: float = 1.0  # for each of those
    aspect: float | None = None  # for a set that was stretched to squares
    side: int = LONGEST_SIDE
    is_complete: bool = False  # everyone has a box, so it needs no teachers


class QuickDetr:
    """The graph of `qareid build --detector detr` in OpenVINO, which uses BF16 where the CPU has it."""

    levels = Levels(0.5, 0.88, 0.97)

    def __init__(self, path: Path) -> None:
        self.model = import_openvino().Core().compile_model(path, "CPU")

    def __call__(self, frame: np.ndarray, regions: np.ndarray | None = None) -> np.ndarray:
        sides = np.array(frame.shape[1::-1])
        size = (sides * max(1, TEACHERS_SIDE / sides.max()) / 32).round().astype(int) * 32
        found = self.model(cv2.dnn.blobFromImage(frame, 1 / 255, size.tolist()))
        scores, shares = found["person"][0], found["pred_boxes"][0]
        boxes = corners(shares[:, :2], shares[:, 2:]).clip(0, 1) * np.tile(sides, 2)
        return without_repeats(np.column_stack([boxes, scores])[scores >= self.levels.weak])


def yolo_boxes(image: Path) -> np.ndarray:
    lines = (image.parents[1] / "labels" / f"{image.stem}.txt").read_text().splitlines()
    rows = np.array([row for line in lines if len(row := line.split()) == 5], float).reshape(-1, 5)
    return corners(rows[:, 1:3], rows[:, 3:])


def voc_boxes(image: Path) -> np.ndarray:
    tree = ElementTree.parse(image.parents[1] / "ANOTATION" / f"{image.stem}.xml")
    boxes = [[box.findtext(name) for name in ("xmin", "ymin", "xmax", "ymax")] for box in tree.iter("bndbox")]
    return np.array(boxes, float).reshape(-1, 4) / (read(image).shape[1::-1] * 2)


def read(path: Path) -> np.ndarray:
    """The boxes of these sets take no notice of a file's orientation."""
    return np.asarray(cv2.imread(str(path), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION))


def pictures(raw: Path) -> Iterator[Original]:
    def files(pattern: str) -> list[Path]:
        return sorted(raw.glob(pattern))

    for path in files("hazy/*/inria_person/*/PICTURES/*"):
        yield Original("validation" if "TEST" in path.parts[-3] else "inria", path, voc_boxes(path))
    for path in files("countnet/*/ShanghaiTech_B/*/images/*"):
        heads = loadmat(path.parents[1] / "ground-truth" / f"GT_{path.stem}.mat")["image_info"][0, 0][0, 0][0]
        if len(heads) <= MOST_HEADS:
            yield Original("shanghaitech", path, side=800)
    originals = {path.name.split(".rf.")[0]: path for path in files("capston/*/*/images/*")}
    for name, path in list(originals.items())[::2]:
        if not name.startswith("standing"):  # stretched too far, or on their sides
            yield Original("capston", path, yolo_boxes(path), aspect=4 / 3, side=512)
    for path in files("openimages/*/person/train/images/*"):
        yield Original("openimages", path, yolo_boxes(path), 0.5, aspect=1.2)  # some boxes hold groups or statues
    for path in files("person1/*/*/images/*")[::20]:
        yield Original("person1", path, yolo_boxes(path), is_complete=True)
    for path in files("hazy/*/hazy_person/*/PICTURES/*")[::4]:
        yield Original("hazy", path, voc_boxes(path), side=384)
    yield from (Original("mall", path) for path in files("countnet/*/Mall/frames/*")[::16])
    yield from (Original("brt", path) for path in files("brt/*/frame/*")[::6])
    yield from (
        Original("camvid", path) for path in files("camvid/CamVid/*/*.png")[::3] if "annot" not in path.parts[-2]
    )
    yield from (Original("ccp", path, side=448) for path in files("ccp/photos/*")[1004::4])
    for path in files("houses/*/*.jpg"):
        house = int(path.name.split("_")[0])
        yield Original("empty" if house % 5 == 0 else "houses", path, side=512, is_complete=True)


def labelled(picture: Original, teachers: Sequence[Finder]) -> tuple[np.ndarray, np.ndarray]:
    image = read(picture.path)
    sides = np.array((picture.aspect, 1) if picture.aspect else image.shape[1::-1])
    width, height = (sides / sides.max() * min(picture.side, max(image.shape))).round().astype(int).tolist()
    image = scaled(image, (width, height))
    given = np.column_stack(
        [picture.boxes * (width, height, width, height), np.full(len(picture.boxes), picture.votes)]
    )
    return image, agreed([given, *(opinion(teacher, image) for teacher in teachers if not picture.is_complete)])


def cut_outs(raw: Path) -> Iterator[np.ndarray]:
    """RGBA people: CCP's by its masks, and those of re-identification sets by the embedded parser."""
    ccp = MaskFolder.of_ccp(raw / "ccp")
    for path in find_images(ccp.images):
        if ccp.path_for(path).exists() and (parts := ccp.parts(path)).any():
            person = np.dstack([resize(read(path), *parts.shape), 255 * (parts > 0).astype(np.uint8)])
            yield shrink(person[person_box(parts)], CUT_OUT_HEIGHT)
    paths = [path for name, step in CROP_STEPS.items() for path in find_images(raw / name)[::step]]
    for path, parts in zip(paths, parse(paths, QaReid.load(DEFAULT_CHECKPOINT).encoder.parser), strict=True):
        _, pieces, stats, _ = cv2.connectedComponentsWithStats((parts > 0).astype(np.uint8))
        piece = 1 + stats[1:, cv2.CC_STAT_AREA].argmax() if len(stats) > 1 else 0
        _, _, width, height, pixels = stats[piece]
        is_whole = (
            height > 0.8 * len(parts) and 0.45 < pixels / (width * height) < 0.8 and pixels > 0.97 * (parts > 0).sum()
        )
        if is_whole:
            opacity = cv2.GaussianBlur(255 * (pieces == piece).astype(np.uint8), (3, 3), 0)
            yield cv2.resize(
                np.dstack([resize(read(path), *parts.shape), opacity]), (52, 128), interpolation=cv2.INTER_AREA
            )


def save(out: Path, name: str, image: np.ndarray, boxes: np.ndarray | None = None) -> None:
    out.mkdir(parents=True, exist_ok=True)
    Image.fromarray(shrink(image, LONGEST_SIDE)).save(out / f"{name}.webp", quality=QUALITY)
    if boxes is not None:
        write_labels(out / f"{name}.txt", boxes, image.shape)


def prepare(raw: Path, detr: Path, intel: Path, out: Path) -> None:
    both: list[Finder] = [QuickDetr(detr), IntelDetector(intel)]
    for number, picture in enumerate(progress(list(pictures(raw)), "Labelling")):
        teachers = both if picture.folder in SLOWLY_LABELLED else both[1:]
        save(out / picture.folder, f"{number:05}", *labelled(picture, teachers))
    for number, person in enumerate(cut_outs(raw)):
        save(out / "people", f"{number:05}", person)


if __name__ == "__main__":
    parser = ArgumentParser("python -m qareid.train.detection.public", description=__doc__)
    parser.add_argument("raw", type=Path, help="with each set in a folder of its own")
    parser.add_argument("detr", type=Path, help="detr.onnx")
    parser.add_argument("intel", type=Path, help="person-detection-retail-0013.xml")
    parser.add_argument("out", type=Path)
    prepare(**vars(parser.parse_args()))
