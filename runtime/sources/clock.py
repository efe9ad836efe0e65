"""Instants, and the local clock times that outputs show."""

from contextlib import suppress
from datetime import date, datetime, timedelta
from time import localtime
from typing import Literal, NamedTuple, Self

EPOCH = datetime(1970, 1, 1)
EARLIEST, LATEST = 0, 4_102_444_800  # 1970 to 2100: any other time is no clock's

type Origin = Literal["name", "container", "exif", "file", "clock"]


class Moment(NamedTuple):
    """An instant, the offset of the camera's clock then, and where the time came from."""

    seconds: float  # since 1970, in UTC
    utc_offset: int  # seconds that the camera's clock is ahead
    origin: Origin

    @classmethod
    def at(cls, seconds: float, origin: Origin) -> Self:
        """For a camera in this machine's time zone."""
        return cls(seconds, local_offset(seconds), origin)

    @classmethod
    def of(cls, time: datetime, origin: Origin) -> Self:
        """A time with a zone is shown on this machine's clock, beside the other cameras'. One without is on it."""
        seconds = time.timestamp()
        return cls.at(seconds, origin) if time.tzinfo else cls(seconds, round(to_seconds(time) - seconds), origin)

    @property
    def local(self) -> float:
        """The seconds since 1970 that the camera's clock showed, for `to_iso`."""
        return self.seconds + self.utc_offset

    def after(self, seconds: float) -> Moment:
        """A camera in this machine's zone changes to summer time with it."""
        if self.utc_offset == local_offset(self.seconds):
            return Moment.at(self.seconds + seconds, self.origin)
        return Moment(self.seconds + seconds, self.utc_offset, self.origin)


def local_offset(seconds: float) -> int:
    return localtime(seconds).tm_gmtoff


def to_seconds(time: datetime) -> float:
    """On the local clock."""
    if (offset := time.utcoffset()) is None:
        return (time - EPOCH).total_seconds()
    instant = (time.replace(tzinfo=None) - EPOCH - offset).total_seconds()  # `astimezone` fails near year 1 and 9999
    return instant + local_offset(min(max(instant, EARLIEST), LATEST))


def to_iso(seconds: float) -> str:
    time = EPOCH + timedelta(milliseconds=round(1000 * seconds))
    return time.isoformat(timespec="milliseconds" if time.microsecond else "seconds")


def clock_time(seconds: float) -> str:
    """An instant on this machine's clock, to the second."""
    return to_iso(round(Moment.at(max(seconds, 0), "clock").local))


def end_of(text: str) -> datetime:
    """A bare date includes the whole of that day."""
    with suppress(ValueError):
        return datetime.combine(date.fromisoformat(text), datetime.max.time())
    return datetime.fromisoformat(text)
