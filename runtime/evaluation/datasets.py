"""Recognises a data set by its layout, and lays out its protocols as Simple-CCReID does."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from qareid.runtime.errors import FileError
from qareid.runtime.evaluation.labels import LTCC_NAME, MSMT_NAME, WARD_NAME, read_labels
from qareid.runtime.inference.images import find_images
from qareid.runtime.inference.signatures import Clothes


@dataclass(frozen=True)
class Sample:
    path: Path
    person: str
    camera: str
    outfit: str = ""


@dataclass(frozen=True)
class Protocol:
    """A query never counts its own person on its own camera, nor in an outfit that `outfits` rules out."""

    queries: list[Sample]
    gallery: list[Sample]
    outfits: Literal["any", "changed", "same"] = "any"
    donors: tuple[Sample, ...] = ()  # a simulation: the queries are painted with these people's cloth
    clothes: Clothes = "any"  # the score that ranks the gallery

    @property
    def people(self) -> list[Sample]:
        """Every picture of a person, once."""
        return [each for each in dict.fromkeys([*self.queries, *self.gallery]) if not re.match(NOBODY, each.path.name)]


@dataclass(frozen=True)
class Dataset:
    name: str
    training: list[Sample]
    protocols: dict[str, Protocol]
    validation: Protocol | None = None  # of a site that is never trained on: its people who are not for testing

    def for_validation(self) -> Protocol:
        """People who are not for testing, for a run that does not train on this set."""
        return self.validation or Protocol(self.training, self.training)


NOBODY = r"0000_c\d+s\d+_"  # Market-1501's false detections
MARKET_NAME = r"(?P<person>-1|\d+)_c(?P<camera>\d+)s\d+_"
VC_CLOTHES_NAME = r"(?P<person>\d+)-0*(?P<camera>\d+)-(?P<outfit>\d+)-"
CUHK01_NAME = r"(?P<person>\d{4})(?P<camera>00[1-4])\.png"
CUHK03_NAME = r"(?P<person>\d{4})_(?P<camera>0\d)\.jpg"
WARD_CROPS = 2  # of each person on each camera


def named_samples(folder: Path, pattern: str, example: str) -> list[Sample]:
    samples = []
    for path in find_images(folder):
        if not (name := re.match(pattern, path.name)):
            raise FileError(path, f"this data set's images are named like {example}")
        samples.append(Sample(path, **name.groupdict()))
    return [sample for sample in samples if sample.person != "-1"]


def market(root: Path) -> Dataset:
    training, queries, gallery = (
        named_samples(root / split, MARKET_NAME, "0002_c1s1_000451_03.jpg")
        for split in ("bounding_box_train", "query", "bounding_box_test")
    )
    return Dataset("Market-1501", training, {"general": Protocol(queries, gallery)})


def ltcc(root: Path) -> Dataset:
    training, queries, gallery = (
        named_samples(root / split, LTCC_NAME, "001_1_c11_015833.png") for split in ("train", "query", "test")
    )
    protocols = {
        "general": Protocol(queries, gallery),
        "cc": Protocol(queries, gallery, "changed", clothes="changed"),
        "sc": Protocol(queries, gallery, "same"),
    }
    return Dataset("LTCC", training, protocols)


def vc_clothes(root: Path) -> Dataset:
    training, queries, gallery = (
        named_samples(root / split, VC_CLOTHES_NAME, "0001-03-02-05.jpg") for split in ("train", "query", "gallery")
    )

    def between(*cameras: str) -> Protocol:
        ours, theirs = ([sample for sample in side if sample.camera in cameras] for side in (queries, gallery))
        return Protocol(ours, theirs)

    changed = replace(between("3", "4"), clothes="changed")
    protocols = {"general": Protocol(queries, gallery), "cc": changed, "sc": between("2", "3")}
    return Dataset("VC-Clothes", training, protocols)


def prcc(root: Path) -> Dataset:
    def sample(path: Path, camera: str) -> Sample:
        return Sample(path, path.parent.name, camera, "second" if camera == "C" else "first")

    training = [sample(path, path.name[0]) for path in find_images(root / "train")]
    a, b, c = ([sample(path, camera) for path in find_images(root / "test" / camera)] for camera in "ABC")
    return Dataset("PRCC", training, {"cc": Protocol(c, a, clothes="changed"), "sc": Protocol(b, a)})


def viper(root: Path) -> Dataset:
    """A pair's two pictures have the same place in their folders. Every other pair is for validation."""
    first, second = (
        [Sample(path, str(place), camera) for place, path in enumerate(find_images(root / camera))]
        for camera in ("cam_a", "cam_b")
    )
    if len(first) != len(second):
        raise FileError(root, f"VIPeR's pictures come in pairs, but cam_a has {len(first)} and cam_b {len(second)}")
    return Dataset("VIPeR", [], {"general": Protocol(first[1::2], second[1::2])}, Protocol(first[::2], second[::2]))


