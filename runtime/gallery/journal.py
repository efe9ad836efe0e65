"""What a service adds to a run."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from queue import SimpleQueue


@dataclass(frozen=True)
class Journal:
    """A run with one keeps its events in the store, and also announces the visits that other threads put in `added`."""

    added: SimpleQueue[int] = field(default_factory=SimpleQueue)

    def take(self) -> Iterator[int]:
        while not self.added.empty():
            yield self.added.get()
