"""A stage whose reading is done by Ray's workers."""

import pickle
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import islice

import ray

from qareid.runtime.errors import QaReidError
from qareid.runtime.gallery.distributed.connection import PRIVATE, connected
from qareid.runtime.gallery.distributed.job import Job
from qareid.runtime.gallery.distributed.kit import Kit, code_digest, time_zone
from qareid.runtime.gallery.distributed.worker import Share, read_share
from qareid.runtime.gallery.readings import Reading
from qareid.runtime.gallery.stage import Stage
from qareid.runtime.sources.recordings import File, Recording
from qareid.runtime.support.progress import warn

DELIVERIES_AHEAD = 2  # that a worker makes before it waits for the writer
ROOM = 64 * 2**20  # bytes of readings that may wait for an earlier share
GPU_SHARE = 0.25  # for each worker, whose one core cannot keep a GPU busy
ONE_CORE = {"PYTHON_CPU_COUNT": "1", "OPENCV_FOR_THREADS_NUM": "1"}

# Seconds
TICK = 0.25
LONGEST_HOLD = 60.0  # of readings that wait for an earlier share, and that a kill would lose
SILENCE = 120.0  # from all workers, after which the user is told


class RayStage(Stage):
    def __init__(self, stage: Stage, address: str) -> None:
        super().__init__(stage.engine, stage.finding, stage.site)
        self.address, self.kit = address, Kit.of(stage)
        self.heard = 0.0  # when a worker last sent something

    @contextmanager
    def running(self) -> Iterator[None]:
        with connected(self.address):
            if self.kit.on_gpu and not ray.cluster_resources().get("GPU"):
                raise QaReidError("this bundle runs on a GPU, and the Ray cluster has none")
            yield

    def read(self, recordings: Iterable[Recording], known: Mapping[File, int] = {}) -> Generator[list[Reading]]:
        """In the recordings' order, unless keeping it would hold too much or too long."""
        upcoming, jobs = self.start_jobs(recordings, known), list[Job]()
        self.is_unfinished, self.heard = False, time.monotonic()
        due = self.heard + LONGEST_HOLD
        try:
            while not self.stop.is_set():
                jobs += islice(upcoming, max(0, self.most_tasks() - sum(bool(job.task) for job in jobs)))
                if not jobs:
                    return
                self.receive(jobs)
                count = next((place + 1 for place, job in enumerate(jobs) if job.task), len(jobs))
                if sum(job.waiting_bytes for job in jobs) > ROOM or time.monotonic() > due or self.stop.is_set():
                    count, due = len(jobs), time.monotonic() + LONGEST_HOLD
                self.is_unfinished |= any(job.has_diverged for job in jobs)
                readings = [reading for job in jobs[:count] for reading in job.hand_over()]
                jobs[:count] = [job for job in jobs[:count] if job.task]
                if readings:
                    yield readings
        finally:
            for job in jobs:
                job.cancel()

    def start_jobs(self, recordings: Iterable[Recording], known: Mapping[File, int]) -> Iterator[Job]:
        submit = self.submitter()
        for number, tasks in enumerate(self.share_out(self.tasks(recordings)), 1):
            share = Share([recording for recording, *_ in tasks], {}, set())
            share.known.update((file, known[file]) for file in share.files if file in known)
            yield Job(number, share, submit)

    def submitter(self) -> Callable[[Share], ray.ObjectRefGenerator]:
        remote = ray.remote(max_calls=0)(read_share).options(  # a worker keeps its model, even on a GPU
            num_cpus=1,
            num_gpus=GPU_SHARE if self.kit.on_gpu else 0,
            max_retries=0,  # Ray would count deliveries, whose bounds depend on timing
            runtime_env={"env_vars": PRIVATE | ONE_CORE | {"TZ": time_zone()}},
            _generator_backpressure_num_objects=DELIVERIES_AHEAD,
        )
        submit = partial(remote.remote, code_digest(), [ray.put(self.kit)])
        return lambda share: submit(pickle.dumps(share))

    def most_tasks(self) -> int:
        """More than there are cores, so that no worker idles, and a cluster that can grow sees the demand."""
        return 2 * max(1, int(ray.cluster_resources().get("CPU", 0)))

    def receive(self, jobs: list[Job]) -> None:
        running = {job.task: job for job in jobs if job.task}
        if ray.wait(list(running), timeout=TICK)[0]:
            self.heard = time.monotonic()
            for task in ray.wait(list(running), num_returns=len(running), timeout=0)[0]:
                running[task].receive(self.latency)
        elif time.monotonic() - self.heard > SILENCE:
            self.heard = time.monotonic()
            warn("still waiting for Ray's workers; `ray status` shows whether the cluster has a free core")
