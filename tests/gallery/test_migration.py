"""release_0_3.zip holds a gallery that 0.3.0 wrote, its camera folder, and what 0.3.0 said of it (`said.json`).

All are rendered people. Ada is persons 0 and 1, merged. Person 2 was split. Zoë (6) walks through the clip, and
Grace (9) was enrolled. Persons 3 (crops), 5 (in a frame with 4) and 7 (in the clip) were forgotten.
"""

import json
import os
import shutil
import signal
import sqlite3
import time
import zipfile
from contextlib import closing
from operator import itemgetter
from pathlib import Path

import pytest

from qareid.runtime import Gallery

from galleries import assert_sound, copy_of_the_model, interrupt, people_by_file, remarks
from helpers import crop, qareid, refusal, save


@pytest.fixture
def old(tmp_path):
    with zipfile.ZipFile(Path(__file__).with_name("release_0_3.zip")) as archive:
        archive.extractall(tmp_path)
    return tmp_path / "gallery"


def sql(folder, query):
    with closing(sqlite3.connect(folder / "gallery.sqlite")) as connection, connection:
        return connection.execute(query).fetchall()


def assert_as_it_was(folder, engine):
    with Gallery(folder, engine) as gallery:
        said = json.loads(folder.with_name("said.json").read_text())
        kept = itemgetter("person", "person_id", "name", "sightings")  # 0.3.0 counted an enrolled photo as a visit
        assert [*map(kept, gallery.people())] == [*map(kept, said["people"])]
        by_number = lambda each: each["sighting"]  # noqa: E731
        assert sorted(gallery.sightings(), key=by_number) == sorted(said["sightings"], key=by_number)
        assert gallery.search(crop(1))[0]["person"] == "Ada"
        assert_sound(gallery)


@pytest.fixture(params=["UTC", "America/St_Johns"])
def zone(request, monkeypatch):
    monkeypatch.setenv("TZ", request.param), time.tzset()
    yield
    monkeypatch.undo(), time.tzset()


def test_a_gallery_of_release_0_3_opens_whole(old, engine, zone, tmp_path):
    crops = sql(old, "SELECT id, image FROM crops")
    assert_as_it_was(old, engine)
    assert sql(old, "SELECT id, image FROM crops") == crops and sql(old, "PRAGMA user_version") == [(2,)]
    Gallery(tmp_path / "new").close()
    shape = "SELECT m.name, c.* FROM sqlite_master AS m LEFT JOIN pragma_table_info(m.name) AS c ORDER BY 1, 2"
    assert sql(old, shape) == sql(tmp_path / "new", shape)


def test_its_footage_doubles_nobody_and_brings_nobody_back(old, engine, detector):
    cameras = old.with_name("cameras")
    with Gallery(old, engine) as gallery:
        before = [each | {"source": Path(each["source"]).name} for each in gallery.sightings()]
        assert list(remarks(gallery.run(cameras, detector=detector))) == ["empty.jpg"]
        assert "--again reads them" in remarks(gallery.run(cameras, detector=detector), "notices")["gallery"]
        assert gallery.run(cameras, detector=detector, again=True)["read"] == 10
        assert [each | {"source": Path(each["source"]).name} for each in gallery.sightings()] == before
        gallery.run(save(cameras / "door/new.jpg", crop(12)))
        [new] = [each for each in gallery.sightings() if "new" in each["source"]]
        assert (new["person_id"], new["visit"], new["sighting"]) == ("P11", 14, 16)  # no number is used twice
        assert_sound(gallery)


def test_a_killed_migration_leaves_format_1(old, engine):
    interrupt(("PRAGMA user_version =", 1), signal.SIGKILL, "people", "--gallery", old)
    assert sql(old, "PRAGMA user_version") == [(1,)] and len(sql(old, "SELECT * FROM seen")) == 10
    assert_as_it_was(old, engine)


def test_a_read_only_one_is_read_through_a_copy(old, engine, monkeypatch):
    before = (old / "gallery.sqlite").read_bytes()
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK)
    assert_as_it_was(old, engine)
    assert [path.read_bytes() for path in old.iterdir()] == [before]


def test_one_made_with_a_bundle_asks_for_it_once(old, tmp_path, released):
    sql(old, "REPLACE INTO settings VALUES ('model', '\"mine\"')")
    search = ["search", save(tmp_path / "query.png", crop(0)), "--gallery", old]
    assert "pass it with --bundle" in refusal(*search)
    qareid(*search, "--bundle", copy_of_the_model(tmp_path / "bundle", "mine", released / "bundle"))
    assert qareid(*search)["results"][0]["person"] == "Ada"


def test_a_gallery_of_release_0_1_opens_whole(tmp_path, engine):
    """It holds two crops each of rendered people 0, who is named Ada, and 1. A third person was forgotten."""
    (tmp_path / "old").mkdir()
    shutil.copy(Path(__file__).with_name("format1.sqlite"), tmp_path / "old/gallery.sqlite")
    with Gallery(tmp_path / "old") as old:
        [result] = old.search(crop(0))
        assert (result["person"], result["matches"][0]["camera"]) == ("Ada", "door")
        assert old.store.setting("model") == engine.fingerprint
        stored = {"0-0.jpg": "Ada", "0-1.jpg": "Ada", "1-0.jpg": "P2", "1-1.jpg": "P2"}
        assert people_by_file(old) == stored
        save(tmp_path / "in/forgotten.jpg", crop(2)), save(tmp_path / "in/new.jpg", crop(7))
        old.run(tmp_path / "in")
        assert people_by_file(old) == stored | {"new.jpg": "P4"}
