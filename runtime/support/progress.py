"""Progress and log lines, on stderr so that stdout holds the result alone."""

from collections.abc import Callable, Generator, Iterable
from operator import length_hint
from typing import TypeVar

from rich.console import Console
from rich.progress import Progress

Item = TypeVar("Item")
console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)


def log(message: object) -> None:
    console.print(str(message))


def progress[Item](
    items: Iterable[Item], label: str, total: int | None = None, size: Callable[[Item], int] = lambda item: 1
) -> Generator[Item]:
    """Yields `items` under a bar with the time left, shown on terminals only. `total` adds up their sizes."""
    if not console.is_terminal:
        yield from items
        return
    with Progress(console=console, transient=True) as bar:
        task = bar.add_task(label, total=total or length_hint(items) or None)
        for item in items:
            yield item
            bar.advance(task, size(item))
