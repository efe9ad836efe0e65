"""Progress and log lines. The library logs to the logger `qareid`, and a command shows that on stderr."""

import logging
import sys
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from operator import length_hint

logger = logging.getLogger("qareid")


def log(message: object) -> None:
    logger.info("%s", message)


def warn(message: object) -> None:
    logger.warning("%s", message)


@contextmanager
def progress_bar(label: str, total: Callable[[], int]) -> Iterator[Callable[[int], None]]:
    """A bar with the time left, shown on terminals only. Yields a function that takes how much is done."""
    if not sys.stderr.isatty():
        yield lambda done: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done: bar.update(task, completed=done, total=total() or None)


def progress[Item](items: Iterable[Item], label: str, total: int | None = None) -> Generator[Item]:
    count = total or length_hint(items)
    with progress_bar(label, lambda: count) as show:
        for done, item in enumerate(items):
            show(done)
            yield item
