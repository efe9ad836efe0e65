"""Reads who is in each picture, and on which camera, from folders that follow no published data set."""

import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from qareid.runtime.errors import FileError
from qareid.runtime.inference.images import find_images

MARKET_LIKE_NAME = r"(?P<person>-1|\d+)_c(?P<camera>\d+)(?:s\d+)?_"  # also CUHK03-NP's
MSMT_NAME = r"(?P<person>\d{4})_\d{3}_(?P<camera>\d\d)_\d{4}[a-z]+_"
LTCC_NAME = r"(?P<person>\d+)_(?P<outfit>\d+)_c(?P<camera>\d+)_"
WARD_NAME = r"(?P<person>\d{4})(?P<camera>000[123])\d{4}\.png"
LABELLED_NAMES = (MARKET_LIKE_NAME, MSMT_NAME, LTCC_NAME, WARD_NAME)

CAMERA_IN_NAME = re.compile(r"(?i)(?<![a-z\d])(?:c|ch|cam|camera|channel)[ _-]?0*(\d+)(?![a-f\d])")
PLACES = "door|doorbell|gate|lobby|entrance|entry|exit|hallway|corridor|yard|garage|driveway|porch|parking|reception"
CAMERA_FOLDER = re.compile(
    rf"(?i)(?:c|ch|channel|view)[ _-]?\d+|(?:.*[ _-])?(?:cam|camera)(?:\d+|[ _-]\w+)?|.*(?<![a-z])(?:{PLACES})[ _-]?\d*"
)
PERSON_FOLDER = re.compile(r"(?i)(?:p|id|pid|person)[ _-]?\d+")
PART_FOLDER = re.compile(r"(?i)(?:\w+_)?(?:train|test|val|valid|validation|query|probe|gallery)(?:ing)?(?:_\w+)?")
EXPECTED = "expected a folder per person, CAMERA/PERSON/ folders, or a data set that docs/training.md lists"

type Label = tuple[Path, str, str]  # a picture, its person and its camera


def read_labels(root: Path) -> list[Label]:
    """With no camera to go by, each picture counts as a camera of its own."""
    if not (paths := find_images(root)):
        raise FileError(root, f"no images; {EXPECTED}")
    folders = [path.relative_to(root).parts[:-1] for path in paths]
    if is_wrapped(folders):
        return read_labels(root / folders[0][0])
    if part := next((each[0] for each in folders if each and PART_FOLDER.fullmatch(each[0])), None):
        raise FileError(root / part, f"is a part of a data set, not a person, and its layout is unknown; {EXPECTED}")
    named = labels_in_names(paths)
    if named and not folders_hold_one_person_each(folders, named):
        return [label for label in named if label[1] != "-1"]
    people, cameras = labels_in_folders(root, paths, folders)
    cameras = [camera for *_, camera in named] or cameras or cameras_in_names(paths) or list(map(str, paths))
    return list(zip(paths, people, cameras, strict=True))


def is_wrapped(folders: list[tuple[str, ...]]) -> bool:
    """Archives unpack into a folder of their own, which is neither a person nor a camera."""
    if len({each[:1] for each in folders}) > 1 or any(len(each) < 2 for each in folders):
        return False
    return not PERSON_FOLDER.fullmatch(folders[0][0]) and not CAMERA_FOLDER.fullmatch(folders[0][0])


def labels_in_names(paths: list[Path]) -> list[Label]:
    """Empty unless every file is named as one data set's are."""
    for pattern in LABELLED_NAMES:
        names = [re.match(pattern, path.name) for path in paths]
        if all(names):
            return [(path, name["person"], name["camera"]) for path, name in zip(paths, names, strict=True) if name]
    return []


def folders_hold_one_person_each(folders: list[tuple[str, ...]], named: list[Label]) -> bool:
    """Or else the names' first numbers count pictures, not people, and so hardly ever repeat."""
    pairs = {(folder[:1], person) for folder, (_, person, _) in zip(folders, named, strict=True)}
    if not all(folders) or CAMERA_FOLDER.fullmatch(folders[0][0]):
        return False
    return len(pairs) == len({folder for folder, _ in pairs}) or len(pairs) == len(named)


def cameras_in_names(paths: list[Path]) -> list[str]:
    found = [name[1] for path in paths if (name := CAMERA_IN_NAME.search(path.stem))]
    return found if len(found) == len(paths) else []


def labels_in_folders(root: Path, paths: list[Path], folders: list[tuple[str, ...]]) -> tuple[list[str], list[str]]:
    """Each picture's person; and its camera, if the folders tell."""
    if () in folders:
        raise FileError(paths[folders.index(())], f"lies outside the people's folders; {EXPECTED}")
    outer = [each[0] for each in folders]
    inner = [each[1] for each in folders] if all(len(each) > 1 for each in folders) else []
    if mostly(CAMERA_FOLDER, outer) and not mostly(CAMERA_FOLDER, inner):
        if not inner:
            raise FileError(root / outer[0], "is named like a camera, not a person; put a folder per person in it")
        return inner, outer
    if mostly(CAMERA_FOLDER, inner):
        return outer, inner
    if mostly(PERSON_FOLDER, inner):
        return inner, outer
    homes = Counter(name for _, name in set(zip(outer, inner, strict=False)))
    if not homes or max(homes.values()) == 1:
        return outer, []
    if mostly(PERSON_FOLDER, outer) or len(set(outer)) > 2 * len(homes):
        return outer, inner if len(homes) > 1 else []
    cause = "cannot tell whether this is a person or a camera, since the same folders recur in its neighbours"
    raise FileError(root / outer[0], f"{cause}; begin the names of the cameras' folders with 'cam-'")


def mostly(pattern: re.Pattern[str], names: Collection[str]) -> bool:
    return 2 * sum(bool(pattern.fullmatch(name)) for name in set(names)) > len(set(names))
