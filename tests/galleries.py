"""What the gallery's tests share."""

import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from qareid.runtime.inference.bundle import DEFAULT_BUNDLE

# Runs a command, and sends itself a signal just before the n-th SQL statement that begins with a word.
INTERRUPTED = """
import os, sqlite3, sys
from qareid.cli.main import main

word, left, number, connect = sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sqlite3.connect

def count(statement):
    global left
    if statement.lstrip().startswith(word) and (left := left - 1) == 0:
        os.kill(os.getpid(), number)

class Connection(sqlite3.Connection):
    def execute(self, statement, *parameters):
        count(statement)
        return super().execute(statement, *parameters)

    def executemany(self, statement, parameters):
        count(statement)
        return super().executemany(statement, parameters)

sqlite3.connect = lambda *arguments, **options: connect(*arguments, **options, factory=Connection)
sys.exit(main(sys.argv[4:]))
"""


def interrupt(moment, number, *command):
    arguments = map(str, (*moment, int(number), *command))
    done = subprocess.run([sys.executable, "-c", INTERRUPTED, *arguments], capture_output=True, text=True)
    assert done.returncode == (-number if number == signal.SIGKILL else 130) and "Traceback" not in done.stderr


def people_by_file(gallery):
    return {Path(each["source"]).name: each["person"] for each in gallery.sightings()}


def remarks(result, key="skipped"):
    return {Path(each["path"]).name: each["reason"] for each in result[key]}


def visits(gallery):
    """Each one's camera, and its start and end in seconds after the first began, to a tenth."""
    rows = gallery.store.rows("SELECT camera, start, end FROM visits ORDER BY start")
    return [(camera, round(start - rows[0][1], 1), round(end - rows[0][1], 1)) for camera, start, end in rows]


def stored_bytes(folder):
    return b"".join(path.read_bytes() for path in folder.iterdir())


def assert_sound(gallery):
    store = gallery.store
    assert store.value("PRAGMA integrity_check") == "ok" and not store.rows("PRAGMA foreign_key_check")
    assert not store.rows(
        "SELECT 1 FROM members AS m LEFT JOIN visits AS v ON v.id = visit WHERE m.person IS NOT v.person"
    )
    assert not store.rows("SELECT 1 FROM members WHERE person IS NULL OR tracklet NOT IN (SELECT tracklet FROM seen)")
    seen = gallery.sightings()
    counts = [len({each[key] for each in seen}) for key in ("sighting", "visit", "person_id")]
    assert list(store.totals().values()) == counts


def copy_of_the_model(folder, fingerprint=None, bundle=DEFAULT_BUNDLE, **thresholds):
    """A bundle that scores as the embedded one does. With a `fingerprint`, it counts as another model."""
    manifest = json.loads((shutil.copytree(bundle, folder) / "manifest.json").read_text())
    manifest["fingerprint"] = fingerprint or manifest["fingerprint"]
    manifest["thresholds"] |= thresholds
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return folder
