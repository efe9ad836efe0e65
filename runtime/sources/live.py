"""Live cameras."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, Self

from qareid.runtime.sources.address import Source
from qareid.runtime.sources.frames import Frame


@dataclass(slots=True)
class Status:
    state: Literal["connecting", "live", "away", "refused", "stopped"] = "connecting"
    reason: str = ""
    frames: int = 0
    dropped: int = 0
    connections: int = 0


class LiveCamera:
    """Reads in a thread of its own, from entering until `stop` or leaving."""

    def __init__(self, source: Source) -> None:
        self.source, self.status = source, Status()

    def __enter__(self) -> Self:
        raise NotImplementedError

    def __exit__(self, *error: object) -> None:
        self.stop()

    def frames(self, patience: float = 0.5) -> Iterator[Frame | None]:
        """Ends when the camera is stopped. None marks each `patience` seconds without a frame."""
        raise NotImplementedError

    def stop(self) -> None:
        raise NotImplementedError
