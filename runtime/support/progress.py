"""Progress and log lines, on stderr so that stdout holds the result alone."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import track

Item = TypeVar("Item")
console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)


def log(message: object) -> None:
    console.print(str(message))


def progress(items: Iterable[Item], label: str, total: int | None = None) -> Iterator[Item]:
    """Yields `items` under a bar with the time left, shown on terminals only."""
    yield from track(items, label, total, console=console, transient=True) if console.is_terminal else items
