"""Joins the jobs of several threads into batches, and makes none of them wait for a batch to fill."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from threading import Lock


class Batcher[Job, Result]:
    """Jobs gather while the work is busy. The next thread to get its turn does them all, for the others too."""

    def __init__(self) -> None:
        self.waiting: deque[tuple[Job, Future[Result]]] = deque()
        self.turn = Lock()

    def do(self, job: Job, work: Callable[[list[Job]], list[Result]]) -> Result:
        self.waiting.append((job, future := Future[Result]()))
        with self.turn:
            if not future.done():
                self.do_all(work)
        return future.result()

    def do_all(self, work: Callable[[list[Job]], list[Result]]) -> None:
        jobs, futures = zip(*(self.waiting.popleft() for _ in range(len(self.waiting))), strict=True)
        try:
            results = work(list(jobs))
        except BaseException as error:  # Ctrl-C too, or the others would wait for ever
            for future in futures:
                future.set_exception(error)
        else:
            for future, result in zip(futures, results, strict=True):
                future.set_result(result)
