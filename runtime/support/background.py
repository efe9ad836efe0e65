"""Work that streams on in threads. They are daemons, so that an abandoned stream does not keep a program alive."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, wait
from contextlib import closing, suppress
from queue import Queue, ShutDown
from threading import Thread
from typing import Any


def in_background[Result](work: Callable[..., Result], *arguments: Any) -> Future[Result]:
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(work(*arguments))
        except BaseException as error:
            future.set_exception(error)

    Thread(target=run, daemon=True).start()
    return future


def ahead[Item](streams: Iterable[Generator[Item]], threads: int, room: int) -> Generator[Item]:
    """As `chain`, but so many streams run at once, each until `room` of its items wait."""
    running: deque[tuple[Queue[Item], Future[None]]] = deque()

    def fill(stream: Generator[Item], queue: Queue[Item]) -> None:
        try:
            with closing(stream), suppress(ShutDown):
                for item in stream:
                    queue.put(item)
        finally:
            queue.shutdown()

    def drain() -> Generator[Item]:
        queue, filling = running[0]
        with suppress(ShutDown):
            while True:
                yield queue.get()
        filling.result()
        running.popleft()

    try:
        for stream in streams:
            queue: Queue[Item] = Queue(room)
            running.append((queue, in_background(fill, stream, queue)))
            if len(running) == threads:
                yield from drain()
        while running:
            yield from drain()
    finally:
        for queue, _ in running:
            queue.shutdown(immediate=True)
        wait([filling for _, filling in running])
