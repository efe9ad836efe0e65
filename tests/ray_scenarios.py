"""Runs on one small Ray cluster. `tests/gallery/test_ray.py` starts this inside a namespace with only loopback."""

import json
import os
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from threading import Event
from unittest.mock import patch

import ray

from qareid.runtime import Gallery
from qareid.runtime.gallery import appending
from qareid.runtime.gallery.distributed import dispatch
from qareid.runtime.gallery.distributed.connection import connected
from qareid.runtime.gallery.distributed.job import Job

from galleries import assert_sound, copy_of_the_model, visits
from helpers import QAREID, crop, save

ARCHIVE, DETECTOR = map(Path, sys.argv[1:])


def read(name, **options):
    with Gallery(name) as gallery:
        assert gallery.run(ARCHIVE, detector=DETECTOR, **options)["skipped"] == []
        assert_sound(gallery)
        return gallery.sightings(), sorted(visits(gallery))


def without_numbers(sightings):
    """Each person's sightings."""
    people = {}
    for each in sightings:
        people.setdefault(each["person_id"], set()).add((each["source"], each["time"], *each["box"]))
    return set(map(frozenset, people.values()))


def in_a_clip(action):
    """Acts once, when the first share with a clip has delivered someone, and its worker cannot have finished."""
    take, done = Job.take_readings, Event()

    def take_and_act(job, readings):
        take(job, readings)
        if job.share.files[-1].is_clip and any(each.pieces for each in readings) and not done.is_set():
            done.set()
            action(job)

    return patch.object(Job, "take_readings", take_and_act)


def kill_workers(job):
    import psutil  # Ray brings it

    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if child.name().startswith("ray::read_share"):
                child.kill()


def a_killed_worker_costs_only_time(alone):
    with in_a_clip(kill_workers), patch.object(Job, "start_again", autospec=True, side_effect=Job.start_again) as again:
        assert read("killed", ray="auto") == alone and again.called


def a_worker_that_reads_otherwise_leaves_its_share_to_a_second_look(alone):
    def diverge(job):
        job.received_digest = b"another"
        job.cancel(), job.start()

    with in_a_clip(diverge):
        assert read("diverged", ray="auto")[1] == alone[1]


def a_stopped_run_resumes(alone):
    stop = Event()
    with in_a_clip(lambda job: stop.set()):
        assert read("stopped", ray="auto", stop=stop)[1] != alone[1]
    assert read("stopped", ray="auto")[1] == alone[1]


def shares_that_come_mixed_change_only_numbers(alone):
    with patch.object(dispatch, "ROOM", 0), patch.object(appending, "REMEMBERED_KEYS", 2):
        sightings, seen = read("mixed", ray="auto")
    assert (without_numbers(sightings), seen) == (without_numbers(alone[0]), alone[1])


def workers_are_sent_the_models_and_the_time_zone_but_not_the_archive(alone):
    """The command has mounts of its own, so only it sees what is in `private`."""
    copy_of_the_model(Path("real/bundle"), fingerprint="another")
    Path("real/detector.onnx").write_bytes(DETECTOR.read_bytes())
    save(Path("real/in/a.jpg"), crop(0)), Path("private").mkdir()

    def run(source):
        mounted = ["unshare", "--mount", "sh", "-c", 'mount --bind real private && exec "$@"', "sh"]
        models = ["--bundle", "private/bundle", "--detector", "private/detector.onnx"]
        command = [*QAREID, "run", source, "--gallery", "sent", *models, "--json", "--ray", address]
        return subprocess.run([*mounted, *command], capture_output=True, text=True, env=os.environ | {"TZ": "XYZ-5"})

    address = ray.get_runtime_context().gcs_address
    assert json.loads(run(ARCHIVE).stdout)["sightings"] == len(alone[0])
    with Gallery("sent") as gallery:
        assert {row[0] for row in gallery.store.rows("SELECT utc_offset FROM sightings")} == {5 * 3600}
    assert "a.jpg: the Ray worker on" in (refused := run("private/in").stderr) and "mount the archive" in refused


if __name__ == "__main__":
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    alone = read("alone")
    with connected("local"):
        a_killed_worker_costs_only_time(alone)
        a_worker_that_reads_otherwise_leaves_its_share_to_a_second_look(alone)
        a_stopped_run_resumes(alone)
        shares_that_come_mixed_change_only_numbers(alone)
        workers_are_sent_the_models_and_the_time_zone_but_not_the_archive(alone)
