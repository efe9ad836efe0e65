"""Recognises a data set by its layout, and lays out its protocols as Simple-CCReID does."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from qareid.runtime.errors import FileError
from qareid.runtime.inference.images import find_images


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


@dataclass(frozen=True)
class Dataset:
    name: str
    training: list[Sample]
    protocols: dict[str, Protocol]


MARKET_NAME = r"(?P<person>-1|\d+)_c(?P<camera>\d+)s\d+_"
LTCC_NAME = r"(?P<person>\d+)_(?P<outfit>\d+)_c(?P<camera>\d+)_"
VC_CLOTHES_NAME = r"(?P<person>\d+)-0*(?P<camera>\d+)-(?P<outfit>\d+)-"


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
        "cc": Protocol(queries, gallery, "changed"),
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

    protocols = {"general": Protocol(queries, gallery), "cc": between("3", "4"), "sc": between("2", "3")}
    return Dataset("VC-Clothes", training, protocols)


def prcc(root: Path) -> Dataset:
    def sample(path: Path, camera: str) -> Sample:
        return Sample(path, path.parent.name, camera, "second" if camera == "C" else "first")

    training = [sample(path, path.name[0]) for path in find_images(root / "train")]
    a, b, c = ([sample(path, camera) for path in find_images(root / "test" / camera)] for camera in "ABC")
    return Dataset("PRCC", training, {"cc": Protocol(c, a), "sc": Protocol(b, a)})


def person_samples(root: Path) -> list[Sample]:
    """With no camera to go by, each image counts as a camera of its own."""
    paths = find_images(root)
    if stray := next((path for path in paths if path.parent == root), None):
        raise FileError(stray, "lies outside the people's folders; a data set has one folder per person")
    if not paths:
        raise FileError(root, "no images; expected PRCC, LTCC, VC-Clothes, Market-1501 or a folder per person")
    return [Sample(path, path.relative_to(root).parts[0], str(path)) for path in paths]


def split_folders(root: Path) -> Dataset:
    test = person_samples(root / "test")
    return Dataset("a folder per person", person_samples(root / "train"), {"general": Protocol(test, test)})


LAYOUTS: list[tuple[tuple[str, ...], Callable[[Path], Dataset]]] = [
    (("bounding_box_train", "bounding_box_test", "query"), market),
    (("train", "test/A", "test/B", "test/C"), prcc),
    (("train", "query", "gallery"), vc_clothes),
    (("train", "query", "test"), ltcc),
    (("train", "test"), split_folders),
]


def load_dataset(folder: str | Path) -> Dataset:
    folder = Path(folder)
    # Archives unpack into a folder of their own, and PRCC keeps its photos in rgb/, beside sketch/.
    for root in (folder, *sorted(folder.glob("rgb")), *sorted(folder.glob("*/rgb")), *sorted(folder.glob("*/"))):
        for folders, read in LAYOUTS:
            if all((root / name).is_dir() for name in folders):
                return read(root)
    samples = person_samples(folder)
    return Dataset("a folder per person", samples, {"general": Protocol(samples, samples)})


def albums_of(samples: list[Sample]) -> dict[str, list[Sample]]:
    """Each person's samples."""
    albums: dict[str, list[Sample]] = {}
    for sample in samples:
        albums.setdefault(sample.person, []).append(sample)
    return albums
