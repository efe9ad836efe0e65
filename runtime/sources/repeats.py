"""The files that recorders write beside their footage, and that show nothing new."""

import re
import time
from collections.abc import Callable, Collection
from functools import lru_cache
from pathlib import Path

from qareid.runtime.sources.endings import is_video
from qareid.runtime.sources.layouts import ZONEMINDER_EXTRA, ZONEMINDER_FILE

FRIGATE_EVENT = r"-\d{10}\.\d+-[a-z0-9]+"
UNFINISHED = "ZoneMinder is still recording it; it is read once it has its final name"
LONGEST_PAUSE = 600  # seconds without a write after which a recorder has given a file up

type Names = Callable[[Path], Collection[str]]  # what is in a folder
type Test = Callable[[Path, re.Match[str], Names], bool]


def any_name(names: Collection[str], pattern: str) -> bool:
    return any(re.search(pattern, name) for name in names)


def is_frigates(path: Path, match: re.Match[str], names: Names) -> bool:
    """Anyone may have a folder called `exports`. Frigate's lies beside its snapshots or its recordings."""
    return holds_frigate(path.parents[match[0].count("/") + match.string.count("/", match.end()) - 1], names)


@lru_cache(maxsize=8)
def holds_frigate(folder: Path, names: Names) -> bool:
    clips = names(folder / "clips")
    is_recording = any_name(names(folder / "recordings"), r"^\d{4}-\d\d-\d\d$")
    return is_recording or "thumbs" in clips or "previews" in clips or any_name(clips, FRIGATE_EVENT)


def has_clean_twin(path: Path, match: re.Match[str], names: Names) -> bool:
    return any(f"{path.stem}-clean{ending}" in names(path.parent) for ending in (".webp", ".png"))


def has_clip(path: Path, match: re.Match[str], names: Names) -> bool:
    if is_video(path) or f"{path.stem}.mp4" not in names(path.parent):
        return False
    from qareid.runtime.sources.video import opens  # PyAV is slow to import

    return opens(path.with_suffix(".mp4"))


def has_other_video(path: Path, match: re.Match[str], names: Names) -> bool:
    """Of an event's videos, which may differ in their codec's name, the first is read."""
    return any(
        name < path.name and is_video(Path(name)) and re.match(r"\d+-video", name) for name in names(path.parent)
    )


def is_being_written(path: Path, match: re.Match[str], names: Names) -> bool:
    try:
        return time.time() - path.stat().st_mtime < LONGEST_PAUSE
    except OSError:
        return True  # it has its final name by now


def has_person_crops(path: Path, match: re.Match[str], names: Names) -> bool:
    return "person" in names(path.parents[1])


def beside(pattern: str) -> Test:
    return lambda path, match, names: any_name(names(path.parent), pattern)


def always(path: Path, match: re.Match[str], names: Names) -> bool:
    return True


# A file is left out if its path under the root matches, and the test holds. So what the user names is always read.
RULES: list[tuple[str, str, Test]] = [
    ("a thumbnail", r"/thumb(?:nail)?s/(?:[^/]+/)?[^/]+$|/lastsnap\.jpg$", always),
    (
        "Frigate's thumbnail or preview",
        rf"/review/thumb-[^/]*{FRIGATE_EVENT}|/previews/[^/]+/\d{{10}}[\d.]*-\d{{10}}",
        always,
    ),
    (
        "Frigate's own copy of what it recorded",
        r"/(?:clips/(?:review|previews|faces|triggers|export|cache|[^/]+/(?:train|dataset))|exports)/",
        is_frigates,
    ),
    ("the annotated twin of a clean snapshot", rf"{FRIGATE_EVENT}\.jpg$", has_clean_twin),
    (
        "ZoneMinder's picture of an event",
        rf"/(?:\d+-analyse|{ZONEMINDER_EXTRA})\.\w+$",
        beside(rf"^(?!\d+-analyse){ZONEMINDER_FILE}\."),
    ),
    ("ZoneMinder's video of stored frames", r"/(?:\d+-video|incomplete)\.[\w.]+$", beside(r"^\d+-capture\.jpg$")),
    ("ZoneMinder's second video of an event", r"/(?:\d+-video|incomplete)\.[\w.]+$", has_other_video),
    (UNFINISHED, r"/incomplete\.[\w.]+$", is_being_written),
    ("a still of the clip beside it", r"_\d\d_\d{14}\.\w+$", has_clip),
    ("a crop of no person", r"/crops/(?!person/)[^/]+/[^/]+$", has_person_crops),
]
PATTERNS = [(reason, re.compile(pattern), test) for reason, pattern, test in RULES]


def why_repeat(path: Path, root: Path, names: Names) -> str | None:
    # Frigate's `clips` or YOLO's `crops` is often the root itself.
    under = path.as_posix()[len((root.parent if root.name in ("clips", "crops") else root).as_posix().rstrip("/")) :]
    for reason, pattern, test in PATTERNS:
        if (match := pattern.search(under)) and test(path, match, names):
            return reason
    folder = path.parent
    if "crops" in names(folder) and not is_video(path) and f"{path.stem}.jpg" in names(folder / "crops/person"):
        return "the annotated frame of its crops"
    return None
