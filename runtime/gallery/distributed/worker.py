"""A worker's task: the stage on one share of an archive."""

import os
import pickle
import socket
from collections.abc import Generator
from contextlib import closing
from functools import lru_cache
from typing import NamedTuple

import ray

from qareid.runtime.errors import QaReidError
from qareid.runtime.gallery.distributed.kit import Kit, code_digest
from qareid.runtime.gallery.photos import Finding
from qareid.runtime.gallery.readings import Reading
from qareid.runtime.gallery.stage import Stage
from qareid.runtime.inference.engine import Engine
from qareid.runtime.sources.recordings import File, Recording
from qareid.runtime.tracking.site import Site


class Share(NamedTuple):
    recordings: list[Recording]
    known: dict[File, int]
    excused: set[str]  # paths that the writer's machine does not see as they were listed, either

    @property
    def files(self) -> list[File]:
        return [file for recording in self.recordings for file in recording.files]


class Delivery(NamedTuple):
    readings: list[Reading]
    milliseconds: dict[str, list[float]]


class UnseenError(Exception):
    """Its arguments are a worker's host, and the paths that it does not see as they were listed."""


def is_as_listed(file: File) -> bool:
    try:
        return file.path.stat().st_size == file.size and os.access(file.path, os.R_OK)
    except OSError:
        return False


@lru_cache(maxsize=1)
def load(reference: ray.ObjectRef) -> tuple[Engine, Finding, Site]:
    kit: Kit = ray.get(reference)
    return *kit.load(), kit.site


def read_share(code: str, kit: list[ray.ObjectRef], pickled_share: bytes) -> Generator[bytes]:
    """Yields pickled deliveries. The kit is in a list so that Ray does not fetch it for each share."""
    host = socket.gethostname()
    try:
        if code != code_digest():
            raise QaReidError("it has another version of qareid; install the same one on every node")
        stage = Stage(*load(kit[0]))
    except QaReidError as error:
        raise QaReidError(f"the Ray worker on {host} cannot read for this gallery: {error}") from None
    share: Share = pickle.loads(pickled_share)
    if unseen := {str(file.path) for file in share.files if not is_as_listed(file)} - share.excused:
        raise UnseenError(host, unseen)
    with closing(stage.read(share.recordings, share.known)) as batches:
        for readings in batches:
            yield pickle.dumps(Delivery(readings, stage.latency.take()))
