"""What recorders' file names say: which camera, when, and which files only repeat others."""

import re
from collections.abc import Callable
from configparser import ConfigParser
from configparser import Error as ConfigError
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import lru_cache
from pathlib import Path

from qareid.runtime.sources.clock import to_seconds
from qareid.runtime.sources.video import is_video, opens

DAY = r"(?P<year>\d{4})-(?P<month>\d\d)-(?P<day>\d\d)"
STAMP = (
    r"(?P<year>(?:19|20)\d\d)[-_.]?(?P<month>\d\d)[-_.]?(?P<day>\d\d)(?:[-_T ]| at )?"
    r"(?P<hour>\d\d)[-_:.]?(?P<minute>\d\d)[-_:.]?(?P<second>\d\d)(?:[-_.]?(?P<milli>\d{3}))?(?!\d)"
)
CAMERA, ENDING = r"/(?P<camera>[^/]+)", r"\.\w+$"
ZONEMINDER_EVENT = rf"{CAMERA}/{DAY}/\d+/"

# The first pattern that a file's path matches describes it.
LAYOUTS = {
    "Frigate snapshot": rf"{CAMERA}-(?P<epoch>\d{{10}}\.\d+)-[a-z0-9]+(?:-clean)?{ENDING}",
    "Frigate clip": rf"/(?P<utc>recordings)/{DAY}/(?P<hour>\d\d){CAMERA}/(?P<minute>\d\d)\.(?P<second>\d\d){ENDING}",
    "Hikvision": rf"{CAMERA}_(?P<channel>\d\d)_(?=\d{{17}}_){STAMP}[^/]*$",
    "Dahua": rf"{CAMERA}/{DAY}/(?P<channel>\d{{3}})/jpg/(?P<hour>\d\d)/(?P<minute>\d\d)/(?P<second>\d\d)\[[^/]*$",
    "Reolink": rf"{CAMERA}/\d{{4}}/\d\d/\d\d/[^/]+_(?P<channel>\d\d)_{STAMP}{ENDING}",
    "Reolink, in one folder": rf"{CAMERA}_(?P<channel>\d\d)_(?=\d{{14}}\.){STAMP}{ENDING}",
    "motionEye": rf"{CAMERA}/{DAY}/(?P<hour>\d\d)-(?P<minute>\d\d)-(?P<second>\d\d)(?:-\d+)?{ENDING}",
    "ZoneMinder": rf"{ZONEMINDER_EVENT}(?:(?P<frame>\d+)-capture|\d+-video){ENDING}",
    "YOLO crops": rf"{CAMERA}/(?P<crop>crops)/person/(?:[^/]*?(?<!\d){STAMP})?[^/]*$",
    "MOT": rf"{CAMERA}/img1/(?P<frame>\d+){ENDING}",
    "Market-1501": r"/(?P<crop>-1|\d{4})_(?P<camera>c\d+)s\d+_[^/]*$",
    "a time in the name": rf"(?<!\d){STAMP}[^/]*$",
    "numbered frames": rf"/frame[-_]?(?P<frame>\d+){ENDING}",
}
PATTERNS = [re.compile(pattern, re.IGNORECASE) for pattern in LAYOUTS.values()]
USUAL_FRAME_RATE = 5.0  # of numbered frames that do not say


def has_clip(still: Path) -> bool:
    return not is_video(still) and (clip := still.with_suffix(".mp4")).is_file() and opens(clip)


# Files that match, and for which the test holds, show nothing new.
REPEATS: list[tuple[str, Callable[[Path], bool]]] = [
    (r"/clips/(?:thumbs|review|previews)/|/thumb(?:nail)?s/(?:[^/]+/)?[^/]+$|/lastsnap\.jpg$", lambda path: True),
    (rf"{ZONEMINDER_EVENT}(?:\d+-analyse|snapshot[^/]*|alarm|objdetect){ENDING}", lambda path: True),
    (rf"{ZONEMINDER_EVENT}\d+-video{ENDING}", lambda path: any(path.parent.glob("*-capture.jpg"))),
    (
        r"-\d{10}\.\d+-[a-z0-9]+\.jpg$",
        lambda path: any(path.with_name(f"{path.stem}-clean{end}").exists() for end in (".webp", ".png")),
    ),
    (rf"_\d\d_\d{{14}}{ENDING}", has_clip),
    (r"/crops/(?!person/)[^/]+/[^/]+$", lambda path: (path.parents[1] / "person").is_dir()),
    (
        r"(?i:\.jpe?g|\.png)$",
        lambda path: (path.parent / "crops/person" / f"{path.stem}.jpg").exists(),
    ),
]


@dataclass(frozen=True, slots=True)
class Naming:
    camera: str
    time: datetime | None = None  # on the local clock
    day: date | None = None
    clock: float | None = None  # in seconds, for telling consecutive frames. Never from a file's own time.
    is_crop: bool = False


def is_repeat(path: Path, root: Path) -> bool:
    """The folder that the user named is never taken for a folder of thumbnails."""
    text = path.as_posix().replace(root.as_posix(), root.as_posix().replace("thumb", "_"), 1)
    return any(re.search(pattern, text) and repeats(path) for pattern, repeats in REPEATS)


def read_name(path: Path, root: Path) -> Naming:
    text = path.as_posix()
    for pattern in PATTERNS:
        if match := pattern.search(text):
            try:
                return naming_from({key: value for key, value in match.groupdict().items() if value}, path, root)
            except ValueError, OverflowError:
                continue  # digits that are no date
    return Naming(camera_folder(path, root))


def naming_from(fields: dict[str, str], path: Path, root: Path) -> Naming:
    camera = "_".join(filter(None, (fields.get("camera") or camera_folder(path, root), fields.get("channel"))))
    day = date(*(int(fields[key]) for key in ("year", "month", "day"))) if "day" in fields else None
    time = datetime.fromtimestamp(float(fields["epoch"])) if "epoch" in fields else None
    if day and "hour" in fields:
        hour, minute, second, milli = (int(fields.get(key, 0)) for key in ("hour", "minute", "second", "milli"))
        time = datetime(day.year, day.month, day.day, hour, minute, second, 1000 * milli)
        if "utc" in fields:
            time = time.replace(tzinfo=UTC).astimezone().replace(tzinfo=None)
    clock = to_seconds(time) if time else None
    if "frame" in fields:
        clock = int(fields["frame"]) / frame_rate(path.parent.parent)
    # Frigate's snapshots are events, each of its own person, however close in time.
    return Naming(camera, time, day, None if "epoch" in fields else clock, "crop" in fields)


def camera_folder(path: Path, root: Path) -> str:
    """The folders between the root and the file, less those from a date on."""
    folders = path.parent.relative_to(root).as_posix()
    undated = re.split(r"(?:^|/)(?:19|20)\d\d(?:[-_/]?\d\d){1,2}(?:/|$)", folders)[0]
    return root.name if undated in ("", ".") else undated


@lru_cache(maxsize=64)
def frame_rate(sequence: Path) -> float:
    try:
        (info := ConfigParser()).read(sequence / "seqinfo.ini", encoding="utf-8-sig")
        return info.getfloat("Sequence", "frameRate") or USUAL_FRAME_RATE
    except ConfigError, ValueError:
        return USUAL_FRAME_RATE