def ward(root: Path) -> Dataset:
    """Crops from a third and two thirds of the way through each pass. Odd people are for validation."""
    passes: dict[tuple[str, str], list[Sample]] = {}
    for sample in named_samples(root, WARD_NAME, "000100010001.png"):
        passes.setdefault((sample.person, sample.camera), []).append(sample)
    steps = range(1, WARD_CROPS + 1)
    chosen = [crops[len(crops) * step // (WARD_CROPS + 1)] for crops in passes.values() for step in steps]
    even, odd = ([sample for sample in chosen if int(sample.person) % 2 == rest] for rest in (0, 1))
    return Dataset("WARD", [], {"general": Protocol(even, even)}, Protocol(odd, odd))


def cuhk(name: str, samples: list[Sample], first_of_second_camera: int) -> Dataset:
    """The number in a name counts a person's pictures, one camera's after the other's. All are for training."""
    samples = [replace(sample, camera="AB"[int(sample.camera) >= first_of_second_camera]) for sample in samples]
    return Dataset(name, samples, {"general": Protocol(samples, samples)})


def cuhk01(root: Path) -> Dataset:
    return cuhk("CUHK01", named_samples(root, CUHK01_NAME, "0001001.png"), 3)


def cuhk03(root: Path) -> Dataset:
    return cuhk("CUHK03", named_samples(root, CUHK03_NAME, "0001_00.jpg"), 5)


def msmt(root: Path) -> Dataset:
    """Its lists say which test pictures are queries. Without them, each is matched against all the others."""
    training, test = (
        named_samples(part(root, names), MSMT_NAME, "0000_000_01_0303morning_0015_0.jpg") for names in (TRAIN, TEST)
    )
    if not (root / "list_query.txt").is_file():
        return Dataset("MSMT17, without its lists", training, {"general": Protocol(test, test)})
    listed = {Path(word).name for word in (root / "list_query.txt").read_text("utf-8-sig").split()}
    queries, gallery = ([each for each in test if (each.path.name in listed) == side] for side in (True, False))
    return Dataset("MSMT17", training, {"general": Protocol(queries, gallery)})


def person_samples(root: Path) -> list[Sample]:
    return [Sample(*label) for label in read_labels(root)]


def in_parts(root: Path) -> Dataset:
    """Any other set that keeps its test people, and perhaps its queries, in folders of their own."""
    parts = [part(root, names) for names in (TRAIN, QUERY, TEST)]
    training, queries, test = (person_samples(folder) if folder.is_dir() else [] for folder in parts)
    return Dataset(OWN_LAYOUT, training, {"general": Protocol(queries or test, test)})


def part(root: Path, names: str) -> Path:
    """The first of the folders that is there, in capitals or not."""
    found = {folder.name.lower(): folder for folder in root.glob("*/")}
    first, *_ = wanted = names.split()
    return next((found[name] for name in wanted if name in found), root / first)


OWN_LAYOUT = "a folder per person"
TRAIN = "train training bounding_box_train mask_train_v2"
QUERY = "query probe"
TEST = "gallery test testing bounding_box_test mask_test_v2 val valid validation"
# Each one's folders, and how the pictures in the first of them are named.
LAYOUTS: list[tuple[tuple[str, ...], str, Callable[[Path], Dataset]]] = [
    (("bounding_box_train", "bounding_box_test", "query"), MARKET_NAME, market),
    (("train", "test/A", "test/B", "test/C"), "[ABC]", prcc),
    (("train", "query", "gallery"), VC_CLOTHES_NAME, vc_clothes),
    (("train", "query", "test"), LTCC_NAME, ltcc),
    (("train", "test"), MSMT_NAME, msmt),
    (("mask_train_v2", "mask_test_v2"), MSMT_NAME, msmt),
    (("cam_a", "cam_b"), r"\d{3}_\d+\.", viper),
]
FLAT_LAYOUTS = {WARD_NAME: ward, CUHK01_NAME: cuhk01, CUHK03_NAME: cuhk03}  # one folder, known by its names


def load_dataset(folder: str | Path) -> Dataset:
    folder = Path(folder)
    # Archives unpack into a folder of their own, and PRCC keeps its photos in rgb/, beside sketch/.
    for root in (folder, *sorted(folder.glob("rgb")), *sorted(folder.glob("*/rgb")), *sorted(folder.glob("*/"))):
        for folders, pattern, read in LAYOUTS:
            there = all((root / name).is_dir() for name in folders)
            if there and any(re.match(pattern, path.name) for path in find_images(root / folders[0])):
                return read(root)
        if part(root, TEST).is_dir() and (part(root, TRAIN).is_dir() or part(root, QUERY).is_dir()):
            return in_parts(root)
    if image := next((path for path in folder.glob("*") if path.suffix in (".jpg", ".png")), None):
        for pattern, read in FLAT_LAYOUTS.items():
            if re.fullmatch(pattern, image.name):
                return read(folder)
    samples = person_samples(folder)
    return Dataset(OWN_LAYOUT, samples, {"general": Protocol(samples, samples)})


def albums_of(samples: list[Sample]) -> dict[str, list[Sample]]:
    """Each person's samples."""
    albums: dict[str, list[Sample]] = {}
    for sample in samples:
        albums.setdefault(sample.person, []).append(sample)
    return albums
