"""What recorders' paths say: which camera, and when."""

import re
from collections.abc import Collection
from configparser import ConfigParser
from configparser import Error as ConfigError
from contextlib import suppress
from datetime import UTC, date
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from qareid.runtime.sources.times import DATE_PATTERNS, LIKE_A_TIME, Stamp, day_of, is_ambiguous, read_stamp, read_time

CAMERA, DAY, CHANNEL = r"(?P<camera>[^/]+)", r"(?P<date>\d{4}-\d\d-\d\d)", r"(?P<channel>\d\d)"
ZONEMINDER_FILE = r"(?:(?P<frame>\d+)-(?:capture|analyse)|\d+-video(?:\.\w+)?|incomplete(?:\.\w+)?)"
ZONEMINDER_EXTRA = r"(?:snapshot(?:-\d+x\d+)?|alarm|objdetect)"
USUAL_FRAME_RATE = 5.0  # of numbered frames that do not say


class Layout(NamedTuple):
    folder: str  # how the folder's path ends
    stem: str  # the file's whole name, less its ending
    is_recorder: bool = True  # its stills are whole frames


# The first that fits a file describes it.
LAYOUTS = {
    "Frigate snapshot": Layout("", rf"{CAMERA}-(?P<event>\d{{10}}\.\d+)-[a-z0-9]+(?:-clean)?"),
    "Frigate clip": Layout(rf"(?:/recordings)?(?P<utc>/){DAY}/(?P<hour>\d\d)/{CAMERA}", r"(?P<time>\d\d\.\d\d)"),
    "Hikvision": Layout("", rf"{CAMERA}_{CHANNEL}_(?P<stamp>\d{{17}})_.*"),
    "Dahua": Layout(
        rf"/{CAMERA}/{DAY}/(?P<channel>\d{{3}})/(?:jpg|dav)(?:/(?P<hour>\d\d(?:/\d\d)?))?",
        r"(?P<time>\d\d(?:\.\d\d){0,2})(?:[-\[].*)?",
    ),
    "Reolink": Layout(rf"/{CAMERA}/\d{{4}}/\d\d/\d\d", rf".+_{CHANNEL}_(?P<stamp>(?:19|20)\d\d[-_.\d]{{10,}})"),
    "Reolink, in one folder": Layout("", rf"{CAMERA}_{CHANNEL}_(?P<stamp>\d{{14}})"),
    "motionEye": Layout(rf"/{CAMERA}/{DAY}", r"(?P<time>\d\d-\d\d-\d\d)(?:-\d+)?"),
    "ZoneMinder, Medium": Layout(rf"/{CAMERA}/{DAY}/\d+", rf"{ZONEMINDER_FILE}|{ZONEMINDER_EXTRA}"),
    "ZoneMinder, Deep": Layout(rf"/{CAMERA}/(?P<deep>\d\d(?:/\d\d){{5}})", rf"{ZONEMINDER_FILE}|{ZONEMINDER_EXTRA}"),
    "ZoneMinder, Shallow": Layout(rf"/{CAMERA}/\d+", ZONEMINDER_FILE),
    "YOLO crops": Layout(rf"/{CAMERA}/(?P<crop>crops)/person", r"(?P<counted>.*)", False),
    "MOT": Layout(rf"/{CAMERA}/img1", r"(?P<frame>\d+)"),
    "Market-1501": Layout("", r"(?P<crop>-1|\d{4})_(?P<camera>c\d+)s\d+_.*", False),
}
NUMBERED_FRAME = re.compile(r"frame[-_]?(\d{1,9})", re.IGNORECASE)
# Under a date, these name no camera: parts of a time, events' numbers, and kinds of file.
NO_CAMERA = re.compile(
    r"[\d\W_hms]+|(?=.*\d)[\da-f-]{8,}|(?:event|alarm|alert|motion|clip|video|movie|record(?:ing)?|rec|image|img|photo|"
    r"pic(?:ture)?|snap(?:shot)?|still|frame|crop|jpe?g|mp4|dav|am|pm|hour)s?[\d\W_]*",
    re.IGNORECASE,
)


class Naming(NamedTuple):
    camera: str
    place: str  # tells apart two cameras of that name: their folder, less its dates
    stamp: Stamp = Stamp()
    frame: int | None = None  # of numbered frames
    is_event: bool = False  # a still that follows no other, however close in time
    is_crop: bool | None = None  # if the layout says
    has_unread_time: bool = False


class Folder(NamedTuple):
    """What a folder's path says of every file in it."""

    layouts: list[tuple[Layout, re.Pattern[str], re.Match[str]]]
    camera: str
    place: str
    day: date | None  # that of the nearest dated folder
    hour: str  # the parts of a time in the folders after that
    is_dated: bool  # whether that folder lies under the root. Above it, a date may be that of a backup.


def read_name(path: Path, root: Path, siblings: Collection[str] = ()) -> Naming:
    """`siblings` are the names of the folder's files."""
    text, _, name = path.as_posix().rpartition("/")
    folder, stem = read_folder(text, root.as_posix()), name.rpartition(".")[0] or name
    for layout, pattern, in_folder in folder.layouts:
        if match := pattern.fullmatch(stem):
            fields = {key: value for key, value in (in_folder.groupdict() | match.groupdict()).items() if value}
            if "counted" in fields:
                fields["counted"] = uncounted(path, siblings)
            stamp = stamp_in(fields)
            if stamp.time or fields.keys().isdisjoint(("stamp", "time")):  # else its digits are no time
                return recorded(fields, stamp, layout, in_folder)
    stamp = read_stamp(stem)
    if not stamp.time and folder.day:
        stamp = complete(stamp, stem, folder)
    frame = int(numbered[1]) if (numbered := NUMBERED_FRAME.fullmatch(stem)) else None
    is_unread = not stamp.time and bool(LIKE_A_TIME.search(stem))
    return Naming(folder.camera, folder.place, stamp, frame, has_unread_time=is_unread)


