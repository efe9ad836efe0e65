"""Recorders' names carry no time zone, so times are kept as the local clock showed them."""

from datetime import datetime, timedelta

EPOCH = datetime(1970, 1, 1)


def to_seconds(time: datetime) -> float:
    local = time.astimezone().replace(tzinfo=None) if time.tzinfo else time
    return (local - EPOCH).total_seconds()


def to_iso(seconds: float) -> str:
    time = EPOCH + timedelta(milliseconds=round(1000 * seconds))
    return time.isoformat(timespec="milliseconds" if time.microsecond else "seconds")
