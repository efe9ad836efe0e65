"""Instants, and the local clock times that outputs show."""

from datetime import datetime, timedelta
from time import localtime
from typing import Literal, NamedTuple, Self

EPOCH = datetime(1970, 1, 1)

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
        """A time with no zone is on this machine's clock. Recorders write UTC wherever they stand, so UTC is too."""
        offset = time.utcoffset()
        return (
            cls(time.timestamp(), int(offset.total_seconds()), origin) if offset else cls.at(time.timestamp(), origin)
        )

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
    return instant + local_offset(max(instant, 0))


def to_iso(seconds: float) -> str:
    time = EPOCH + timedelta(milliseconds=round(1000 * seconds))
    return time.isoformat(timespec="milliseconds" if time.microsecond else "seconds")
