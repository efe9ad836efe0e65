"""A gallery is used on one thread at a time, so requests queue for one."""

from asyncio import wrap_future
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from queue import SimpleQueue

from qareid.runtime.gallery.api import Gallery
from qareid.runtime.store.store import Store


class Branch(Gallery):
    """Leaves the reports to the service's run, so that a correction does not wait for them."""

    @contextmanager
    def writing(self) -> Iterator[Store]:
        with self.store.writing():
            yield self.store


class Desk:
    """Some connections to a gallery, each with a thread. Work is done in the order in which it comes."""

    def __init__(self, gallery: Gallery, threads: int = 1) -> None:
        self.threads, self.free = ThreadPoolExecutor(threads), SimpleQueue[Gallery]()
        for _ in range(threads):
            self.free.put(Branch(gallery.store.folder, gallery.engine, create=False))

    def submit[Result](self, work: Callable[[Gallery], Result]) -> Future[Result]:
        def run() -> Result:
            gallery = self.free.get()
            try:
                return work(gallery)
            finally:
                self.free.put(gallery)

        return self.threads.submit(run)

    async def __call__[Result](self, work: Callable[[Gallery], Result]) -> Result:
        return await wrap_future(self.submit(work))

    def close(self) -> None:
        """Finishes what was submitted."""
        self.threads.shutdown()
        while not self.free.empty():
            self.free.get().close()
