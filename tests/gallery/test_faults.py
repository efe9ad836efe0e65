import json
import os
import resource
import shutil
import signal
import sqlite3
import stat
import subprocess
import sys
import time

import pytest

from qareid.runtime import Gallery
from qareid.runtime.gallery import intake
from qareid.runtime.synthetic import render_camera_folder

from helpers import QAREID, crop, qareid, refusal, save

# Runs a command, and sends itself a signal just before the n-th SQL statement that begins with a word.
INTERRUPTED = """
import os, sqlite3, sys
from qareid.cli.main import main

word, left, number, connect = sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sqlite3.connect

class Connection(sqlite3.Connection):
    def execute(self, statement, *parameters):
        global left
        if statement.lstrip().startswith(word) and (left := left - 1) == 0:
            os.kill(os.getpid(), number)
        return super().execute(statement, *parameters)

sqlite3.connect = lambda *arguments, **options: connect(*arguments, **options, factory=Connection)
sys.exit(main(sys.argv[4:]))
"""


def interrupt(moment, number, *command):
    done = subprocess.run(
        [sys.executable, "-c", INTERRUPTED, *map(str, (*moment, int(number), *command))], capture_output=True, text=True
    )
    assert done.returncode == (130 if number == signal.SIGINT else -number) and "Traceback" not in done.stderr


@pytest.fixture
def run(tmp_path):
    render_camera_folder(tmp_path / "cameras")
    return ["run", tmp_path / "cameras", "--gallery", tmp_path / "g"]


def assert_whole(run, count=72):
    result = qareid(*run)
    with Gallery(run[-1]) as gallery:
        seen = gallery.sightings()
        assert result["sightings"] == len({each["source"] for each in seen}) == count and all(
            each["person"] for each in seen
        )
        assert gallery.store.value("PRAGMA integrity_check") == "ok" and not gallery.store.column(
            "PRAGMA foreign_key_check"
        )
    assert len((run[-1] / "sightings.csv").read_text().splitlines()) == count + 1


@pytest.mark.parametrize(
    ("moment", "number"),
    [
        (("PRAGMA journal_mode", 1), signal.SIGKILL),
        (("INSERT INTO crops", 10), signal.SIGKILL),
        (("INSERT INTO crops", 70), signal.SIGKILL),
        (("UPDATE visits", 3), signal.SIGKILL),
        (("SELECT image", 5), signal.SIGKILL),
        (("INSERT INTO crops", 70), signal.SIGINT),
    ],
)
def test_a_run_that_is_killed_loses_and_doubles_nothing(run, moment, number):
    interrupt(moment, number, *run)
    assert_whole(run)


@pytest.mark.parametrize(
    ("moment", "erased"), [("DELETE FROM people", False), ("VACUUM", True), ("PRAGMA wal_check", True)]
)
def test_a_killed_forget_is_undone_or_finished(run, moment, erased):
    qareid(*run)
    count = qareid("people", "name", "P1", "Rumpelstiltskin", *run[2:])["sightings"]
    interrupt((moment, 1), signal.SIGKILL, "forget", "P1", *run[2:])
    assert_whole(run, 72 - erased * count)
    assert erased != any(b"Rumpelstiltskin" in path.read_bytes() for path in run[-1].iterdir())


def test_the_next_run_reports_a_name_given_just_before_a_kill(run):
    qareid(*run)
    interrupt(("SELECT * FROM seen ORDER", 1), signal.SIGKILL, "people", "name", "P1", "Ada", *run[2:])
    assert_whole(run)
    assert ",Ada," in (run[-1] / "sightings.csv").read_text()


def test_a_full_disk_is_named_and_costs_nothing(run):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))

    done = subprocess.run([*QAREID, *run], capture_output=True, text=True, preexec_fn=limit_files)
    assert done.returncode == 1 and done.stderr.startswith("error: ") and "gallery.sqlite" in done.stderr
    assert_whole(run)


def test_two_writers_take_turns(run):
    writers = [subprocess.Popen([*QAREID, *run, "--json"], stdout=subprocess.PIPE) for _ in range(2)]
    assert sorted(json.loads(writer.communicate()[0])["read"] for writer in writers) == [0, 72]
    assert_whole(run)


def test_a_watcher_stops_cleanly(run):
    watcher = subprocess.Popen(
        [*QAREID, *run, "--watch", "--json"], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )
    assert "backlog: 0" in watcher.stderr.readline()
    time.sleep(0.1)
    watcher.terminate()
    assert json.loads(watcher.communicate()[0])["sightings"] == 72 and watcher.returncode == 0


def test_a_file_that_vanishes_is_named(gallery, tmp_path, monkeypatch):
    path, gather = save(tmp_path / "in/a.jpg", crop(0)), intake.gather_scenes
    monkeypatch.setattr(intake, "gather_scenes", lambda *given: path.unlink() or gather(*given))
    assert gallery.run(path.parent)["skipped"] == [{"path": str(path), "reason": "no such file or directory"}]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: path.write_bytes(b"not a database" * 99), "not a database"),
        (lambda path: os.truncate(path, 20_000), "malformed"),
        (
            lambda path: sqlite3.connect(path).execute("PRAGMA user_version = 99").connection.close(),
            "needs a newer qareid",
        ),
        (
            lambda path: sqlite3.connect(path).execute("PRAGMA application_id = 1").connection.close(),
            "not a qareid gallery",
        ),
    ],
)
def test_a_damaged_gallery_is_refused_and_left_alone(run, damage, cause):
    qareid(*run)
    damage(path := run[-1] / "gallery.sqlite")
    before, message = path.read_bytes(), refusal(*run)
    assert "gallery.sqlite" in message and cause in message and path.read_bytes() == before


def test_a_damaged_crop_is_refused_in_one_line(run):
    qareid(*run)
    with sqlite3.connect(run[-1] / "gallery.sqlite") as connection:
        connection.execute("UPDATE crops SET image = x''")
    connection.close()
    assert "gallery.sqlite" in refusal("people", "name", "P1", "Ada", "--gallery", run[-1])


def test_only_its_owner_can_read_a_gallery(gallery, cameras):
    gallery.run(cameras), gallery.search(crop(0), report=gallery.store.folder / "search.html")
    modes = {
        path.name: stat.S_IMODE(path.stat().st_mode) for path in (gallery.store.folder, *gallery.store.folder.iterdir())
    }
    assert {"gallery.sqlite-wal", "report.html", "search.html"} < set(modes) and not any(
        mode & 0o077 for mode in modes.values()
    )


def traced_sockets(tmp_path, command):
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    trace = ["strace", "-f", "-qq", "-e", "trace=socket", "-o", tmp_path / "trace"]
    subprocess.run([*trace, *command], check=True, env=environment, capture_output=True)
    return [line for line in (tmp_path / "trace").read_text().splitlines() if "AF_INET" in line]


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_nothing_opens_a_network_socket(tmp_path):
    assert traced_sockets(tmp_path, [sys.executable, "-c", "import socket; socket.socket()"])
    assert traced_sockets(tmp_path, [*QAREID, "demo", "--out", tmp_path]) == []
    photo = next((tmp_path / "cameras").rglob("*.jpg"))
    assert traced_sockets(tmp_path, [*QAREID, "search", photo, "--gallery", tmp_path / "gallery", "--report"]) == []
    assert traced_sockets(tmp_path, [*QAREID, "build", "--target", "cpu", "--out", tmp_path / "bundle"]) == []