def recorded(fields: dict[str, str], stamp: Stamp, layout: Layout, in_folder: re.Match[str]) -> Naming:
    camera, folder = "_".join(filter(None, (fields["camera"], fields.get("channel")))), in_folder.string
    if "event" in fields:
        camera = camera.removeprefix("thumb-") if folder.endswith("/review") else camera
        above = folder.removesuffix("/clips") if folder.endswith("/clips") else ""
    else:
        above = folder[: in_folder.start()] if layout.folder else ""  # a name that holds its camera holds it anywhere
    frame = int(fields["frame"][-9:]) if "frame" in fields else None
    return Naming(camera, f"{undated(above)}/{camera}", stamp, frame, "event" in fields, not layout.is_recorder)


def stamp_in(fields: dict[str, str]) -> Stamp:
    if "counted" in fields:
        return stamp if (stamp := read_stamp(fields["counted"])).time else Stamp()
    if "deep" in fields:
        return read_stamp(f"20{fields['deep']}")
    if whole := fields.get("stamp") or fields.get("event"):
        return read_stamp(whole)
    digits = re.sub(r"\D", "", fields.get("time", ""))
    if 0 < len(digits) < 6:
        digits = fields.get("hour", "").replace("/", "")[: 6 - len(digits)] + digits
    stamp = read_stamp(f"{fields.get('date', '')} {digits}")
    return stamp._replace(time=stamp.time.replace(tzinfo=UTC)) if stamp.time and "utc" in fields else stamp


def uncounted(path: Path, siblings: Collection[str]) -> str:
    """YOLO names a source's first crop after it, and appends a count to the others."""
    stem = path.stem
    starts = (stem[:end] for end in range(len(stem.rstrip("0123456789")), len(stem)) if stem[end] != "0")
    return next((start for start in starts if start + path.suffix in siblings), stem)


def complete(stamp: Stamp, stem: str, folder: Folder) -> Stamp:
    """Joins the date, and perhaps the hour, in a file's folders to the rest of its time."""
    day = stamp.day or folder.day
    assert day
    tail = "" if stamp.day else re.sub(r"^\D*?(?=\d)|^\D*$", "", stem)  # a leading word, as in `snap_07-15-02`
    is_count = re.fullmatch(r"000\d{3}", tail) or NUMBERED_FRAME.fullmatch(stem)
    for text in (folder.hour,) if is_count else (tail, f"{folder.hour}/{tail}", folder.hour):
        if (whole := read_time(day, text)).is_exact:
            return whole._replace(is_exact=text != folder.hour)  # an event's folder gives all its files one time
    if re.fullmatch(r"\d\d[-:h]\d\d", tail) and not folder.hour:
        return read_time(day, tail)
    return Stamp(day=day) if stamp.day or folder.is_dated else stamp


@lru_cache(maxsize=256)
def read_folder(text: str, root: str) -> Folder:
    matches = ((layout, re.search(f"{layout.folder}$", text, re.IGNORECASE)) for layout in LAYOUTS.values())
    layouts = [
        (layout, re.compile(layout.stem, re.IGNORECASE | re.DOTALL), match) for layout, match in matches if match
    ]
    dated, root = find_date(text), root.rstrip("/")
    plain = text[len(root) + 1 :] or root.rpartition("/")[2] or "/"
    if not dated:
        return Folder(layouts, plain, text, None, "", False)
    before, day, after = dated
    hour = "/".join(part for part in after if re.fullmatch(r"\d\d[-_:.\d]*Z?", part))
    if undated(root) != undated(before) and len(before) < len(root):  # the date lies above a root with its own name
        return Folder(layouts, plain, undated(root) + text[len(root) :], day, "", False)
    named = [part for part in after if not NO_CAMERA.fullmatch(part)]
    if len(before) <= len(root) and after and re.fullmatch(r"\d|00\d", after[0]):
        named.insert(0, after[0])  # a channel
    camera = undated(before[len(root) :]).lstrip("/") or "/".join(named) or undated(before).rpartition("/")[2]
    return Folder(layouts, camera or "/", "/".join((undated(before), *named)), day, hour, len(before) >= len(root))


def find_date(text: str) -> tuple[str, date | None, list[str]] | None:
    """The path before the last folders that are a date or a month, that day, and the parts after it."""
    for slash in reversed([match.start() for match in re.finditer("/", text)]):
        for pattern in DATE_PATTERNS:
            match = pattern.match(text, slash + 1)
            rest = match and re.fullmatch(r"[-_T ]?([-_:.\d]*Z?)((?:/.*)?)", text[match.end() :], re.DOTALL)
            if match and rest and ((day := day_of(match)) or is_ambiguous(match)):
                return text[:slash], day, [part for part in (rest[1], *rest[2].split("/")) if part]
    if month := re.search(r"/20\d\d[-_/]?(?:0\d|1[012])(?=/|$)", text):
        return text[: month.start()], None, text[month.end() :].split("/")[1:]
    return None


def undated(text: str) -> str:
    """A path less its folders that are dates, and the parts of a time and the like under them."""
    if not (dated := find_date(text)):
        return text
    return "/".join((undated(dated[0]), *(part for part in dated[2] if not NO_CAMERA.fullmatch(part))))


@lru_cache(maxsize=64)
def frame_rate(sequence: Path) -> float:
    with suppress(ConfigError, ValueError):
        (info := ConfigParser()).read(sequence / "seqinfo.ini", encoding="utf-8-sig")
        if 0 < (rate := info.getfloat("Sequence", "frameRate")) < 1000:
            return rate
    return USUAL_FRAME_RATE
