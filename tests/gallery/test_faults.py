import json
import os
import resource
import shutil
import signal
import sqlite3
import stat
import subprocess
import sys
from functools import partial

import pytest

from qareid.runtime import Gallery
from qareid.runtime.gallery import feeds
from qareid.runtime.synthetic import render_camera_folder

from galleries import assert_sound, interrupt, stored_bytes
from helpers import QAREID, call, crop, qareid, refusal, save


@pytest.fixture
def run(tmp_path):
    render_camera_folder(tmp_path / "cameras")
    return ["run", tmp_path / "cameras", "--gallery", tmp_path / "g"]


def assert_whole(run, count=72):
    result = qareid(*run)
    with Gallery(run[-1]) as gallery:
        assert result["sightings"] == len({each["source"] for each in gallery.sightings()}) == count
        assert_sound(gallery)
    assert len((run[-1] / "sightings.csv").read_text().splitlines()) == count + 1


@pytest.mark.parametrize(
    ("moment", "number"),
    [
        (("PRAGMA journal_mode", 1), signal.SIGKILL),
        (("INSERT INTO crops", 10), signal.SIGKILL),
        (("INSERT INTO crops", 70), signal.SIGKILL),
        (("INSERT INTO visits", 3), signal.SIGKILL),
        (("SELECT image", 5), signal.SIGKILL),
        (("INSERT INTO crops", 70), signal.SIGINT),
        (("INSERT INTO crops", 70), signal.SIGTERM),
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
    interrupt((moment, 1 + moment.startswith("PRAGMA")), signal.SIGKILL, "forget", "P1", *run[2:])
    assert_whole(run, 72 - erased * count)
    assert erased != (b"Rumpelstiltskin" in stored_bytes(run[-1]))


def test_the_next_run_reports_a_name_given_just_before_a_kill(run):
    qareid(*run)
    interrupt(("SELECT * FROM seen", 1), signal.SIGKILL, "people", "name", "P1", "Ada", *run[2:])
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
    assert any("72 sightings" in line and "backlog: 0" in line for line in watcher.stderr)
    watcher.terminate()
    assert json.loads(watcher.communicate()[0])["sightings"] == 72 and watcher.returncode == 0


def test_a_file_that_vanishes_is_named(gallery, tmp_path, monkeypatch):
    path, gather = save(tmp_path / "in/a.jpg", crop(0)), feeds.gather
    monkeypatch.setattr(feeds, "gather", lambda *given: path.unlink() or gather(*given))
    assert gallery.run(path.parent)["skipped"] == [{"path": str(path), "reason": "no such file or directory"}]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: path.write_bytes(b"not a database" * 99), "not a database"),
        (lambda path: os.truncate(path, 20_000), "malformed"),
        (lambda path: os.truncate(path, 0), "the file is empty"),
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


@pytest.mark.parametrize("columns", [["image"], ["signature"], ["image", "signature"]])
def test_a_damaged_sighting_is_named_and_passed_over(tmp_path, columns):
    photo, folder = save(tmp_path / "in/a.jpg", crop(0)), ["--gallery", tmp_path / "g"]
    qareid("run", save(tmp_path / "in/b.jpg", crop(0, 1)).parent, *folder)
    with Gallery(tmp_path / "g") as gallery:
        for column in columns:
            gallery.store.execute(f"UPDATE crops SET {column} = zeroblob(length({column})) WHERE id = 1")
    status, _, log = call("run", save(tmp_path / "in/c.jpg", crop(0, 2)).parent, *folder)
    assert status == 0 and ("sighting 1 is damaged" in log) == ("image" in columns)
    [result] = qareid("search", photo, "--report", *folder)["results"]
    assert (result["matches"][0]["sighting"] == 1) == (len(columns) == 1) and result["person"] == "P1"


def test_a_forget_on_a_full_disk_says_what_is_left_and_the_next_command_finishes_it(run, monkeypatch):
    qareid(*run)
    count = qareid("people", "name", "P1", "Rumpelstiltskin", *run[2:])["sightings"]

    def forget_within(size):
        limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (size, size))
        command = [*QAREID, "forget", "P1", *run[2:]]
        return subprocess.run(command, capture_output=True, text=True, preexec_fn=limit).stderr

    assert "no sighting was erased" in forget_within(40_000) and len(qareid("people", *run[2:])["people"][0]["name"])
    message = forget_within((run[-1] / "gallery.sqlite").stat().st_size * 6 // 10)
    assert "traces of them may be left" in message and "The next command finishes" in message
    assert sum(each["sightings"] for each in qareid("people", *run[2:])["people"]) == 72 - count
    assert b"Rumpelstiltskin" not in stored_bytes(run[-1]) and (run[-1] / "report.html").exists()


def test_a_read_only_gallery_can_be_searched(run, monkeypatch):
    qareid(*run)
    photo, before = next(run[1].rglob("*.jpg")), {path: path.read_bytes() for path in run[-1].iterdir()}
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK)  # as on a read-only mount, even for root
    assert qareid("search", photo, *run[2:])["results"][0]["matches"][0]["source"] == str(photo)
    assert "read-only" in refusal("people", "name", "P1", "Ada", *run[2:])
    with Gallery(run[-1]) as gallery:
        assert gallery.people() and {path: path.read_bytes() for path in run[-1].iterdir()} == before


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
