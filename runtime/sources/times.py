"""Dates and times as recorders, phones and people write them in names."""

import re
import time
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone
from typing import NamedTuple

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
YEAR = r"(?P<year>19[7-9]\d|20\d\d)"
MONTH_NAME = rf"(?<![a-z])(?P<month>{'|'.join(MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\.?"
DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
DATES = [
    rf"{YEAR}[-_./]?(?P<month>\d\d)[-_./]?(?P<day>\d\d)",
    rf"{YEAR}[-_./ 年](?P<month>\d\d?)[-_./ 月](?P<day>\d\d?)日?",
    rf"(?P<day>\d\d?)\.(?P<month>\d\d?)\.{YEAR}",  # those who write dots put the day first
    rf"(?P<one>\d\d?)[-_](?P<other>\d\d?)[-_]{YEAR}",
    rf"{DAY}\.?[-_ ]?{MONTH_NAME}[-_, ]*{YEAR}",
    rf"{MONTH_NAME}[-_ ]?{DAY}[-_, ]+{YEAR}",
    rf"{YEAR}[-_ ]?{MONTH_NAME}[-_ ]?{DAY}",
]
FRACTION = r"(?:(?:[-_.,]?(?=\d{3}(?:\d{3})?(?!\d))|\.(?=\d{1,9}(?:Z|\+|-\d\d:)))(?P<fraction>\d+))?"
HALF_DAY = r"(?:[-_\s]?(?P<half>[ap])\.?m(?![a-z]))?"
# After a bare minus, four digits are more often a count or the clip's end. So there, a zone must be ISO's.
ZONE = r"(?:[_ ]?(?P<zone>(?:UTC|GMT)(?:[-+]\d\d?(?:[:_]?\d\d)?)?|(?<=\d)Z|\+\d\d(?:[-_:.]?\d\d)?|-\d\d:\d\d|{})(?![a-z\d]|[-:.]\d))?"  # noqa: E501
TIMES = [
    rf"(?P<hour>\d\d)[-_:./h时]?(?P<minute>\d\d)[-_:./m分]?(?P<second>\d\d)s?{FRACTION}",
    rf"(?P<hour>\d\d?)[-_:. h](?P<minute>\d\d)[-_:. m](?P<second>\d\d){FRACTION}",
    r"(?P<hour>\d\d?)[-_:.h](?P<minute>\d\d)",
    r"(?:(?<=[\dT])|(?=\d{4}[_\s]?[ap]m))(?P<hour>\d\d)(?P<minute>\d\d)",  # a bare `_0715` may be a count
]
BETWEEN = re.compile(r"[-_T.,/\s]*(?:(?:at|um|à)[-_ ])?", re.IGNORECASE)
DATE_PATTERNS = [re.compile(rf"(?<!\d){each}", re.IGNORECASE) for each in DATES]
WESTERN_ZONE = (
    r"(?:(?<=T\d{6})|(?<=T\d\d[-_:.]\d\d[-_:.]\d\d)|(?<=\.\d{3})|(?<=\.\d{6})|(?<= ))-(?:0[1-9]|1[01])[-_]?[03]0"
)
TIME_PATTERNS = [re.compile(rf"{each}(?!\d){HALF_DAY}{ZONE.format(WESTERN_ZONE)}", re.IGNORECASE) for each in TIMES]
EPOCH_TIME = re.compile(r"(?<![\da-f])(1[4-9]\d{8})(?:\.(\d+)|((?:\d{3}){0,3}))(?![\da-z])", re.IGNORECASE)
HAS_YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d")
LIKE_A_TIME = re.compile(r"(?<!\d)(?:\d\d?[-_:.]\d\d?[-_:.]\d\d(?:\d\d)?|\d{6}(?:\d\d)?[-_T ]\d{6}|\d{14})(?!\d)")


class Stamp(NamedTuple):
    """What a name says of its time: all of it, only the day, or nothing."""

    time: datetime | None = None
    day: date | None = None
    is_exact: bool = False  # to the second


def read_stamp(text: str) -> Stamp:
    matches = (match for pattern in DATE_PATTERNS for match in pattern.finditer(text)) if HAS_YEAR.search(text) else ()
    found, doubtful = Stamp(), set[int]()
    for match in sorted(matches, key=re.Match.start):
        if not (day := day_of(match)):
            doubtful.add(match.start("year") if is_ambiguous(match) else -1)
        elif match.start() not in doubtful:  # in `05-06-2026_07-15-02`, July 15 is no date
            if (stamp := read_time(day, text, match.end())).time:
                return stamp
            if not found.day and not text[match.end() : match.end() + 1].isdigit():
                found = stamp
    if (epoch := EPOCH_TIME.search(text)) and int(epoch[1]) < time.time() + 366 * 86400:
        return Stamp(datetime.fromtimestamp(float(f"{epoch[1]}.{epoch[2] or epoch[3]}"), UTC), is_exact=True)
    return found


def is_ambiguous(match: re.Match[str]) -> bool:
    """As `05-06-2026` is."""
    return "one" in match.re.groupindex and 0 < min(pair := (int(match["one"]), int(match["other"]))) < max(pair) <= 12


def day_of(match: re.Match[str]) -> date | None:
    fields = match.groupdict()
    if is_ambiguous(match):
        return None
    if "one" in fields:
        month, day = sorted((int(fields["one"]), int(fields["other"])))
    else:
        name = fields["month"].casefold()
        month, day = int(name) if name.isdigit() else MONTHS.index(name) + 1, int(fields["day"])
    with suppress(ValueError):
        return date(int(fields["year"]), month, day)
    return None


def read_time(day: date, text: str, start: int = 0) -> Stamp:
    """The time of day that follows `start`."""
    start = gap.end() if (gap := BETWEEN.match(text, start)) else start
    for pattern in TIME_PATTERNS:
        if match := pattern.match(text, start):
            with suppress(ValueError):
                return Stamp(time_of(day, match.groupdict()), day, "second" in pattern.groupindex)
            break
    return Stamp(day=day)


def time_of(day: date, fields: dict[str, str | None]) -> datetime:
    hour, minute, second = (int(fields.get(key) or 0) for key in ("hour", "minute", "second"))
    if (half := fields["half"]) and hour <= 12:
        hour = hour % 12 + 12 * (half in "pP")
    microsecond = int((fields.get("fraction") or "").ljust(6, "0")[:6])
    return datetime(day.year, day.month, day.day, hour, minute, second, microsecond, zone_of(fields["zone"]))


def zone_of(text: str | None) -> timezone | None:
    if not (offset := re.search(r"([-+])(\d\d?)\D?(\d\d)?$", text or "")):
        return UTC if text else None
    return timezone(int(f"{offset[1]}1") * timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0)))
